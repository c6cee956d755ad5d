//! Findings, each with its evidence and its stack.

use super::style::{BAD, DOUBTFUL, PLACE, headed, paint};
use super::{fit, holders};
use itertools::Itertools;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Finding, Frame, Process};
use syclscope_wording::findings::{self, Severity};
use syclscope_wording::{counted, fragmentation, number, printable, time};

/// How much may be shown.
#[derive(Clone, Copy, PartialEq)]
pub struct Room {
    pub findings: usize,
    /// Of each stack, and of each list of holders.
    pub frames: usize,
    pub columns: usize,
    pub has_last_uses: bool,
}

impl Room {
    pub const ALL: Self = Self { findings: usize::MAX, frames: usize::MAX, columns: usize::MAX, has_last_uses: true };
}

pub fn of(process: &Process, suppressed: bool, room: Room) -> String {
    let all = if suppressed { &process.suppressed } else { &process.findings };
    let shown = &all[..room.findings.min(all.len())];
    let mut text = String::new();
    for alike in shown.chunk_by(|first, second| first.advice == second.advice) {
        text.extend(alike.iter().map(|finding| one(finding, process, room)));
        text += &fit::wrapped("    ", &alike[0].advice, room.columns);
    }
    let rest = findings::count(process, suppressed) - shown.len() as u64;
    if rest > 0 {
        text += &fit::wrapped(
            "  ",
            &format!("and {}: {}", counted(rest, "more finding"), kinds(process, suppressed, shown.len())),
            room.columns,
        );
    }
    text
}

/// `growth, leak (3)`, weightiest first, of the findings after the first `shown`.
pub fn kinds(process: &Process, suppressed: bool, shown: usize) -> String {
    let given = if suppressed { &process.suppressed } else { &process.findings };
    let omitted = process.omitted_findings.iter().filter(|omitted| omitted.suppressed == suppressed);
    let counts =
        given.iter().skip(shown).map(|finding| (finding.kind(), 1)).chain(omitted.map(|it| (it.kind(), it.findings)));
    let counts = counts.into_grouping_map().sum().into_iter().sorted_by_key(|&(kind, _)| findings::kind(kind).rank);
    counts
        .map(|(kind, count)| if count == 1 { kind.name() } else { format!("{} ({})", kind.name(), number(count)) })
        .join(", ")
}

fn one(finding: &Finding, process: &Process, room: Room) -> String {
    let style = match findings::kind(finding.kind()).severity {
        Severity::Grave | Severity::Serious => BAD,
        Severity::Mild | Severity::Slight => DOUBTFUL,
    };
    let kind = paint(style, &finding.kind().name());
    let label =
        syclscope_wording::holders::label(finding.part.as_ref()).map(|label| format!(" ({})", printable(&label)));
    let label = label.unwrap_or_default();
    let mut text =
        format!("  {kind}: {}{label}, since {}\n", findings::amount(finding, process), time(finding.since_micros));
    if !finding.evidence.is_empty() {
        text += &fit::wrapped("    ", &finding.evidence, room.columns);
    }
    if let Some(last_use) = findings::last_use(finding, process).filter(|_| room.has_last_uses) {
        text += &fit::wrapped("    ", &last_use, room.columns);
    }
    // A stack that may be cut leads with the call site.
    let is_call_site = |frame: &Frame| Some(frame) == finding.call_site.as_ref();
    let wrappers = finding.stack.iter().position(is_call_site).filter(|_| room != Room::ALL);
    let stack = |frames: &[Frame]| -> String {
        let line = |frame| {
            let place = fit::place(frame, room.columns - 6);
            format!("      {}\n", if is_call_site(frame) { paint(PLACE, &place) } else { place })
        };
        // A name takes none of the room, or a short stack would have no line.
        let names = frames.iter().take_while(|frame| !frame.is_code()).count();
        frames.iter().take(room.frames.saturating_add(names)).map(line).collect()
    };
    let mut frames = finding.stack[wrappers.unwrap_or(0)..].to_vec();
    if finding.is_tensors && wrappers.is_some() {
        // PyTorch's own frames lie between every two of a model's.
        frames.retain(|frame| is_call_site(frame) || frame.module.is_empty() && !frame.file.contains("/torch/"));
    }
    let frames = &frames;
    text += &stack(frames);
    // What tells it from the line's other findings, unless the stack has shown that.
    let is_shown = |frame: &Frame| frames.iter().take(room.frames).any(|shown| shown == frame);
    let part =
        finding.part.as_ref().filter(|part| part.remainder || !part.callers.iter().chain(&part.callees).all(is_shown));
    let paths = (finding.call_paths > 1).then(|| format!("one of {}", counted(finding.call_paths, "call path")));
    let remarks = part.map(syclscope_wording::holders::path).into_iter().chain(paths).join("; ");
    if !remarks.is_empty() {
        text += &fit::wrapped("      ", &format!("({remarks})"), room.columns);
    }
    for (label, frames) in
        [("submitted", &finding.launched_at), ("allocated", &finding.allocated_at), ("freed", &finding.freed_at)]
    {
        if !frames.is_empty() {
            text += &format!("    {label} by\n{}", stack(frames));
        }
    }
    if let pinning @ [_, ..] = fragmentation::pinned_by(finding) {
        text += &headed(&holders::pins_table(pinning, room.frames, "    ", room.columns));
    }
    if let held @ [_, ..] = findings::held_then(finding) {
        text += &headed(&holders::table_of("HELD THEN", held, room.frames, "    ", room.columns));
    }
    text
}
