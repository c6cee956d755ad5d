//! Where a program runs, and what `syclscope run` makes of it.

use super::{Sandbox, json_lines, source_of};
use crate::assert_has;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use syclscope_tests::components::guest::RELEASE_VARIABLE;
use syclscope_tests::{Component, Device, IntelGpu, Runtime, output_of, recording};

/// A runtime, a mode and a device.
#[derive(Clone, Debug)]
pub struct Setup {
    pub runtime: Runtime,
    /// Whether to record with `--plain`, through Intel's framework.
    pub plain: bool,
    pub device: Device,
}

impl Setup {
    /// Both modes on both runtimes.
    fn on_each(devices: Vec<Device>) -> impl Iterator<Item = Self> {
        let mut setups = Vec::new();
        for runtime in Runtime::installed() {
            for &device in devices.iter().filter(|device| device.is_under_test()) {
                setups.extend([false, true].map(|plain| Self { runtime: runtime.clone(), plain, device }));
            }
        }
        Self::announced(setups)
    }

    /// Each is printed as it is taken, so that a failure names it.
    fn announced(setups: Vec<Self>) -> impl Iterator<Item = Self> {
        setups
            .into_iter()
            .inspect(|setup| println!("{} {:?} plain={}", setup.runtime.release, setup.device, setup.plain))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::on_each([vec![Device::Cpu], Device::gpus()].concat())
    }

    pub fn on_cpu() -> impl Iterator<Item = Self> {
        Self::on_each(vec![Device::Cpu])
    }

    pub fn on_gpu() -> impl Iterator<Item = Self> {
        Self::on_each(Device::gpus())
    }

    /// For what needs the software GPU's settings, or its log.
    pub fn on_soft_gpu() -> impl Iterator<Item = Self> {
        Self::on_gpu().filter(|_| !Device::is_real_gpu())
    }

    /// Intel's driver as each GPU, with both adapters, runtimes and modes. Nothing executes there.
    pub fn on_intel_driver() -> impl Iterator<Item = Self> {
        // `cargo xtask runtimes` does not install it.
        let is_wanted = std::env::var_os(RELEASE_VARIABLE).is_none() && Component::INTEL_DRIVER.available().is_some();
        let adapters = Device::gpus().into_iter().filter_map(Device::adapter).filter(|_| is_wanted);
        Self::on_each(adapters.flat_map(|adapter| IntelGpu::ALL.map(|gpu| Device::Intel(gpu, adapter))).collect())
    }

    /// For what reads nothing back from the device, and maps no virtual memory.
    pub fn all_and_intel_driver() -> impl Iterator<Item = Self> {
        Self::all().chain(Self::on_intel_driver())
    }

    /// Only 2025.3 comes with a compiler for kernels.
    pub fn has_compiler(&self) -> bool {
        self.runtime.release == "2025.3"
    }

    pub fn has_native_graphs(&self) -> bool {
        self.runtime.release == "2026.2"
            && matches!(self.device, Device::Gpu(2) | Device::Intel(IntelGpu::Battlemage, 2))
    }

    /// The default mode on one runtime, for what does not depend on either.
    pub fn any() -> Option<Self> {
        Runtime::v2026().map(|runtime| Self { runtime, plain: false, device: Device::Cpu })
    }

    pub fn any_soft_gpu() -> Option<Self> {
        Self::on_soft_gpu().filter(|setup| !setup.plain).last()
    }

    /// Sets the variables that make a command use this runtime and this device.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        self.runtime.on(self.device, command)
    }

    /// Builds a program of `tests/programs`, and gives what to run.
    pub fn program(&self, name: &str) -> PathBuf {
        self.device.runnable(&self.runtime.build(&format!("tests/programs/{name}"), &[]))
    }

    fn flags(&self) -> &[&str] {
        if self.plain { &["--plain"] } else { &[] }
    }

    /// Makes `shell` switch recording on, in this mode and on this device, and run `script`.
    pub fn recording<'a>(&self, shell: &'a mut Command, script: &str) -> &'a mut Command {
        recording(self.apply(shell), self.flags(), script)
    }

    /// A shell that has evaluated `syclscope env`, and that runs `prelude` and then the arguments that are added.
    pub fn under_env(&self, sandbox: &Sandbox, prelude: &str) -> Command {
        let mut shell = sandbox.command("sh");
        self.recording(&mut shell, &format!(r#"{prelude} exec "$@""#));
        shell
    }

    /// A program of `tests/programs`, in such a shell.
    pub fn program_under_env(&self, sandbox: &Sandbox, name: &str, arguments: &[&str]) -> Command {
        let mut shell = self.under_env(sandbox, "");
        shell.arg(self.program(name)).args(arguments);
        shell
    }

    /// Records a program of `tests/programs`.
    pub fn record(&self, name: &str, arguments: &[&str]) -> Run {
        self.record_path(&self.program(name), arguments)
    }

    pub fn record_path(&self, program: &Path, arguments: &[&str]) -> Run {
        self.record_with(|run| run.arg(self.device.runnable(program)).args(arguments))
    }

    /// `finish` adds flags, variables and the program to `syclscope run`.
    pub fn record_with(&self, finish: impl FnOnce(&mut Command) -> &mut Command) -> Run {
        let sandbox = Sandbox::new();
        let json = sandbox.path("report.json");
        let mut command = sandbox.syclscope(&["run"]);
        self.apply(&mut command).args(self.flags()).arg("--json").arg(&json);
        let output = finish(&mut command).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        print!("{stdout}{stderr}");
        let report = serde_json::from_slice(&fs::read(json).unwrap_or_default()).unwrap_or_default();
        Run { status: output.status.code().unwrap(), stdout, stderr, report, sandbox }
    }
}

/// Records a script of `tests/programs`, in the Python that has dpnp. `wrapper` is a command that starts it.
pub fn record_python(wrapper: &[&str], script: &str, arguments: &[&str]) -> Option<Run> {
    let (setup, python) = (Setup::any()?, Component::DPNP.available()?.join("bin/python"));
    Some(setup.record_with(|run| run.args(wrapper).arg(python).arg(source_of(script)).args(arguments)))
}

/// A finished `syclscope run`.
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    /// What it wrote with `--json`.
    pub report: Value,
    pub sandbox: Sandbox,
}

impl Run {
    /// The only process, of a run that succeeded.
    #[track_caller]
    pub fn process(&self) -> &Value {
        assert_eq!(self.status, 0);
        assert_has!(self.report, {"processes": [{"dropped_events": 0, "incomplete": false}]});
        &self.report["processes"][0]
    }

    pub fn processes(&self) -> &[Value] {
        self.report["processes"].as_array().unwrap()
    }

    /// The only process's findings of one kind.
    #[track_caller]
    pub fn findings_of(&self, kind: &str) -> Vec<Value> {
        self.process()["findings"].as_array().unwrap().iter().filter(|it| it["kind"] == kind).cloned().collect()
    }

    /// How many of its processes' notes say this.
    pub fn notes_with(&self, words: &str) -> usize {
        let notes = self.processes().iter().flat_map(|process| process["notes"].as_array().unwrap());
        notes.filter(|note| note.as_str().unwrap().contains(words)).count()
    }

    pub fn events(&self, flags: &[&str]) -> Value {
        json_lines(&output_of(self.sandbox.syclscope(&["events", "--json"]).args(flags)))
    }
}
