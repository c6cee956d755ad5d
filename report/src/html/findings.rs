//! The findings, in order of weight.

use super::{frames, segments, table};
use crate::budget::Share;
use crate::source::Sources;
use crate::text::{self, counted, number, spaced, tame};
use crate::verdict::SharedFinding;
use maud::{Markup, html};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{FindingKind, Holder};
use syclscope_wording::findings::{self, Severity};
use syclscope_wording::holders::last_used;
use syclscope_wording::{fragmentation, size, time};

/// So that a flood of one kind does not crowd out the others.
const PER_KIND: usize = 64;
/// The rest are folded under "more findings".
const IN_SIGHT: usize = 5;
const NAMED_PROCESSES: usize = 12;

/// `omitted` counts the findings that the collector left out of its answers.
pub fn list(shared: &[SharedFinding], omitted: u64, process_count: usize, sources: &Sources, share: Share) -> Markup {
    let kinds = shared.chunk_by(|first, second| first.finding.kind == second.finding.kind);
    let kept: Vec<_> = kinds.flat_map(|kind| share.cut(kind, PER_KIND).0).collect();
    let left_out = (shared.len() - kept.len()) as u64 + omitted;
    let (first, rest) = kept.split_at(kept.len().min(IN_SIGHT));
    html! {
        @for (index, one_shared) in first.iter().enumerate() { (one(one_shared, index == 0, process_count, sources)) }
        @if !rest.is_empty() {
            details.more {
                summary { (counted(rest.len() as u64, "more finding")) }
                @for one_shared in rest { (one(one_shared, false, process_count, sources)) }
            }
        }
        @if left_out > 0 { p.note { "Left out: " (counted(left_out, "finding")) ", the lightest of their kinds." } }
    }
}

fn severity_class(kind: FindingKind) -> &'static str {
    match findings::kind(kind).severity {
        Severity::Grave => "grave",
        Severity::Serious => "serious",
        Severity::Mild | Severity::Slight => "mild",
    }
}

fn one(
    SharedFinding { finding, processes }: &SharedFinding,
    is_open: bool,
    process_count: usize,
    sources: &Sources,
) -> Markup {
    let (site, worst) = (finding.call_site.as_ref(), processes[0]);
    let names: Vec<_> = processes.iter().take(NAMED_PROCESSES).map(|process| text::process_label(process)).collect();
    let is_in_all = processes.len() == process_count;
    html! {
        details.finding.(severity_class(finding.kind())) open[is_open] {
            summary {
                span.kind { (finding.kind().name()) }
                b { (findings::claim(finding, worst)) }
                @if processes.len() > 1 && is_in_all {
                    span.badge { "in all " (process_count) " processes here" }
                } @else if processes.len() > 1 {
                    span.badge { "in " (processes.len()) " of the " (process_count) " processes here" }
                } @else if process_count > 1 {
                    span.badge { "in " (text::process_name(worst)) }
                }
                @if site.is_some() { (frames::site(site, finding.part.as_ref())) }
                @if let Some(line) = site.and_then(|site| sources.line(site)) { code { (line) } }
            }
            div.halves {
                div {
                    @if let Some(site) = site { (frames::excerpt(site, worst.start_unix_micros, sources)) }
                    p {
                        @if processes.len() > 1 { "These details are from the worst process, " (text::process_name(worst)) ". " }
                        @if !finding.evidence.is_empty() {
                            (text::capitalised(text::tame_prose(&finding.evidence).trim_end_matches('.'))) ". "
                        }
                        @if let Some(last_use) = findings::last_use(finding, worst) { (text::capitalised(&tame(&last_use))) ". " }
                        "It began at " (time(finding.since_micros)) "."
                        @if finding.call_paths > 1 { " The stack is one of " (counted(finding.call_paths, "call path")) "." }
                    }
                    p.advice { (text::tame_prose(&finding.advice)) }
                    @if !is_in_all {
                        p.note { "In " (names.join(", ")) @if processes.len() > names.len() { " and others" } "." }
                    }
                }
                div {
                    (frames::stack(&finding.stack, site, sources))
                    @for (heading, stack) in [("Work submitted by", &finding.launched_at), ("Allocated by", &finding.allocated_at), ("Freed by", &finding.freed_at)] {
                        @if !stack.is_empty() { h3 { (heading) } (frames::stack(stack, None, sources)) }
                    }
                    (segments::occupants(fragmentation::pinned_by(finding), None))
                    @if !findings::held_then(finding).is_empty() { (holders(">Held then", findings::held_then(finding))) }
                }
            }
        }
    }
}

/// A table of holders. `heading` is that of the column of sizes.
pub fn holders(heading: &str, holders: &[Holder]) -> Markup {
    let has_uses = holders.iter().any(|holder| !last_used(holder).is_empty());
    let row = |holder: &Holder| {
        let kind = if holder.kind == 0 { String::new() } else { spaced(holder.kind()) };
        let texts =
            [Some(size(holder.bytes)), Some(number(holder.count)), has_uses.then(|| last_used(holder)), Some(kind)];
        texts.into_iter().flatten().map(|cell| html! { (cell) }).chain([frames::holder(holder)]).collect()
    };
    let headings =
        [Some(heading), Some(">Allocations"), has_uses.then_some(">Last used"), Some("Kind"), Some("Holder")];
    html! { div.named-last { (table(&Vec::from_iter(headings.into_iter().flatten()), holders.iter().map(row))) } }
}
