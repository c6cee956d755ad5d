//! `/metrics`, worked out from the ledgers at each scrape. `docs/metrics.md` lists the series.

use crate::recording::{Recording, Stream};
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry, Result, TextEncoder};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Process};

/// How long after its last event an ended process keeps series of its own.
const LINGER: Duration = Duration::from_secs(300);

const PROGRAM: &[&str] = &["executable"];
const MEMORY: &[&str] = &["executable", "device", "kind"];
const PROCESS: &[&str] = &["executable", "pid"];
const PROCESS_MEMORY: &[&str] = &["executable", "pid", "device", "kind"];

struct Scrape(Registry);

impl Scrape {
    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntGaugeVec> {
        let gauge = IntGaugeVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(gauge.clone())).map(|()| gauge)
    }

    fn counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(counter.clone())).map(|()| counter)
    }
}

pub fn render(recording: &Recording) -> Result<String> {
    let scrape = Scrape(Registry::new_custom(Some("syclscope".into()), None)?);
    let summary = |stream: &std::sync::Arc<Stream>| stream.ledger().summary(&stream.identity);
    let processes: Vec<_> = recording.streams_from(0).iter().map(summary).collect();
    add_gauges(&scrape, &processes)?;
    add_counters(&scrape, &processes)?;
    add_health(&scrape, recording, &processes)?;
    TextEncoder.encode_to_string(&scrape.0.gather())
}

fn device_label(device: Option<u32>) -> String {
    device.map_or_else(|| "none".into(), |index| index.to_string())
}

fn add_gauges(scrape: &Scrape, processes: &[Process]) -> Result<()> {
    let live = scrape.gauge("live_bytes", "Bytes that a process holds now.", PROCESS_MEMORY)?;
    let peak = scrape.gauge("peak_bytes", "The most that a process has held at once.", PROCESS)?;
    let horizon = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(LINGER).as_micros() as u64;
    for process in processes {
        let running = process.end() == End::Running;
        if !running && process.start_unix_micros.saturating_add(process.duration_micros) < horizon {
            continue;
        }
        let (executable, pid) = (&process.executable, process.pid.to_string());
        peak.with_label_values(&[executable, &pid]).set(process.totals.unwrap_or_default().peak_bytes as i64);
        for memory in &process.memory {
            // The driver takes back what an ended process held.
            let bytes = if running { memory.totals.unwrap_or_default().live_bytes } else { 0 };
            live.with_label_values(&[executable, &pid, &device_label(memory.device), &memory.kind().name()])
                .add(bytes as i64);
        }
    }
    Ok(())
}

/// These have no `pid`, so that they keep rising as processes come and go.
fn add_counters(scrape: &Scrape, processes: &[Process]) -> Result<()> {
    let allocations = scrape.counter("allocations_total", "Allocations that succeeded.", MEMORY)?;
    let frees = scrape.counter("frees_total", "Allocations that were freed.", MEMORY)?;
    let failed_allocations = scrape.counter("failed_allocations_total", "Allocations that failed.", MEMORY)?;
    let failed_frees = scrape.counter("failed_frees_total", "Frees that the runtime refused.", PROGRAM)?;
    let created = scrape.counter("buffers_created_total", "Buffers constructed, without views.", PROGRAM)?;
    let views = scrape.counter("buffer_views_total", "Sub-buffers and reinterpreted buffers constructed.", PROGRAM)?;
    let destroyed = scrape.counter("buffers_destroyed_total", "Buffers destroyed.", PROGRAM)?;
    let events = scrape.counter("events_total", "Events recorded.", PROGRAM)?;
    let dropped = scrape.counter("dropped_events_total", "Events known to be lost.", PROGRAM)?;
    for process in processes {
        for memory in &process.memory {
            let totals = memory.totals.unwrap_or_default();
            let labels = [&process.executable, &device_label(memory.device), &memory.kind().name()];
            for (counter, count) in [
                (&allocations, totals.allocations),
                (&frees, totals.frees),
                (&failed_allocations, totals.failed_allocations),
            ] {
                counter.with_label_values(&labels).inc_by(count);
            }
        }
        let buffers = process.buffers.unwrap_or_default();
        for (counter, count) in [
            (&failed_frees, process.totals.unwrap_or_default().failed_frees),
            (&created, buffers.created),
            (&views, buffers.views),
            (&destroyed, buffers.destroyed),
            (&events, process.events),
            (&dropped, process.dropped_events),
        ] {
            counter.with_label_values(&[&process.executable]).inc_by(count);
        }
    }
    Ok(())
}

fn add_health(scrape: &Scrape, recording: &Recording, processes: &[Process]) -> Result<()> {
    const NONE: &[&str] = &[];
    let by_end = scrape.gauge("processes", "Processes in the recording.", &["end"])?;
    for end in End::all() {
        by_end
            .with_label_values(&[end.name()])
            .set(processes.iter().filter(|process| process.end() == end).count() as i64);
    }
    let stored = scrape.gauge("collector_stored_bytes", "The size of the segments.", NONE)?;
    stored.with_label_values(NONE).set(recording.store.size()? as i64);
    let failures = scrape.counter("collector_store_failures_total", "Writes to the segments that failed.", NONE)?;
    failures.with_label_values(NONE).inc_by(recording.store_failures.load(Relaxed));
    let info = scrape.gauge("collector_info", "Always 1.", &["version"])?;
    info.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
    Ok(())
}
