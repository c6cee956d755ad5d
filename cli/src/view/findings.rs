//! Findings, each with its evidence and its stack.

use super::summary::Detail;
use super::{Place, counted, printable, stack, table};
use syclscope_proto::names::{Named, size, time};
use syclscope_proto::v1::{Finding, FindingKind, Holder, Layer};

const BRIEF_FINDINGS: usize = 4;
const BRIEF_FRAMES: usize = 3;

pub fn of(findings: &[Finding], detail: Detail) -> String {
    let (shown, rest) =
        findings.split_at(if detail == Detail::Brief { BRIEF_FINDINGS.min(findings.len()) } else { findings.len() });
    let mut text = String::new();
    for alike in shown.chunk_by(|first, second| first.advice == second.advice) {
        text.extend(alike.iter().map(|finding| one(finding, detail)));
        text += &format!("    {}\n", printable(&alike[0].advice));
    }
    if !rest.is_empty() {
        text += &format!("  and {}\n", counted(rest.len() as u64, "more finding"));
    }
    text
}

fn one(finding: &Finding, detail: Detail) -> String {
    let what = match finding.kind() {
        _ if finding.object_kind.is_some() => {
            let layer = if finding.layer() == Layer::Runtime { "" } else { "Level Zero " };
            counted(finding.count, &format!("{layer}{}", finding.object_kind().name().replace('_', " ")))
        }
        FindingKind::Growth => format!("{} gained", size(finding.bytes)),
        FindingKind::Leak | FindingKind::HeldAtDeath | FindingKind::Churn => {
            format!("{} in {}", size(finding.bytes), counted(finding.count, "allocation"))
        }
        _ => counted(finding.count, "call"),
    };
    let mut text = format!("  {}: {what}, since {}\n", finding.kind().name(), time(finding.since_micros));
    if !finding.evidence.is_empty() {
        text += &format!("    {}\n", printable(&finding.evidence));
    }
    let most = if detail == Detail::Brief { BRIEF_FRAMES } else { usize::MAX };
    // A brief stack leads with the call site.
    let wrappers =
        finding.stack.iter().position(|frame| detail == Detail::Brief && Some(frame) == finding.call_site.as_ref());
    text += &stack(&finding.stack[wrappers.unwrap_or(0)..], most);
    for (label, frames) in [("allocated", &finding.allocated_at), ("freed", &finding.freed_at)] {
        if !frames.is_empty() {
            text += &format!("    {label} by\n{}", stack(frames, most));
        }
    }
    if let Some(failure) = finding.failure.as_ref().filter(|failure| !failure.holders.is_empty() && !failure.over_limit)
    {
        text += &holders("HELD THEN", &failure.holders[..most.min(failure.holders.len())], "    ");
    }
    text
}

pub fn holders(heading: &str, holders: &[Holder], indent: &str) -> String {
    let row = |holder: &Holder| {
        vec![
            size(holder.bytes),
            holder.count.to_string(),
            holder.call_site.as_ref().map_or_else(|| "?".into(), |frame| Place(frame).to_string()),
        ]
    };
    table(&[&format!(">{heading}"), ">ALLOCATIONS", "CALL SITE"], holders.iter().map(row), indent)
}
