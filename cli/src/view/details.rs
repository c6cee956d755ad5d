//! All that `show` says of one process.

use super::findings::{self, Room};
use super::fit::UNLIMITED;
use super::style::{STRONG, paint_lines};
use super::text::{headline, line, user};
use super::{facts, in_flight, tables};
use syclscope_proto::v1::{Job, Process};
use syclscope_wording::{counted, size, time};

pub fn of(process: &Process, with_suppressed: bool) -> String {
    let suppressed = match syclscope_wording::findings::count(process, true) {
        count @ 1.. if with_suppressed => {
            format!("\n  {}:\n{}", counted(count, "suppressed finding"), findings::of(process, true, Room::ALL))
        }
        _ => facts::suppressed(process),
    };
    [
        paint_lines(STRONG, &headline(process, UNLIMITED)),
        started(process),
        process.job.as_ref().map(job).unwrap_or_default(),
        facts::peaks(process, UNLIMITED, false, UNLIMITED),
        facts::totals(process, UNLIMITED),
        facts::pins(process, UNLIMITED, UNLIMITED),
        moved(process),
        tables::of(process),
        history(process),
        facts::unexplained(process, UNLIMITED),
        facts::caches(process, UNLIMITED),
        facts::notes(process, UNLIMITED),
        facts::verdict(process, UNLIMITED),
        in_flight::of(process, UNLIMITED, UNLIMITED),
        findings::of(process, false, Room::ALL),
        suppressed,
    ]
    .concat()
}

fn started(process: &Process) -> String {
    let runtime = if process.runtime.is_empty() { "unknown" } else { &process.runtime };
    let when = jiff::Timestamp::from_second((process.start_unix_micros / 1_000_000) as i64).unwrap_or_default();
    let (Process { host, node, mode, .. }, user) = (process, user(process.uid));
    let place = if node.is_empty() || node == host { host.clone() } else { format!("{node} in {host}") };
    line("started", &format!("{when} on {place} by {user}, DPC++ {runtime}, {mode} mode"))
        + &line("id", process.short_id())
}

fn job(job: &Job) -> String {
    let of = job.ranks.map(|ranks| format!(" of {ranks}")).unwrap_or_default();
    let launch = if job.launch.is_empty() { String::new() } else { format!(" in {}", job.launch) };
    let lines = [
        (!job.id.is_empty()).then(|| line("job", &format!("{} ({})", job.id, job.scheduler))),
        job.rank.map(|rank| line("rank", &format!("{rank}{of}{launch}"))),
        (!job.pod.is_empty()).then(|| line("pod", &super::processes::pod(job))),
    ];
    lines.into_iter().flatten().collect()
}

fn moved(process: &Process) -> String {
    let moved = process.transfers.unwrap_or_default();
    let [filled, copied, to, from, within] = [
        moved.fill_bytes,
        moved.copy_bytes,
        moved.host_to_device_bytes,
        moved.device_to_host_bytes,
        moved.device_to_device_bytes,
    ]
    .map(size);
    line("moved", &format!("{filled} filled, {copied} copied: {to} to devices, {from} from them, {within} on them"))
}

fn history(process: &Process) -> String {
    match process.history_from_micros {
        0 => String::new(),
        from => line(
            "history",
            &format!("retention has removed the events before {}; totals and findings are whole", time(from)),
        ),
    }
}
