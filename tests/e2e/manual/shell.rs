//! A reader's shell: in a clean folder that has the examples, with syclscope, `icpx`, dpnp and PyTorch at hand.

use crate::harness::{Sandbox, Spawned, eventually};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, thread};
use syclscope_tests::components::ship::GRPC_PYTHON;
use syclscope_tests::{Application, Component, Device, PyTorch, Runtime, output_of, product, repository};

const DONE: &str = "the command ended with ";
/// It only keeps a failure from hanging.
const PATIENCE: Duration = Duration::from_secs(600);
const COLLECTOR: &str = "syclscope collector &";

pub struct Shell<'a> {
    bash: Spawned,
    lines: Receiver<String>,
    sandbox: &'a Sandbox,
}

impl<'a> Shell<'a> {
    /// With an `application`, `python3` is that one's, on its device.
    pub fn start(sandbox: &'a Sandbox, application: Option<Application>) -> Option<Self> {
        let (compiler, runtime) = (Runtime::v2025()?, Runtime::v2026()?);
        let python_tools = Component::DPNP.available().and(GRPC_PYTHON.available())?.join("bin");
        let [folder, tools] = ["folder", "tools"].map(|name| sandbox.path(name));
        [&folder, &tools].into_iter().try_for_each(fs::create_dir).unwrap();
        let copied = ["examples", "include", "proto"].map(|name| repository().join(name));
        output_of(Command::new("cp").arg("--recursive").args(copied).arg(&folder));

        // The compiler and dpnp come with different runtimes, so each gets its own variables.
        let path = env::var("PATH").unwrap();
        let mut icpx = Command::new(compiler.prefix.join("bin/icpx"));
        icpx.arg(format!("-Wl,-rpath,{}", compiler.library("").display()));
        let mut python = Command::new(python_tools.join("python"));
        runtime.on(Device::Cpu, &mut python).env("PATH", format!("{}:{path}", python_tools.display()));
        if let Some(application) = application {
            python = Command::new("env");
            application.add_python_to(&application.runtime()?, &mut python);
        }
        python.env("PYTHONPATH", repository().join("python")).env("PYTHONDONTWRITEBYTECODE", "1");
        let pytorch = PyTorch::installed()?;
        let mut with_pytorch = Command::new(pytorch.python());
        pytorch.prepare_for_any_script(runtime.on(Device::Cpu, &mut with_pytorch), &tools);
        for (name, command) in [("icpx", icpx), ("python3", python), ("python", with_pytorch)] {
            fs::write(tools.join(name), format!("#!/bin/sh\n{command:?} \"$@\"\n")).unwrap();
            fs::set_permissions(tools.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }

        let mut bash = sandbox.command("bash");
        compiler.on(Device::Cpu, &mut bash).current_dir(folder).process_group(0);
        bash.env("PATH", format!("{}:{}:{path}", tools.display(), product("").display()));
        let mut bash = bash.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(bash.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Some(Self { bash: Spawned(bash), lines, sandbox })
    }

    /// Returns the status, and both streams of output.
    pub fn run(&mut self, command: &str) -> (i32, String) {
        // The default port may be taken.
        let typed = command.replace(COLLECTOR, "syclscope collector --metrics 127.0.0.1:0 2>/dev/null &");
        let script = format!("{{ {typed}\n}} </dev/null 2>&1; status=$?; echo \"{DONE}$status\"; (exit $status)\n");
        self.bash.0.stdin.as_ref().unwrap().write_all(script.as_bytes()).unwrap();
        let mut output = String::new();
        let status = loop {
            let line = self.lines.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("`{command}` hangs:\n{output}"));
            let Some((last, status)) = line.split_once(DONE) else {
                output += &format!("{line}\n");
                continue;
            };
            output += last;
            break status.parse().unwrap();
        };
        // A reader types slowly enough for the collector to start, and to take in what has ended.
        let is_listening = || self.sandbox.path("syclscope/collector.sock").exists();
        eventually(|| ((typed == command || is_listening()) && self.sandbox.journals() == 0).then_some(()));
        (status, output)
    }
}

impl Drop for Shell<'_> {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.bash.0.id() as i32), Signal::SIGKILL);
    }
}
