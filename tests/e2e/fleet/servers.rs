//! What happens to ClickHouse itself: it is secured, gains a shard, loses power, and is upgraded.

use super::{Node, refusal, wait_for};
use crate::harness::eventually;
use serde_json::json;
use std::fs::{self, File};
use std::time::SystemTime;
use syclscope_tests::clickhouse::{self, HOST, Server};
use syclscope_tests::{output_of, repository};

#[test]
fn shards_need_no_default_user_and_trust_no_stranger() {
    let Some(mut shards) = clickhouse::shards(2) else { return };
    wait_for(shards[0].fleet(&["jobs"]), json!({"jobs": []}));
    let mut as_default = shards[0].fleet(&["jobs", "--user", "default"]);
    assert!(refusal(as_default.env_remove("SYCLSCOPE_CLICKHOUSE_PASSWORD")).contains("default"));
    assert!(refusal(&mut shards[0].fleet(&["schema", "--apply", "--user", "syclscope_reader"])).contains("readonly"));

    for (name, is_trusted) in [(HOST, false), ("127.0.0.3", true)] {
        let stranger = rcgen::generate_simple_self_signed([name.into()]).unwrap();
        shards[1].write("certificate.pem", stranger.cert.pem());
        shards[1].write("key.pem", stranger.signing_key.serialize_pem());
        if is_trusted {
            shards[0].write("ca.pem", fs::read_to_string(shards[0].path("ca.pem")).unwrap() + &stranger.cert.pem());
        }
        clickhouse::restart_as_cluster(&mut shards);
        let words = refusal(&mut shards[0].fleet(&["jobs"]));
        assert!(words.to_lowercase().contains("certificate"), "{name}: {words}");
    }
}

#[test]
fn a_new_shard_doubles_nothing() {
    let Some(mut shards) = clickhouse::shards(2) else { return };
    clickhouse::restart_as_cluster(&mut shards[..1]);
    let hosts = "SELECT concat('node-', toString(number)) AS host FROM numbers(9) WHERE cityHash64(host) % 2 LIMIT 1";
    let Some(node) = Node::new(shards[0].sql(hosts).leak(), &shards[0].url(), "") else { return };
    let collector = node.collector(&[]);
    let [mut ended, mut running] = [0, 1].map(|rank| node.rank(&collector.endpoint, "7", rank, 2));
    ended.allocate(1, 100);
    ended.finish();
    running.allocate(1, 1000);
    let before = json!([{"state": "exited"}, {"state": "running", "live_bytes": 1000}]);
    wait_for(shards[0].fleet(&["ranks", "7"]), json!({"ranks": before}));

    // The new shard gets the end of one process, and a second copy of the other.
    drop(collector);
    clickhouse::restart_as_cluster(&mut shards);
    fs::remove_file(node.sandbox.path("data/clickhouse/position.json")).unwrap();
    let _collector = node.collector(&[]);
    running.allocate(1, 500);
    running.finish();
    let ranks = json!([{"state": "exited", "peak_bytes": 100}, {"state": "exited", "peak_bytes": 1500}]);
    wait_for(shards[0].fleet(&["ranks", "7"]), json!({"ranks": ranks}));
    eventually(|| (shards[0].sql("SELECT count() FROM processes FINAL") == "4").then_some(()));

    let job = json!({"processes": 2, "running": 0, "silent": 0, "live_bytes": 0, "peak_bytes": 1600});
    wait_for(shards[1].fleet(&["jobs"]), json!({"jobs": [job]}));
    wait_for(shards[1].fleet(&["leaks"]), json!({"leaks": [{"jobs": 1, "count": 3, "bytes": 1600}]}));
    wait_for(shards[1].fleet(&["peaks", "rank", "--step", "40000d"]), json!({"peaks": [{"processes": 2}]}));
    wait_for(shards[1].fleet(&["ranks", "7"]), json!({"ranks": ranks}));
}

/// Runs a job to its end, and returns once ClickHouse has acknowledged all of it.
fn forward_a_job(node: &Node, server: &Server) {
    let mut collector = node.collector(&[]);
    let mut rank = node.rank(&collector.endpoint, "7", 0, 1);
    rank.allocate(3, 100);
    rank.finish();
    let rows = "SELECT count() FROM processes WHERE job = '7' AND state = 'exited'";
    eventually(|| (server.sql(rows) != "0" && node.backlog().is_empty()).then_some(()));
    collector.process.signal(nix::sys::signal::Signal::SIGTERM);
}

fn unsynced(node: &Node) -> Vec<File> {
    let files = fs::read_dir(node.sandbox.path("data/clickhouse/unsynced")).unwrap();
    files.filter_map(|file| File::open(file.ok()?.path()).ok()).collect()
}

