//! Collectors that forward to real ClickHouse servers, and `syclscope fleet`.

mod access;
mod delivery;
mod devices;
mod questions;
mod servers;

use crate::harness::{Daemon, Puppet, Sandbox, Setup, eventually, has, json_lines, single_spaced};
use serde_json::Value;
use std::fs;
use std::process::Command;
use syclscope_tests::clickhouse::PASSWORD;

/// A pretended host, with the data directory and configuration of its collector.
struct Node {
    name: &'static str,
    sandbox: Sandbox,
    setup: Setup,
}

impl Node {
    /// `more` is more lines of the table `[clickhouse]`.
    fn new(name: &'static str, url: &str, more: &str) -> Option<Self> {
        let sandbox = Sandbox::new();
        fs::write(sandbox.path("password"), PASSWORD).unwrap();
        let login = "user = \"syclscope_collector\"\npassword_file = \"password\"";
        let config = format!("[clickhouse]\nurl = {url:?}\n{login}\ninterval = \"300ms\"\n{more}");
        fs::write(sandbox.path("collector.toml"), config).unwrap();
        Some(Self { name, sandbox, setup: Setup::any()? })
    }

    fn collector(&self, flags: &[&str]) -> Daemon<'_> {
        Daemon::start_with(&self.sandbox, |collector| {
            collector.args(["--config", "collector.toml", "--data-dir", "data"]).args(flags);
            collector.env("SYCLSCOPE_NODE", self.name);
        })
    }

    fn rank(&self, endpoint: &str, job: &str, rank: usize, ranks: usize) -> Puppet {
        Puppet::start(self.rank_in(self.name, job, rank, ranks).env("SYCLSCOPE_ENDPOINT", endpoint))
    }

    /// A rank that sees `host` as its host's name, as one in a pod does.
    fn rank_in(&self, host: &str, job: &str, rank: usize, ranks: usize) -> Command {
        self.setup.program_under_env(&self.sandbox, "rank.cpp", &[&format!("{host} {rank} {ranks} {job}")])
    }

    /// Writes a variant of its collector's configuration.
    fn configure(&self, name: &str, change: impl FnOnce(String) -> String) {
        let config = fs::read_to_string(self.sandbox.path("collector.toml")).unwrap();
        fs::write(self.sandbox.path(name), change(config)).unwrap();
    }

    /// All that waits in its outbox.
    fn backlog(&self) -> String {
        let files = fs::read_dir(self.sandbox.path("data/clickhouse/outbox")).unwrap();
        files.filter_map(|file| fs::read_to_string(file.ok()?.path()).ok()).collect()
    }
}

/// Waits until a `fleet` command's answer has what is expected, and returns it.
#[track_caller]
fn wait_for(mut fleet: Command, expected: Value) -> Value {
    let mut last = None;
    fleet.arg("--json");
    eventually(|| {
        let output = fleet.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if last.replace(text.clone()).as_ref() != Some(&text) {
            println!("{}", single_spaced(&text));
        }
        output.status.success().then(|| json_lines(&text)[0].take()).filter(|answer| has(answer, &expected))
    })
}

/// The message of a command that must fail.
#[track_caller]
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}
