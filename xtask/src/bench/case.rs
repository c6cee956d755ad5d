//! Runs one program under one tool, and measures it.

use super::Options;
use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use syclscope_tests::{Component, Device, Runtime, product};

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    None,
    /// Intel's XPTI framework, with empty callbacks on the streams that syclscope reads.
    EmptySubscriber,
    /// Direct mode with nothing recorded: what the runtime's own tracing costs.
    Floor,
    Plain,
    Direct,
    SyclTrace,
    LeakChecker,
    TorchProfiler,
}

pub struct Case {
    pub runtime: Runtime,
    pub device: Device,
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

pub struct Measured {
    pub millis: f64,
    /// Of every process and thread, the tool's too.
    pub cpu_nanos: f64,
    /// What the program printed of itself.
    said: Value,
    /// From syclscope's report.
    pub events: f64,
    pub stored_bytes: f64,
}

impl Measured {
    /// CPU time of the calling threads, per operation.
    pub fn nanos(&self) -> f64 {
        self.said("nanos")
    }

    pub fn said(&self, field: &str) -> f64 {
        self.said[field].as_f64().unwrap_or(f64::NAN)
    }
}

/// Every round under one tool.
pub struct Rounds(Vec<Measured>);

impl Rounds {
    pub fn median(&self, figure: impl Fn(&Measured) -> f64) -> f64 {
        crate::median(self.0.iter().map(figure).collect())
    }

    pub fn nanos(&self) -> f64 {
        self.median(Measured::nanos)
    }

    pub fn millis(&self) -> f64 {
        self.median(|run| run.millis)
    }
}

/// The median of a ratio that is taken within each round, since a shared machine's speed changes between rounds.
pub fn paired<const N: usize>(
    tools: [&Rounds; N],
    figure: fn(&Measured) -> f64,
    ratio: impl Fn([f64; N]) -> f64,
) -> f64 {
    crate::median((0..tools[0].0.len()).map(|round| ratio(tools.map(|tool| figure(&tool.0[round])))).collect())
}

impl Case {
    /// `loop.cpp` on each runtime, unless this machine lacks the device.
    pub fn loops(device: Device, work: &str, operations: u64, threads: u64) -> impl Iterator<Item = Self> {
        let has_device = match device {
            Device::Cpu => true,
            Device::Gpu(_) => Device::gpus().contains(&device),
            Device::Intel(..) => Component::INTEL_DRIVER.available().is_some(),
        };
        Runtime::installed().into_iter().filter(move |_| has_device).map(move |runtime| Self {
            program: device.runnable(&runtime.build("tests/programs/loop.cpp", &[])),
            arguments: vec![work.into(), operations.to_string(), threads.to_string()],
            runtime,
            device,
        })
    }

    /// Whether the CPU device's workers get a core of their own changes a submission's cost by more than any tool does.
    pub fn on_one_core(self) -> Result<Self> {
        let first = ["-c".into(), nix::sched::sched_getcpu()?.to_string(), self.program.display().to_string()];
        Ok(Self { program: which::which("taskset")?, arguments: [&first[..], &self.arguments].concat(), ..self })
    }

    pub fn in_turns<const N: usize>(&self, tools: [Tool; N], options: &Options) -> Result<[Rounds; N]> {
        let mut all = tools.map(|_| Rounds(Vec::new()));
        for _ in 0..options.rounds {
            for (tool, rounds) in tools.into_iter().zip(&mut all) {
                rounds.0.push(self.measure(tool)?);
            }
        }
        Ok(all)
    }

    pub fn measure(&self, tool: Tool) -> Result<Measured> {
        // As in a user's home, and not in a `/tmp` that may be memory.
        let scratch = tempfile::tempdir_in(syclscope_tests::target_directory())?;
        let (json, recording) = (scratch.path().join("report.json"), scratch.path().join("recording"));
        let mut command = self.command(tool);
        command.env("XDG_STATE_HOME", scratch.path());
        let is_ours = matches!(tool, Tool::Plain | Tool::Direct);
        if is_ours {
            command.arg("--json").arg(&json).arg("--data-dir").arg(&recording).arg(&self.program);
        }
        self.runtime.on(self.device, &mut command).args(&self.arguments);

        let (cpu_before, began) = (childrens_cpu_nanos()?, Instant::now());
        let output = command.output()?;
        let said = output.stdout.split(|&byte| byte == b'\n').find_map(|line| serde_json::from_slice(line).ok());
        let mut measured = Measured {
            millis: began.elapsed().as_secs_f64() * 1e3,
            cpu_nanos: childrens_cpu_nanos()? - cpu_before,
            said: said.unwrap_or_default(),
            events: 0.,
            stored_bytes: 0.,
        };
        // sycl-trace corrupts the heap and aborts as the program exits, when its work is done.
        let is_done = output.status.success() || tool == Tool::SyclTrace && measured.said.is_object();
        ensure!(is_done, "{command:?} ended with {}:\n{}", output.status, String::from_utf8_lossy(&output.stderr));
        if is_ours {
            let process = &serde_json::from_slice::<Value>(&std::fs::read(json)?)?["processes"][0];
            ensure!(process["incomplete"] == false, "a run was not recorded whole: {process}");
            measured.events = process["events"].as_f64().unwrap_or(f64::NAN);
            for file in walkdir::WalkDir::new(recording) {
                measured.stored_bytes += file?.metadata()?.len() as f64;
            }
        }
        Ok(measured)
    }

    fn command(&self, tool: Tool) -> Command {
        let mut command = Command::new(match tool {
            Tool::Floor | Tool::Plain | Tool::Direct => product("syclscope"),
            Tool::SyclTrace => self.runtime.prefix.join("bin/sycl-trace"),
            _ => self.program.clone(),
        });
        match tool {
            Tool::None => &mut command,
            Tool::EmptySubscriber => command
                .envs([("XPTI_TRACE_ENABLE", "1"), ("UR_ENABLE_LAYERS", "UR_LAYER_TRACING")])
                .env("XPTI_FRAMEWORK_DISPATCHER", self.runtime.library("libxptifw.so"))
                .env("XPTI_SUBSCRIBERS", self.runtime.build_library("tests/programs/subscriber.cpp", &[])),
            Tool::Floor => command.args(["run", "env", "SYCLSCOPE_ENDPOINT=none"]).arg(&self.program),
            Tool::Plain => command.args(["run", "--plain"]),
            Tool::Direct => command.arg("run"),
            Tool::SyclTrace => {
                command.env("LD_LIBRARY_PATH", self.runtime.library("")).arg("--verify").arg(&self.program)
            }
            Tool::LeakChecker => command.env("UR_ENABLE_LAYERS", "UR_LAYER_LEAK_CHECKING"),
            Tool::TorchProfiler => command.env("WITH_TORCH_PROFILER", "1"),
        };
        command
    }
}

fn childrens_cpu_nanos() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 * 1e3)
}
