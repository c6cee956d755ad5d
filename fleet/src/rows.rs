//! A process, as rows of the tables in `deploy/clickhouse/schema.sql`.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Duration;
use syclscope_forwarding::{Batch, Reading};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Device, End, Frame, MemoryKind, Peak, Process};
use syclscope_wording::{file_name, processes};

const DAY_SECONDS: u32 = 86_400;
/// A running process counts as silent when it has had no row for two intervals and this much more, which allows for
/// slow inserts and for clocks that differ.
const GRACE: Duration = Duration::from_secs(60);

pub const PROCESSES: &str = "processes";
pub const SAMPLES: &str = "samples";
pub const ALLOCATIONS: &str = "allocations";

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

/// A row with the columns of both parts.
#[derive(Serialize)]
struct Joined<A, B> {
    #[serde(flatten)]
    first: A,
    #[serde(flatten)]
    second: B,
}

/// The columns of these names, in seconds since 1970.
struct Times {
    started: u32,
    seen: u32,
    overdue: u32,
    peaked: u32,
}

#[derive(Serialize)]
struct Sample {
    time: u32,
    at_peak: u8,
    #[serde(flatten)]
    site: CallSite,
    device: String,
    count: u64,
    bytes: u64,
}

/// Adds the process's row, with its findings, and samples of its call sites: what they hold now if it runs, or else
/// what they held at each peak.
pub fn add_process(batch: &mut Batch, process: &Process, reading: Reading) {
    let (key, running) = (Key::of(process, reading), process.end() == End::Running);
    let after_start = |micros| seconds(process.start_unix_micros.saturating_add(micros));
    let seen = if running { seconds(reading.unix_micros) } else { after_start(process.duration_micros) };
    let peaked = after_start(processes::highest_peak(process).map_or(process.peak_micros, |peak| peak.time_micros));
    let patience = if running { reading.interval.saturating_mul(2).saturating_add(GRACE).as_secs() } else { 0 };
    let overdue = seconds((u64::from(seen) + patience).saturating_mul(1_000_000));
    let first = summary(process, Times { started: after_start(0), seen, overdue, peaked });
    batch.add(PROCESSES, &key.with(Joined { first, second: memory(process) }));

    let lists = match running {
        true => vec![(seen, &process.held_now)],
        false => process.peaks.iter().map(|peak| (after_start(peak.time_micros), &peak.holders)).collect(),
    };
    // Holders that share a call site and a device would have one key, and replace each other.
    let mut sums = BTreeMap::<_, (u64, u64)>::new();
    for (time, holders) in lists {
        for holder in holders.iter().filter(|holder| holder.others.is_none()) {
            let device = device_name(holder.device, holder.kind() == MemoryKind::Host);
            let (count, bytes) = sums.entry((time, device, CallSite::of(holder.call_site.as_ref()))).or_default();
            (*count, *bytes) = (count.saturating_add(holder.count), bytes.saturating_add(holder.bytes));
        }
    }
    for ((time, device, site), (count, bytes)) in sums {
        batch.add(SAMPLES, &key.with(Sample { time, at_peak: (!running).into(), site, device, count, bytes }));
    }
}

fn device_name(index: Option<u32>, is_host: bool) -> String {
    index.map_or_else(|| if is_host { "host" } else { "unknown" }.into(), |index| index.to_string())
}

fn summary(process: &Process, Times { started, seen, overdue, peaked }: Times) -> serde_json::Value {
    let (job, totals) = (process.job.clone().unwrap_or_default(), process.totals.unwrap_or_default());
    let transfers = process.transfers.unwrap_or_default();
    let busiest =
        processes::highest_peak(process).and_then(|peak| device_of(process, peak)).or(process.devices.first());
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
        "peaked": peaked,
        "fill_bytes": transfers.fill_bytes,
        "copy_bytes": transfers.copy_bytes,
        "findings.kind": Vec::from_iter(findings().map(|finding| finding.kind().name())),
        "findings.function": Vec::from_iter(sites.iter().map(|site| &site.function)),
        "findings.place": Vec::from_iter(sites.iter().map(|site| &site.place)),
        "findings.count": Vec::from_iter(findings().map(|finding| finding.count)),
        "findings.bytes": Vec::from_iter(findings().map(|finding| finding.bytes)),
        "findings.evidence": Vec::from_iter(findings().map(|finding| &finding.evidence)),
        "findings.stack": Vec::from_iter(findings().map(|finding| stack_text(&finding.stack))),
        "node": process.node,
        "launch": job.launch,
        "restarts": job.restarts,
    })
}

