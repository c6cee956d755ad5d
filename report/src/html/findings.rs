//! The findings, in order of weight.

use super::{frames, table};
use crate::budget::Share;
use crate::source::Sources;
use crate::verdict::Charge;
use crate::words::{self, counted, number, tame};
use maud::{Markup, html};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{FindingKind, Holder};
use syclscope_wording::{size, time};

/// So that a flood of one kind does not crowd out the others.
const PER_KIND: usize = 64;
const IN_SIGHT: usize = 5;
const NAMED_PROCESSES: usize = 12;
const HOLDERS: usize = 10;

pub fn list(charges: &[Charge], process_count: usize, sources: &Sources, share: Share) -> Markup {
    let kinds = charges.chunk_by(|first, second| first.finding.kind == second.finding.kind);
    let kept: Vec<_> = kinds.flat_map(|kind| share.cut(kind, PER_KIND).0).collect();
    let (first, rest) = kept.split_at(kept.len().min(IN_SIGHT));
    html! {
        @for (index, charge) in first.iter().enumerate() { (one(charge, index == 0, process_count, sources)) }
        @if !rest.is_empty() {
            details.more {
                summary { (counted(rest.len() as u64, "more finding")) }
                @for charge in rest { (one(charge, false, process_count, sources)) }
            }
        }
        @if kept.len() < charges.len() {
            p.note {
                "Left out: " (counted((charges.len() - kept.len()) as u64, "finding")) ", the lightest of their kinds. "
                code { "syclscope show" } " prints them all."
            }
        }
    }
}

fn gravity(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::Growth | FindingKind::Leak | FindingKind::HeldAtDeath => "serious",
        FindingKind::HandleLeak | FindingKind::Churn => "mild",
        _ => "grave",
    }
}

fn one(Charge { finding, processes }: &Charge, is_open: bool, process_count: usize, sources: &Sources) -> Markup {
    let (site, worst) = (finding.call_site.as_ref(), processes[0]);
    let names: Vec<_> = processes.iter().take(NAMED_PROCESSES).map(|process| words::process_label(process)).collect();
    html! {
        details.finding.(gravity(finding.kind())) open[is_open] {
            summary {
                span.kind { (finding.kind().name()) }
                b { (words::claim(finding)) }
                @if processes.len() > 1 {
                    span.among { "in " (processes.len()) " of " (process_count) " processes" }
                } @else if process_count > 1 {
                    span.among { "in " (words::process_name(worst)) }
                }
                @if site.is_some() { (frames::site(site)) }
                @if let Some(line) = site.and_then(|site| sources.line(site)) { code { (line) } }
            }
            div.halves {
                div {
                    @if let Some(site) = site { (frames::excerpt(site, worst.start_unix_micros, sources)) }
                    p {
                        @if processes.len() > 1 { "This is the case of " (words::process_name(worst)) ". " }
                        @if !finding.evidence.is_empty() {
                            (words::capitalised(tame(&finding.evidence).trim_end_matches('.'))) ". "
                        }
                        "It began at " (time(finding.since_micros)) "."
                    }
                    p.advice { (tame(&finding.advice)) }
                    @if process_count > 1 {
                        p.note { "In " (names.join(", ")) @if processes.len() > names.len() { " and others" } "." }
                    }
                }
                div {
                    (frames::stack(&finding.stack, site, sources))
                    @for (heading, stack) in [("Allocated by", &finding.allocated_at), ("Freed by", &finding.freed_at)] {
                        @if !stack.is_empty() { h3 { (heading) } (frames::stack(stack, None, sources)) }
                    }
                    @if let Some(failure) = finding.failure.as_ref().filter(|failure| !failure.over_limit) {
                        (holders(">Held then", &failure.holders))
                    }
                }
            }
        }
    }
}

/// The largest few.
pub fn holders(heading: &str, holders: &[Holder]) -> Markup {
    let row = |holder: &Holder| {
        vec![html! { (size(holder.bytes)) }, html! { (number(holder.count)) }, frames::site(holder.call_site.as_ref())]
    };
    table(&[heading, ">Allocations", "Largest holders"], holders.iter().take(HOLDERS).map(row))
}
