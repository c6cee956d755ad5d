//! The data directory: a full disk, damage, retention, and what earlier releases stored.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, assert_fails, json_lines, json_of, line_of};
use crate::wire::{Wire, identity};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use syclscope_tests::{output_of, product};

const MARKER: [u8; 4] = [0xf5, 0x5c, 0x0f, 0xe1];
const DATA: [&str; 2] = ["--data-dir", "data"];

fn stored_processes(sandbox: &Sandbox) -> Value {
    json_of(sandbox.syclscope(&["show", "--json"]).args(DATA))["processes"].take()
}

fn frames_in(segment: &[u8]) -> Vec<usize> {
    (0..segment.len()).filter(|&offset| segment[offset..].starts_with(&MARKER)).collect()
}

/// Leaves a killed collector's directory with an identity and three batches of 10 allocations.
fn three_batches(sandbox: &Sandbox) -> (PathBuf, Vec<u8>) {
    let daemon = Daemon::start(sandbox, &DATA);
    let mut wire = Wire::open(&daemon.endpoint, identity(1)).unwrap();
    (0..3).for_each(|_| wire.allocate(10).unwrap());
    drop(daemon);
    let path = sandbox.path("data/segments/00000001.seg");
    (path.clone(), fs::read(path).unwrap())
}

#[test]
fn a_full_disk_acknowledges_nothing_and_all_arrives_once_there_is_room() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut collector = sandbox.command("unshare");
    let script = r#"mkdir data; mount -t tmpfs -o size=16m none data; exec "$@""#;
    collector.args(["--map-root-user", "--mount", "sh", "-ec", script, "-"]).arg(product("syclscope"));
    let daemon = Daemon::spawn(&sandbox, collector.args(["collector", "--metrics", "127.0.0.1:0"]).args(DATA));
    let mut puppet = Puppet::under_env(&setup, &sandbox);
    let mut wire = Wire::open(&daemon.endpoint, identity(1)).unwrap();
    wire.allocate(10).unwrap();
    daemon.wait_for(puppet.pid(), json!({"allocations": 1}));

    let ballast = format!("/proc/{}/cwd/data/ballast", daemon.pid());
    fs::write(&ballast, vec![0; 16 << 20]).unwrap_err();
    let refusal = wire.allocate(5000).unwrap_err();
    assert!(refusal.code() == tonic::Code::Unavailable && refusal.message().contains("No space left"), "{refusal:?}");
    puppet.allocate(50_000, 64);
    let pid = puppet.pid();
    puppet.finish();
    daemon.wait_for(identity(1).pid, json!({"allocations": 10}));
    assert!(daemon.log().contains("cannot store events") && sandbox.journals() == 1);

    fs::remove_file(ballast).unwrap();
    let exact = json!({"end": "exited", "allocations": 50_001, "dropped_events": 0, "live_bytes": 64});
    let exact = daemon.wait_for(pid, exact);
    assert_eq!(Wire::open(&daemon.endpoint, identity(1)).unwrap().next_sequence, 10);
    let on_disk = ["show", "--json", "--data-dir", &format!("/proc/{}/cwd/data", daemon.pid())];
    let on_disk = json_of(sandbox.syclscope(&on_disk).arg(pid.to_string()));
    assert_eq!(on_disk["processes"][0]["events"], exact["events"]);
}

#[test]
fn a_torn_tail_is_told_and_asked_for_again() {
    let sandbox = Sandbox::new();
    let (path, segment) = three_batches(&sandbox);
    fs::write(path, &segment[..segment.len() - 5]).unwrap();
    let daemon = Daemon::start(&sandbox, &DATA);
    assert!(daemon.log().contains("torn or damaged bytes of data/segments/00000001.seg"), "{}", daemon.log());
    let mut wire = Wire::open(&daemon.endpoint, identity(1)).unwrap();
    assert_eq!(wire.next_sequence, 20);
    wire.allocate(10).unwrap();
    daemon.wait_for(identity(1).pid, json!({"allocations": 30, "dropped_events": 0}));
}

