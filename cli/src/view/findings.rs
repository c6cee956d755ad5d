//! Findings, each with its evidence and its stack.

use super::fit::{self, UNLIMITED};
use super::holders;
use super::style::{BAD, DOUBTFUL, PLACE, headed, paint};
use itertools::Itertools;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Finding, Frame, Process};
use syclscope_wording::findings::{self, Severity};
use syclscope_wording::{counted, fragmentation, number, printable, time};

const FRAME_INDENT: &str = "      ";

/// How much may be shown.
#[derive(Clone, Copy, PartialEq)]
pub struct Room {
    pub findings: usize,
    /// The frames of each stack, and the rows of each table of holders.
    pub frames: usize,
    pub columns: usize,
    pub has_last_uses: bool,
}

impl Room {
    pub const ALL: Self = Self { findings: UNLIMITED, frames: UNLIMITED, columns: UNLIMITED, has_last_uses: true };
}

pub fn of(process: &Process, suppressed: bool, room: Room) -> String {
    let all = if suppressed { &process.suppressed } else { &process.findings };
    let shown = &all[..room.findings.min(all.len())];
    let mut text = String::new();
    // Findings with the same advice share it, after the last of them.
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
    text += &own_stack(finding, room);
    for (label, frames) in
        [("submitted", &finding.launched_at), ("allocated", &finding.allocated_at), ("freed", &finding.freed_at)]
    {
        if !frames.is_empty() {
            text += &format!("    {label} by\n{}", stack(frames, finding, room));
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

/// The finding's main stack, and a remark on how it differs from the other findings of its line.
fn own_stack(finding: &Finding, room: Room) -> String {
    let is_call_site = |frame: &Frame| Some(frame) == finding.call_site.as_ref();
    let mut frames = finding.stack.clone();
    // Where only a few frames fit, they should be the user's own.
    if room != Room::ALL
        && let Some(call_site) = frames.iter().position(is_call_site)
    {
        frames.drain(..call_site);
        if finding.is_tensors {
            // PyTorch's frames lie between every two of a model's.
            frames.retain(|frame| is_call_site(frame) || frame.module.is_empty() && !frame.file.contains("/torch/"));
        }
    }
    let is_shown = |frame: &Frame| frames.iter().take(room.frames).any(|shown| shown == frame);
    let unshown_part =
        finding.part.as_ref().filter(|part| part.remainder || !part.callers.iter().chain(&part.callees).all(is_shown));
    let paths = (finding.call_paths > 1).then(|| format!("one of {}", counted(finding.call_paths, "call path")));
    let remarks = unshown_part.map(syclscope_wording::holders::path).into_iter().chain(paths).join("; ");
    let mut text = stack(&frames, finding, room);
    if !remarks.is_empty() {
        text += &fit::wrapped(FRAME_INDENT, &format!("({remarks})"), room.columns);
    }
    text
}

fn stack(frames: &[Frame], finding: &Finding, room: Room) -> String {
    let line = |frame| {
        let place = fit::place(frame, room.columns - FRAME_INDENT.len());
        let place = if Some(frame) == finding.call_site.as_ref() { paint(PLACE, &place) } else { place };
        format!("{FRAME_INDENT}{place}\n")
    };
    // An allocation's name is a frame too. It does not count, or a stack of one frame would show no source line.
    let names = frames.iter().take_while(|frame| !frame.is_code()).count();
    frames.iter().take(room.frames.saturating_add(names)).map(line).collect()
}