fn device_of<'a>(process: &'a Process, peak: &Peak) -> Option<&'a Device> {
    process.devices.iter().find(|device| Some(device.index) == peak.device)
}

fn memory(process: &Process) -> serde_json::Value {
    let (peaks, host) = (|| processes::device_peaks(process), processes::host_peak(process));
    let of_devices =
        |bytes: fn(&Device) -> u64| Vec::from_iter(peaks().map(|peak| device_of(process, peak).map_or(0, bytes)));
    serde_json::json!({
        "live_bytes": processes::live_bytes(process),
        "peak_bytes": processes::peak_bytes(process),
        "reserved_bytes": process.reserved_bytes,
        "peak_reserved_bytes": process.peak_reserved_bytes,
        "host_live_bytes": host.map_or(0, |host| host.live_bytes),
        "host_peak_bytes": host.map_or(0, |host| host.bytes),
        "devices.device": Vec::from_iter(peaks().map(|peak| device_name(peak.device, false))),
        "devices.live_bytes": Vec::from_iter(peaks().map(|peak| peak.live_bytes)),
        "devices.peak_bytes": Vec::from_iter(peaks().map(|peak| peak.bytes)),
        "devices.peak_mirrored_bytes": of_devices(|device| device.peak_mirrored_bytes),
        "devices.tensor_bytes": of_devices(|device| device.tensors.unwrap_or_default().live_bytes),
        "devices.peak_tensor_bytes": of_devices(|device| device.tensors.unwrap_or_default().peak_bytes),
        "devices.idle_cache_bytes": of_devices(|device| device.tensors.map_or(0, |cache| cache.idle_bytes())),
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
        // A program could claim any start. ClickHouse refuses an insert into over 100 monthly partitions, which would
        // block the outbox, so all implausible starts go to 1970.
        let credible = now.saturating_sub(5 * 365 * DAY_SECONDS)..now + 365 * DAY_SECONDS;
        let started = Timestamp::from_second(if credible.contains(&started) { started.into() } else { 0 });
        let day = Offset::UTC.to_datetime(started.unwrap_or_default()).date();
        Self { day, job: job_name(process), process: &process.id, host: &process.host, version: reading.version }
    }

    pub fn with(&self, columns: impl Serialize) -> impl Serialize {
        Joined { first: self, second: columns }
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

    fn rows(process: &Process, table: &str) -> Vec<Value> {
        let mut batch = Batch::default();
        add_process(&mut batch, process, NOW);
        serde_json::Deserializer::from_slice(&batch.into_tables()[table]).into_iter().map(Result::unwrap).collect()
    }

    #[test]
    fn stacks_of_one_call_site_are_one_sample() {
        let call_site = Some(Frame { function: "f".into(), file: "a.cpp".into(), line: 3, ..Frame::default() });
        let holder = |bytes| Holder { bytes, count: 1, call_site: call_site.clone(), ..Holder::default() };
        let process = Process { end: End::Running.into(), held_now: vec![holder(5), holder(7)], ..Process::default() };
        let [sample] = &rows(&process, SAMPLES)[..] else { panic!() };
        assert_eq!(json!([sample["place"], sample["count"], sample["bytes"]]), json!(["a.cpp:3", 2, 12]));
    }

    #[test]
    fn incredible_starts_share_one_partition() {
        for (start_unix_micros, day) in [(NOW.unix_micros, "2027-01-15"), (1 << 48, "1970-01-01"), (!0, "1970-01-01")] {
            let process = Process { start_unix_micros, duration_micros: !0, ..Process::default() };
            assert_eq!(rows(&process, PROCESSES)[0]["day"], day);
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
