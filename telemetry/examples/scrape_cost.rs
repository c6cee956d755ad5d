//! Times `/metrics` on collectors that hold more and more. `docs/monitoring.md` has the method and the figures.

use anyhow::{Context, Result};
use nix::time::ClockId;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use syclscope_collector::{Recording, Server, Settings};
use syclscope_endpoint::{Channel, Endpoint};
use syclscope_proto::FORMAT_VERSION;
use syclscope_proto::event::{Alloc, Free, Location, Origin, Text};
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::ingest_service_client::IngestServiceClient;
use syclscope_proto::v1::record_request::{Close, Open, Step};
use syclscope_proto::v1::{Batch, Identity, MemoryKind, RecordRequest, RecordResponse};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;

const SCRAPES: usize = 15;
const SITES: u64 = 100;
const BATCH: u64 = 10_000;
/// Below the collector's limit of calls on one connection.
const PER_CONNECTION: usize = 100;

/// Running processes, the live allocations and the earlier events of each, and ended processes.
const CASES: [(usize, u64, u64, usize); 6] = [
    (1, 100, 0, 0),
    (1, 100, 10_000_000, 0),
    (1, 1_000_000, 0, 0),
    (64, 100, 0, 0),
    (1000, 100, 0, 0),
    (1, 100, 0, 10_000),
];

#[tokio::main]
async fn main() -> Result<()> {
    println!("running  live each  events each   ended  series  scrape CPU ms  batch time ratio");
    for (running, live, events, ended) in CASES {
        let directory = tempfile::tempdir()?;
        let (endpoint, listener) = (Endpoint::socket_in(directory.path()), TcpListener::bind("127.0.0.1:0").await?);
        let (recording, address) = (Recording::open(&directory.path().join("data"), None)?, listener.local_addr()?);
        let telemetry = syclscope_telemetry::start(
            recording.clone(),
            Some(syclscope_telemetry::ScrapePort::new(listener, Default::default(), None)?),
        )
        .await?;
        let server = Server::start(recording.clone(), std::slice::from_ref(&endpoint), Settings::default()).await?;

        for first in (0..ended).step_by(PER_CONNECTION) {
            let processes = start(&endpoint, first..first + PER_CONNECTION, live).await?;
            all(processes, |mut process| async move { process.send(Step::Close(Close {})).await }).await?;
        }
        let mut processes = Vec::new();
        for first in (0..running).step_by(PER_CONNECTION) {
            processes.extend(start(&endpoint, ended + first..ended + running.min(first + PER_CONNECTION), live).await?);
        }
        for _ in 0..events / BATCH {
            processes[0].churn(BATCH).await?;
        }

        let (mut times, mut series) = (Vec::new(), 0);
        for _ in 0..SCRAPES {
            processes = all(processes, |mut process| async move { process.churn(2).await.map(|()| process) }).await?;
            let before = cpu_time()?;
            series = tokio::task::block_in_place(|| scrape(address))?;
            times.push(cpu_time()? - before);
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        let (scrape, ratio) = (median_millis(&mut times), batch_time_ratio(&mut processes[0], address).await?);
        println!("{running:>7} {live:>10} {events:>12} {ended:>7} {series:>7} {scrape:>14.2} {ratio:>17.2}");
        drop(processes);
        server.stop().await;
        telemetry.stop().await;
    }
    Ok(())
}

async fn start(endpoint: &Endpoint, numbers: Range<usize>, live: u64) -> Result<Vec<Process>> {
    let channel = endpoint.connect().await?;
    all(numbers, |number| Process::start(channel.clone(), number, live)).await
}

/// At once, since each waits for the disk.
async fn all<I, T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    items: impl IntoIterator<Item = I>,
    work: impl FnMut(I) -> F,
) -> Result<Vec<T>> {
    JoinSet::from_iter(items.into_iter().map(work)).join_all().await.into_iter().collect()
}

