//! A trace with each process's counters, allocations, marks and findings, on one axis of time.

mod counters;
mod slices;
mod trace;
mod wire;

use crate::query::Query;
use anyhow::Result;
use slices::Slices;
use std::collections::HashSet;
use std::io::Write;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Process, Stack};
use syclscope_wording::{frames, holders};
use trace::{Key, Trace};
use wire::{EventType, TrackEvent};

const BEYOND_ALL_PIDS: u32 = 1 << 30;

pub async fn write(query: &mut Query<'_>, processes: &[Process], out: impl Write) -> Result<()> {
    let mut trace = Trace::start(out)?;
    let earliest = processes.iter().map(|process| process.start_unix_micros).min().unwrap_or(0);
    let mut pids = HashSet::new();
    for (process, unused_pid) in processes.iter().zip(BEYOND_ALL_PIDS..) {
        trace.origin_micros = process.start_unix_micros - earliest;
        // Perfetto merges processes with the same PID, as from two containers or nodes, so give a repeat a fake PID.
        let track = if pids.insert(process.pid) {
            trace.process_track(process.pid, name(process))?
        } else {
            trace.process_track(unused_pid, format!("{}, id {}", name(process), process.short_id()))?
        };
        moments(&mut trace, track, process)?;
        let (whole, by_stack) = (query.timeline(process).await?, query.stack_timeline(process));
        let mut slices = Slices::new(&mut trace, track)?;
        let (by_stack, ()) =
            tokio::try_join!(by_stack, query.lifetimes(process, |tree, lifetime| slices.add(tree, lifetime)))?;
        counters::write(&mut trace, track, &whole, &by_stack)?;
    }
    Ok(())
}

fn name(process: &Process) -> String {
    match process.job.as_ref().and_then(|job| job.rank) {
        Some(rank) => format!("{} (rank {rank} on {})", process.executable, process.host),
        None => process.executable.clone(),
    }
}

fn moments(trace: &mut Trace<impl Write>, parent: u64, process: &Process) -> Result<()> {
    let moment =
        |name: &str, debug_annotations| TrackEvent { name: name.into(), debug_annotations, ..Default::default() };
    let marks = trace.track(parent, "Marks")?;
    let totals = process.totals.unwrap_or_default();
    let end = (process.end() != End::Running).then(|| process.end().name());
    let ours = [
        (Some("peak"), process.peak_micros, totals.peak_bytes),
        (end.as_deref(), process.duration_micros, totals.live_bytes),
    ];
    let theirs = process.marks.iter().map(|mark| (Some(mark.name.as_str()), mark.time_micros, mark.live_bytes));
    for (name, micros, bytes) in theirs.chain(ours) {
        if let Some(name) = name {
            trace.event(micros, marks, EventType::Instant, moment(name, vec![Key::Bytes.number(bytes)]))?;
        }
    }
    let findings = trace.track(parent, "Findings")?;
    for finding in &process.findings {
        let stack = trace.value(frames::stack(&finding.stack, "\n"))?;
        let event = moment(&finding.kind().name(), vec![Key::Bytes.number(finding.bytes), Key::Stack.text(stack)]);
        trace.event(finding.since_micros, findings, EventType::Instant, event)?;
    }
    Ok(())
}

/// The name of the tracks that a stack's memory is shown on.
fn call_site(stack: &Stack) -> String {
    holders::name_with(Some(&stack.call_site.clone().unwrap_or_default()), stack.part.as_ref(), frames::with_place)
}
