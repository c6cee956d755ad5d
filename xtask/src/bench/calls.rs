//! What recording costs the threads that call SYCL.

use super::case::{Case, Measured, Rounds, Tool, paired};
use super::{Options, Table};
use anyhow::Result;
use syclscope_tests::Device::{self, Cpu, Gpu, Intel};
use syclscope_tests::IntelGpu;

/// The name, the work of `loop.cpp`, and the operations of all threads together.
type Workload = (&'static str, &'static str, u64);

/// A buffer's life is missing, since with no hardware the runtime never sees its work end.
const ON_INTEL_DRIVER: &[Workload] = &[
    ("USM allocate and free", "usm", 400_000),
    ("USM, 8 call paths, 64 sizes", "mixed", 200_000),
    ("Memset", "memset", 160_000),
    ("Copy within the device", "copy", 160_000),
    ("Upload of 256 bytes", "upload", 160_000),
    ("Launch", "launch", 80_000),
];
const ON_SOFTWARE_GPU: &[Workload] = &[("Buffer life", "buffer", 16_000)];
const ON_CPU_DEVICE: &[Workload] =
    &[("USM, 8 call paths, 64 sizes", "mixed", 100_000), ("Buffer life", "buffer", 8_000)];

const DEVICES: &[(&str, Device, &[Workload])] = &[
    ("Intel's driver, v2", Intel(IntelGpu::Max, 2), ON_INTEL_DRIVER),
    ("Intel's driver, v1", Intel(IntelGpu::Max, 1), ON_INTEL_DRIVER),
    ("software GPU, v2", Gpu(2), ON_SOFTWARE_GPU),
    ("CPU device", Cpu, ON_CPU_DEVICE),
];

fn cases(options: &Options) -> Vec<(String, Case)> {
    let mut cases = Vec::new();
    for &(place, device, workloads) in DEVICES {
        for &(name, work, operations) in workloads {
            for (threads, in_words) in [(1, "1 thread"), (8, "8 threads")] {
                let name = format!("{name}; {place}; {in_words}");
                if options.wants(&name) {
                    let loops = Case::loops(device, work, operations / threads, threads);
                    cases.extend(loops.map(|case| (name.clone(), case)));
                }
            }
        }
    }
    cases
}

/// The ratios are of the time added, to the time that the framework adds.
pub fn against_framework(options: &Options) -> Result<()> {
    let figures = ["Untraced", "Again", "Empty subscriber", "Plain", "Direct", "Plain ratio", "Direct ratio", "Floor"];
    let mut table = Table::new("CPU ns in the caller", &figures);
    for (name, case) in cases(options) {
        let tools = [Tool::None, Tool::EmptySubscriber, Tool::Plain, Tool::Direct, Tool::Floor, Tool::None];
        let all @ [untraced, empty, plain, direct, floor, _] = &case.in_turns(tools, options)?;
        let added = |ours| {
            paired([untraced, empty, ours], Measured::nanos, |[none, empty, ours]| (ours - none) / (empty - none))
        };
        let ratios = [plain, direct, floor].map(|ours| format!("{:.2}", added(ours))).join(" | ");
        let [untraced, empty, plain, direct, _, again] = all.each_ref().map(Rounds::nanos);
        table.row(
            &name,
            case.runtime.release,
            format_args!("{untraced:.0} | {again:.0} | {empty:.0} | {plain:.0} | {direct:.0} | {ratios}"),
        );
    }
    Ok(())
}