#[test]
fn rows_that_a_power_cut_took_from_a_server_without_fsync_come_again() {
    let Some(mut shards) = clickhouse::shards(1) else { return };
    let Some(node) = Node::new("node-a", &shards[0].url(), "allocations = true") else { return };
    forward_a_job(&node, &shards[0]);

    shards[0].kill();
    for table in ["processes", "samples", "allocations"] {
        fs::remove_dir_all(shards[0].path(&format!("data/data/syclscope/{table}_local"))).unwrap();
    }
    shards[0].start();
    wait_for(shards[0].fleet(&["jobs"]), json!({"jobs": []}));

    unsynced(&node).iter().for_each(|file| file.set_modified(SystemTime::UNIX_EPOCH).unwrap());
    let _collector = node.collector(&[]);
    let rank = json!({"state": "exited", "peak_bytes": 100, "largest_holder": {"function": "keep"}});
    wait_for(shards[0].fleet(&["ranks", "7"]), json!({"ranks": [rank]}));
    eventually(|| unsynced(&node).is_empty().then_some(()));
    assert_eq!(shards[0].sql("SELECT count() FROM allocations FINAL"), "3");
}

#[test]
fn the_current_engine_syncs_each_insert_and_gets_it_once() {
    let Some(server) = clickhouse::current_engine() else { return };
    let Some(node) = Node::new("node-a", &server.url(), "") else { return };
    let syncs = || {
        ["FileSync", "DirectorySync"].map(|event| {
            server.sql(&format!("SELECT sum(value) FROM system.events WHERE event = '{event}'")).parse::<u64>().unwrap()
        })
    };
    let before = syncs();
    forward_a_job(&node, &server);
    let after = syncs();
    assert!(after[0] > before[0] && after[1] > before[1], "{before:?} {after:?}");
    assert!(unsynced(&node).is_empty());
}

fn upgrade(servers: &[Server]) {
    let released =
        |name: &str| fs::read_to_string(repository().join("tests/fixtures/clickhouse-1").join(name)).unwrap();
    let insert_released = || {
        for table in ["processes", "samples"] {
            let rows = released(&format!("{table}.jsonl"));
            servers[0].sql(&format!("INSERT INTO {table}_local FORMAT JSONEachRow\n{rows}"));
        }
    };
    for server in servers {
        released("schema.sql").trim_end().split_terminator(';').for_each(|statement| drop(server.sql(statement)));
    }
    insert_released();
    let Some(node) = Node::new("node-a", &servers[0].url(), "") else { return };
    forward_a_job(&node, &servers[0]);
    assert!(refusal(&mut servers[0].fleet(&["jobs"])).contains("schema --apply"));

    for server in servers.iter().chain(servers) {
        output_of(&mut server.fleet(&["schema", "--apply"]));
    }
    // As a collector would that has not been upgraded yet.
    insert_released();
    let jobs =
        json!([{"job": "released", "peak_bytes": 3000, "nodes": 1}, {"job": "7", "peak_bytes": 100, "nodes": 1}]);
    wait_for(servers[0].fleet(&["jobs", "--since", "9000d"]), json!({"jobs": jobs}));
    let rank = json!({"node": "node-old", "peak_bytes": 3000, "devices": [], "largest_holder": {"function": "keep"}});
    wait_for(servers[0].fleet(&["ranks", "released"]), json!({"ranks": [rank]}));
    wait_for(servers[0].fleet(&["leaks", "--since", "9000d"]), json!({"leaks": [{}, {}]}));
    servers.iter().for_each(|server| drop(server.sql("OPTIMIZE TABLE samples_local FINAL")));

    output_of(&mut servers[0].fleet(&["schema", "--apply", "--database", "site-2"]));
    let tables = |database| {
        let columns =
            format!("SELECT table, name, type FROM system.columns WHERE database = '{database}' ORDER BY table, name");
        let keys = format!(
            "SELECT name, primary_key, sorting_key FROM system.tables WHERE database = '{database}' ORDER BY name"
        );
        [columns, keys].map(|sql| servers[0].sql(&sql))
    };
    assert_eq!(tables("syclscope"), tables("site-2"));
}

#[test]
fn the_first_releases_tables_are_upgraded_on_two_shards() {
    clickhouse::empty_shards(2).inspect(|shards| upgrade(shards));
}

#[test]
fn the_first_releases_tables_are_upgraded_on_the_current_engine() {
    clickhouse::empty_current_engine().into_iter().for_each(|server| upgrade(&[server]));
}
