//! A process, as rows of the tables in `deploy/clickhouse/schema.sql`.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Duration;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Frame, Process};
use syclscope_wording::file_name;

const DAY_SECONDS: u32 = 86_400;
/// What a running process is given beyond two intervals, for slow inserts and clocks that differ.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Table {
    Processes,
    Samples,
    Allocations,
}

impl Table {
    pub const ALL: [Self; 3] = [Self::Processes, Self::Samples, Self::Allocations];

    pub fn name(self) -> &'static str {
        ["processes", "samples", "allocations"][self as usize]
    }
}

/// One look at a node's processes.
#[derive(Clone, Copy)]
pub struct Reading {
    pub unix_micros: u64,
    /// Higher than that of any earlier reading on the node.
    pub version: u64,
    /// The time until the next.
    pub interval: Duration,
}

/// JSON lines for each table.
#[derive(Default)]
pub struct Batch([Vec<u8>; 3]);

/// What every row begins with. Only `version` changes during a process's life.
#[derive(Serialize)]
pub(crate) struct Key<'a> {
    day: Date,
    job: String,
    process: &'a str,
    host: &'a str,
    version: u64,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct CallSite {
    function: String,
    place: String,
}

#[derive(Serialize)]
struct Row<'a, T> {
    #[serde(flatten)]
    key: &'a Key<'a>,
    #[serde(flatten)]
    columns: T,
}

#[derive(Serialize)]
struct Sample {
    time: u32,
    at_peak: u8,
    #[serde(flatten)]
    site: CallSite,
    count: u64,
    bytes: u64,
}

impl Batch {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    /// The tables that have rows.
    pub fn into_tables(self) -> impl Iterator<Item = (Table, Vec<u8>)> {
        Table::ALL.into_iter().zip(self.0).filter(|(_, rows)| !rows.is_empty())
    }

    pub(crate) fn add(&mut self, table: Table, key: &Key, columns: impl Serialize) {
        let rows = &mut self.0[table as usize];
        serde_json::to_writer(&mut *rows, &Row { key, columns }).expect("rows are plain structures");
        rows.push(b'\n');
    }

    /// Its summary with its findings, and samples of its call sites: of now while it runs, and then of its peak.
    pub fn add_process(&mut self, process: &Process, reading: Reading) {
        let (key, running) = (Key::of(process, reading), process.end() == End::Running);
        let after_start = |micros| seconds(process.start_unix_micros.saturating_add(micros));
        let seen = if running { seconds(reading.unix_micros) } else { after_start(process.duration_micros) };
        let peaked = after_start(process.peak_micros);
        let patience = if running { reading.interval.saturating_mul(2).saturating_add(GRACE).as_secs() } else { 0 };
        let overdue = seconds((u64::from(seen) + patience).saturating_mul(1_000_000));
        self.add(Table::Processes, &key, summary(process, [after_start(0), seen, overdue, peaked]));

        let (time, holders) = if running { (seen, &process.held_now) } else { (peaked, &process.held_at_peak) };
        // Holders that share a call site would have one key, and replace each other.
        let mut sites = BTreeMap::<CallSite, (u64, u64)>::new();
        for holder in holders.iter().filter(|holder| holder.others.is_none()) {
            let (count, bytes) = sites.entry(CallSite::of(holder.call_site.as_ref())).or_default();
            (*count, *bytes) = (count.saturating_add(holder.count), bytes.saturating_add(holder.bytes));
        }
        for (site, (count, bytes)) in sites {
            self.add(Table::Samples, &key, Sample { time, at_peak: (!running).into(), site, count, bytes });
        }
    }
}

fn summary(process: &Process, [started, seen, overdue, peaked]: [u32; 4]) -> serde_json::Value {
    let (job, totals) = (process.job.clone().unwrap_or_default(), process.totals.unwrap_or_default());
    let transfers = process.transfers.unwrap_or_default();
    let busiest = process.devices.iter().max_by_key(|device| device.totals.unwrap_or_default().peak_bytes);
    let findings = || process.findings.iter();
    let sites: Vec<_> = findings().map(|finding| CallSite::of(finding.call_site.as_ref())).collect();
    serde_json::json!({
        "executable": process.executable,
        "pid": process.pid,
        "uid": process.uid,
        "scheduler": job.scheduler,
        "rank": job.rank,
        "ranks": job.ranks,
        "namespace": job.namespace,
        "pod": job.pod,
        "runtime": process.runtime,
        "device": busiest.map_or("", |device| &device.name),
        "started": started,
        "seen": seen,
        "overdue": overdue,
        "state": process.end().name(),
        "signal": process.signal,
        "exit_code": process.exit_code,
        "incomplete": u8::from(process.incomplete),
        "dropped_events": process.dropped_events,
        "allocations": totals.allocations,
        "frees": totals.frees,
        "failed_allocations": totals.failed_allocations,
        "live_bytes": totals.live_bytes,
        "peak_bytes": totals.peak_bytes,
        "peaked": peaked,
        "reserved_bytes": process.reserved_bytes,
        "peak_reserved_bytes": process.peak_reserved_bytes,
        "fill_bytes": transfers.fill_bytes,
        "copy_bytes": transfers.copy_bytes,
        "findings.kind": Vec::from_iter(findings().map(|finding| finding.kind().name())),
        "findings.function": Vec::from_iter(sites.iter().map(|site| &site.function)),
        "findings.place": Vec::from_iter(sites.iter().map(|site| &site.place)),
        "findings.count": Vec::from_iter(findings().map(|finding| finding.count)),
        "findings.bytes": Vec::from_iter(findings().map(|finding| finding.bytes)),
        "findings.evidence": Vec::from_iter(findings().map(|finding| &finding.evidence)),
        "findings.stack": Vec::from_iter(findings().map(|finding| stack_text(&finding.stack))),
    })
}

