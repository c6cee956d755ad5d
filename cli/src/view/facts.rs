//! The lines about a process that `run` and `show` have in common. Each function is told how long a line may be.

use super::style::{DOUBTFUL, GOOD, paint_lines};
use super::{counted, fit};
use syclscope_proto::v1::{End, ObjectCounts, Process};
use syclscope_wording::{size, time};

pub fn labelled(label: &str, value: &str, columns: usize) -> String {
    fit::wrapped(&format!("  {label:<8} "), value, columns)
}

pub fn totals(process: &Process, columns: usize) -> String {
    let line = |label, value: &str| labelled(label, value, columns);
    let totals = process.totals.unwrap_or_default();
    let mut text = line(
        "memory",
        &format!("peak {} at {}, {} live", size(totals.peak_bytes), time(process.peak_micros), size(totals.live_bytes)),
    );
    if process.peak_reserved_bytes > 0 {
        text += &line(
            "reserved",
            &format!("peak {}, {} now", size(process.peak_reserved_bytes), size(process.reserved_bytes)),
        );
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
    process.notes.iter().map(|note| labelled("note", note, columns)).collect()
}

/// What the findings, or their absence, are worth.
pub fn verdict(process: &Process, columns: usize) -> String {
    if process.incomplete {
        let lost = syclscope_wording::losses::lost(&process.losses);
        let gap = labelled("gap", &format!("{lost}: the totals may be off, and no leak is claimed"), columns);
        return paint_lines(DOUBTFUL, &gap);
    }
    match (process.findings.is_empty(), process.end()) {
        (false, _) => String::new(),
        (true, End::Running) => "  no findings so far; leaks are known once it ends\n".into(),
        (true, _) => paint_lines(GOOD, "  no findings"),
    }
}

pub fn suppressed(process: &Process) -> String {
    match process.suppressed.len() as u64 {
        0 => String::new(),
        count => format!("  {}; `show --suppressed` prints them\n", counted(count, "suppressed finding")),
    }
}
