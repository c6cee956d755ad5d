//! The fleet's answers as text.

use crate::view::jobs::missing;
use crate::view::table;
use syclscope_fleet::questions::{Job, Leak, Peak, Rank};
use syclscope_wording::size;

fn utc(seconds: u32) -> String {
    jiff::Timestamp::from_second(seconds.into()).unwrap_or_default().strftime("%F %T").to_string()
}

fn call_site(function: &str, place: &str) -> String {
    match (function, place) {
        ("", "") => "(no stack)".into(),
        ("", _) => place.into(),
        _ => format!("{function} at {place}"),
    }
}

pub fn jobs(jobs: &[Job]) -> String {
    let row = |job: &Job| {
        let ended = job.processes - job.running - job.silent;
        let counts =
            [(job.running, "running"), (job.silent, "silent"), (ended, "ended"), (job.incomplete, "incomplete")];
        let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}"));
        vec![
            job.job.clone(),
            job.uid.to_string(),
            job.executable.clone(),
            size(job.live_bytes),
            size(job.peak_bytes),
            job.nodes.to_string(),
            counts.collect::<Vec<_>>().join(", "),
            utc(job.seen),
        ]
    };
    let headings = ["JOB", ">UID", "EXECUTABLE", ">LIVE", ">SUM OF PEAKS", ">NODES", "PROCESSES", "SEEN (UTC)"];
    table(&headings, jobs.iter().map(row), "")
}

pub fn leaks(leaks: &[Leak]) -> String {
    let row = |leak: &Leak| {
        vec![
            leak.jobs.to_string(),
            size(leak.bytes),
            leak.count.to_string(),
            leak.kind.clone(),
            leak.worst_job.clone(),
            call_site(&leak.function, &leak.place),
        ]
    };
    table(&[">JOBS", ">BYTES", ">COUNT", "KIND", "WORST JOB", "CALL SITE"], leaks.iter().map(row), "")
}

pub fn ranks(ranks: &[Rank]) -> String {
    let mut peaks: Vec<_> = ranks.iter().map(|rank| rank.peak_bytes).collect();
    let median = *peaks.select_nth_unstable((ranks.len() - 1) / 2).1;
    let row = |rank: &Rank| {
        vec![
            rank.rank.map_or("-".into(), |rank| rank.to_string()),
            rank.host.clone(),
            rank.pid.to_string(),
            format!("{}{}", rank.state, if rank.incomplete { ", incomplete" } else { "" }),
            size(rank.live_bytes),
            size(rank.peak_bytes),
            if median == 0 { "-".into() } else { format!("{:.2}", rank.peak_bytes as f64 / median as f64) },
            rank.findings.to_string(),
            rank.largest_holder.as_ref().map_or("-".into(), |holder| call_site(&holder.function, &holder.place)),
        ]
    };
    let headings = [">RANK", "HOST", ">PID", "STATE", ">LIVE", ">PEAK", ">TO MEDIAN", ">FINDINGS", "LARGEST HOLDER"];
    let launched = ranks.iter().filter_map(|rank| rank.ranks).max();
    let heard = ranks.iter().filter_map(|rank| rank.rank).collect();
    table(&headings, ranks.iter().map(row), "") + &missing(&heard, launched, usize::MAX)
}

pub fn peaks(peaks: &[Peak]) -> String {
    let row = |peak: &Peak| {
        vec![
            utc(peak.time),
            peak.jobs.to_string(),
            peak.processes.to_string(),
            size(peak.median_bytes),
            size(peak.max_bytes),
            peak.worst_job.clone(),
        ]
    };
    table(&["FROM (UTC)", ">JOBS", ">PROCESSES", ">MEDIAN PEAK", ">HIGHEST", "WORST JOB"], peaks.iter().map(row), "")
}
