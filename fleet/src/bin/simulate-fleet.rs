//! A fleet for `cargo xtask fleet-bench`. Its rows are made and sent by the forwarder's own code.
//!
//! `simulate-fleet load NODES ROWS` fills the tables with 30 days of jobs. `simulate-fleet inserts NODES CYCLES` sends
//! cycles of one node each, 16 at a time.

use anyhow::{Result, bail};
use fastrand::Rng;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use syclscope_fleet::{Client, Config, add_process};
use syclscope_forwarding::{Batch, Reading};
use syclscope_proto::v1::{Device, End, Finding, FindingKind, Frame, Holder, Job, Peak, Process, Totals, Transfers};

const MINUTE: u64 = 60_000_000;
const PERIOD: u64 = 30 * 24 * 60 * MINUTE;
const EXECUTABLES: u32 = 200;
const RANKS_PER_NODE: u32 = 12;
const SENDERS: u64 = 16;

struct Simulation {
    random: Rng,
    nodes: u32,
    batch: Batch,
    /// Those that no later row replaces.
    rows: u64,
}

/// What a job is like.
struct Shape {
    id: u64,
    nodes: u32,
    start: u64,
    /// How often it was read while it ran.
    readings: u64,
    ended: bool,
    sites: u32,
}

impl Simulation {
    fn new(seed: u64, nodes: u32) -> Self {
        Self { random: Rng::with_seed(seed), nodes, batch: Batch::default(), rows: 0 }
    }

    fn add_job(&mut self, shape: &Shape) {
        let (program, first_node) = (self.random.u32(..EXECUTABLES), self.random.u32(..self.nodes));
        let leaks = self.random.u32(..3) == 0;
        for rank in 0..shape.nodes * RANKS_PER_NODE {
            let mut process = Process {
                id: format!("{:032x}", self.random.u128(..)),
                pid: self.random.u32(..1 << 22),
                uid: 1000 + program,
                host: format!("node{:05}", (first_node + rank / RANKS_PER_NODE) % self.nodes),
                executable: format!("app{program}"),
                runtime: "2026.2".into(),
                start_unix_micros: shape.start,
                devices: vec![Device { name: "Intel(R) Data Center GPU Max 1550".into(), ..Device::default() }],
                job: Some(Job {
                    scheduler: "slurm".into(),
                    id: shape.id.to_string(),
                    rank: Some(rank),
                    ranks: Some(shape.nodes * RANKS_PER_NODE),
                    ..Job::default()
                }),
                ..Process::default()
            };
            process.node.clone_from(&process.host);
            self.rows += 1;
            for minute in 1..=shape.readings + u64::from(shape.ended) {
                let end = if minute > shape.readings { End::Exited } else { End::Running };
                self.advance(&mut process, program, shape.sites, minute, end);
                if leaks && end == End::Exited {
                    process.findings = vec![self.leak(program)];
                }
                let unix_micros = shape.start + minute * MINUTE;
                let reading = Reading { unix_micros, version: unix_micros, interval: Duration::from_secs(3600) };
                add_process(&mut self.batch, &process, reading);
                self.rows += u64::from(shape.sites);
            }
        }
    }

    /// Every number is random at every reading, so it compresses worse than a real one would.
    fn advance(&mut self, process: &mut Process, program: u32, sites: u32, minute: u64, end: End) {
        let holder = |site| Holder {
            bytes: self.random.u64(..1 << 32),
            count: self.random.u64(1..1000),
            call_site: Some(frame(program, site)),
            device: Some(0),
            ..Holder::default()
        };
        let holders: Vec<_> = (0..sites).map(holder).collect();
        let live_bytes: u64 = holders.iter().map(|holder| holder.bytes).sum();
        let peak_bytes = live_bytes.max(process.totals.unwrap_or_default().peak_bytes);
        let allocations = self.random.u64(..1 << 24);
        process.totals = Some(Totals { allocations, frees: allocations, live_bytes, peak_bytes, ..Totals::default() });
        process.transfers = Some(Transfers { copy_bytes: self.random.u64(..1 << 40), ..Transfers::default() });
        (process.reserved_bytes, process.peak_reserved_bytes) = (live_bytes + 4096, peak_bytes + 4096);
        (process.duration_micros, process.peak_micros) = (minute * MINUTE, self.random.u64(..minute * MINUTE));
        process.set_end(end);
        let (time_micros, device) = (process.peak_micros, Some(0));
        process.held_now.clone_from(&holders);
        process.peaks = vec![Peak { device, bytes: peak_bytes, time_micros, live_bytes, holders, ..Peak::default() }];
    }

    fn leak(&mut self, program: u32) -> Finding {
        let site = self.random.u32(..10);
        let stack: Vec<_> = (site..site + 8).map(|site| frame(program, site)).collect();
        Finding {
            kind: FindingKind::Leak.into(),
            count: self.random.u64(1..100),
            bytes: self.random.u64(..1 << 30),
            call_site: stack.first().cloned(),
            stack,
            ..Finding::default()
        }
    }

    async fn send(&mut self, client: &Client) -> Result<()> {
        for (table, rows) in std::mem::take(&mut self.batch).into_tables() {
            client.insert(table, rows).await?;
        }
        Ok(())
    }
}

fn frame(program: u32, site: u32) -> Frame {
    Frame {
        function: format!("app{program}::Solver::allocate_stage_{site}"),
        file: format!("/home/user{program}/app/src/stage_{site}.cpp"),
        line: 40 + 17 * site,
        ..Frame::default()
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

/// Short jobs make the most processes for a given number of rows, which is what the questions find hardest.
async fn load(client: &Client, nodes: u32, rows: u64) -> Result<()> {
    let (mut simulation, now) = (Simulation::new(1, nodes), now());
    // The job that the benchmark asks about spans all nodes, and is running.
    simulation.add_job(&Shape { id: 1, nodes, start: now - 3 * MINUTE, readings: 3, ended: false, sites: 3 });
    simulation.send(client).await?;
    for id in 1_000_000.. {
        if simulation.rows >= rows {
            break;
        }
        let start = now - PERIOD + (PERIOD - 30 * MINUTE) / rows * simulation.rows;
        let nodes = [1, 1, 1, 1, 1, 2, 2, 8][simulation.random.usize(..8)];
        let readings = if simulation.random.u32(..50) == 0 { 20 } else { 0 };
        simulation.add_job(&Shape { id, nodes, start, readings, ended: true, sites: 3 });
        if simulation.batch.bytes() > 64 << 20 {
            simulation.send(client).await?;
        }
    }
    simulation.send(client).await
}

async fn insert_cycles(client: Arc<Client>, nodes: u32, cycles: u64) -> Result<()> {
    let mut senders = tokio::task::JoinSet::new();
    for sender in 0..SENDERS {
        let (client, mut simulation) = (client.clone(), Simulation::new(2 + sender, nodes));
        senders.spawn(async move {
            for id in (sender..cycles).step_by(SENDERS as usize) {
                simulation.add_job(&Shape { id: 2 + id, nodes: 1, start: now(), readings: 1, ended: false, sites: 10 });
                simulation.send(&client).await?;
            }
            Ok(())
        });
    }
    senders.join_all().await.into_iter().collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let client = Client::new(&Config::default())?;
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [verb, nodes, rows] if verb == "load" => load(&client, nodes.parse()?, rows.parse()?).await,
        [verb, nodes, cycles] if verb == "inserts" => {
            insert_cycles(client.into(), nodes.parse()?, cycles.parse()?).await
        }
        _ => bail!("usage: simulate-fleet load NODES ROWS | simulate-fleet inserts NODES CYCLES"),
    }
}
