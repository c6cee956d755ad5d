//! Nothing is lost or doubled.

use super::{Node, refusal, wait_for};
use crate::harness::{Daemon, eventually, json_lines, line_of, send_signal};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use syclscope_tests::clickhouse::{self, Server};
use syclscope_tests::{output_of, repository};

/// Three nodes run the jobs `first` and `second`. On shards, one of those and a collector are killed midway.
fn run_two_jobs(servers: &mut [Server]) {
    let settings = [("node-a", ""), ("node-b", ""), ("node-c", "max_backlog = \"1 B\"")];
    let urls = servers.iter().map(Server::url).cycle();
    let node = |((name, more), url): (_, String)| Node::new(name, &url, &format!("allocations = true\n{more}"));
    let Some(nodes) = settings.into_iter().zip(urls).map(node).collect::<Option<Vec<_>>>() else { return };
    let mut collectors: Vec<_> = nodes.iter().map(|node| node.collector(&[])).collect();
    let endpoints: Vec<_> = collectors.iter().map(|collector| collector.endpoint.clone()).collect();
    let start = |job, rank: usize| nodes[rank].rank(&endpoints[rank], job, rank, 3);
    // So that repeated rows stay, and the questions have to cope with them.
    servers.iter().for_each(|server| drop(server.sql("SYSTEM STOP MERGES")));

    let mut first: Vec<_> = (0..3).map(|rank| start("first", rank)).collect();
    first.iter_mut().zip([1000, 2000, 3000]).for_each(|(rank, bytes)| rank.allocate(10, bytes));
    let running = json!({"job": "first", "live_bytes": 6003, "nodes": 3, "processes": 3, "running": 3});
    wait_for(servers[0].fleet(&["jobs"]), json!({"jobs": [running]}));

    if let [entry, other] = servers {
        other.kill();
        let words = refusal(&mut entry.fleet(&["jobs"]));
        assert!(words.contains("answered 500"), "half an answer would look whole: {words}");
    }
    let position = nodes[0].sandbox.path("data/clickhouse/position.json");
    let early_position = fs::read(&position).unwrap();
    for mut rank in first {
        rank.allocate(100, 500);
        rank.finish();
    }
    if servers.len() > 1 {
        eventually(|| nodes[1].backlog().contains(r#""state":"exited""#).then_some(()));
        collectors[1].process.signal(Signal::SIGKILL);
    }
    for (rank, bytes) in [(0, 70), (1, 80), (2, 90_000)] {
        let mut rank = start("second", rank);
        rank.allocate(1000, bytes);
        rank.finish();
    }
    if servers.len() > 1 {
        collectors[1] = nodes[1].collector(&[]);
        servers[1].start();
        servers[1].sql("SYSTEM STOP MERGES");
    }
    check_totals(&servers[0]);

    // As if it had been killed after its inserts and before it stored its position.
    collectors[0].process.signal(Signal::SIGKILL);
    assert_eq!(fs::metadata(&position).unwrap().permissions().mode() & 0o777, 0o600);
    fs::write(&position, early_position).unwrap();
    let stored = || servers[0].sql("SELECT count() FROM allocations WHERE host = 'node-a'").parse::<u64>().unwrap();
    let before = stored();
    collectors[0] = nodes[0].collector(&[]);
    eventually(|| (stored() >= before + 1111).then_some(()));
    eventually(|| nodes.iter().all(|node| node.backlog().is_empty()).then_some(()));
    servers.iter().for_each(check_totals);
}

fn check_totals(server: &Server) {
    let job = |job, peak_bytes, allocations| {
        json!({"job": job, "executable": "rank", "live_bytes": 0, "peak_bytes": peak_bytes, "nodes": 3,
            "processes": 3, "running": 0, "silent": 0, "incomplete": 0, "allocations": allocations})
    };
    wait_for(server.fleet(&["jobs"]), json!({"jobs": [job("second", 90_150, 3000), job("first", 7503, 333)]}));

    let place = |name| format!("{}/tests/programs/rank.cpp:{}", repository().display(), line_of("rank.cpp", name));
    let leaks = json!([
        {"function": "keep", "place": place("kept"), "jobs": 2, "count": 9, "bytes": 97_650, "worst_job": "second"},
        {"function": "main", "place": place("once"), "jobs": 1, "count": 3, "bytes": 3, "worst_job": "first"},
    ]);
    wait_for(server.fleet(&["leaks"]), json!({"leaks": leaks}));

    let rank = |rank, host, kept: u64| {
        json!({"rank": rank, "host": host, "state": "exited", "peak_bytes": kept + 1, "allocations": 111,
            "largest_holder": {"function": "keep", "bytes": kept}})
    };
    let ranks = [rank(0, "node-a", 1500), rank(1, "node-b", 2500), rank(2, "node-c", 3500)];
    wait_for(server.fleet(&["ranks", "first"]), json!({"ranks": ranks}));
    let text = output_of(&mut server.fleet(&["ranks", "first"]));
    assert!(text.lines().nth(3).unwrap().contains(" 1.40 ") && !text.contains("missing"), "{text}");

    let peak = json!({"jobs": 2, "processes": 6, "median_bytes": 2501, "max_bytes": 90_000, "worst_job": "second"});
    wait_for(server.fleet(&["peaks", "rank", "--step", "40000d"]), json!({"peaks": [peak]}));

    let allocations = "SELECT count(), sum(freed), sum(bytes), countIf(function = 'keep') FROM allocations FINAL";
    eventually(|| (server.sql(allocations) == "3333\t3321\t100974\t9").then_some(()));
    assert_eq!(server.sql("SELECT count(), sum(bytes) FROM samples FINAL WHERE at_peak"), "9\t97653");
}

#[test]
fn totals_are_exact_after_a_shard_and_a_collector_were_killed() {
    let Some(mut shards) = clickhouse::shards(2) else { return };
    run_two_jobs(&mut shards);
    let hosts = shards.iter().map(|shard| shard.sql("SELECT uniqExact(host) FROM processes_local"));
    assert!([["1", "2"], ["2", "1"]].iter().any(|split| hosts.clone().eq(*split)), "each host has one shard");
}

#[test]
fn totals_are_exact_on_the_current_engine() {
    let Some(server) = clickhouse::current_engine() else { return };
    run_two_jobs(&mut [server]);
}

#[test]
fn a_process_that_fell_silent_and_then_ended_unseen_is_corrected() {
    let Some(shards) = clickhouse::shards(1) else { return };
    const TCP: &str = "[tcp]\ningest_token_file = \"ingest.token\"";
    let Some(node) = Node::new("node-a", &shards[0].url(), &format!("allocations = true\n{TCP}")) else { return };
    fs::write(node.sandbox.path("ingest.token"), "the-token-of-this-test").unwrap();
    fs::write(node.sandbox.path("unforwarded.toml"), TCP).unwrap();
    let ranks = |rank: Value| wait_for(shards[0].fleet(&["ranks", "7"]), json!({"ranks": [rank]}));
    // Only over TCP does silence count as an end.
    let address = format!("{}:{}", clickhouse::HOST, clickhouse::free_ports(1)[0]);
    let mut collector = node.collector(&["--listen", &address]);
    let mut rank = node.rank(&address, "7", 0, 1);
    rank.allocate(2, 100);
    ranks(json!({"state": "running", "live_bytes": 100}));
    send_signal(rank.pid(), Signal::SIGSTOP);
    ranks(json!({"state": "abrupt", "incomplete": true}));

    collector.process.signal(Signal::SIGTERM);
    let socket = format!("unix:{}", node.sandbox.path("collector.sock").display());
    let flags = ["--config", "unforwarded.toml", "--data-dir", "data", "--listen", &address, "--listen", &socket];
    let mut unforwarded = Daemon::start(&node.sandbox, &flags);
    unforwarded.endpoint = socket;
    send_signal(rank.pid(), Signal::SIGCONT);
    rank.allocate(1, 50);
    let pid = rank.pid();
    unforwarded.wait_for(pid, json!({"live_bytes": 150}));
    rank.finish();
    unforwarded.wait_for(pid, json!({"end": "exited"}));
    unforwarded.process.signal(Signal::SIGTERM);

    let _collector = node.collector(&["--listen", &address]);
    ranks(json!({"state": "exited", "incomplete": false, "live_bytes": 150}));
    eventually(|| (shards[0].sql("SELECT count(), sum(bytes) FROM allocations FINAL") == "3\t151").then_some(()));
}

#[test]
fn what_retention_removes_during_an_outage_still_arrives() {
    let Some(mut shards) = clickhouse::shards(1) else { return };
    let Some(node) = Node::new("node-a", &shards[0].url(), "allocations = true") else { return };
    shards[0].kill();
    let mut collector = node.collector(&[]);
    let [mut short, mut long] = ["short", "long"].map(|job| node.rank(&collector.endpoint, job, 0, 1));
    long.allocate(10, 1000);
    short.allocate(3, 70);
    short.finish();
    let waits = |words| node.backlog().contains(words);
    eventually(|| [r#""freed":0"#, r#""state":"exited""#, r#""live_bytes":1000"#].into_iter().all(waits).then_some(()));
    collector.process.signal(Signal::SIGKILL);

    // It forgets `short` altogether, and the events of `long`.
    node.configure("forgetful.toml", |config| config + "\n[retention]\nmax_age = \"1s\"");
    let mut forgetful = Daemon::start(&node.sandbox, &["--config", "forgetful.toml", "--data-dir", "data"]);
    eventually(|| {
        let shown =
            json_lines(&String::from_utf8(forgetful.cli(&["show", "--json"]).output().unwrap().stdout).unwrap());
        let segments = fs::read_dir(node.sandbox.path("data/segments")).unwrap().count();
        (shown[0]["processes"].as_array()?.len() == 1 && segments == 0).then_some(())
    });
    forgetful.process.signal(Signal::SIGKILL);

    // It begins and ends with no collector, and is stored where the stored position has yet to come.
    let mut unseen = node.rank(&collector.endpoint, "unseen", 0, 1);
    unseen.allocate(2, 9);
    unseen.finish();
    let _collector = node.collector(&[]);
    long.allocate(5, 500);
    long.finish();
    shards[0].start();

    let job = |job, peak_bytes, allocations| {
        json!({"job": job, "processes": 1, "running": 0, "incomplete": 0, "peak_bytes": peak_bytes,
            "allocations": allocations})
    };
    let jobs = [job("long", 1500, 15), job("short", 70, 3), job("unseen", 9, 2)];
    wait_for(shards[0].fleet(&["jobs"]), json!({"jobs": jobs}));
    let allocations = "SELECT job, count(), sum(freed) FROM allocations FINAL GROUP BY job ORDER BY job";
    // The nine that `long` freed first were gone before it ended.
    eventually(|| (shards[0].sql(allocations) == "long\t6\t4\nshort\t3\t2\nunseen\t2\t1").then_some(()));
}

#[test]
fn a_collector_that_is_stopped_forwards_first() {
    let Some(shards) = clickhouse::shards(1) else { return };
    let Some(node) = Node::new("node-a", &shards[0].url(), "") else { return };
    node.configure("collector.toml", |config| config.replace("300ms", "1000d"));
    let mut collector = node.collector(&[]);
    let rank = node.rank(&collector.endpoint, "first", 0, 1);
    let pid = rank.pid();
    rank.finish();
    collector.wait_for(pid, json!({"end": "exited"}));
    assert!(collector.process.signal(Signal::SIGTERM).success());
    wait_for(shards[0].fleet(&["ranks", "first"]), json!({"ranks": [{"state": "exited", "peak_bytes": 1}]}));
}
