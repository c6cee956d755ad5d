//! A running `syclscope collector`.

use super::{Puppet, Sandbox, Setup, Spawned, eventually, has, json_lines, json_of, send_signal};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs;
use std::process::Command;
use syclscope_tests::{Component, http_get, output_of};

pub struct Daemon<'a> {
    pub process: Spawned,
    pub endpoint: String,
    pub metrics: String,
    sandbox: &'a Sandbox,
    log: tempfile::NamedTempFile,
}

impl<'a> Daemon<'a> {
    pub fn start(sandbox: &'a Sandbox, flags: &[&str]) -> Self {
        Self::start_with(sandbox, |collector| _ = collector.args(flags))
    }

    /// On loopback, with its tokens in the sandbox's files `ingest` and `query`.
    pub fn over_tcp(sandbox: &'a Sandbox) -> Self {
        sandbox.configure_tcp(false);
        Self::start(sandbox, &["--config", "c.toml", "--listen", "127.0.0.1:0"])
    }

    pub fn start_with(sandbox: &'a Sandbox, adjust: impl FnOnce(&mut Command)) -> Self {
        let mut collector = sandbox.syclscope(&["collector", "--metrics", "127.0.0.1:0"]);
        adjust(&mut collector);
        Self::spawn(sandbox, &mut collector)
    }

    pub fn spawn(sandbox: &'a Sandbox, collector: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        collector.stderr(log.reopen().unwrap());
        let process = Spawned(collector.spawn().unwrap());
        let logged = |prefix: &str| {
            eventually(|| Some(fs::read_to_string(&log).ok()?.split_once(prefix)?.1.split_once('\n')?.0.to_owned()))
        };
        Self {
            endpoint: logged("listening on "),
            metrics: logged("metrics on http://").replace("/metrics", ""),
            process,
            sandbox,
            log,
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub fn suspend(&self) {
        send_signal(self.pid(), Signal::SIGSTOP);
    }

    pub fn resume(&self) {
        send_signal(self.pid(), Signal::SIGCONT);
    }

    /// A puppet on the default endpoint, once its first allocation has arrived.
    #[track_caller]
    pub fn connected_puppet(&self, setup: &Setup) -> Puppet {
        let puppet = Puppet::under_env(setup, self.sandbox);
        self.wait_for(puppet.pid(), json!({"allocations": 1}));
        puppet
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// A `syclscope` command that talks to this collector.
    pub fn cli(&self, arguments: &[&str]) -> Command {
        let mut command = self.sandbox.syclscope(arguments);
        command.env("SYCLSCOPE_ENDPOINT", &self.endpoint);
        command
    }

    /// Waits until a process's summary has what is expected, and returns it.
    #[track_caller]
    pub fn wait_for(&self, pid: u32, expected: Value) -> Value {
        let mut last = Value::Null;
        eventually(|| {
            let shown = json_of(&mut self.cli(&["show", "--json"]));
            let process = shown["processes"].as_array()?.iter().find(|process| process["pid"] == pid)?;
            if last != *process {
                println!("{process}");
                last = process.clone();
            }
            has(process, &expected).then(|| process.clone())
        })
    }

    /// The labels with which each of this process's series ends in `/metrics`.
    #[track_caller]
    pub fn labels_of(&self, pid: u32) -> String {
        let process = self.wait_for(pid, json!({}));
        format!(r#"pid="{pid}",process="{:.12}",uid="{}""#, process["id"].as_str().unwrap(), process["uid"])
    }

    pub fn scrape(&self) -> String {
        http_get(&self.metrics, "/metrics")
    }

    pub fn grpcurl(&self, flags: &[&str], verb: &str) -> Command {
        let mut command = Command::new(Component::CHECKERS.prefix().join("bin/grpcurl"));
        command
            .arg("-plaintext")
            .args(flags)
            .arg(self.endpoint.replace("http://", "").replace("unix:", "unix://"))
            .arg(verb);
        command
    }

    /// Every response to a call of Query, made with `grpcurl`.
    pub fn query(&self, method: &str, request: Value) -> Value {
        json_lines(&output_of(
            &mut self.grpcurl(&["-d", &request.to_string()], &format!("syclscope.v1.QueryService/{method}")),
        ))
    }
}
