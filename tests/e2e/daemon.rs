//! Programs under `syclscope env`, with a collector that comes and goes.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, eventually};
use nix::sys::signal::Signal;
use serde_json::json;
use syclscope_tests::output_of;

#[test]
fn a_live_program_shows_in_queries_and_metrics() {
    for setup in Setup::on_cpu() {
        let sandbox = Sandbox::new();
        let daemon = Daemon::start(&sandbox, &[]);
        let mut puppet = Puppet::under_env(&setup, &sandbox);
        let pid = puppet.pid();
        puppet.allocate(5, 300);
        daemon.wait_for(pid, json!({"end": "running", "allocations": 6, "live_bytes": 1300, "buffers": {"destroyed": 1}, "findings": []}));
        let (metrics, process) = (daemon.scrape(), daemon.labels_of(pid));
        let memory = r#"device="0",executable="endings",kind="device""#;
        for line in [
            format!(r#"syclscope_live_bytes{{{memory},{process}}} 1300"#),
            format!(r#"syclscope_peak_bytes{{device="0",executable="endings",{process}}} 1300"#),
            format!("syclscope_allocations_total{{{memory}}} 6"),
            format!("syclscope_frees_total{{{memory}}} 4"),
            format!("syclscope_failed_allocations_total{{{memory}}} 0"),
            r#"syclscope_buffers_created_total{executable="endings"} 1"#.into(),
            r#"syclscope_processes{end="running"} 1"#.into(),
        ] {
            assert!(metrics.lines().any(|scraped| scraped == line), "{line} is not in\n{metrics}");
        }
        assert!(output_of(&mut sandbox.syclscope(&["ps"])).contains(&format!("{pid}  endings     running")));

        assert_eq!(puppet.finish(), "");
        daemon.wait_for(pid, json!({"end": "exited", "findings": [{"kind": "leak", "bytes": 300}]}));
        assert!(daemon.scrape().contains(&format!(r#"syclscope_live_bytes{{{memory},{process}}} 0"#)));
        eventually(|| (sandbox.journals() == 0).then_some(()));
    }
}

#[test]
fn a_program_that_ends_before_any_collector_starts_is_picked_up() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let [mut exits, mut dies] = [(); 2].map(|()| Puppet::under_env(&setup, &sandbox));
    let pids = [exits.pid(), dies.pid()];
    exits.allocate(20_000, 64);
    dies.allocate(3, 500);
    dies.process.signal(Signal::SIGKILL);
    let said = exits.finish();
    assert!(said.lines().count() == 1 && said.contains("start `syclscope collector`"), "{said}");

    let daemon = Daemon::start(&sandbox, &[]);
    daemon.wait_for(pids[0], json!({"end": "exited", "allocations": 20_001, "dropped_events": 0}));
    daemon.wait_for(pids[1], json!({"end": "abrupt", "allocations": 4, "live_bytes": 1500}));
}

#[test]
fn each_event_counts_once_across_a_killed_collector() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut daemon = Daemon::start(&sandbox, &[]);
    let mut puppet = Puppet::under_env(&setup, &sandbox);
    for round in 1..=3 {
        puppet.allocate(30_000, 64);
        daemon.process.signal(Signal::SIGKILL);
        puppet.allocate(10, 64);
        daemon = Daemon::start(&sandbox, &[]);
        daemon.wait_for(
            puppet.pid(),
            json!({"allocations": 1 + round * 30_010, "live_bytes": 1000 + round * 128, "dropped_events": 0}),
        );
    }
}

#[test]
fn a_stopped_collector_holds_no_program_up_and_misses_nothing() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut early = daemon.connected_puppet(&setup);
    daemon.suspend();
    early.allocate(1, 64);
    let pids = [early, Puppet::under_env(&setup, &sandbox)].map(|mut puppet| {
        puppet.allocate(100_000, 64);
        let pid = puppet.pid();
        puppet.finish();
        pid
    });
    daemon.resume();
    for (pid, allocations) in pids.into_iter().zip([100_002, 100_001]) {
        daemon.wait_for(pid, json!({"end": "exited", "allocations": allocations, "dropped_events": 0}));
    }
}

#[test]
fn after_a_gap_the_totals_recover_and_nothing_is_found() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut puppet = Puppet::under_env(&setup, &sandbox);
    puppet.allocate(1_000_000, 64);
    let (daemon, pid) = (Daemon::start(&sandbox, &[]), puppet.pid());
    daemon.wait_for(pid, json!({"incomplete": true, "findings": []}));
    // The gap is marked in the stream once the journal has room again.
    eventually(|| (!output_of(&mut daemon.cli(&["events", "--kind", "gap"])).is_empty()).then_some(()));
    let before = daemon.wait_for(pid, json!({}));
    puppet.allocate(1000, 1 << 20);
    puppet.finish();
    let after = daemon.wait_for(pid, json!({"end": "exited", "findings": []}));
    let rise = |field: &str| after[field].as_i64().unwrap() - before[field].as_i64().unwrap();
    assert_eq!((rise("allocations"), rise("dropped_events")), (1000, 0));
    // The gap may have taken the free of one small block.
    assert!((0..=64).contains(&(after["live_bytes"].as_i64().unwrap() - (1 << 20))), "{after}");
}

/// A puppet, and a new collector in place of the one that has acknowledged its first events.
pub fn collector_that_lacks_the_start<'a>(setup: &Setup, sandbox: &'a Sandbox) -> (Puppet, Daemon<'a>) {
    let first = Daemon::start(sandbox, &["--data-dir", "first"]);
    let mut puppet = Puppet::under_env(setup, sandbox);
    // The second batch is sent only after the first is acknowledged.
    for allocations in [2, 3] {
        puppet.allocate(1, 64);
        first.wait_for(puppet.pid(), json!({"allocations": allocations}));
    }
    drop(first);
    (puppet, Daemon::start(sandbox, &["--data-dir", "second"]))
}

