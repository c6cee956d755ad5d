//! The top of the page: what matters most, in one line, and the main figures.

use super::frames;
use crate::gather::Subject;
use crate::verdict::Charge;
use crate::words::{self, counted, number, tame};
use maud::{Markup, html};
use std::collections::BTreeSet;
use syclscope_proto::v1::{End, Process, Totals};
use syclscope_wording::{size, time};

const NOTES: usize = 10;

pub fn title(subjects: &[Subject]) -> String {
    let Some(first) = subjects.first().map(|subject| subject.process) else { return "no process".into() };
    if subjects.len() == 1 {
        return words::process_label(first);
    }
    let shared = |of: fn(&Process) -> &str| {
        let is_shared = !of(first).is_empty() && subjects.iter().all(|subject| of(subject.process) == of(first));
        is_shared.then(|| tame(of(first)))
    };
    let job = shared(|process| process.job.as_ref().map_or("", |job| &job.id)).map(|id| format!("job {id}"));
    let parts = [shared(|process| &process.executable), job, Some(counted(subjects.len() as u64, "process"))];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn of(subjects: &[Subject], charges: &[Charge]) -> Markup {
    let processes: Vec<_> = subjects.iter().map(|subject| subject.process).collect();
    let count = |of: fn(&Process) -> u64| processes.iter().map(|process| of(process)).fold(0, u64::saturating_add);
    let (incomplete, dropped) = (count(|process| process.incomplete.into()), count(|process| process.dropped_events));
    let running = count(|process| (process.end() == End::Running).into());
    let suppressed = count(|process| process.suppressed.len() as u64);
    let notes: BTreeSet<_> = processes.iter().flat_map(|process| &process.notes).collect();
    html! {
        @if let Some(Charge { finding, .. }) = charges.first() {
            h1 {
                (words::claim(finding))
                @if finding.call_site.is_some() { " at " (frames::site(finding.call_site.as_ref())) }
                // The request that fails is seldom the one to blame.
                @let full = finding.failure.as_ref().filter(|failure| !failure.over_limit);
                @if let Some(holder) = full.and_then(|failure| failure.holders.first()) {
                    ", while " (frames::site(holder.call_site.as_ref())) " held " (size(holder.bytes))
                }
            }
        } @else if processes.is_empty() {
            h1 { "Nothing was recorded" }
            p.warning { "That is not a clean result: no process started SYCL or Level Zero with syclscope's variables set." }
        } @else if incomplete > 0 {
            h1 { "No verdict: the recording has gaps" }
        } @else if running > 0 {
            h1 { "No findings so far" }
        } @else {
            h1.good { "No findings" }
        }
        (figures(&processes))
        @if incomplete > 0 {
            p.warning {
                "The recording of " (counted(incomplete, "process")) " lost "
                @if dropped > 0 { (counted(dropped, "event")) } @else { "its last events" }
                ". The totals may be off, and no leak is claimed there."
            }
        }
        @if running > 0 { p.note { "Still running: " (counted(running, "process")) ". Leaks are known once a process ends." } }
        @for note in notes.iter().take(NOTES) { p.note { (tame(note)) } }
        @if notes.len() > NOTES { p.note { "Left out: " (counted((notes.len() - NOTES) as u64, "note")) "." } }
        @if suppressed > 0 {
            p.note { (counted(suppressed, "suppressed finding")) "; " code { "syclscope show --suppressed" } " prints them." }
        }
    }
}

fn figures(processes: &[&Process]) -> Markup {
    let totals = |process: &Process| process.totals.unwrap_or_default();
    let Some(&highest) = processes.iter().max_by_key(|process| totals(process).peak_bytes) else { return html! {} };
    let sum = |of: fn(Totals) -> u64| processes.iter().map(|process| of(totals(process))).fold(0, u64::saturating_add);
    let figure =
        |name: &str, value: String, remark: String| html! { div { dt { (name) } dd { b { (value) } " " (remark) } } };
    let (peak, live) = (size(totals(highest).peak_bytes), size(sum(|totals| totals.live_bytes)));
    let failed = sum(|totals| totals.failed_allocations);
    let failed = if failed > 0 { format!(", {} failed", number(failed)) } else { String::new() };
    let is_running = processes.iter().any(|process| process.end() == End::Running);
    let live_name = if is_running { "Live now" } else { "Live at the end" };
    html! {
        dl.figures {
            @if processes.len() == 1 {
                (figure("Peak", peak, format!("at {}", time(highest.peak_micros))))
                @if highest.peak_reserved_bytes > 0 { (figure("Reserved", size(highest.peak_reserved_bytes), "at most".into())) }
                (figure(live_name, live, String::new()))
            } @else {
                (figure("Highest peak", peak, format!("in {}", words::process_name(highest))))
                (figure(live_name, live, "in all".into()))
            }
            (figure("Allocations", number(sum(|totals| totals.allocations)), format!("({} freed{failed})", number(sum(|totals| totals.frees)))))
            @if processes.len() == 1 { (figure("Ran for", time(highest.duration_micros), format!("({})", words::ending(highest)))) }
        }
    }
}
