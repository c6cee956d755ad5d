//! Findings, each with its evidence and its stack.

use super::style::{BAD, DOUBTFUL, PLACE, headed, paint};
use super::{call_site, counted, fit, table};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Finding, FindingKind, Frame, Holder};
use syclscope_wording::{size, time};

/// How much may be shown.
#[derive(Clone, Copy, PartialEq)]
pub struct Room {
    pub findings: usize,
    /// Of each stack, and of each list of holders.
    pub frames: usize,
    pub columns: usize,
}

impl Room {
    pub const ALL: Self = Self { findings: usize::MAX, frames: usize::MAX, columns: usize::MAX };
}

pub fn of(findings: &[Finding], room: Room) -> String {
    let (shown, rest) = findings.split_at(room.findings.min(findings.len()));
    let mut text = String::new();
    for alike in shown.chunk_by(|first, second| first.advice == second.advice) {
        text.extend(alike.iter().map(|finding| one(finding, room)));
        text += &fit::wrapped("    ", &alike[0].advice, room.columns);
    }
    if !rest.is_empty() {
        text += &fit::wrapped(
            "  ",
            &format!("and {}: {}", counted(rest.len() as u64, "more finding"), kinds(rest)),
            room.columns,
        );
    }
    text
}

/// `growth, leak (3)`, weightiest first.
pub fn kinds(findings: &[Finding]) -> String {
    let counts =
        FindingKind::all().filter_map(|kind| match findings.iter().filter(|finding| finding.kind() == kind).count() {
            0 => None,
            1 => Some(kind.name()),
            count => Some(format!("{} ({count})", kind.name())),
        });
    counts.collect::<Vec<_>>().join(", ")
}

/// `3 MiB in 3 allocations`
pub fn amount(finding: &Finding) -> String {
    match finding.kind() {
        _ if finding.object_kind.is_some() => syclscope_wording::objects(finding),
        FindingKind::Growth => format!("{} gained", size(finding.bytes)),
        FindingKind::Leak | FindingKind::HeldAtDeath | FindingKind::Churn => {
            format!("{} in {}", size(finding.bytes), counted(finding.count, "allocation"))
        }
        _ => counted(finding.count, "call"),
    }
}

fn one(finding: &Finding, room: Room) -> String {
    let style = if matches!(finding.kind(), FindingKind::Churn | FindingKind::HandleLeak) { DOUBTFUL } else { BAD };
    let kind = paint(style, &finding.kind().name());
    let mut text = format!("  {kind}: {}, since {}\n", amount(finding), time(finding.since_micros));
    if !finding.evidence.is_empty() {
        text += &fit::wrapped("    ", &finding.evidence, room.columns);
    }
    // A stack that may be cut leads with the call site.
    let is_call_site = |frame: &Frame| Some(frame) == finding.call_site.as_ref();
    let wrappers = finding.stack.iter().position(is_call_site).filter(|_| room != Room::ALL);
    let stack = |frames: &[Frame]| -> String {
        let line = |frame| {
            let place = fit::place(frame, room.columns - 6);
            format!("      {}\n", if is_call_site(frame) { paint(PLACE, &place) } else { place })
        };
        frames.iter().take(room.frames).map(line).collect()
    };
    text += &stack(&finding.stack[wrappers.unwrap_or(0)..]);
    for (label, frames) in [("allocated", &finding.allocated_at), ("freed", &finding.freed_at)] {
        if !frames.is_empty() {
            text += &format!("    {label} by\n{}", stack(frames));
        }
    }
    if let Some(failure) = finding.failure.as_ref().filter(|failure| !failure.holders.is_empty() && !failure.over_limit)
    {
        let largest = &failure.holders[..room.frames.min(failure.holders.len())];
        text += &headed(&holders("HELD THEN", largest, "    ", room.columns));
    }
    text
}

pub fn holders(heading: &str, holders: &[Holder], indent: &str, columns: usize) -> String {
    let left = columns - indent.len() - "1023.9 MiB  ALLOCATIONS  ".len();
    let row = |holder: &Holder| {
        vec![size(holder.bytes), holder.count.to_string(), call_site(holder.call_site.as_ref(), left)]
    };
    table(&[&format!(">{heading}"), ">ALLOCATIONS", "CALL SITE"], holders.iter().map(row), indent)
}
