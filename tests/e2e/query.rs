//! The gRPC API, through `grpcurl` and reflection.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, Spawned, json_lines};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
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
    let manual = std::fs::read_to_string(repository().join("docs/grpc.md")).unwrap();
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
