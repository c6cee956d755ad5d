//! `cargo xtask bench`. `docs/performance.md` gives the method and the current figures.

use crate::install;
use anyhow::Result;
use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use syclscope_tests::{Component, Device, Runtime, output_of, product};

#[derive(clap::Args)]
pub struct Options {
    /// How often each case runs. The cases take turns, and the median counts
    #[arg(long, default_value_t = 9)]
    rounds: usize,
    /// Only the rows whose names contain this
    filter: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tracing {
    Off,
    EmptySubscriber,
    Plain,
    Direct,
}

/// The second untraced column shows the noise.
const COLUMNS: [Tracing; 5] = [Tracing::Off, Tracing::EmptySubscriber, Tracing::Plain, Tracing::Direct, Tracing::Off];

/// The name, the device, and the arguments of `loop.cpp`: the work, the operations and the threads.
const WORKLOADS: &[(&str, Device, [&str; 3])] = &[
    ("USM allocate and free", Device::Cpu, ["usm", "200000", "1"]),
    ("USM, 8 call paths, random sizes", Device::Cpu, ["mixed", "200000", "1"]),
    ("USM, the same in 8 threads", Device::Cpu, ["mixed", "30000", "8"]),
    ("USM on the software GPU", Device::Gpu(2), ["mixed", "200000", "1"]),
    ("A buffer's whole life", Device::Cpu, ["buffer", "10000", "1"]),
    ("Memset submission", Device::Cpu, ["memset", "50000", "1"]),
];

struct Bench {
    runtime: Runtime,
    program: PathBuf,
    empty_subscriber: PathBuf,
}

struct Measured {
    /// CPU time of the calling threads, per operation.
    nanos: f64,
    grown_bytes: u64,
    /// From syclscope's JSON.
    process: Value,
    stored_bytes: u64,
}

pub fn run(options: &Options) -> Result<()> {
    for line in install::all_of(&[Component::DPCPP_2025, Component::DPCPP_2026, Component::LEVEL_ZERO])? {
        eprintln!("Left out: {line}");
    }
    let wanted = |name: &str| options.filter.as_ref().is_none_or(|filter| name.contains(filter));
    let benches: Vec<_> = Runtime::installed().into_iter().map(Bench::new).collect();
    println!(
        "CPU nanoseconds per operation in the calling threads. The ratios are of the time added, to the framework's.\n"
    );
    println!("| Work | Runtime | Untraced | Again | Empty subscriber | Plain | Direct | Plain ratio | Direct ratio |");
    println!("| --- | --- | --: | --: | --: | --: | --: | --: | --: |");
    let can_run = |device| device == Device::Cpu || Device::gpus().contains(&device);
    for (name, device, arguments) in WORKLOADS.iter().filter(|(name, device, _)| wanted(name) && can_run(*device)) {
        for bench in &benches {
            let [untraced, empty, plain, direct, again] = bench.medians(*device, arguments, options.rounds)?;
            let [plain_ratio, direct_ratio] = [plain, direct].map(|ours| (ours - untraced) / (empty - untraced));
            let release = bench.runtime.release;
            println!(
                "| {name} | {release} | {untraced:.0} | {again:.0} | {empty:.0} | {plain:.0} | {direct:.0} | {plain_ratio:.2} | {direct_ratio:.2} |"
            );
        }
    }
    if wanted("memory") {
        println!("\n| 10 million pairs, direct | Program grew by | Allocations recorded | Dropped | Disk per event |");
        println!("| --- | --: | --: | --: | --: |");
        for bench in &benches {
            let Measured { grown_bytes, process, stored_bytes, .. } =
                bench.measure(Tracing::Direct, Device::Cpu, &["mixed", "10000000", "1"])?;
            let (grown, per_event) = (
                grown_bytes as f64 / f64::from(1 << 20),
                stored_bytes as f64 / process["events"].as_f64().unwrap_or(0.),
            );
            println!(
                "| {} | {grown:.1} MiB | {} | {} | {per_event:.2} B |",
                bench.runtime.release, process["allocations"], process["dropped_events"]
            );
        }
    }
    Ok(())
}

impl Bench {
    fn new(runtime: Runtime) -> Self {
        let program = runtime.build("tests/programs/loop.cpp", &[]);
        Self { empty_subscriber: runtime.build_library("tests/programs/subscriber.cpp", &[]), program, runtime }
    }

    fn medians(&self, device: Device, arguments: &[&str], rounds: usize) -> Result<[f64; COLUMNS.len()]> {
        let mut samples = COLUMNS.map(|_| Vec::new());
        for _ in 0..rounds.max(1) {
            for (tracing, samples) in COLUMNS.into_iter().zip(&mut samples) {
                samples.push(self.measure(tracing, device, arguments)?.nanos);
            }
        }
        Ok(samples.map(|mut samples| {
            samples.sort_by(f64::total_cmp);
            samples[samples.len() / 2]
        }))
    }

    fn measure(&self, tracing: Tracing, device: Device, arguments: &[&str]) -> Result<Measured> {
        let scratch = tempfile::tempdir()?;
        let json = scratch.path().join("report.json");
        let recorded = matches!(tracing, Tracing::Plain | Tracing::Direct);
        let mut command = Command::new(if recorded { product("syclscope") } else { self.program.clone() });
        if recorded {
            command.arg("run").args((tracing == Tracing::Plain).then_some("--plain"));
            command.arg("--json").arg(&json).arg("--data-dir").arg(scratch.path()).arg(&self.program);
        } else if tracing == Tracing::EmptySubscriber {
            command.env("XPTI_TRACE_ENABLE", "1").env("UR_ENABLE_LAYERS", "UR_LAYER_TRACING");
            command
                .env("XPTI_FRAMEWORK_DISPATCHER", self.runtime.library("libxptifw.so"))
                .env("XPTI_SUBSCRIBERS", &self.empty_subscriber);
        }
        let result: Value = serde_json::from_str(&output_of(self.runtime.on(device, &mut command).args(arguments)))?;
        let mut measured = Measured {
            nanos: result["nanos"].as_f64().unwrap_or(f64::NAN),
            grown_bytes: result["grown_bytes"].as_u64().unwrap_or(0),
            process: Value::Null,
            stored_bytes: 0,
        };
        if recorded {
            measured.process = serde_json::from_slice::<Value>(&std::fs::read(json)?)?["processes"][0].take();
            anyhow::ensure!(
                measured.process["incomplete"] == false,
                "a run was not recorded whole: {}",
                measured.process
            );
            for segment in std::fs::read_dir(scratch.path().join("segments"))? {
                measured.stored_bytes += segment?.metadata()?.len();
            }
        }
        Ok(measured)
    }
}
