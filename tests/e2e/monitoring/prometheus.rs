//! A real Prometheus with the shipped configuration, in which only the times are shorter.

use crate::harness::{Sandbox, Spawned, eventually};
use serde_json::Value;
use std::fs::{self, File};
use std::process::Command;
use syclscope_tests::components::monitoring::PROMETHEUS;
use syclscope_tests::{http_get_with, repository};

pub fn tool(name: &str) -> Option<Command> {
    Some(Command::new(PROMETHEUS.available()?.join("usr/bin").join(name)))
}

pub struct Prometheus {
    _process: Spawned,
    pub address: String,
    /// Sent with each request.
    pub headers: &'static str,
}

impl Prometheus {
    pub fn start(sandbox: &Sandbox, target: &str) -> Option<Self> {
        Self::configure(sandbox, target);
        Self::spawn(sandbox, tool("prometheus")?)
    }

    /// On the sandbox's `prometheus.yml`. It is in a PID namespace of its own, so only a token shows it processes.
    pub fn start_as_stranger(sandbox: &Sandbox, flags: &[&str]) -> Option<Self> {
        let mut contained = Command::new("unshare");
        contained.args(["--map-root-user", "--pid", "--kill-child"]).arg(tool("prometheus")?.get_program()).args(flags);
        Self::spawn(sandbox, contained)
    }

    pub fn configure(sandbox: &Sandbox, target: &str) {
        let shipped = |name| fs::read_to_string(repository().join("deploy/prometheus").join(name)).unwrap();
        let config = shipped("prometheus.yml").replace("127.0.0.1:9469", target).replace("15s", "1s");
        fs::write(sandbox.path("prometheus.yml"), config).unwrap();
        fs::write(sandbox.path("metrics.token"), shipped("metrics.token")).unwrap();
        let rules = shipped("syclscope.rules.yml");
        let hurried = rules
            .lines()
            .map(|line| line.split_once(" for: ").map_or(line.into(), |(indent, _)| format!("{indent} for: 1s")));
        fs::write(sandbox.path("syclscope.rules.yml"), hurried.collect::<Vec<_>>().join("\n")).unwrap();
    }

    fn spawn(sandbox: &Sandbox, mut command: Command) -> Option<Self> {
        let log = sandbox.path("prometheus.log");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0"]);
        let process =
            Spawned(command.current_dir(sandbox.path("")).stderr(File::create(&log).unwrap()).spawn().unwrap());
        let address = eventually(|| {
            let log = fs::read_to_string(&log).ok().filter(|log| log.contains("Server is ready"))?;
            Some(log.split_once(r#"msg="Listening on" address="#)?.1.split_once('\n')?.0.to_owned())
        });
        Some(Self { _process: process, address, headers: "" })
    }

    /// Waits until the query has a result.
    #[track_caller]
    pub fn first_value(&self, query: &str) -> String {
        eventually(|| Some(self.get("query", &[("query", query)])["result"][0]["value"][1].as_str()?.to_owned()))
    }

    /// The `data` of the answer, which must be a success.
    #[track_caller]
    pub fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let encoded = |text: &str| text.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>();
        let query: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={}", encoded(value))).collect();
        let body = http_get_with(&self.address, &format!("/api/v1/{path}?{}", query.join("&")), self.headers);
        let mut answer: Value = serde_json::from_str(&body).unwrap();
        assert_eq!(answer["status"], "success", "{parameters:?}: {answer}");
        answer["data"].take()
    }
}
