//! The edges of the questions, on both engines.

use super::{Node, refusal, wait_for};
use crate::terminal::escapes::assert_harmless;
use serde_json::json;
use syclscope_tests::clickhouse::{self, Server};
use syclscope_tests::output_of;

fn check(server: &Server) {
    for (question, name) in [(&["jobs"][..], "jobs"), (&["leaks"], "leaks"), (&["peaks", "app"], "peaks")] {
        wait_for(server.fleet(question), json!({name: []}));
    }
    check_periods(server);
    check_odd_name(server);
    check_repeated_rows(server);
}

/// Until they are merged, five jobs look larger than the largest.
fn check_repeated_rows(server: &Server) {
    server.sql("SYSTEM STOP MERGES");
    let insert = |job: &str, peak_bytes: u64, count: u32| {
        server.sql(&format!(
            "INSERT INTO processes_local (day, job, process, seen, peak_bytes)
            SELECT today(), concat('{job}', toString(number)) AS id, concat(id, '-'), now(), {peak_bytes} FROM numbers({count})"
        ))
    };
    insert("once", 3 << 30, 1);
    for _ in 0..2 {
        insert("twice", 2 << 30, 5);
    }
    let first = json!({"jobs": [{"job": "once0"}, {"job": "twice0", "peak_bytes": 2_u64 << 30, "processes": 1}]});
    wait_for(server.fleet(&["jobs", "--by-peak", "--limit", "2"]), first);
    server.sql("SYSTEM START MERGES");
}

fn check_periods(server: &Server) {
    // Days since its start and since it was seen, and seconds until it is overdue.
    for (job, started, seen, overdue, state, bytes) in [
        ("small", 0, 0, 3600, "running", 10),
        ("long", 90, 0, 3600, "running", 20),
        ("unheard", 1, 1, -3600, "running", 3000),
        ("ended", 2, 2, 0, "exited", 400),
        ("old", 20, 20, 0, "exited", 50_000),
    ] {
        server.sql(&format!(
            "INSERT INTO processes_local (day, job, process, executable, seen, peaked, overdue, state, live_bytes,
                peak_bytes, rank, ranks)
            SELECT today() - {started}, '{job}', '{job}', 'app', now() - 86400 * {seen} AS time, time + 0,
                now() + {overdue}, '{state}', {bytes} AS bytes, bytes + 0, 1, 4000000000"
        ));
    }
    let jobs = json!([
        {"job": "long", "live_bytes": 20},
        {"job": "small", "live_bytes": 10},
        {"job": "unheard", "live_bytes": 0, "running": 0, "silent": 1},
        {"job": "ended", "live_bytes": 0, "peak_bytes": 400},
    ]);
    wait_for(server.fleet(&["jobs"]), json!({"jobs": jobs}));
    let by_peak = server.fleet(&["jobs", "--by-peak", "--since", "30d", "--limit", "2"]);
    wait_for(by_peak, json!({"jobs": [{"job": "old"}, {"job": "unheard"}]}));

    let peaks = json!([{"max_bytes": 400}, {"max_bytes": 3000}, {"max_bytes": 20, "jobs": 2, "worst_job": "long"}]);
    let peaks = wait_for(server.fleet(&["peaks", "bin/app", "--since", "7d"]), json!({"peaks": peaks}));
    assert_eq!(peaks["peaks"][0]["time"].as_u64().unwrap() % 86_400, 0);

    let text = output_of(&mut server.fleet(&["ranks", "unheard"]));
    assert!(text.contains(" silent ") && text.contains("missing  0, 2-3999999999"), "{text}");
}

fn check_odd_name(server: &Server) {
    const JOB: &str = "x' OR 1=1; -- \\N \"q\",\t{a:b}\r\n\u{1b}]2;owned\x07\u{9b} é😀\\";
    let Some(node) = Node::new("node-a", &server.url(), "") else { return };
    let collector = node.collector(&[]);
    let mut rank = node.rank(&collector.endpoint, JOB, 0, 1);
    rank.allocate(1, 1 << 20);
    rank.finish();
    wait_for(server.fleet(&["ranks", JOB]), json!({"ranks": [{"state": "exited", "peak_bytes": 1 << 20}]}));
    wait_for(server.fleet(&["jobs", "--by-peak", "--limit", "1"]), json!({"jobs": [{"job": JOB}]}));
    wait_for(server.fleet(&["leaks", "--kind", "LEAK"]), json!({"leaks": [{"worst_job": JOB}]}));
    wait_for(server.fleet(&["leaks", "--kind", "churn"]), json!({"leaks": []}));
    wait_for(server.fleet(&["peaks", "' OR ''='"]), json!({"peaks": []}));
    assert!(refusal(&mut server.fleet(&["ranks", "x' OR '1'='1"])).contains("no node has reported"));
    for question in [&["jobs"][..], &["leaks"], &["peaks", "rank"]] {
        for format in [&[][..], &["--json"]] {
            assert!(assert_harmless(server.fleet(question).args(format)).contains(" é😀"));
        }
    }
    assert_eq!(server.sql("SELECT count() FROM allocations"), "0", "they are sent only when asked for");
}

#[test]
fn periods_silence_and_odd_names_on_two_shards() {
    let Some(shards) = clickhouse::shards(2) else { return };
    check(&shards[0]);
}

#[test]
fn periods_silence_and_odd_names_on_the_current_engine() {
    let Some(server) = clickhouse::current_engine() else { return };
    check(&server);
    // As docs/fleet.md advises.
    server.sql("ALTER TABLE samples_local MODIFY TTL day + INTERVAL 30 DAY");
}
