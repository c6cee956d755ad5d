//! `--fail-on`, `--max-peak` and `--max-host-peak`.

use crate::args::named;
use crate::trust;
use crate::view::{fit, holders};
use std::cmp::Reverse;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{FindingKind, Process};
use syclscope_wording::{counted, losses, marks, number, processes, size, time};

const HOLDERS: usize = 5;

#[derive(clap::Args)]
pub struct Gates {
    /// Turn a clean exit into status 3 on these findings, or if the recording is empty or incomplete
    #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = named::<FindingKind>())]
    fail_on: Vec<FindingKind>,
    /// The same if a process has more than this live on any one device, such as 8GiB
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    max_peak: Option<u64>,
    /// The same for pinned host memory
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    max_host_peak: Option<u64>,
}

/// Why a run does not pass one gate.
pub struct Objection {
    pub flag: &'static str,
    pub reason: String,
    /// A table, or nothing.
    pub holders: String,
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    text.parse::<bytesize::ByteSize>()
        .map(|size| size.as_u64())
        .map_err(|_| "write a size, such as 4096, 64MiB or 1.5GB")
}

impl Gates {
    pub fn objections(&self, processes: &[Process], is_stored: bool) -> Vec<Objection> {
        let plain = |flag, reason| Objection { flag, reason, holders: String::new() };
        let found = finding(&self.fail_on, processes, is_stored).map(|reason| plain("--fail-on", reason));
        let limits = [("--max-peak", self.max_peak, false), ("--max-host-peak", self.max_host_peak, true)];
        let over = limits.into_iter().filter_map(|(flag, limit, of_host)| {
            excess(flag, limit?, of_host, processes).or_else(|| Some(plain(flag, unproven(processes, is_stored)?)))
        });
        let mut objections = Vec::from_iter(found.into_iter().chain(over));
        objections.dedup_by(|later, earlier| later.reason == earlier.reason);
        objections
    }
}

/// The highest peak, if it is above `limit`.
fn excess(flag: &'static str, limit: u64, of_host: bool, processes: &[Process]) -> Option<Objection> {
    let peaks = processes.iter().flat_map(|process| process.peaks.iter().map(move |peak| (process, peak)));
    let over = Vec::from_iter(peaks.filter(|(_, peak)| peak.host == of_host && peak.bytes > limit));
    let &(process, peak) = over.iter().min_by_key(|(_, peak)| Reverse(peak.bytes))?;
    let spell = if size(peak.bytes) == size(limit) { |bytes| format!("{} bytes", number(bytes)) } else { size };
    let place =
        if of_host { "of pinned host memory".into() } else { format!("on {}", processes::space(peak.device, false)) };
    let others = (over.len() > 1).then(|| format!(" (the highest of {} that are)", counted(over.len() as u64, "peak")));
    let reason = format!(
        "process {} had {} {place} at {}{}, which is {} over the limit of {}{}",
        process.pid,
        spell(peak.bytes),
        time(peak.time_micros),
        marks::after(peak, process, |name| fit::start_of(name, 24)),
        size(peak.bytes - limit),
        spell(limit),
        others.unwrap_or_default(),
    );
    Some(Objection { flag, reason, holders: holders::table_of("HELD", &peak.holders, HOLDERS, "  ", fit::COLUMNS) })
}

/// Why the recording cannot show that a run is within any gate.
fn unproven(processes: &[Process], is_stored: bool) -> Option<String> {
    if !is_stored {
        Some("the recording is incomplete".into())
    } else if processes.is_empty() {
        Some("nothing was recorded".into())
    } else {
        processes.iter().find_map(trust::unfinished).or_else(|| processes.iter().find_map(trust::doubt))
    }
}

fn finding(kinds: &[FindingKind], processes: &[Process], is_stored: bool) -> Option<String> {
    let has = |process: &Process, kind| process.findings.iter().any(|finding| finding.kind() == kind);
    // One that failed gets no verdict on leaks, and a script or a test runner may have hidden its status.
    let is_about_leaks = kinds.iter().any(|kind| matches!(kind, FindingKind::Leak | FindingKind::HandleLeak));
    let mut unjudged = processes.iter().filter(|process| is_about_leaks && has(process, FindingKind::HeldAtDeath));
    let mut found = processes.iter().flat_map(|process| &process.findings).map(|finding| finding.kind());
    if kinds.is_empty() {
        None
    } else if let Some(kind) = found.find(|kind| kinds.contains(kind)) {
        Some(format!("found {}", kind.name()))
    } else if let Some(reason) = unproven(processes, is_stored) {
        Some(reason)
    } else if let Some(lossy) = processes.iter().find(|process| !process.losses.is_empty()) {
        Some(format!("the recording of process {} {}", lossy.pid, losses::lost(&lossy.losses)))
    } else {
        let failure = unjudged.find_map(|process| trust::failure(process, processes))?;
        Some(format!("{failure}, so what it held may be a leak"))
    }
}
