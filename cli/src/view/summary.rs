//! What a process did and what is wrong with it: briefly after `run`, and in full for `show`.

use super::{counted, findings, line, printable, state, tables};
use std::cmp::Reverse;
use std::path::Path;
use syclscope_proto::names::{size, time};
use syclscope_proto::v1::{End, ObjectCounts, Process};

const BRIEF_PROCESSES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    Full,
    WithSuppressed,
}

pub fn of_run(processes: &[Process], recording: &Path) -> String {
    if processes.is_empty() {
        return "syclscope: nothing was recorded, which is not a clean result: no process on this node started SYCL or Level Zero with our variables set.\n  \
                Either the program ended before it used them, or a launcher (sudo, env -i, ssh, a container) dropped LD_PRELOAD and the XPTI_* variables.\n"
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
    if detail != Detail::Brief {
        let runtime = if process.runtime.is_empty() { "unknown" } else { &process.runtime };
        let started = jiff::Timestamp::from_second((process.start_unix_micros / 1_000_000) as i64).unwrap_or_default();
        text += &line("started", &format!("{started} on {}, DPC++ {runtime}, {} mode", process.host, process.mode));
    }
    text += &line(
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
    for pin in &process.pinned {
        text += &line(
            "pinned",
            &format!("{} at {:#x} is freed, but process {} has it open", size(pin.bytes), pin.address, pin.by_pid),
        );
    }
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
    if detail != Detail::Brief {
        let moved = process.transfers.unwrap_or_default();
        let [filled, copied, to, from, within] = [
            moved.fill_bytes,
            moved.copy_bytes,
            moved.host_to_device_bytes,
            moved.device_to_host_bytes,
            moved.device_to_device_bytes,
        ]
        .map(size);
        text += &line(
            "moved",
            &format!("{filled} filled, {copied} copied: {to} to devices, {from} from them, {within} on them"),
        );
        text += &tables::of(process);
    }
    text + &verdict(process, detail)
}

fn objects(counts: ObjectCounts) -> String {
    let views = if counts.views > 0 { format!(", {}", counted(counts.views, "view")) } else { String::new() };
    format!("{} created{views}, {} destroyed", counts.created, counts.destroyed)
}

fn verdict(process: &Process, detail: Detail) -> String {
    let mut text: String = process.notes.iter().map(|note| line("note", note)).collect();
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
    text += &findings::of(&process.findings, detail);
    let hidden = counted(process.suppressed.len() as u64, "suppressed finding");
    match detail {
        _ if process.suppressed.is_empty() => text,
        Detail::WithSuppressed => format!("{text}\n  {hidden}:\n{}", findings::of(&process.suppressed, detail)),
        _ => format!("{text}  {hidden}; `show --suppressed` prints them\n"),
    }
}
