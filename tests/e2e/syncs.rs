//! Nothing is acknowledged, removed from the spool or put in a checkpoint before it is synced.

use crate::assert_has;
use crate::harness::{Daemon, Sandbox, assert_fails, eventually, json_of, source_of};
use crate::wire::{Wire, identity};
use serde_json::{Value, json};
use std::fs;
use syclscope_proto::v1::record_request::{Close, Step};
use syclscope_tests::{output_of, recording, repository};

fn sandbox_with_programs() -> Sandbox {
    let sandbox = Sandbox::new();
    let compile = |source, flags: &[&str]| {
        output_of(sandbox.command("gcc").arg(source_of(source)).arg("-I").arg(repository().join("include")).args(flags))
    };
    compile("unsynced_disk.c", &["-shared", "-fPIC", "-o", "disk.so"]);
    compile("short_lived.c", &["-ldl", "-o", "short_lived"]);
    sandbox
}

fn start_collector(sandbox: &Sandbox) -> Daemon<'_> {
    Daemon::start_with(sandbox, |collector| {
        collector.args(["--data-dir", "data"]).env("LD_PRELOAD", sandbox.path("disk.so"));
    })
}

fn run_short_processes(sandbox: &Sandbox, count: usize) {
    output_of(recording(&mut sandbox.command("sh"), &[], &format!("./short_lived {count}")));
}

/// The log file's length at each sync.
fn syncs(sandbox: &Sandbox) -> Vec<u64> {
    fs::read_to_string(sandbox.path("syncs")).unwrap().lines().map(|length| length.parse().unwrap()).collect()
}

fn wait_for_failures(daemon: &Daemon, count: usize) {
    eventually(|| {
        let scrape = daemon.scrape();
        let line = scrape.lines().find(|line| line.starts_with("syclscope_collector_store_failures_total"))?;
        line.rsplit(' ').next()?.parse::<usize>().ok().filter(|&failures| failures >= count)
    });
}

/// The processes in the part of the log that was synced.
fn after_a_power_cut(daemon: Daemon, sandbox: &Sandbox) -> Vec<Value> {
    drop(daemon);
    let log_file = fs::File::options().write(true).open(sandbox.path("data/segments/00000001.seg")).unwrap();
    log_file.set_len(syncs(sandbox).pop().unwrap()).unwrap();
    output_of(sandbox.command("rm").args(["-rf", "data/checkpoints", "data/roster"]));
    let shown = json_of(&mut sandbox.syclscope(&["show", "--json", "--data-dir", "data"]));
    shown["processes"].as_array().unwrap().clone()
}

#[test]
fn a_batch_and_a_mark_are_acknowledged_only_once_they_are_synced() {
    let sandbox = sandbox_with_programs();
    let daemon = start_collector(&sandbox);
    let mut wire = Wire::open(&daemon.endpoint, identity(1)).unwrap();
    wire.allocate(10).unwrap();

    fs::write(sandbox.path("broken"), "").unwrap();
    assert_eq!(wire.allocate(10).unwrap_err().code(), tonic::Code::Unavailable);
    // Its answer would say that the second batch is stored.
    assert!(Wire::open(&daemon.endpoint, identity(1)).is_err());
    assert_fails(&mut daemon.cli(&["mark", "unsynced"]), "Input/output error");

    fs::remove_file(sandbox.path("broken")).unwrap();
    let mut wire = eventually(|| Wire::open(&daemon.endpoint, identity(1)).ok());
    wire.allocate(10).unwrap();
    assert_eq!(daemon.log().matches("cannot store events").count(), 1, "{}", daemon.log());
    let whole = json!({"allocations": wire.next_sequence, "dropped_events": 0});
    assert_has!(after_a_power_cut(daemon, &sandbox)[0], whole);
}

#[test]
fn journals_stay_until_they_are_synced_and_many_share_one_sync() {
    const PROCESSES: usize = 40;
    let sandbox = sandbox_with_programs();
    run_short_processes(&sandbox, PROCESSES);
    fs::write(sandbox.path("broken"), "").unwrap();
    let daemon = start_collector(&sandbox);
    // A round of upkeep fails about once for each process.
    wait_for_failures(&daemon, 3 * PROCESSES);
    assert_eq!(sandbox.journals(), PROCESSES);

    fs::remove_file(sandbox.path("broken")).unwrap();
    eventually(|| (sandbox.journals() == 0).then_some(()));
    let processes = after_a_power_cut(daemon, &sandbox);
    assert_eq!(processes.len(), PROCESSES);
    for process in processes {
        assert_has!(process, {"end": "exited", "allocations": 1, "frees": 1, "incomplete": false});
    }
    // The rest are for the names of their frames, which come later.
    assert!(syncs(&sandbox).len() < PROCESSES / 2, "{:?}", syncs(&sandbox));
}

#[test]
fn an_ended_process_gets_its_checkpoint_only_once_its_end_is_synced() {
    let sandbox = sandbox_with_programs();
    let daemon = start_collector(&sandbox);
    let mut wire = Wire::open(&daemon.endpoint, identity(1)).unwrap();
    wire.allocate(10).unwrap();
    fs::write(sandbox.path("broken"), "").unwrap();
    wire.send(Step::Close(Close {})).unwrap_err();
    wait_for_failures(&daemon, 6);
    let checkpoint = sandbox.path(&format!("data/checkpoints/ended/{}", identity(1).stream_id));
    assert!(!checkpoint.exists());
    fs::remove_file(sandbox.path("broken")).unwrap();
    eventually(|| checkpoint.exists().then_some(()));
}