#[test]
fn a_collector_that_lacks_the_start_gets_the_definitions_and_shows_the_gap() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let (mut puppet, second) = collector_that_lacks_the_start(&setup, &sandbox);
    puppet.allocate(1, 99);
    let pid = puppet.pid();
    second.wait_for(pid, json!({"incomplete": true, "devices": [{"index": 0}]}));
    puppet.finish();
    second.wait_for(pid, json!({"end": "exited", "incomplete": true, "findings": []}));
    let events = output_of(&mut second.cli(&["events", "--kind", "alloc"]));
    assert!(events.lines().any(|line| line.contains("bytes=99") && line.contains("main at /")), "{events}");
}

#[test]
fn a_full_journal_drops_and_counts_and_claims_no_leak() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut puppet = Puppet::under_env(&setup, &sandbox);
    let pid = puppet.pid();
    puppet.allocate(1_000_000, 64);
    let journal = std::fs::read_dir(sandbox.path("syclscope/collector.sock.spool")).unwrap().next().unwrap().unwrap();
    assert!(journal.metadata().unwrap().len() <= 64 << 20);
    assert_eq!(puppet.finish().matches("the journal is full").count(), 1);

    let process = Daemon::start(&sandbox, &[]).wait_for(pid, json!({"end": "exited"}));
    assert_has!(process, {"incomplete": true, "findings": []});
    let count = |field: &str| process[field].as_u64().unwrap();
    assert!(count("dropped_events") + count("allocations") + count("frees") >= 2_000_001);
}

#[test]
fn over_tcp_a_killed_programs_tail_is_a_gap() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    sandbox.configure_tcp(false);
    let mut daemon =
        Daemon::start(&sandbox, &["--config", "c.toml", "--listen", "127.0.0.1:0", "--listen", "unix:c.sock"]);
    let (tcp, unix) = daemon.endpoint.split_once(" and ").unwrap();
    let mut shell = setup.program_under_env(&sandbox, "endings.cpp", &["obey"]);
    let mut dies = Puppet::start(shell.env("SYCLSCOPE_ENDPOINT", tcp).env("SYCLSCOPE_INGEST_TOKEN_FILE", "ingest"));
    daemon.endpoint = unix.into();
    daemon.wait_for(dies.pid(), json!({"allocations": 1}));
    dies.process.signal(Signal::SIGKILL);
    daemon.wait_for(dies.pid(), json!({"end": "abrupt", "incomplete": true, "findings": []}));
}
