//! What recording takes outside the calling threads: other threads' time, disk and memory.

use super::case::{Case, Measured, Tool};
use super::{Options, Table};
use anyhow::Result;
use syclscope_tests::{Device, IntelGpu};

/// The name, and the work and the operations of `loop.cpp`.
const LOOPS: &[(&str, &str, u64)] =
    &[("Events of one USM call path", "usm", 1_000_000), ("Events of 8 USM call paths", "mixed", 1_000_000)];
const LAUNCHES: &[(&str, &str)] =
    &[("Upkeep of a launch", "launch"), ("Upkeep of a launch with new pointers", "launch-new-pointers")];
const GROWTH: &str = "Host memory, USM on the software GPU";
const IDLE: &str = "An idle program";
const IDLE_MILLIS: u64 = 10_000;

pub fn per_event(options: &Options) -> Result<()> {
    let figures = ["Untraced, CPU ns", "Sender and collector", "Ratio", "Disk bytes"];
    let mut table = Table::new("Per event", &figures);
    for &(name, work, operations) in LOOPS.iter().filter(|(name, ..)| options.wants(name)) {
        for case in Case::loops(Device::Cpu, work, operations, 1) {
            let [untraced, ours] = case.in_turns([Tool::None, Tool::Direct], options)?;
            let (events, operations) = (ours.median(|run| run.events), operations as f64);
            let elsewhere = |run: &Measured| (run.cpu_nanos - run.nanos() * operations) / events;
            let (own, added) =
                (untraced.nanos() * operations / events, ours.median(elsewhere) - untraced.median(elsewhere));
            let (ratio, disk) = (added / own, ours.median(|run| run.stored_bytes / events));
            table.row(name, case.runtime.release, format_args!("{own:.0} | {added:.0} | {ratio:.2} | {disk:.2}"));
        }
    }
    Ok(())
}

pub fn per_launch(options: &Options) -> Result<()> {
    const COUNT: u64 = 500_000;
    let mut table =
        Table::new("Per launch on Intel's driver", &["Untraced, CPU ns", "Sender and collector", "Disk bytes"]);
    for &(name, work) in LAUNCHES.iter().filter(|(name, _)| options.wants(name)) {
        for case in Case::loops(Device::Intel(IntelGpu::Max, 2), work, COUNT, 1) {
            let [untraced, ours] = case.in_turns([Tool::None, Tool::Direct], options)?;
            let elsewhere = |run: &Measured| run.cpu_nanos / COUNT as f64 - run.nanos();
            let (own, added) = (untraced.nanos(), ours.median(elsewhere) - untraced.median(elsewhere));
            let disk = ours.median(|run| run.stored_bytes / COUNT as f64);
            table.row(name, case.runtime.release, format_args!("{own:.0} | {added:.0} | {disk:.2}"));
        }
    }
    Ok(())
}

/// Without the journal, which has a limit of its own. The CPU device's own growth would hide ours.
pub fn host_memory(options: &Options) -> Result<()> {
    let mut table =
        Table::new("KiB grown", &["Untraced, 5 million pairs", "Direct, 500 thousand", "Direct, 5 million"]);
    let [short, long] = [500_000, 5_000_000].map(|pairs| Case::loops(Device::Gpu(2), "mixed", pairs, 1));
    for (short, long) in short.zip(long).filter(|_| options.wants(GROWTH)) {
        let grown = |case: &Case, tool| case.measure(tool).map(|run| run.said("grown_bytes") / 1024.);
        let (untraced, early, late) =
            (grown(&long, Tool::None)?, grown(&short, Tool::Direct)?, grown(&long, Tool::Direct)?);
        table.row(GROWTH, long.runtime.release, format_args!("{untraced:.0} | {early:.0} | {late:.0}"));
    }
    Ok(())
}

pub fn idle(options: &Options) -> Result<()> {
    let mut table = Table::new("% of a core", &["Untraced", "Direct"]);
    for case in Case::loops(Device::Cpu, "sleep", IDLE_MILLIS, 1).filter(|_| options.wants(IDLE)) {
        // An operation is a millisecond.
        let percent = |tool| case.measure(tool).map(|run| run.said("other_nanos") / 1e4);
        let (untraced, ours) = (percent(Tool::None)?, percent(Tool::Direct)?);
        table.row(IDLE, case.runtime.release, format_args!("{untraced:.3} | {ours:.3}"));
    }
    Ok(())
}
