//! What the first release stored opens whole. The fixture's README says what its program did.

use crate::assert_has;
use crate::harness::{Daemon, MIB, Sandbox, check, eventually, json_of};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs;
use syclscope_tests::output_of;

const FIXTURE: &str = "format-1-upgrade";

fn shown(sandbox: &Sandbox, directory: &str) -> Value {
    json_of(&mut sandbox.syclscope(&["show", "--json", "--data-dir", directory]))["processes"].take()
}

fn holder(function: &str, bytes: u64) -> Value {
    json!({"call_site": {"function": function}, "bytes": bytes})
}

#[track_caller]
fn assert_has_the_failure_and_the_holders(process: &Value) {
    let activations = holder("activations", 90 * MIB);
    assert_has!(process["findings"][0], {"count": 3, "bytes": 60 * MIB, "failure": {"device": 1, "holders": [activations]}});
    assert_has!(process["held_at_peak"], [holder("weights", 100 * MIB), holder("staging", 20 * MIB)]);
    assert_has!(process["peaks"], [{"bytes": 100 * MIB, "holders": [holder("weights", 100 * MIB)]}, {"bytes": 90 * MIB}, {"bytes": 20 * MIB}]);
    let misuses = process["findings"].as_array().unwrap().iter().filter(|finding| finding["kind"] == "use_after_free");
    assert!(misuses.into_iter().any(|misuse| misuse["evidence"] == "a fill of 16 bytes in a freed allocation of 4096"));
    let bytes = |list: &Value| list.as_array().unwrap().iter().map(|it| it["bytes"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(process["live_bytes"], bytes(&process["held_now"]));
    process["peaks"].as_array().unwrap().iter().for_each(|peak| assert_eq!(peak["bytes"], bytes(&peak["holders"])));
}

#[test]
fn a_run_has_the_same_totals_and_each_devices_holders() {
    let sandbox = Sandbox::with_fixture(FIXTURE);
    let processes = shown(&sandbox, "data/run");
    check(&processes, &sandbox.read_json("data/run.json"));
    assert_has_the_failure_and_the_holders(&processes[0]);
    assert_has!(processes[0]["peaks"][1], {"after_mark": "loaded", "holders": [holder("activations", 90 * MIB)]});
}

#[test]
fn checkpoints_without_their_events_have_the_same_totals_also_once_they_are_written_again() {
    let sandbox = Sandbox::with_fixture(FIXTURE);
    let (processes, expected) = (shown(&sandbox, "data/daemon"), sandbox.read_json("data/daemon.json"));
    check(&processes, &expected);
    assert_has!(processes, [{"end": "running"}, {"end": "exited"}]);
    processes.as_array().unwrap().iter().for_each(assert_has_the_failure_and_the_holders);
    let listed = json_of(&mut sandbox.syclscope(&["ps", "--json", "--data-dir", "data/daemon"]));
    assert_has!(listed["processes"][1]["peaks"], [{"bytes": 100 * MIB}, {"bytes": 90 * MIB}, {"host": true}]);

    fs::write(sandbox.path("c.toml"), "data_dir = 'data/daemon'\n[retention]\nmax_age = '30000d'").unwrap();
    let mut daemon = Daemon::start(&sandbox, &["--config", "c.toml"]);
    let pid = expected[0]["pid"].as_u64().unwrap();
    let live = daemon.query("ListAllocations", json!({"process": {"pid": pid}}));
    assert_eq!(live[0]["allocations"].as_array().unwrap().len(), 5);
    // A mark changes the running process, so that it gets a new checkpoint.
    output_of(&mut daemon.cli(&["mark", "upgraded"]));
    daemon.process.signal(Signal::SIGTERM);
    let again = shown(&sandbox, "data/daemon");
    for key in ["memory", "devices", "findings", "held_now", "peaks"] {
        assert_eq!([&again[0][key], &again[1][key]], [&processes[0][key], &processes[1][key]], "{key}");
    }
}

#[test]
fn the_first_librarys_journal_is_taken_in() {
    let sandbox = Sandbox::with_fixture(FIXTURE);
    let daemon = Daemon::start(&sandbox, &[]);
    let journal = fs::read_dir(sandbox.path("data/spool")).unwrap().next().unwrap().unwrap();
    fs::rename(journal.path(), sandbox.path("syclscope/collector.sock.spool").join(journal.file_name())).unwrap();
    let process = eventually(|| {
        Some(json_of(&mut daemon.cli(&["show", "--json"]))["processes"][0].clone())
            .filter(|process| process["end"] == "exited")
    });
    let recorded = &sandbox.read_json("data/run.json")[0];
    assert_has!(process, {"incomplete": false, "memory": recorded["memory"], "transfers": recorded["transfers"]});
}
