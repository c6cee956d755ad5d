//! Transfers are charged to the lines that caused them.

use crate::assert_has;
use crate::harness::{KIB, MIB, Run, Setup, line_of};
use serde_json::Value;
use std::collections::BTreeSet;
use syclscope_tests::output_of;

const PROGRAM: &str = "transfers.cpp";

/// The direction and the line of each row that copied the whole buffer, once.
fn whole_copies(run: &Run) -> BTreeSet<(&str, usize)> {
    let rows = run.process()["transfer_sites"].as_array().unwrap().iter().filter(|row| row["bytes"] == MIB);
    let line = |row: &Value| row["call_site"]["line"].as_u64().unwrap_or(0) as usize;
    rows.map(|row| (row["direction"].as_str().unwrap(), line(row))).collect()
}

#[test]
fn copies_fills_and_replays_are_counted_by_line_and_direction() {
    for setup in Setup::all() {
        let (run, line) = (setup.record(PROGRAM, &["own"]), |name| line_of(PROGRAM, name));
        assert_has!(run.process()["transfer_sites"], [
            {"direction": "to_device", "bytes": 30 * KIB, "count": 10, "call_site": {"line": line("up")}},
            {"direction": "on_device", "bytes": 20 * KIB, "count": 10, "call_site": {"line": line("across")}},
            {"direction": "from_device", "bytes": 10 * KIB, "count": 10, "call_site": {"line": line("down")}},
            {"direction": "fill", "bytes": 500, "count": 5, "call_site": {"line": line("replay")}},
        ]);
        let shown = output_of(&mut run.sandbox.syclscope(&["show"]));
        assert!(shown.contains("30 KiB         10  to device    own_copies at "), "{shown}");
    }
}

#[test]
fn the_runtimes_copies_of_a_buffer_are_charged_to_the_lines_that_needed_them() {
    // A device that shares the host's memory copies nothing.
    for setup in Setup::on_soft_gpu() {
        let at = |(direction, name)| (direction, line_of(PROGRAM, name));
        let expected = [
            ("to_device", "upload"),
            ("from_device", "look"),
            ("to_device", "upload-again"),
            ("from_device", "write-back"),
        ];
        assert_eq!(whole_copies(&setup.record(PROGRAM, &["buffers"])), expected.map(at).into());
        let expected = [("from_device", "task"), ("to_device", "after-the-task")];
        assert_eq!(whole_copies(&setup.record(PROGRAM, &["host-task"])), expected.map(at).into());
    }
}