#[test]
fn a_corrupt_frame_is_a_gap_and_what_follows_it_is_kept() {
    let sandbox = Sandbox::new();
    let (path, mut segment) = three_batches(&sandbox);
    let second_batch = frames_in(&segment)[2];
    segment[second_batch + 20] ^= 1;
    fs::write(path, segment).unwrap();
    let daemon = Daemon::start(&sandbox, &DATA);
    assert!(daemon.log().contains("torn or damaged bytes"));
    daemon.wait_for(identity(1).pid, json!({"allocations": 20, "dropped_events": 10, "incomplete": true}));
}

#[test]
fn a_deleted_or_damaged_catalogue_is_rebuilt() {
    let sandbox = Sandbox::new();
    three_batches(&sandbox);
    let harms: [fn(PathBuf); 3] = [
        |_| {},
        |catalogue| fs::remove_dir_all(catalogue).unwrap(),
        |catalogue| ["conf", "db"].iter().for_each(|file| fs::write(catalogue.join(file), [7; 5000]).unwrap()),
    ];
    for harm in harms {
        harm(sandbox.path("data/catalogue"));
        let mut daemon = Daemon::start(&sandbox, &DATA);
        assert_eq!(output_of(&mut daemon.cli(&["events", "--kind", "alloc"])).lines().count(), 30);
        assert!(daemon.process.signal(Signal::SIGTERM).success() && sandbox.path("data/catalogue/db").exists());
    }
}

#[test]
fn a_second_collector_is_refused_the_directory_and_the_socket() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    for (flags, words) in [(&[][..], "another syclscope is writing"), (&DATA, "listening there already")] {
        assert_fails(sandbox.syclscope(&["collector", "--metrics", "off"]).args(flags), words);
    }
    Wire::open(&daemon.endpoint, identity(1)).unwrap().allocate(1).unwrap();
    daemon.wait_for(identity(1).pid, json!({"allocations": 1}));
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_as_it_is() {
    for (fixture, file) in [("format-1", "data/segments/00000001.seg"), ("format-1-checkpoints", "data/roster")] {
        let sandbox = Sandbox::with_fixture(fixture);
        let mut bytes = fs::read(sandbox.path(file)).unwrap();
        bytes[12] = 99;
        fs::write(sandbox.path(file), &bytes).unwrap();
        for command in [&["show"][..], &["collector", "--metrics", "off"]] {
            assert_fails(sandbox.syclscope(command).args(DATA), &format!("{file}: it has format 99"));
        }
        assert_eq!(fs::read(sandbox.path(file)).unwrap(), bytes);
    }
}

/// The events that retention has left are the last ones, whole, and are told in terms of those that it has removed.
fn assert_replay_is_the_tail(daemon: &Daemon, puppet: &mut Puppet, allocations: u64) {
    puppet.allocate(3, 4321);
    let process = daemon.wait_for(puppet.pid(), json!({"allocations": allocations + 3}));
    let events = json_lines(&output_of(&mut daemon.cli(&["events", "--json", "--kind", "alloc,free"])));
    let events = events.as_array().unwrap();
    assert!((5..allocations as usize * 2 - 100).contains(&events.len()), "{} events", events.len());
    assert!(events[0]["time_micros"].as_u64() >= process["history_from_micros"].as_u64() && events[0]["bytes"] != 1000);
    // This stack was defined in the log file that is gone.
    let event = |kind| json!({"kind": kind, "bytes": 4321});
    let last = json!({"kind": "alloc", "bytes": 4321, "stack": [{"function": "main", "line": line_of("endings.cpp", "asked")}]});
    assert_has!(
        Value::from(&events[events.len() - 5..]),
        [event("alloc"), event("free"), event("alloc"), event("free"), last]
    );

    let export = daemon.cli(&["export", "--format", "csv", "--output", "-"]).output().unwrap();
    let [rows, said] = [export.stdout, export.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(said.contains("retention has removed what process"), "{said}");
    let with_size = |bytes| rows.lines().filter(|row| row.contains(&format!(",{bytes},device,"))).count();
    assert_eq!([with_size(1000), with_size(4321)], [1, 3]);
}

#[test]
fn retention_keeps_the_size_and_the_oldest_allocation_of_a_running_program() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("c.toml"), "data_dir = 'data'\n[retention]\nmax_size = '2 MiB'").unwrap();
    let mut daemon = Daemon::start(&sandbox, &["--config", "c.toml"]);
    let mut puppet = daemon.connected_puppet(&setup);
    let mut allocations = 1;
    while sandbox.path("data/segments/00000001.seg").exists() {
        assert!(allocations < 20_000_000, "nothing was removed");
        puppet.allocate(100_000, 64);
        allocations += 100_000;
        daemon.wait_for(puppet.pid(), json!({"allocations": allocations}));
    }
    daemon.process.signal(Signal::SIGKILL);
    let mut daemon = Daemon::start(&sandbox, &["--config", "c.toml"]);
    let process = daemon.wait_for(puppet.pid(), json!({"allocations": allocations, "incomplete": false}));
    assert!(process["history_from_micros"].as_u64().unwrap() > 0);
    assert_replay_is_the_tail(&daemon, &mut puppet, allocations);
    let oldest = daemon.query("ListAllocations", json!({"process": {"pid": puppet.pid()}, "minBytes": 1000}));
    let line = line_of("endings.cpp", "held");
    assert!(oldest[0]["allocations"][0]["stack"].as_array().unwrap().iter().any(|frame| frame["line"] == line));

    daemon.process.signal(Signal::SIGTERM);
    let kibibytes = output_of(sandbox.command("du").args(["-sk", "data"]));
    assert!(kibibytes.split('\t').next().unwrap().parse::<u64>().unwrap() < 4096, "{kibibytes}");
    let files = output_of(sandbox.command("find").args(["data", "-not", "-path", "data/catalogue/*"]));
    for file in files.lines() {
        assert_eq!(sandbox.path(file).metadata().unwrap().permissions().mode() & 0o077, 0, "{file} is not private");
    }
}

