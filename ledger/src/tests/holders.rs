//! Which stacks are one holder, and what its rows are called.

use super::*;
use syclscope_proto::v1::{Holder, Suppression};

fn rows(holders: &[Holder]) -> Vec<(String, u64)> {
    holders
        .iter()
        .map(|holder| (holder.name.replace(" at app.py", "").replace(" at lib.py", ""), holder.bytes))
        .collect()
}

#[track_caller]
fn assert_rows(held: &[(&str, u64)], expected: &[(&str, u64)]) {
    let mut script = Script::default();
    held.iter().for_each(|&(stack, bytes)| _ = script.hold(stack, bytes));
    assert_eq!(
        rows(&script.report().held_now),
        Vec::from_iter(expected.iter().map(|&(name, bytes)| (name.into(), bytes)))
    );
}

/// Every path through `depth` calls, each made from one of two lines of `function(level)`.
fn paths(depth: u32, function: fn(u32) -> String) -> impl Iterator<Item = String> {
    (0..1 << depth).map(move |path| {
        String::from_iter((0..depth).map(|level| format!("{}:{} ", function(level), 10 + (path >> level & 1))))
    })
}

#[test]
fn a_line_is_summed_before_the_largest_are_chosen_and_the_rest_is_a_row() {
    let mut script = Script::default();
    paths(8, |_| "tree".into()).for_each(|path| _ = script.hold(&format!("node:1 {path}main:2"), 10));
    (0..12).for_each(|line| _ = script.hold(&format!("weights:{}", 100 + line), 1000 - line));
    let process = script.exit().report();
    let rows = rows(&process.peaks[0].holders);
    assert_eq!((rows.len(), &rows[0], &rows[10]), (11, &("node:1".into(), 2560), &("3 other holders".into(), 2970)));
    assert_eq!(
        (found(&process)[0], process.findings[0].call_paths, process.findings.len()),
        ((FindingKind::Leak, 256, 2560), 256, 13)
    );
}

#[test]
fn parts_are_named_by_the_nearest_frame_that_tells_them_apart() {
    assert_rows(
        &[("field:1 make:5 main:10", 32), ("field:1 make:5 main:11", 24), ("field:1 make:5 main:12", 8)],
        &[("field:1 from main:10", 32), ("field:1 from main:11", 24), ("field:1 from main:12", 8)],
    );
    assert_rows(
        &[
            ("lib_alloc:1 lib_load:2 lib_open:3 main:9", 60),
            ("lib_alloc:1 lib_kv:4 lib_init:5 lib_open:6 main:9", 30),
            ("lib_alloc:1 lib_graph:7 lib_init:8 lib_open:6 main:9", 10),
        ],
        &[
            ("main:9 via lib_load", 60),
            ("main:9 via lib_init via lib_kv", 30),
            ("main:9 via lib_init via lib_graph", 10),
        ],
    );
}

#[test]
fn only_real_shares_get_rows() {
    assert_rows(&[("field:1 main:10", 990), ("field:1 main:11", 10)], &[("field:1", 1000)]);
    assert_rows(
        &[("big:1", 100_000), ("field:2 main:10", 50), ("field:2 main:11", 50)],
        &[("big:1", 100_000), ("field:2", 100)],
    );
    assert_rows(
        &[("field:1 main:10", 500), ("field:1 main:11", 480), ("field:1 main:12", 10), ("field:1 main:13", 10)],
        &[("field:1 from main:10", 500), ("field:1 from main:11", 480), ("field:1 (other call paths)", 20)],
    );
}

#[test]
fn recursion_never_splits_a_row() {
    assert_rows(
        &[
            ("node:1 tree:5 main:9", 50),
            ("node:1 tree:5 tree:6 main:9", 50),
            ("node:1 tree:5 tree:7 tree:6 main:9", 50),
        ],
        &[("node:1", 150)],
    );
    assert_rows(
        &[("node:1 odd:5 left:6 odd:7 main:9", 50), ("node:1 odd:5 right:8 odd:7 main:9", 50)],
        &[("node:1", 100)],
    );
    assert_rows(
        &[("node:1 tree<0>:5 tree<1>:6 main:9", 50), ("node:1 tree<0>:5 tree<1>:7 main:9", 50)],
        &[("node:1", 100)],
    );
    assert_rows(
        &[("node:1 tree:5 tree:6 main:8", 30), ("node:1 tree:5 tree:7 main:8", 30), ("node:1 tree:5 main:9", 40)],
        &[("node:1 from main:8", 60), ("node:1 from main:9", 40)],
    );
}

#[test]
fn paths_that_scatter_split_only_at_their_first_fork() {
    let stacks = Vec::from_iter(paths(8, |level| format!("f{level}")).map(|path| format!("node:1 {path}")));
    let held = Vec::from_iter(stacks.iter().map(|stack| (stack.as_str(), 10)));
    assert_rows(&held, &[("node:1 from f0:10", 1280), ("node:1 from f0:11", 1280)]);
}

#[test]
fn a_rule_hides_its_own_stacks_of_a_line() {
    let mut script = Script::default();
    script.hold("field:1 tables:5 main:9", 990);
    script.hold("field:1 step:6 main:9", 10);
    let rules = Rules {
        suppress: vec![Suppression { function: "tables".into(), ..Suppression::default() }],
        ..Rules::default()
    };
    let process = report(&script.exit().ledger(), &rules);
    assert_eq!((found(&process), process.suppressed[0].bytes), (vec![(FindingKind::Leak, 1, 10)], 990));
}

#[test]
fn each_device_and_the_host_has_its_own_peak_and_post_mortem() {
    let mut script = Script::default();
    let first = script.hold("weights:1", 110);
    script.hold_as("staging:2", Alloc { kind: MemoryKind::Host as u64, device: 0, ..alloc(0, 200) });
    script.add_with(1, Mark {}, b"loaded").hold_as("activations:3", Alloc { device: 2, ..alloc(0, 90) });
    for bytes in [60, 60, 70] {
        script.hold_as("request:4", Alloc { device: 2, result: 39, ..alloc(0, bytes) });
    }
    script.add(1, free(first)).hold_as("late:5", Alloc { device: 2, ..alloc(0, 5) });
    let process = script.report();
    let peaks =
        Vec::from_iter(process.peaks.iter().map(|it| (it.device, it.bytes, it.after_mark.as_str(), it.holders.len())));
    assert_eq!(peaks, [(Some(0), 110, "", 1), (Some(1), 95, "loaded", 2), (None, 200, "", 1)]);
    let failure = process.findings[0].failure.as_ref().unwrap();
    assert_eq!(
        (failure.device, failure.live_bytes, rows(&failure.holders)),
        (Some(1), 90, vec![("activations:3".into(), 90)])
    );
    assert_eq!(
        syclscope_wording::findings::claim(&process.findings[0], &process),
        "3 requests for 60 B to 70 B each failed on device 1"
    );
}
