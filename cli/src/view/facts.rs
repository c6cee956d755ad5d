//! The lines about a process that `run` and `show` have in common. Each function is told how long a line may be.

use super::style::{DOUBTFUL, GOOD, paint_lines};
use super::text::{LABEL_COLUMNS, labelled};
use super::{fit, holders};
use std::cmp::Reverse;
use syclscope_proto::v1::{End, ObjectCounts, Peak, Process};
use syclscope_wording::{caches, devices, findings, losses, marks, processes, tensors};
use syclscope_wording::{counted, size, time};

/// Each device's peak, and the host's. Beyond the `most` fullest devices, the rest share one line.
pub fn peaks(process: &Process, most: usize, with_holders: bool, columns: usize) -> String {
    let mut devices = Vec::from_iter(processes::device_peaks(process));
    devices.sort_by_key(|peak| Reverse(peak.bytes));
    let rest = devices.split_off(if devices.len() > most.saturating_add(1) { most } else { devices.len() });
    devices.sort_by_key(|peak| (peak.device.is_none(), peak.device));
    let line = |peak: &Peak| {
        let mark = marks::after(peak, process, |name| fit::start_of(name, 24));
        let figures =
            format!("peak {} at {}{mark}, {} live", size(peak.bytes), time(peak.time_micros), size(peak.live_bytes));
        let largest = peak.holders.first().filter(|holder| with_holders && holder.others.is_none()).map(|holder| {
            let lead = format!("{:LABEL_COLUMNS$}{} of it by ", "", size(holder.bytes));
            format!("{lead}{}\n", holders::name(holder, columns - lead.len()))
        });
        let purposes = (!peak.purposes.is_empty()).then(|| labelled("", &tensors::purposes(&peak.purposes), columns));
        labelled(&processes::space(peak.device, peak.host), &figures, columns)
            + &purposes.unwrap_or_default()
            + &largest.unwrap_or_default()
    };
    let rest = rest.first().map(|highest| {
        labelled(
            "",
            &format!("and {}, with peaks of up to {}", counted(rest.len() as u64, "more device"), size(highest.bytes)),
            columns,
        )
    });
    devices.into_iter().map(line).chain(rest).chain(processes::host_peak(process).map(line)).collect()
}

pub fn totals(process: &Process, columns: usize) -> String {
    let line = |label, value: &str| labelled(label, value, columns);
    let (totals, mut text) = (process.totals.unwrap_or_default(), String::new());
    text.extend(tensors::caches(process).map(|caches| line("PyTorch", &caches)));
    if process.peak_reserved_bytes > 0 {
        // At exit the runtime gives back its pools even with leaks in them, so an ended process has no useful "now".
        let now = (process.end() == End::Running).then(|| format!(", {} now", size(process.reserved_bytes)));
        // Without these words, the host's share would look like idle memory on the device.
        let host = if processes::host_peak(process).is_some() { ", with pinned host memory" } else { "" };
        let (peak, now) = (size(process.peak_reserved_bytes), now.unwrap_or_default());
        text += &line("reserved", &format!("peak {peak}{now}{host}"));
    }
    if process.imported_bytes > 0 {
        text += &line("imported", &size(process.imported_bytes));
    }
    let mut calls = format!("{}, {}", counted(totals.allocations, "allocation"), counted(totals.frees, "free"));
    for (count, noun) in [(totals.failed_allocations, "failed allocation"), (totals.failed_frees, "failed free")] {
        if count > 0 {
            calls += &format!(", {}", counted(count, noun));
        }
    }
    text += &line("calls", &calls);
    for (label, counts) in [("buffers", process.buffers), ("images", process.images)] {
        text.extend(counts.filter(|counts| counts.created > 0).map(|counts| line(label, &objects(counts))));
    }
    text
}

fn objects(counts: ObjectCounts) -> String {
    let views = if counts.views > 0 { format!(", {}", counted(counts.views, "view")) } else { String::new() };
    format!("{} created{views}, {} destroyed", counts.created, counts.destroyed)
}

pub fn pins(process: &Process, most: usize, columns: usize) -> String {
    let lines = process.pinned.iter().take(most).map(|pin| {
        let what =
            format!("{} at {:#x} is freed, but process {} has it open", size(pin.bytes), pin.address, pin.by_pid);
        labelled("pinned", &what, columns)
    });
    let rest = process.pinned.len().saturating_sub(most);
    lines.chain((rest > 0).then(|| labelled("pinned", &format!("and {rest} more"), columns))).collect()
}

pub fn notes(process: &Process, columns: usize) -> String {
    let mirrored = devices::mirrored(process).map(|remark| labelled("mirrored", &remark, columns));
    mirrored.into_iter().chain(process.notes.iter().map(|note| labelled("note", note, columns))).collect()
}

pub fn caches(process: &Process, columns: usize) -> String {
    caches::remarks([process]).iter().map(|remark| labelled("cache", remark, columns)).collect()
}

pub fn unexplained(process: &Process, columns: usize) -> String {
    process.devices.iter().filter_map(devices::unexplained).map(|causes| labelled("driver", &causes, columns)).collect()
}

/// Says how far the findings can be trusted, or that there are none.
pub fn verdict(process: &Process, columns: usize) -> String {
    let lost = losses::lost(&process.losses);
    if process.incomplete {
        return paint_lines(
            DOUBTFUL,
            &labelled("gap", &format!("{lost}: the totals may be off, and no leak is claimed"), columns),
        );
    }
    let gap = (!process.losses.is_empty())
        .then(|| labelled("gap", &format!("{lost}: a misuse may be missed, but the memory is exact"), columns));
    let verdict = match (process.findings.is_empty(), process.end()) {
        (false, _) => String::new(),
        (true, _) if !process.doubts.is_empty() => {
            paint_lines(DOUBTFUL, "  no findings, but not everything was seen: see the notes")
        }
        (true, End::Running) => "  no findings so far; leaks are known once it ends\n".into(),
        (true, _) => paint_lines(GOOD, "  no findings"),
    };
    gap.map(|gap| paint_lines(DOUBTFUL, &gap)).unwrap_or_default() + &verdict
}

pub fn suppressed(process: &Process) -> String {
    match findings::count(process, true) {
        0 => String::new(),
        count => format!("  {}; `show --suppressed` prints them\n", counted(count, "suppressed finding")),
    }
}