#[test]
fn a_log_with_no_checkpoint_opens_and_a_collector_leaves_it_whole() {
    let leaky = json!({
        "end": "exited", "allocations": 26, "frees": 22, "buffers": {"created": 12}, "level_zero_hook": "layer",
        "findings": [{"kind": "leak", "bytes": 3 << 20, "call_site": {"function": "run_step", "line": 19}}, {"bytes": 4}],
    });
    let sandbox = Sandbox::with_fixture("format-1");
    assert_has!(stored_processes(&sandbox), [leaky]);
    let events = output_of(sandbox.syclscope(&["events"]).args(DATA));
    for _ in 0..2 {
        Daemon::start(&sandbox, &DATA).process.signal(Signal::SIGTERM);
    }
    assert_has!(stored_processes(&sandbox), [leaky]);
    assert_eq!(output_of(sandbox.syclscope(&["events"]).args(DATA)), events);
}

/// The checkpoints were made from the segments. So the two agree as long as every field of a ledger is read back.
#[test]
fn the_checkpoints_of_the_fixture_give_what_its_segments_give() {
    let [from_checkpoints, from_segments] = [&["data/segments/00000001.seg"][..], &["data/roster", "data/checkpoints"]]
        .map(|gone| {
            let sandbox = Sandbox::with_fixture("format-1-checkpoints");
            output_of(sandbox.command("rm").arg("-r").args(gone));
            let mut processes = stored_processes(&sandbox);
            for process in processes.as_array_mut().unwrap() {
                process["history_from_micros"].take();
                // A checkpoint of version 1 lacks transfers' sites, each layer's and phase's peak, and has a misuse's facts only in words.
                process["phases"].take();
                process["transfer_sites"].take();
                process["devices"]
                    .as_array_mut()
                    .unwrap()
                    .iter_mut()
                    .for_each(|device| drop(device["layer_peaks"].take()));
                let findings = process["findings"].as_array_mut().unwrap();
                findings.iter_mut().for_each(|finding| drop(finding.as_object_mut().unwrap().remove("misuse")));
            }
            processes
        });
    assert_eq!(from_checkpoints, from_segments);
    assert_has!(from_checkpoints, [{"allocations": 26}, {"executable": "graphs"}, {"executable": "mistakes"}, {"end": "running"}]);
}

#[test]
fn damage_to_a_stored_run_claims_no_leak() {
    let sandbox = Sandbox::with_fixture("format-1");
    let path = sandbox.path("data/segments/00000001.seg");
    let mut segment = fs::read(&path).unwrap();
    let events = frames_in(&segment)[1];
    segment[events + 20] ^= 1;
    fs::write(&path, &segment).unwrap();
    assert_has!(stored_processes(&sandbox), [{"executable": "leaky", "incomplete": true, "findings": []}]);
}
