//! What recording costs the threads that call SYCL.

use super::case::{Case, Measured, Rounds, Tool, paired};
use super::{Options, Table};
use anyhow::Result;
use syclscope_tests::Device::{self, Cpu, Gpu, Intel};
use syclscope_tests::{Component, IntelGpu, Runtime, repository};

/// The name, the device, and the arguments of `loop.cpp`: the work, each thread's operations, and the threads.
type Workload = (&'static str, Device, &'static str, u64, u64);

const MEMORY: &[Workload] = &[
    ("USM allocate and free", Cpu, "usm", 100_000, 1),
    ("USM, 8 call paths, 64 sizes", Cpu, "mixed", 100_000, 1),
    ("USM, the same in 8 threads", Cpu, "mixed", 12_500, 8),
    ("USM on the software GPU", Gpu(2), "mixed", 100_000, 1),
    ("USM on the software GPU, 8 threads", Gpu(2), "mixed", 12_500, 8),
    ("Buffer life", Cpu, "buffer", 8_000, 1),
    ("Buffer life, 8 threads", Cpu, "buffer", 1_000, 8),
    ("Buffer life on the software GPU", Gpu(2), "buffer", 8_000, 1),
];

const LAUNCHES: &[Workload] = &[
    ("Launch on Intel's driver", Intel(IntelGpu::Max, 2), "launch", 100_000, 1),
    ("Launch on Intel's driver, v1 adapter", Intel(IntelGpu::Max, 1), "launch", 100_000, 1),
    ("Memset on Intel's driver", Intel(IntelGpu::Max, 2), "memset", 100_000, 1),
    ("Upload of 256 bytes on Intel's driver", Intel(IntelGpu::Max, 2), "upload", 20_000, 1),
];

const SUBMISSIONS: &[Workload] = &[
    ("Memset", Cpu, "memset", 50_000, 1),
    ("Memset, 8 threads", Cpu, "memset", 6_000, 8),
    ("Kernel", Cpu, "kernel", 25_000, 1),
    ("Kernel, 8 threads", Cpu, "kernel", 3_000, 8),
];

/// The name, and the arguments of `heat.py`.
const DPNP: &[(&str, [&str; 2])] =
    &[("dpnp, a step on 32 × 32", ["32", "300"]), ("dpnp, a step on 1024 × 1024", ["1024", "30"])];

fn cases(workloads: &[Workload], options: &Options) -> impl Iterator<Item = (&'static str, Case)> {
    workloads.iter().filter(|(name, ..)| options.wants(name)).flat_map(|&(name, device, work, operations, threads)| {
        Case::loops(device, work, operations, threads).map(move |case| (name, case))
    })
}

pub fn memory(options: &Options) -> Result<()> {
    against_framework(MEMORY, options)
}

pub fn launches(options: &Options) -> Result<()> {
    against_framework(LAUNCHES, options)
}

/// The ratios are of the time added, to the time that the framework adds.
fn against_framework(workloads: &[Workload], options: &Options) -> Result<()> {
    let figures = ["Untraced", "Again", "Empty subscriber", "Plain", "Direct", "Plain ratio", "Direct ratio", "Floor"];
    let mut table = Table::new("CPU ns in the caller", &figures);
    for (name, case) in cases(workloads, options) {
        let tools = [Tool::None, Tool::EmptySubscriber, Tool::Plain, Tool::Direct, Tool::Floor, Tool::None];
        let all @ [untraced, empty, plain, direct, floor, _] = &case.in_turns(tools, options)?;
        let added = |ours| {
            paired([untraced, empty, ours], Measured::nanos, |[none, empty, ours]| (ours - none) / (empty - none))
        };
        let ratios = [plain, direct, floor].map(|ours| format!("{:.2}", added(ours))).join(" | ");
        let [untraced, empty, plain, direct, _, again] = all.each_ref().map(Rounds::nanos);
        table.row(
            name,
            case.runtime.release,
            format_args!("{untraced:.0} | {again:.0} | {empty:.0} | {plain:.0} | {direct:.0} | {ratios}"),
        );
    }
    Ok(())
}

/// The ratios are to the untraced time.
pub fn submissions(options: &Options) -> Result<()> {
    let dpnp = DPNP.iter().filter(|(name, _)| options.wants(name)).filter_map(|&(name, [side, steps])| {
        let script = repository().join("tests/programs/heat.py").display().to_string();
        let (runtime, program) = (Runtime::v2026()?, Component::DPNP.available()?.join("bin/python"));
        Some((name, Case { runtime, device: Cpu, program, arguments: vec![script, side.into(), steps.into()] }))
    });
    let mut table = Table::new("CPU ns in the caller", &["Untraced", "Again", "Direct", "Ratio", "Floor"]);
    for (name, case) in cases(SUBMISSIONS, options).chain(dpnp) {
        let case = if name.ends_with("threads") { case } else { case.on_one_core()? };
        let tools = [Tool::None, Tool::Direct, Tool::Floor, Tool::None];
        let [untraced, direct, floor, again] = &case.in_turns(tools, options)?;
        let [ratio, floor] =
            [direct, floor].map(|ours| paired([ours, untraced], Measured::nanos, |[ours, none]| ours / none));
        let [untraced, direct, again] = [untraced, direct, again].map(Rounds::nanos);
        table.row(
            name,
            case.runtime.release,
            format_args!("{untraced:.0} | {again:.0} | {direct:.0} | {ratio:.2} | {floor:.2}"),
        );
    }
    Ok(())
}
