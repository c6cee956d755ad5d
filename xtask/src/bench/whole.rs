//! The wall time of a whole `syclscope run`, with its summary.

use super::case::{Case, Rounds, Tool, paired};
use super::{Options, Table};
use anyhow::Result;
use syclscope_tests::{Device, Runtime};

/// The name, the other tool, and the work and the operations of `loop.cpp`.
const CHECKERS: &[(&str, Tool, &str, u64)] = &[
    ("Allocations, beside `sycl-trace --verify`", Tool::SyclTrace, "mixed", 300_000),
    ("Buffers and kernels, beside `UR_LAYER_LEAK_CHECKING`", Tool::LeakChecker, "buffer-kernel", 4_000),
];

/// How many times `ballast.cpp` is linked in.
const BALLAST: usize = 400;

fn times_as_long(one: &Rounds, other: &Rounds) -> f64 {
    paired([one, other], |run| run.millis, |[one, other]| one / other)
}

pub fn against_checkers(options: &Options) -> Result<()> {
    let mut table = Table::new("Wall ms", &["Untraced", "Again", "That tool", "`run`", "Times faster"]);
    for &(name, tool, work, operations) in CHECKERS.iter().filter(|(name, ..)| options.wants(name)) {
        let has_tool = |case: &Case| tool != Tool::SyclTrace || case.runtime.prefix.join("bin/sycl-trace").exists();
        for case in Case::loops(Device::Cpu, work, operations, 1).filter(has_tool) {
            let tools = [Tool::None, tool, Tool::Direct, Tool::None];
            let [untraced, theirs, ours, again] = &case.in_turns(tools, options)?;
            let faster = times_as_long(theirs, ours);
            let [untraced, theirs, ours, again] = [untraced, theirs, ours, again].map(Rounds::millis);
            table.row(
                name,
                case.runtime.release,
                format_args!("{untraced:.0} | {again:.0} | {theirs:.0} | {ours:.0} | {faster:.1}"),
            );
        }
    }
    Ok(())
}

pub fn start_and_exit(options: &Options) -> Result<()> {
    let mut table = Table::new("Wall ms", &["Binary, MiB", "Untraced", "Again", "`run`", "Ratio"]);
    let rows = [("Start and exit", 0), ("Start and exit, with large debug information", BALLAST)];
    for (name, copies) in rows.into_iter().filter(|(name, _)| options.wants(name)) {
        for runtime in Runtime::installed() {
            let ballast =
                runtime.build("tests/programs/ballast.cpp", &["-c", "-g", "-fno-eliminate-unused-debug-types"]);
            let program = runtime.build("tests/programs/trivial.cpp", &vec![&*ballast.to_string_lossy(); copies]);
            let size = program.metadata()?.len() >> 20;
            let case = Case { runtime, device: Device::Cpu, program, arguments: Vec::new() };
            let tools = [Tool::None, Tool::Direct, Tool::None];
            let [untraced, ours, again] = &case.in_turns(tools, options)?;
            let ratio = times_as_long(ours, untraced);
            let [untraced, ours, again] = [untraced, ours, again].map(Rounds::millis);
            table.row(
                name,
                case.runtime.release,
                format_args!("{size} | {untraced:.1} | {again:.1} | {ours:.1} | {ratio:.2}"),
            );
        }
    }
    Ok(())
}
