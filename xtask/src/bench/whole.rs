//! The wall time of a whole `syclscope run`, with its summary.

use super::case::{Case, Rounds, Tool, paired};
use super::{Options, Table};
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use syclscope_tests::{Device, IntelGpu, Runtime, product, repository, target_directory};

const DRIVER: Device = Device::Intel(IntelGpu::Max, 2);

/// The name, the other tool, the device, and the work and the operations of `loop.cpp`.
const CHECKERS: &[(&str, Tool, Device, &str, u64)] = &[
    ("Allocations, beside `sycl-trace --verify`", Tool::SyclTrace, Device::Cpu, "mixed", 300_000),
    ("Allocations on Intel's driver, beside `sycl-trace --verify`", Tool::SyclTrace, DRIVER, "mixed", 300_000),
    ("Buffers and kernels, beside `UR_LAYER_LEAK_CHECKING`", Tool::LeakChecker, Device::Cpu, "buffer-kernel", 4_000),
];

const SHORT_PROCESSES: u32 = 5_000;

/// How many times `ballast.cpp` is linked in.
const BALLAST: usize = 400;

fn times_as_long(one: &Rounds, other: &Rounds) -> f64 {
    paired([one, other], |run| run.millis, |[one, other]| one / other)
}

pub fn against_checkers(options: &Options) -> Result<()> {
    let figures = ["Untraced", "Again", "That tool", "`run`", "Times faster", "Floor", "With no tool"];
    let mut table = Table::new("Wall ms", &figures);
    for &(name, tool, device, work, operations) in CHECKERS.iter().filter(|(name, ..)| options.wants(name)) {
        let has_tool = |case: &Case| tool != Tool::SyclTrace || case.runtime.prefix.join("bin/sycl-trace").exists();
        for case in Case::loops(device, work, operations, 1).filter(has_tool) {
            let tools = [Tool::None, tool, Tool::Direct, Tool::Floor, Tool::None];
            let [untraced, theirs, ours, floor, again] = &case.in_turns(tools, options)?;
            let [faster, floor, with_no_tool] = [ours, floor, untraced].map(|other| times_as_long(theirs, other));
            let [untraced, theirs, ours, again] = [untraced, theirs, ours, again].map(Rounds::millis);
            table.row(
                name,
                case.runtime.release,
                format_args!(
                    "{untraced:.0} | {again:.0} | {theirs:.0} | {ours:.0} | {faster:.1} | {floor:.1} | {with_no_tool:.1}"
                ),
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

/// The processes use no SYCL, since its start would hide what each costs the collector.
pub fn short_processes(options: &Options) -> Result<()> {
    let name = format!("{SHORT_PROCESSES} short processes under one `run`");
    if !options.wants(&name) {
        return Ok(());
    }
    let (syclscope, disk) = (product("syclscope"), tempfile::tempdir_in(target_directory())?);
    let program = disk.path().join("short_lived");
    let flags = ["-O2", "-g1", "-Iinclude", "tests/programs/short_lived.c", "-ldl", "-o"];
    crate::run(Command::new("gcc").current_dir(repository()).args(flags).arg(&program))?;

    let seconds_with_recording_in = |parent: &Path| {
        let (recording, mut run) = (tempfile::tempdir_in(parent)?, Command::new(&syclscope));
        run.args(["run", "--data-dir"]).arg(recording.path()).arg(&program).arg(SHORT_PROCESSES.to_string());
        let began = Instant::now();
        let output = run.output()?;
        let (seconds, summary) = (began.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stderr));
        let is_whole = summary.contains("processes, 0 with findings;")
            && summary.replace(',', "").contains(&format!(" {SHORT_PROCESSES} processes"));
        ensure!(output.status.success() && is_whole, "a run was not recorded whole:\n{summary}");
        Ok(seconds)
    };
    let mut rounds = Vec::new();
    for _ in 0..options.rounds {
        let (in_memory, on_disk) =
            (seconds_with_recording_in("/dev/shm".as_ref())?, seconds_with_recording_in(disk.path())?);
        rounds.push([in_memory, on_disk, on_disk / in_memory]);
    }
    let [in_memory, on_disk, ratio] =
        std::array::from_fn(|column| crate::median(rounds.iter().map(|round| round[column]).collect()));
    let mut table = Table::new("Wall seconds", &["On tmpfs", "On the disk", "Ratio"]);
    table.row(&name, "none", format_args!("{in_memory:.1} | {on_disk:.1} | {ratio:.2}"));
    Ok(())
}
