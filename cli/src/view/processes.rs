//! A line for each process.

use super::style::headed;
use super::text::{rank, state, table_without_empty_columns, user};
use super::{findings, fit};
use std::collections::{HashMap, HashSet};
use syclscope_proto::v1::{Job, Process};
use syclscope_wording::processes::{device_peaks, host_peak, live_bytes, peak_bytes};
use syclscope_wording::{printable, size, time};

/// A heading, and how to fill its cell. A column whose cells are all empty is left out.
type Column<'a> = (&'a str, &'a dyn Fn(&Process) -> String);

fn table_of(columns: &[Column], processes: &[&Process], indent: &str) -> String {
    let headings = Vec::from_iter(columns.iter().map(|&(heading, _)| heading));
    let rows = processes.iter().map(|process| columns.iter().map(|(_, cell)| cell(process)).collect());
    table_without_empty_columns(&headings, rows.collect(), "-", indent)
}

/// The table of `ps`.
pub fn table(processes: &[Process]) -> String {
    let Some(first) = processes.first() else { return String::new() };
    let many_hosts = processes.iter().any(|process| process.host != first.host);
    let mut users: HashMap<_, _> = processes.iter().map(|process| (process.uid, String::new())).collect();
    if users.keys().any(|&uid| uid != nix::unistd::getuid().as_raw()) {
        users.iter_mut().for_each(|(&uid, name)| *name = user(uid));
    }
    let pids = HashSet::<_>::from_iter(processes.iter().map(|process| process.pid));
    // A PID is not enough where two processes share it, or where it is a container's own.
    let needs_ids = pids.len() < processes.len() || processes.iter().any(|process| process.host != process.node);
    let columns: [Column; _] = [
        (">PID", &|process| process.pid.to_string()),
        ("ID", &|process| if needs_ids { process.short_id().into() } else { String::new() }),
        ("EXECUTABLE", &|process| process.executable.clone()),
        ("STATE", &state),
        (">LIVE", &|process| size(live_bytes(process))),
        (">PEAK", &peak),
        (">DEVICES", &|process| match device_peaks(process).count() {
            0 | 1 => String::new(),
            count => count.to_string(),
        }),
        (">HOST PEAK", &|process| host_peak(process).map(|peak| size(peak.bytes)).unwrap_or_default()),
        (">RESERVED", &|process| size(process.reserved_bytes)),
        (">ALLOCATIONS", &|process| process.totals.unwrap_or_default().allocations.to_string()),
        (">BUFFERS", &|process| process.buffers.unwrap_or_default().created.to_string()),
        (">TIME", &|process| time(process.duration_micros)),
        ("USER", &|process| users[&process.uid].clone()),
        ("JOB", &|process| process.job.as_ref().map(|job| job.id.clone()).unwrap_or_default()),
        (">RANK", &rank_text),
        ("HOST", &|process| if many_hosts { process.host.clone() } else { String::new() }),
        ("POD", &|process| process.job.as_ref().map(pod).unwrap_or_default()),
    ];
    headed(&table_of(&columns, &Vec::from_iter(processes), ""))
}

/// Short lines, for the worst of many. A rank is known by its host, and any other process by its name.
pub fn worst(processes: &[&Process]) -> String {
    let are_ranks = processes.iter().all(|process| rank(process).is_some());
    let name = |process: &Process| {
        // A host's domain says nothing here.
        let host = process.host.split('.').next().unwrap_or_default();
        fit::start_of(&printable(if are_ranks { host } else { &process.executable }), 20)
    };
    let columns: [Column; _] = [
        (">RANK", &rank_text),
        (if are_ranks { "HOST" } else { "EXECUTABLE" }, &name),
        (">PID", &|process| process.pid.to_string()),
        ("STATE", &state),
        (">PEAK", &peak),
        ("FINDINGS", &|process| findings::kinds(process, false, 0)),
    ];
    let table = table_of(&columns, processes, "  ");
    headed(&table.lines().map(|line| fit::start_of(line, fit::COLUMNS) + "\n").collect::<String>())
}

/// `namespace/name`
pub fn pod(job: &Job) -> String {
    if job.namespace.is_empty() { job.pod.clone() } else { format!("{}/{}", job.namespace, job.pod) }
}

fn peak(process: &Process) -> String {
    size(peak_bytes(process))
}

pub fn rank_text(process: &Process) -> String {
    rank(process).map(|rank| rank.to_string()).unwrap_or_default()
}
