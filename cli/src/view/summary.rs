//! What a process did and what is wrong with it: briefly after `run`, and in full for `show`.

use super::{Place, counted, printable, size, state, table, time};
use std::cmp::Reverse;
use std::path::Path;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Finding, MemoryTotals, ObjectCounts, Process};

const BRIEF_PROCESSES: usize = 4;
const BRIEF_FINDINGS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    Full,
}

pub fn of_run(processes: &[Process], recording: &Path) -> String {
    if processes.is_empty() {
        return "syclscope: nothing was recorded, which is not a clean result: no process on this node started a DPC++ SYCL runtime with our variables set.\n  \
                Either the program ended before it used SYCL, or a launcher (sudo, env -i, ssh, a container) dropped the XPTI_* variables.\n"
            .into();
    }
    // Where there are too many to show, those with the most to say come first.
    let mut shown: Vec<_> = processes.iter().collect();
    if shown.len() > BRIEF_PROCESSES {
        shown.sort_by_key(|process| {
            Reverse((!process.findings.is_empty(), process.incomplete, process.totals.unwrap_or_default().peak_bytes))
        });
    }
    let mut text: String = shown
        .iter()
        .take(BRIEF_PROCESSES)
        .map(|process| format!("syclscope: {}", of(process, Detail::Brief)))
        .collect();
    if let Some(rest @ [_, ..]) = shown.get(BRIEF_PROCESSES..) {
        let troubled = rest.iter().filter(|process| !process.findings.is_empty() || process.incomplete).count();
        text += &format!("syclscope: and {} more, of which {troubled} with findings or gaps\n", rest.len());
    }
    let recording = recording.to_string_lossy();
    text + &format!(
        "Next: syclscope show --data-dir {}\n",
        printable(&shlex::try_quote(&recording).unwrap_or_default())
    )
}

pub fn of(process: &Process, detail: Detail) -> String {
    let totals = process.totals.unwrap_or_default();
    let mut text = format!(
        "{} (pid {}): {} after {}\n",
        printable(&process.executable),
        process.pid,
        state(process),
        time(process.duration_micros)
    );
    if detail == Detail::Full {
        let runtime = if process.runtime.is_empty() { "unknown" } else { &process.runtime };
        let started = jiff::Timestamp::from_second((process.start_unix_micros / 1_000_000) as i64).unwrap_or_default();
        text += &line("started", &format!("{started} on {}, DPC++ {runtime}, {} mode", process.host, process.mode));
    }
    text += &line(
        "memory",
        &format!("peak {} at {}, {} live", size(totals.peak_bytes), time(process.peak_micros), size(totals.live_bytes)),
    );
    let mut calls = format!("{}, {}", counted(totals.allocations, "allocation"), counted(totals.frees, "free"));
    for (count, noun) in [(totals.failed_allocations, "failed allocation"), (totals.failed_frees, "failed free")] {
        if count > 0 {
            calls += &format!(", {}", counted(count, noun));
        }
    }
    text += &line("calls", &calls);
    text += &line("buffers", &objects(process.buffers.unwrap_or_default()));
    if let Some(images) = process.images.filter(|images| images.created > 0) {
        text += &line("images", &objects(images));
    }
    if detail == Detail::Full && !process.memory.is_empty() {
        let rows = process.memory.iter().map(|memory| memory_row(process, memory));
        text += &format!("\n{}\n", table(&["DEVICE", "KIND", ">LIVE", ">PEAK", ">ALLOCATIONS", ">FREES"], rows, "  "));
    }
    text + &verdict(process, detail)
}

fn line(label: &str, value: &str) -> String {
    format!("  {label:<8} {}\n", printable(value))
}

fn objects(counts: ObjectCounts) -> String {
    let views = if counts.views > 0 { format!(", {}", counted(counts.views, "view")) } else { String::new() };
    format!("{} created{views}, {} destroyed", counts.created, counts.destroyed)
}

fn memory_row(process: &Process, memory: &MemoryTotals) -> Vec<String> {
    let totals = memory.totals.unwrap_or_default();
    let device = memory.device.and_then(|index| process.devices.get(index as usize));
    vec![
        device.map_or_else(|| "-".into(), |device| format!("{} {}", device.index, device.name)),
        memory.kind().name(),
        size(totals.live_bytes),
        size(totals.peak_bytes),
        totals.allocations.to_string(),
        totals.frees.to_string(),
    ]
}

fn verdict(process: &Process, detail: Detail) -> String {
    let mut text = String::new();
    if process.incomplete {
        let lost = if process.dropped_events > 0 {
            counted(process.dropped_events, "event")
        } else {
            "its last events".into()
        };
        text += &line("gap", &format!("lost {lost}: the totals may be off, and no leak is claimed"));
    } else if process.findings.is_empty() {
        text += if process.end() == End::Running {
            "  no findings so far; leaks are known once it ends\n"
        } else {
            "  no findings\n"
        };
    }
    let shown =
        if detail == Detail::Full { process.findings.len() } else { BRIEF_FINDINGS.min(process.findings.len()) };
    let (shown, rest) = process.findings.split_at(shown);
    for same_kind in shown.chunk_by(|first, second| first.kind == second.kind) {
        text.extend(same_kind.iter().map(finding));
        text += &format!("    {}\n", printable(&same_kind[0].advice));
    }
    if !rest.is_empty() {
        text += &format!("  and {}\n", counted(rest.len() as u64, "more finding"));
    }
    text
}

fn finding(finding: &Finding) -> String {
    let what = format!(
        "{} in {}, since {}",
        size(finding.bytes),
        counted(finding.count, "allocation"),
        time(finding.since_micros)
    );
    let stack: String = finding.stack.iter().map(|frame| format!("      {}\n", Place(frame))).collect();
    format!(
        "  {}: {what}\n{}",
        finding.kind().name(),
        if stack.is_empty() { "      at a place that the runtime did not give\n" } else { &stack }
    )
}
