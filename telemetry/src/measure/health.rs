//! The state of the collector itself.

use crate::catalogue::Metric::*;
use crate::samples::{Labels, Samples};
use nix::sys::time::TimeValLike;
use nix::time::ClockId;
use std::time::SystemTime;
use syclscope_collector::Health;
use syclscope_proto::names::Named;
use syclscope_proto::v1::End;

pub fn health(health: Health, started: SystemTime) -> Samples {
    // No `..` here, so that a new field does not compile until it is exported.
    let Health { processes, stored_bytes, removed_bytes, damaged_bytes, store_failures, refusals } = health;
    let mut samples = Samples::default();
    for end in End::all() {
        samples.add(Processes, &Labels::of("end", end.name()), processes.get(&end).copied().unwrap_or(0));
    }
    for (metric, reading) in [
        (Stored, Some(stored_bytes)),
        (Removed, Some(removed_bytes)),
        (Damaged, Some(damaged_bytes)),
        (StoreFailures, Some(store_failures)),
        (Refusals, Some(refusals)),
        (Cpu, ClockId::CLOCK_PROCESS_CPUTIME_ID.now().ok().map(|time| time.num_microseconds() as u64)),
        (Resident, resident_bytes()),
        (Started, started.duration_since(SystemTime::UNIX_EPOCH).ok().map(|time| time.as_micros() as u64)),
    ] {
        reading.inspect(|&reading| samples.add(metric, Labels::NONE, reading));
    }
    samples.add(Info, &Labels::of("version", env!("CARGO_PKG_VERSION")), 1);
    samples
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
