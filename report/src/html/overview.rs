//! The top of the page: what matters most, in one line, and the main figures.

use super::{frames, in_flight};
use crate::gather::Subject;
use crate::text::{self, counted, number, tame, tame_prose};
use crate::verdict::SharedFinding;
use maud::{Markup, html};
use std::collections::BTreeSet;
use syclscope_proto::v1::{End, Peak, Process, Totals};
use syclscope_wording::processes::{device_peaks, host_peak, peak_bytes, space};
use syclscope_wording::{caches, findings, fragmentation, losses, ranks, size, time};

const NOTES: usize = 10;
const DEVICES: usize = 16;

pub fn title(subjects: &[Subject]) -> String {
    let Some(first) = subjects.first().map(|subject| subject.process) else { return "no process".into() };
    if subjects.len() == 1 {
        return text::process_label(first);
    }
    let shared = |of: fn(&Process) -> &str| {
        let is_shared = !of(first).is_empty() && subjects.iter().all(|subject| of(subject.process) == of(first));
        is_shared.then(|| tame(of(first)))
    };
    let job = shared(|process| process.job.as_ref().map_or("", |job| &job.id)).map(|id| format!("job {id}"));
    let count = match &ranks::launches(subjects.iter().map(|subject| subject.process))[..] {
        [launch] if launch.by_rank.len() == subjects.len() => launch.recorded(),
        _ => counted(subjects.len() as u64, "process"),
    };
    let parts = [shared(|process| &process.executable), job, Some(count)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The headline, the main figures, and all that limits what the page can be trusted for.
pub fn of(subjects: &[Subject], shared: &[SharedFinding]) -> Markup {
    let processes: Vec<_> = subjects.iter().map(|subject| subject.process).collect();
    let count = |of: fn(&Process) -> u64| processes.iter().map(|process| of(process)).fold(0, u64::saturating_add);
    let (incomplete, doubtful) =
        (count(|process| process.incomplete.into()), count(|process| (!process.doubts.is_empty()).into()));
    let running = count(|process| (process.end() == End::Running).into());
    let suppressed = count(|process| findings::count(process, true));
    let notes: BTreeSet<_> = processes.iter().flat_map(|process| &process.notes).collect();
    let launches = ranks::launches(processes.iter().copied());
    let missing = launches.iter().map(|it| (it, ranks::missing(&it.by_rank.keys().copied().collect(), it.job.ranks)));
    let missing = Vec::from_iter(missing.filter(|(_, list)| !list.is_empty()));
    html! {
        @if let Some(SharedFinding { finding, processes }) = shared.first() {
            h1 {
                (findings::claim(finding, processes[0]))
                @if finding.call_site.is_some() { " at " (frames::site(finding.call_site.as_ref(), finding.part.as_ref())) }
                // The request that fails is seldom the one to blame.
                @if let Some(idle) = fragmentation::in_short(finding) {
                    ", while " (idle)
                } @else if let Some(holder) = findings::held_then(finding).first() {
                    ", while " (frames::holder(holder)) " held " (size(holder.bytes))
                }
            }
        } @else if processes.is_empty() {
            h1 { "Nothing was recorded" }
            p.warning { "That is not a clean result: no process started SYCL or Level Zero with syclscope's variables set." }
        } @else if incomplete > 0 {
            h1 { "No verdict: the recording has gaps" }
        } @else if doubtful > 0 {
            h1 { "No findings, but not everything was seen" }
        } @else if let Some((launch, _)) = missing.first() {
            h1 { "No findings in the " (launch.recorded()) " here" }
        } @else if running > 0 {
            h1 { "No findings so far" }
        } @else {
            h1.good { "No findings" }
        }
        (figures(&processes))
        (in_flight::of(&processes))
        @for (launch, list) in missing.iter().take(NOTES) {
            p.warning {
                "This report has " (launch.recorded()) @if !launch.job.id.is_empty() { " of job " (tame(&launch.job.id)) }
                ". Missing ranks: " (tame(list)) "."
            }
        }
        @if incomplete > 0 {
            p.warning {
                "The recording of " (counted(incomplete, "process")) " "
                (losses::lost(processes.iter().filter(|process| process.incomplete).flat_map(|process| &process.losses)))
                ". The totals may be off, and no leak is claimed there."
            }
        }
        @for remark in caches::remarks(processes.iter().copied()).iter().take(NOTES) { p.warning { (tame_prose(remark)) } }
        @if running > 0 { p.note { "Still running: " (counted(running, "process")) ". Leaks are known once a process ends." } }
        @for note in notes.iter().take(NOTES) { p.note { (tame_prose(note)) } }
        @if notes.len() > NOTES { p.note { "Left out: " (counted((notes.len() - NOTES) as u64, "note")) "." } }
        @if suppressed > 0 {
            p.note { (counted(suppressed, "suppressed finding")) "; " code { "syclscope show --suppressed" } " prints them." }
        }
    }
}

fn highest_of_each_device<'a>(processes: &[&'a Process]) -> impl Iterator<Item = (&'a Peak, &'a Process)> {
    let mut all = Vec::from_iter(processes.iter().flat_map(|&it| device_peaks(it).map(move |peak| (peak, it))));
    all.sort_by_key(|(peak, _)| (peak.device, std::cmp::Reverse(peak.bytes)));
    all.dedup_by_key(|(peak, _)| peak.device);
    all.into_iter()
}

fn figures(processes: &[&Process]) -> Markup {
    let totals = |process: &Process| process.totals.unwrap_or_default();
    let Some(&highest) = processes.iter().max_by_key(|process| peak_bytes(process)) else { return html! {} };
    let sum = |of: fn(Totals) -> u64| processes.iter().map(|process| of(totals(process))).fold(0, u64::saturating_add);
    let figure =
        |name: &str, value: String, remark: String| html! { div { dt { (name) } dd { b { (value) } " " (remark) } } };
    let live = size(sum(|totals| totals.live_bytes));
    let on = |peak: &Peak| format!("on {}", space(peak.device, false));
    let host = processes.iter().filter_map(|process| host_peak(process)).map(|peak| peak.bytes).max();
    let failed = sum(|totals| totals.failed_allocations);
    let failed = if failed > 0 { format!(", {} failed", number(failed)) } else { String::new() };
    let reserved_remark = if host.is_some() { "at most, with pinned host memory" } else { "at most" };
    let is_running = processes.iter().any(|process| process.end() == End::Running);
    let live_name = if is_running { "Live now" } else { "Live at the end" };
    html! {
        dl.figures {
            @if processes.len() == 1 {
                @for peak in device_peaks(highest).take(DEVICES) {
                    (figure(&format!("Peak {}", on(peak)), size(peak.bytes), format!("at {}", time(peak.time_micros))))
                }
                (figure(live_name, live, String::new()))
            } @else {
                @for (peak, process) in highest_of_each_device(processes).take(DEVICES) {
                    (figure(&format!("Highest peak {}", on(peak)), size(peak.bytes), format!("in {}", text::process_name(process))))
                }
                (figure(live_name, live, "in all".into()))
            }
            @if let Some(bytes) = host { (figure("Pinned host memory", size(bytes), "at most".into())) }
            @if processes.len() == 1 && highest.peak_reserved_bytes > 0 {
                (figure("Reserved", size(highest.peak_reserved_bytes), reserved_remark.into()))
            }
            (figure("Allocations", number(sum(|totals| totals.allocations)), format!("({} freed{failed})", number(sum(|totals| totals.frees)))))
            @if processes.len() == 1 { (figure("Ran for", time(highest.duration_micros), text::ending(highest))) }
        }
    }
}