fn stack_text(frames: &[Frame]) -> String {
    let line = |frame: &Frame| match CallSite::of(Some(frame)) {
        CallSite { function, place } if frame.is_code() => format!("{function} at {place}\n"),
        _ => syclscope_wording::frames::function(frame) + "\n",
    };
    frames.iter().map(line).collect()
}

/// Within the range of ClickHouse's `DateTime`.
fn seconds(unix_micros: u64) -> u32 {
    (unix_micros / 1_000_000).min(4_000_000_000) as u32
}

impl<'a> Key<'a> {
    pub fn of(process: &'a Process, reading: Reading) -> Self {
        let (started, now) = (seconds(process.start_unix_micros), seconds(reading.unix_micros));
        // A program states its own start. An insert into over 100 partitions is refused, and would block the outbox.
        let credible = now.saturating_sub(5 * 365 * DAY_SECONDS)..now + 365 * DAY_SECONDS;
        let started = Timestamp::from_second(if credible.contains(&started) { started.into() } else { 0 });
        let day = Offset::UTC.to_datetime(started.unwrap_or_default()).date();
        Self { day, job: job_name(process), process: &process.id, host: &process.host, version: reading.version }
    }
}

/// A process that belongs to no job or pod is a job of its own.
fn job_name(process: &Process) -> String {
    match &process.job {
        Some(job) if !job.id.is_empty() => job.id.clone(),
        Some(job) if !job.pod.is_empty() && job.namespace.is_empty() => job.pod.clone(),
        Some(job) if !job.pod.is_empty() => format!("{}/{}", job.namespace, job.pod),
        // A PID is used again, and in containers by many at once.
        _ => format!("{}/{}-{:.6}", process.host, process.pid, process.id),
    }
}

impl CallSite {
    pub fn of(frame: Option<&Frame>) -> Self {
        frame.map_or_else(Self::default, |Frame { function, file, line, module, offset, .. }| Self {
            function: function.clone(),
            place: if file.is_empty() && *line == 0 {
                format!("{}+{offset:#x}", file_name(module))
            } else {
                format!("{file}:{line}")
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};
    use syclscope_proto::v1::{Holder, Job};

    const NOW: Reading = Reading { unix_micros: 1_800_000_000_000_000, version: 1, interval: Duration::from_secs(60) };

    fn rows(process: &Process, table: Table) -> Vec<Value> {
        let mut batch = Batch::default();
        batch.add_process(process, NOW);
        serde_json::Deserializer::from_slice(&batch.0[table as usize]).into_iter().map(Result::unwrap).collect()
    }

    #[test]
    fn stacks_of_one_call_site_are_one_sample() {
        let call_site = Some(Frame { function: "f".into(), file: "a.cpp".into(), line: 3, ..Frame::default() });
        let holder = |bytes| Holder { bytes, count: 1, call_site: call_site.clone(), ..Holder::default() };
        let process = Process { end: End::Running.into(), held_now: vec![holder(5), holder(7)], ..Process::default() };
        let [sample] = &rows(&process, Table::Samples)[..] else { panic!() };
        assert_eq!(json!([sample["place"], sample["count"], sample["bytes"]]), json!(["a.cpp:3", 2, 12]));
    }

    #[test]
    fn incredible_starts_share_one_partition() {
        for (start_unix_micros, day) in [(NOW.unix_micros, "2027-01-15"), (1 << 48, "1970-01-01"), (!0, "1970-01-01")] {
            let process = Process { start_unix_micros, duration_micros: !0, ..Process::default() };
            assert_eq!(rows(&process, Table::Processes)[0]["day"], day);
        }
    }

    #[test]
    fn every_process_has_a_job() {
        let process = Process { host: "node".into(), pid: 7, id: "abcdef012".into(), ..Process::default() };
        let name = |job| job_name(&Process { job: Some(job), ..process.clone() });
        let pod = Job { pod: "train-0".into(), namespace: "ml".into(), ..Job::default() };
        assert_eq!(name(Job { id: "42".into(), ..pod.clone() }), "42");
        assert_eq!(name(pod), "ml/train-0");
        assert_eq!(name(Job { rank: Some(1), ..Job::default() }), "node/7-abcdef");
    }
}
