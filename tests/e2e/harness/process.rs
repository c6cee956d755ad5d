//! Processes that run beside a test.

use super::{Sandbox, Setup, source_of};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use syclscope_tests::{Device, PyTorch};

#[track_caller]
pub fn send_signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

/// A process that a test started, and that ends with the test.
pub struct Spawned(pub Child);

impl Spawned {
    pub fn signal(&mut self, signal: Signal) -> std::process::ExitStatus {
        // `wait` would close its input, and it could then end of that instead of the signal.
        let _input = self.0.stdin.take();
        send_signal(self.0.id(), signal);
        self.0.wait().unwrap()
    }
}

impl Drop for Spawned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A program that does what a test tells it through its standard input, usually `endings obey`. It prints `ready` at
/// its start, and `done` after each line.
pub struct Puppet {
    pub process: Spawned,
    output: BufReader<ChildStdout>,
}

impl Puppet {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut puppet = Self { output: BufReader::new(child.stdout.take().unwrap()), process: Spawned(child) };
        puppet.expect("ready");
        puppet
    }

    /// `endings obey` for the sandbox's collector. It holds 1,000 bytes.
    pub fn under_env(setup: &Setup, sandbox: &Sandbox) -> Self {
        Self::sending_to(setup, sandbox, "")
    }

    /// The same, for the collector at `endpoint`.
    pub fn sending_to(setup: &Setup, sandbox: &Sandbox, endpoint: &str) -> Self {
        Self::start(setup.program_under_env(sandbox, "endings.cpp", &["obey"]).env("SYCLSCOPE_ENDPOINT", endpoint))
    }

    /// The same, under a `syclscope run` of its own.
    pub fn under_run(setup: &Setup, sandbox: &Sandbox) -> Self {
        Self::start(setup.apply(&mut sandbox.syclscope(&["run"])).arg(setup.program("endings.cpp")).arg("obey"))
    }

    /// `pytorch/idle.py` as the job `idle`, on the first of two cards in one context.
    pub fn with_an_idle_cache(sandbox: &Sandbox) -> Option<Self> {
        let (pytorch, device) = (PyTorch::installed()?, Device::gpus().pop().filter(|_| !Device::is_real_gpu())?);
        let mut python = Setup { runtime: pytorch.runtime.clone(), plain: false, device }.under_env(sandbox, "");
        pytorch.prepare(&mut python, "").envs([("SOFT_GPU_DEVICES", "2"), ("SLURM_JOB_ID", "idle")]);
        Some(Self::start(python.arg(pytorch.python()).arg(source_of("pytorch/idle.py"))))
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// Makes `count` allocations and frees all but the last.
    pub fn allocate(&mut self, count: u64, bytes: u64) {
        self.tell(&format!("{count} {bytes}"));
    }

    /// Returns once it has done what the line says.
    pub fn tell(&mut self, line: &str) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{line}").unwrap();
        self.expect("done");
    }

    fn expect(&mut self, word: &str) {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        assert_eq!(line.trim(), word);
    }

    /// Closes the pipe that it prints to.
    pub fn without_output(self) -> Spawned {
        self.process
    }

    /// Lets it end well, and returns its standard error.
    pub fn finish(mut self) -> String {
        let mut errors = String::new();
        drop(self.process.0.stdin.take());
        self.process.0.stderr.take().unwrap().read_to_string(&mut errors).unwrap();
        assert!(self.process.0.wait().unwrap().success(), "{errors}");
        errors
    }
}
