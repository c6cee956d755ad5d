//! The gRPC API, through `grpcurl` and reflection.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, Spawned, json_lines};
use crate::wire::{self, Wire};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use syclscope_proto::event::{Alloc, BufferConstruct, Destruct, Free, Location, Text};
use syclscope_proto::packed::Packer;
use syclscope_tests::{Component, output_of, repository};

fn with_grpcurl() -> Option<Setup> {
    Component::CHECKERS.available().and(Setup::any())
}

#[test]
fn every_call_answers_and_answers_the_same_after_a_restart() {
    let Some(setup) = with_grpcurl() else { return };
    let run = setup.record_with(|run| {
        run.args(["--data-dir", "data", "sh", "-c", r#""$0"; "$1""#])
            .args(["usm.cpp", "buffers.cpp"].map(|name| setup.program(name)))
    });
    let [usm, buffers] = [0, 1].map(|index| json!({"pid": run.report["processes"][index]["pid"]}));
    let mut daemon = Daemon::start(&run.sandbox, &["--data-dir", "data"]);
    let mut puppet = Puppet::under_env(&setup, &run.sandbox);
    puppet.allocate(2, 50);
    puppet.process.signal(Signal::SIGKILL);
    daemon.wait_for(puppet.pid(), json!({"findings": [{"kind": "held_at_death"}, {}]}));

    let services = output_of(&mut daemon.grpcurl(&[], "list"));
    assert!(
        ["syclscope.v1.IngestService", "syclscope.v1.QueryService", "grpc.health.v1.Health"]
            .iter()
            .all(|name| services.contains(name))
    );
    assert!(output_of(&mut daemon.grpcurl(&[], "grpc.health.v1.Health/Check")).contains("\"SERVING\""));

    let leaked = daemon.query("ListAllocations", json!({"process": usm}))[0]["allocations"][0]["address"].take();
    let ask_all = |daemon: &Daemon| {
        [
            ("ListProcesses", json!({})),
            ("GetProcess", json!({"process": usm})),
            ("ListAllocations", json!({"process": usm, "kind": "MEMORY_KIND_SHARED"})),
            ("GetBuffer", json!({"process": buffers, "bufferId": 2})),
            ("GetTimeline", json!({"process": usm})),
            ("ListFindings", json!({"process": buffers})),
            ("StreamEvents", json!({})),
            ("GetProfile", json!({"process": usm})),
            ("LocateAddress", json!({"address": leaked})),
        ]
        .map(|(method, request)| daemon.query(method, request))
    };
    let before = ask_all(&daemon);
    let [processes, process, allocations, story, timeline, findings, events, profile, located] =
        before.each_ref().map(|responses| &responses[0]);
    assert_has!(processes["processes"], [{"executable": "usm"}, {"executable": "buffers"}, {"executable": "endings"}]);
    assert_has!(process["process"], {"end": "END_EXITED", "totals": {"allocations": "7"}});
    assert_has!(allocations["allocations"], [{"bytes": "77", "device": 0}]);
    assert_has!(story, {"buffer": {"id": "1", "elementType": "int"}, "views": [{"id": "2"}, {"id": "3"}]});
    assert_eq!(story["events"].as_array().unwrap().last().unwrap()["kind"], "destroy");
    let highs = timeline["points"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|point| point["maxBytes"].as_str()?.parse::<u64>().ok());
    assert_eq!(highs.max(), run.report["processes"][0]["peak_bytes"].as_u64());
    assert_has!(findings["findings"][0], {"kind": "FINDING_KIND_LEAK", "bytes": "1200"});
    assert!(events["events"].as_array().unwrap().iter().any(|event| event["kind"] == "alloc"));

    assert_has!(profile["holders"][0], {"bytes": "12288", "callSite": {"function": "load"}});
    assert_has!(located["owners"][0], {"executable": "usm", "allocation": {"address": leaked}});

    daemon.process.signal(Signal::SIGKILL);
    daemon = Daemon::start(&run.sandbox, &["--data-dir", "data"]);
    assert_eq!(ask_all(&daemon), before);
    assert!(daemon.scrape().contains(r#"syclscope_processes{end="exited"} 2"#));

    assert!(daemon.process.signal(Signal::SIGTERM).success());
    std::fs::remove_dir_all(run.sandbox.path("data/catalogue")).unwrap();
    assert_eq!(ask_all(&Daemon::start(&run.sandbox, &["--data-dir", "data"])), before);
}

#[test]
fn the_manuals_examples_run() {
    let Some(setup) = with_grpcurl() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut puppet = Puppet::under_env(&setup, &sandbox);
    puppet.allocate(1, 64);
    daemon.wait_for(puppet.pid(), json!({"buffers": {"destroyed": 1}}));
    let manual = std::fs::read_to_string(repository().join("docs/scripting.md")).unwrap();
    let script = format!(
        "PATH={}/bin:$PATH\n{}",
        Component::CHECKERS.prefix().display(),
        manual.split("```").nth(1).unwrap().trim_start_matches("sh")
    );
    output_of(
        sandbox
            .command("sh")
            .args(["-ec", &script])
            .env("SOCKET", &daemon.endpoint["unix:".len()..])
            .env("PID", puppet.pid().to_string()),
    );
    for call in output_of(daemon.grpcurl(&[], "list").arg("syclscope.v1.QueryService")).lines() {
        assert!(script.contains(&format!("ask {} ", call.rsplit('.').next().unwrap())), "the manual lacks {call}");
    }
}

#[test]
fn a_page_of_long_stacks_stays_within_what_a_client_takes() {
    let Some(_) = Component::CHECKERS.available() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut packer = Packer::default();
    packer.push_fact(0, 0, Text { id: 1 }, &[b'f'; 8000]);
    packer.push_fact(0, 0, Location { id: 1, function: 1, file: 0, line: 1 }, &[]);
    (1..=600)
        .for_each(|address| packer.push_fact(1, 1, Alloc { origin: 1, address, bytes: 1, ..Alloc::default() }, &[]));
    Wire::open(&daemon.endpoint, wire::identity(1)).unwrap().batch(602, packer.finish()).unwrap();
    let page = |token: &Value| {
        daemon.query("ListAllocations", json!({"process": {"pid": wire::identity(1).pid}, "pageToken": token}))[0]
            .take()
    };
    let first = page(&json!(""));
    let second = page(&first["nextPageToken"]);
    assert_eq!([&first, &second].map(|page| page["allocations"].as_array().unwrap().len()).iter().sum::<usize>(), 600);
}

#[test]
fn only_lifetimes_that_cannot_be_among_the_largest_are_left_out() {
    let Some(_) = Component::CHECKERS.available() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut packer = Packer::default();
    for (address, bytes) in (1..).zip([50, 70, 50, 60, 10, 1, 3, 1]) {
        packer.push_fact(1, 1, Alloc { address: address << 8, bytes, ..Alloc::default() }, &[]);
    }
    (1..=5).for_each(|address| packer.push_fact(2, 1, Free { address: address << 8, ..Free::default() }, &[]));
    Wire::open(&daemon.endpoint, wire::identity(1)).unwrap().batch(13, packer.finish()).unwrap();
    assert_has!(daemon.query("StreamLifetimes", json!({"process": {"pid": wire::identity(1).pid}, "largest": 2})), [{
        "lifetimes": [{"bytes": "50"}, {"bytes": "70"}, {"bytes": "60"}, {"bytes": "1"}, {"bytes": "3"}], "leftOut": "3",
    }]);
}

#[test]
fn a_buffers_story_is_whole_on_either_side_of_a_checkpoint() {
    let Some(_) = Component::CHECKERS.available() else { return };
    let sandbox = Sandbox::new();
    let construct = |object, host_pointer| BufferConstruct { object, host_pointer, ..Default::default() };
    let (mut before, mut after) = (Packer::default(), Packer::default());
    before.push_fact(1, 1, construct(8, 0), &[]);
    before.push_fact(1, 1, construct(8, 8), &[]);
    after.push_fact(2, 1, construct(8, 8), &[]);
    after.push_fact(2, 1, construct(16, 0), &[]);
    [8, 16].into_iter().for_each(|object| after.push_fact(3, 1, Destruct { object }, &[]));
    // A collector makes a checkpoint as it stops.
    for (count, packer) in [(2, before), (4, after)] {
        let mut daemon = Daemon::start(&sandbox, &[]);
        Wire::open(&daemon.endpoint, wire::identity(1)).unwrap().batch(count, packer.finish()).unwrap();
        assert!(daemon.process.signal(Signal::SIGTERM).success());
    }
    let daemon = Daemon::start(&sandbox, &[]);
    let story =
        |id| daemon.query("GetBuffer", json!({"process": {"pid": wire::identity(1).pid}, "bufferId": id}))[0].take();
    for id in 1..=3 {
        assert_has!(story(id)["events"], [{"kind": "buffer_create"}, {"kind": "view_create"}, {"kind": "view_create"}, {"kind": "destroy"}]);
    }
    assert_has!(story(4), {"buffer": {"id": "4"}, "events": [{"kind": "buffer_create"}, {"kind": "destroy"}]});
}

#[test]
fn pages_give_each_allocation_once() {
    let Some(setup) = with_grpcurl() else { return };
    let run = setup
        .record_with(|run| run.args(["--data-dir", "data"]).arg(setup.program("loop.cpp")).args(["hold", "500", "1"]));
    let daemon = Daemon::start(&run.sandbox, &["--data-dir", "data"]);
    let process = json!({"id": run.process()["id"]});
    let (mut token, mut addresses) = (json!(""), Vec::new());
    while token != Value::Null {
        let page =
            daemon.query("ListAllocations", json!({"process": process, "pageSize": 400, "pageToken": token}))[0].take();
        addresses.extend(
            page["allocations"]
                .as_array()
                .unwrap()
                .iter()
                .map(|held| held["address"].as_str().unwrap().parse::<u64>().unwrap()),
        );
        token = page["nextPageToken"].clone();
    }
    assert!(addresses.len() == 1500 && addresses.is_sorted_by(|first, second| first < second));
    assert_eq!(daemon.query("ListAllocations", json!({"process": process, "minBytes": 65})), json!([{}]));
    assert_eq!(daemon.query("ListAllocations", json!({"process": process, "device": 1})), json!([{}]));

    let unknown =
        daemon.grpcurl(&["-d", r#"{"process": {"pid": 1}}"#], "syclscope.v1.QueryService/GetProcess").output().unwrap();
    assert!(String::from_utf8_lossy(&unknown.stderr).contains("NotFound"));
}

#[test]
fn a_follower_gets_new_events_until_the_process_ends() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut puppet = daemon.connected_puppet(&setup);
    let mut follow = daemon.cli(&["events", &puppet.pid().to_string(), "--follow", "--json", "--kind", "alloc,end"]);
    let mut follower = Spawned(follow.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines =
        BufReader::new(follower.0.stdout.take().unwrap()).lines().map(|line| json_lines(&line.unwrap())[0].take());
    assert_has!(lines.next().unwrap(), {"kind": "alloc", "bytes": 1000});
    puppet.allocate(1, 222);
    assert_has!(lines.next().unwrap(), {"kind": "alloc", "bytes": 222});
    puppet.finish();
    assert_has!(lines.collect::<Value>(), [{"kind": "end"}]);
    assert!(follower.0.wait().unwrap().success());
}
