//! How a process ended, where its memory is, and how bad its state is beside others.

use crate::{findings, signal};
use std::cmp::Reverse;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Peak, Process};

/// `killed (SIGKILL)`, `exited (status 1)`
pub fn ending(process: &Process) -> String {
    let how = match (process.end(), process.signal, process.exit_code) {
        (End::Running, ..) | (_, None, None) | (End::Exited, None, Some(0)) => String::new(),
        (_, Some(number), _) => format!(" ({})", signal(number)),
        (_, None, Some(status)) => format!(" (status {status})"),
    };
    format!("{}{how}", process.end().name())
}

/// `device 1`, `host`
pub fn space(device: Option<u32>, is_host: bool) -> String {
    match device {
        Some(index) => format!("device {index}"),
        None if is_host => "host".into(),
        None => "device ?".into(),
    }
}

/// `device 1 (Intel(R) Arc(TM) B580 Graphics)`, `pinned host memory`
pub fn space_in_full(process: &Process, device: Option<u32>, is_host: bool) -> String {
    let known = process.devices.iter().find(|known| Some(known.index) == device && !known.name.is_empty());
    match (known, device) {
        (Some(known), _) => format!("{} ({})", space(device, false), known.name),
        (None, Some(_)) => space(device, false),
        (None, None) => if is_host { "pinned host memory" } else { "an unknown device" }.into(),
    }
}

pub fn device_peaks(process: &Process) -> impl Iterator<Item = &Peak> {
    process.peaks.iter().filter(|peak| !peak.host)
}

pub fn host_peak(process: &Process) -> Option<&Peak> {
    process.peaks.iter().find(|peak| peak.host)
}

/// The peak of the fullest device. Devices fill up one at a time, so this is the figure that stands for a process.
pub fn highest_peak(process: &Process) -> Option<&Peak> {
    device_peaks(process).min_by_key(|peak| Reverse(peak.bytes))
}

pub fn peak_bytes(process: &Process) -> u64 {
    highest_peak(process).map_or(0, |peak| peak.bytes)
}

/// The live bytes of the device that has the most now.
pub fn live_bytes(process: &Process) -> u64 {
    device_peaks(process).map(|peak| peak.live_bytes).max().unwrap_or(0)
}

/// Sorts the worst first: by the weightiest finding, the number of findings, a gap, and then the peak.
pub fn weight(process: &Process) -> impl Ord + use<> {
    let weightiest =
        process.findings.iter().map(|finding| findings::kind(finding.kind()).rank).min().unwrap_or(u8::MAX);
    (weightiest, Reverse((findings::count(process, false), process.incomplete, peak_bytes(process))))
}
