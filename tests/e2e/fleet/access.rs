//! TLS, passwords, and settings that are wrong.

use super::{Node, refusal, wait_for};
use crate::harness::{Sandbox, Spawned, eventually};
use serde_json::json;
use std::fs::{self, File};
use syclscope_tests::clickhouse::{self, HOST, PASSWORD};
use syclscope_tests::{output_of, repository};

#[test]
fn https_with_passwords_that_reach_no_log() {
    let Some(shards) = clickhouse::shards(1) else { return };
    let (url, ca) = (shards[0].https_url(), shards[0].path("ca.pem").display().to_string());
    let Some(node) = Node::new("node-a", &url, &format!("ca_file = {ca:?}")) else { return };
    let files = &node.sandbox;
    let file = |name, contents: String| {
        fs::write(files.path(name), contents).unwrap();
        files.path(name).display().to_string()
    };
    file("password", format!("not {PASSWORD}"));

    let mut refused = node.sandbox.syclscope(&["collector", "--config", "collector.toml", "--metrics", "off"]);
    refused.args(["--data-dir", "data"]).stderr(File::create(files.path("log")).unwrap());
    let refused = Spawned(refused.spawn().unwrap());
    let logged = |words| eventually(|| fs::read_to_string(files.path("log")).ok().filter(|log| log.contains(words)));
    logged("listening on ");
    let endpoint = format!("unix:{}", node.sandbox.path("syclscope/collector.sock").display());
    node.rank(&endpoint, "first", 0, 1).finish();
    assert!(!logged("Wrong password").contains(PASSWORD));
    drop(refused);

    file("password", format!("\u{feff}{PASSWORD}\r\n\r\n"));
    let _collector = node.collector(&[]);
    let jobs = json!({"jobs": [{"job": "first", "peak_bytes": 1}]});
    wait_for(node.sandbox.syclscope(&["fleet", "jobs", "--config", "collector.toml"]), jobs.clone());

    let as_reader = |question: &[&str]| {
        let mut command = shards[0].fleet(question);
        command.args(["--url", &url]);
        command
    };
    wait_for(as_reader(&["jobs", "--ca-file", &ca]), jobs);
    for question in [&["leaks"][..], &["ranks", "first"], &["peaks", "rank"]] {
        output_of(as_reader(question).env("SYCLSCOPE_CLICKHOUSE_CA_FILE", &ca));
    }
    let stranger = file("stranger.pem", rcgen::generate_simple_self_signed([HOST.into()]).unwrap().cert.pem());
    assert!(refusal(&mut as_reader(&["jobs", "--ca-file", &stranger])).contains("certificate"));

    let elsewhere = |arguments: &[&str]| shards[0].fleet(&[arguments, &["--database", "site-2"]].concat());
    assert!(refusal(&mut elsewhere(&["jobs"])).contains("schema --apply"));
    for _ in 0..2 {
        output_of(&mut elsewhere(&["schema", "--apply"]));
    }
    wait_for(elsewhere(&["jobs"]), json!({"jobs": []}));
}

#[test]
fn wrong_settings_are_named_and_no_password_is_repeated() {
    let (sandbox, url) = (Sandbox::new(), format!("http://{HOST}:{}", clickhouse::free_ports(1)[0]));
    let collector = |table: &str| {
        fs::write(sandbox.path("collector.toml"), format!("[clickhouse]\n{table}")).unwrap();
        let flags = ["collector", "--config", "collector.toml", "--data-dir", "data", "--metrics", "off"];
        refusal(sandbox.syclscope(&flags).env_remove("SYCLSCOPE_CLICKHOUSE_URL"))
    };
    for (table, words) in [
        (String::new(), "no ClickHouse server is named"),
        (format!("url = {:?}", url.replace("//", "//me:secret@")), "takes no user, password or query"),
        (format!("url = \"{url}/?password=secret\""), "takes no user, password or query"),
        ("url = \"me:secret@host\"".into(), "must be like http://HOST:8123"),
        ("password = \"secret\"".into(), "collector.toml:2: unknown field `password`"),
        ("interval = \"0s\"".into(), "collector.toml:2: expected a length of time"),
        (format!("url = {url:?}\npassword_file = \"absent\""), "cannot read absent"),
    ] {
        let message = collector(&table);
        assert!(message.contains(words) && !message.contains("secret"), "{message}");
    }
    fs::create_dir_all(sandbox.path("data/clickhouse")).unwrap();
    for (position, words) in [("{\"format\": 2}", "has format 2"), ("{\"form", "remove it to begin anew")] {
        fs::write(sandbox.path("data/clickhouse/position.json"), position).unwrap();
        assert!(collector(&format!("url = {url:?}")).contains(words));
    }
    assert!(refusal(&mut sandbox.syclscope(&["fleet", "jobs", "--url", &url])).contains("cannot reach ClickHouse"));
}

#[test]
fn the_printed_schema_is_the_shipped_one_under_plain_names() {
    let sandbox = Sandbox::new();
    let schema = |flags: &[&str]| sandbox.syclscope(&[&["fleet", "schema"], flags].concat());
    let shipped = fs::read_to_string(repository().join("deploy/clickhouse/schema.sql")).unwrap();
    assert_eq!(output_of(&mut schema(&[])), shipped);
    assert!(output_of(&mut schema(&["--cluster", "c", "--database", "d"])).contains("Distributed('c', `d`, "));
    assert!(refusal(&mut schema(&["--cluster", "c'); DROP"])).contains("is not a name"));
}