/// Returns the number of series.
fn scrape(address: SocketAddr) -> Result<usize> {
    let (mut connection, mut text) = (TcpStream::connect(address)?, String::new());
    connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    connection.read_to_string(&mut text)?;
    Ok(text.lines().filter(|line| line.starts_with("syclscope_")).count())
}

/// Of the collector and the client together.
fn cpu_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}

/// How long a batch waits for its acknowledgement beside endless scrapes, over how long beside a thread that spins.
async fn batch_time_ratio(process: &mut Process, address: SocketAddr) -> Result<f64> {
    let mut times = [Vec::new(), Vec::new()];
    for turn in 0..10 {
        let is_over = Arc::new(AtomicBool::new(false));
        let stops = is_over.clone();
        let neighbour = tokio::task::spawn_blocking(move || {
            while !stops.load(Relaxed) {
                if turn % 2 == 1 {
                    scrape(address)?;
                }
            }
            anyhow::Ok(())
        });
        for _ in 0..20 {
            let began = Instant::now();
            process.churn(BATCH).await?;
            times[turn % 2].push(began.elapsed());
        }
        is_over.store(true, Relaxed);
        neighbour.await??;
    }
    Ok(median_millis(&mut times[1]) / median_millis(&mut times[0]))
}

fn median_millis(times: &mut [Duration]) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

/// Sends what the library would.
struct Process {
    requests: mpsc::Sender<RecordRequest>,
    responses: tonic::Streaming<RecordResponse>,
    sent: u64,
}

impl Process {
    async fn start(channel: Channel, number: usize, live: u64) -> Result<Self> {
        let (requests, queued) = mpsc::channel(1);
        let responses = IngestServiceClient::new(channel).record(ReceiverStream::new(queued)).await?.into_inner();
        let mut process = Self { requests, responses, sent: 0 };
        let identity = Identity {
            stream_id: format!("{number:032x}"),
            // Above any real one.
            pid: 5_000_000 + number as u32,
            executable: "app".into(),
            job_variables: [("SLURM_JOB_ID".into(), number.to_string())].into(),
            ..Identity::default()
        };
        process.send(Step::Open(Open { format_version: FORMAT_VERSION, identity: Some(identity) })).await?;
        let mut packer = Packer::default();
        packer.push_fact(0, 0, Text { id: 1 }, b"allocate_layer");
        packer.push_fact(0, 0, Text { id: 2 }, b"/home/user/project/src/model.cpp");
        (1..=SITES).for_each(|id| packer.push_fact(0, 0, Location { id, function: 1, file: 2, line: id }, &[]));
        process.send_batch(packer, SITES + 2).await?;
        for first in (0..live).step_by(BATCH as usize) {
            let (mut packer, count) = (Packer::default(), BATCH.min(live - first));
            (first..first + count).for_each(|block| packer.push_fact(1, 1, allocation(block + 1, block), &[]));
            process.send_batch(packer, count).await?;
        }
        Ok(process)
    }

    /// Allocates and frees.
    async fn churn(&mut self, events: u64) -> Result<()> {
        let mut packer = Packer::default();
        for time in (self.sent..self.sent + events).step_by(2) {
            let made = allocation(0, time / 2);
            packer.push_fact(time, 1, made, &[]);
            packer.push_fact(time + 1, 1, Free { address: made.address, ..Free::default() }, &[]);
        }
        self.send_batch(packer, events).await
    }

    async fn send_batch(&mut self, packer: Packer, count: u64) -> Result<()> {
        self.send(Step::Batch(Batch { first_sequence: self.sent, count, packed: packer.finish(), ..Batch::default() }))
            .await?;
        self.sent += count;
        Ok(())
    }

    async fn send(&mut self, step: Step) -> Result<()> {
        self.requests.send(RecordRequest { step: Some(step) }).await?;
        self.responses.message().await?.context("the collector hung up").map(drop)
    }
}

fn allocation(block: u64, site: u64) -> Alloc {
    let origin = Origin { location: (1 + site % SITES) as u32, stack: 0 }.into();
    Alloc { origin, address: (block + 1) << 12, bytes: 4096, kind: MemoryKind::Host as u64, ..Alloc::default() }
}
