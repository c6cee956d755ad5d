//! The fleet's answers as text.

use crate::view::jobs::missing;
use crate::view::{fit, table, table_without_empty_columns};
use itertools::Itertools;
use syclscope_fleet::questions::{Device, Holder, Job, Leak, Peak, Rank};
use syclscope_proto::identity::SHORT_ID_DIGITS;
use syclscope_wording::{printable, size};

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

fn holder(holder: &Option<Holder>) -> String {
    holder.as_ref().map_or("-".into(), |holder| call_site(&holder.function, &holder.place))
}

/// Empty for 0, so that a column which says nothing of any row is left out.
fn size_if_any(bytes: u64) -> String {
    if bytes == 0 { String::new() } else { size(bytes) }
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
            size(job.highest_peak_bytes),
            size_if_any(job.host_peak_bytes),
            size_if_any(job.idle_cache_bytes),
            job.nodes.to_string(),
            counts.collect::<Vec<_>>().join(", "),
            utc(job.seen),
        ]
    };
    let headings = [
        "JOB",
        ">UID",
        "EXECUTABLE",
        ">LIVE",
        ">SUM OF PEAKS",
        ">HIGHEST",
        ">HOST PEAKS",
        ">IDLE CACHE",
        ">NODES",
        "PROCESSES",
        "SEEN (UTC)",
    ];
    table_without_empty_columns(&headings, jobs.iter().map(row).collect(), "", "")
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

/// A table for each launch, since the ranks of one say nothing of another's.
pub fn ranks(ranks: &[Rank]) -> String {
    let launches = Vec::from_iter(ranks.chunk_by(|first, second| first.launch_key() == second.launch_key()));
    if let [only] = launches[..] {
        return launch(only);
    }
    let titled = |ranks: &&[Rank]| {
        let Rank { uid, namespace, launch: name, ranks: size, .. } = &ranks[0];
        let parts = [
            Some(name.clone()).filter(|name| !name.is_empty()),
            size.map(|size| syclscope_wording::counted(size.into(), "rank")),
            Some(format!("uid {uid}")),
            (!namespace.is_empty()).then(|| format!("namespace {namespace}")),
            ranks.iter().map(|rank| rank.started).min().map(|start| format!("from {} UTC", utc(start))),
        ];
        format!("{}:\n{}", printable(&parts.into_iter().flatten().join(", ")), launch(ranks))
    };
    launches.iter().map(titled).join("\n")
}

fn launch(ranks: &[Rank]) -> String {
    let mut peaks: Vec<_> = ranks.iter().map(|rank| rank.peak_bytes).collect();
    let median = *peaks.select_nth_unstable((ranks.len() - 1) / 2).1;
    let names_devices = ranks.iter().any(|rank| rank.devices.len() > 1);
    // The first line of a process is that of its fullest device. Each other device has a line below it.
    let line = |rank: &Rank, device: Option<&Device>, is_first: bool| {
        let once = |text: String| if is_first { text } else { String::new() };
        let of_device = |bytes: fn(&Device) -> u64| size_if_any(device.map_or(0, bytes));
        let worst = rank.worst_finding.as_ref().map(|kind| format!(" ({kind})")).unwrap_or_default();
        vec![
            once(rank.rank.map_or("-".into(), |rank| rank.to_string())),
            once(rank.node.clone()),
            once(rank.pid.to_string()),
            // In a container the PID names nothing on the node.
            once(if rank.host == rank.node { String::new() } else { rank.id.chars().take(SHORT_ID_DIGITS).collect() }),
            once(format!("{}{}", rank.state, if rank.incomplete { ", incomplete" } else { "" })),
            device.filter(|_| names_devices).map(|device| device.device.clone()).unwrap_or_default(),
            size(device.map_or(rank.live_bytes, |device| device.live_bytes)),
            size(device.map_or(rank.peak_bytes, |device| device.peak_bytes)),
            once(if median == 0 { "-".into() } else { format!("{:.2}", rank.peak_bytes as f64 / median as f64) }),
            of_device(|device| device.peak_tensor_bytes),
            of_device(|device| device.idle_cache_bytes),
            of_device(|device| device.peak_mirrored_bytes),
            once(size_if_any(rank.host_peak_bytes)),
            once(format!("{}{worst}", rank.findings)),
            holder(device.filter(|_| !is_first).map_or(&rank.largest_holder, |device| &device.largest_holder)),
        ]
    };
    let mut lines = Vec::new();
    for rank in ranks {
        lines.extend((0..rank.devices.len().max(1)).map(|place| line(rank, rank.devices.get(place), place == 0)));
    }
    let headings = [
        ">RANK",
        "NODE",
        ">PID",
        "ID",
        "STATE",
        ">DEVICE",
        ">LIVE",
        ">PEAK",
        ">TO MEDIAN",
        ">TENSOR PEAK",
        ">IDLE CACHE",
        ">MIRRORED",
        ">HOST PEAK",
        "FINDINGS",
        "LARGEST HOLDER",
    ];
    let heard = ranks.iter().filter_map(|rank| rank.rank).collect();
    table_without_empty_columns(&headings, lines, "", "") + &missing(&heard, ranks[0].ranks, fit::UNLIMITED)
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
