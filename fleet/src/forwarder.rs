//! Reads a collector's processes once in each interval, and sends what is new.

use crate::allocations::Allocations;
use crate::outbox::Outbox;
use crate::position::{Doubt, Ending, Position};
use crate::{Batch, Client, Config, Reading};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use syclscope_endpoint::Channel;
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{End, GetProcessRequest, ListProcessesRequest, ProcessSelector, StreamLifetimesRequest};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, block_in_place};
use tokio::time::timeout;
use tonic::{Code, Status};

/// Bounds the memory that rows take.
const BATCH_BYTES: usize = 4 << 20;
/// A process in doubt is looked at after 1, 2, 4 and so on cycles, until this time has passed.
const DOUBT: Duration = Duration::from_secs(24 * 3600);
/// How long a collector that is stopping waits for ClickHouse.
const LAST_CYCLE: Duration = Duration::from_secs(5);

pub struct Forwarder {
    config: Config,
    client: Client,
    directory: PathBuf,
    outbox: Outbox,
    /// As it is on disk.
    position: Position,
}

/// A forwarder at work.
pub struct Forwarding {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

/// One round of reading. If it fails, the next begins at its last commit.
struct Cycle<'a> {
    forwarder: &'a mut Forwarder,
    query: QueryClient,
    reading: Reading,
    batch: Batch,
    /// As it will be once `batch` is in the outbox.
    position: Position,
}

impl Forwarder {
    pub fn new(config: Config, data_dir: &Path) -> Result<Self> {
        let (client, directory) = (Client::new(&config)?, data_dir.join("clickhouse"));
        let outbox = Outbox::open(directory.join("outbox"), config.max_backlog.as_u64())?;
        Ok(Self { position: Position::load(&directory)?, config, client, directory, outbox })
    }

    pub fn start(self, query: Channel) -> Forwarding {
        let (stop, stopped) = oneshot::channel();
        Forwarding { stop, task: tokio::spawn(self.forward(query, stopped)) }
    }

    async fn forward(mut self, query: Channel, mut stopped: oneshot::Receiver<()>) {
        let query = QueryClient::new(query).max_decoding_message_size(usize::MAX);
        // Nodes that boot together are not to insert together.
        let mut pause = self.config.interval.mul_f64(fastrand::f64());
        let (mut trouble, mut is_last) = (None, false);
        while !is_last {
            is_last = timeout(pause, &mut stopped).await.is_ok();
            let read = self.read(query.clone()).await;
            // Also after a failure: on a full disk, sending is what makes room.
            let sent = self.outbox.send(&self.client).await;
            let now = read.and(sent).err().map(|error| format!("{error:#}"));
            match &now {
                _ if now == trouble => {}
                Some(words) => tracing::warn!("forwarding is held up, and will be tried again: {words}"),
                None => tracing::info!("forwarding to ClickHouse has caught up"),
            }
            (trouble, pause) = (now, self.config.interval);
        }
    }

    async fn read(&mut self, query: QueryClient) -> Result<()> {
        self.outbox.make_room(&self.client).await?;
        let unix_micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        // The clock keeps versions rising if the position is removed, and the position if the clock is set back.
        let version = unix_micros.max(self.position.version + 1);
        let position = Position { version, ..self.position.clone() };
        let reading = Reading { unix_micros, version, interval: self.config.interval };
        Cycle { forwarder: self, query, reading, batch: Batch::default(), position }.run().await
    }
}

impl Forwarding {
    /// Forwards once more, since the node may never come back. What is cut short follows after the next start.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = timeout(LAST_CYCLE, self.task).await;
    }
}

impl Cycle<'_> {
    async fn run(mut self) -> Result<()> {
        // The version is on disk before any row has it.
        self.commit().await?;
        let open = self.open_processes().await?;
        for id in &open {
            self.visit(id).await?;
        }
        loop {
            let request = ListProcessesRequest { page_token: self.position.token.clone(), ..Default::default() };
            let page = self.query.list_processes(request).await.context("cannot list new processes")?.into_inner();
            for process in page.processes.iter().filter(|process| !open.contains(&process.id)) {
                self.visit(&process.id).await?;
            }
            self.position.token = page.end_token;
            self.commit().await?;
            if page.next_page_token.is_empty() {
                return Ok(());
            }
        }
    }

    /// Those that run, those that ran at the last reading, and those in doubt whose turn it is.
    async fn open_processes(&mut self) -> Result<BTreeSet<String>> {
        let mut ids = self.position.running.clone();
        let mut request = ListProcessesRequest { running: true, ..Default::default() };
        loop {
            let page = self.query.list_processes(request.clone()).await.context("cannot list processes")?.into_inner();
            ids.extend(page.processes.into_iter().map(|process| process.id));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        self.position.doubts.retain(|id, doubt| {
            let last_look = doubt.cycles.checked_ilog2().map_or(0, |power| 1 << power);
            doubt.cycles = doubt.cycles.saturating_add(1);
            if doubt.cycles.is_power_of_two() {
                ids.insert(id.clone());
            }
            self.reading.interval.saturating_mul(last_look) < DOUBT
        });
        Ok(ids)
    }

    /// A process that cannot be read holds up no other.
    async fn visit(&mut self, id: &str) -> Result<()> {
        self.position.running.remove(id);
        let Err(error) = self.add(id).await else { return Ok(()) };
        let status: Status = error.downcast()?;
        if status.code() != Code::NotFound {
            tracing::warn!("cannot read process {id:?} for ClickHouse, and will try again: {}", status.message());
            self.position.doubts.entry(id.into()).or_default();
        } else if self.position.doubts.remove(id).is_none() {
            tracing::warn!("retention removed process {id:?} before its end was forwarded; raise `max_backlog`");
        }
        Ok(())
    }

    async fn add(&mut self, id: &str) -> Result<()> {
        let selector = ProcessSelector::by_id(id);
        let answer =
            self.query.get_process(GetProcessRequest { process: selector.clone(), ..Default::default() }).await?;
        let process = answer.into_inner().process.unwrap_or_default();
        let sent = Some(Ending::of(&process));
        if self.position.doubts.get(id).is_some_and(|doubt| doubt.sent == sent) {
            return Ok(());
        }
        let running = process.end() == End::Running;
        self.batch.add_process(&process, self.reading);
        if !running && self.forwarder.config.allocations {
            let request = StreamLifetimesRequest { process: selector, ..Default::default() };
            let mut messages = self.query.stream_lifetimes(request).await?.into_inner();
            let mut allocations = Allocations::of(&process, self.reading);
            while let Some(message) = messages.message().await? {
                allocations.add_to(&mut self.batch, message);
                self.store_over(BATCH_BYTES).await?;
            }
        }
        self.position.doubts.remove(id);
        if running {
            self.position.running.insert(id.into());
        } else if process.incomplete {
            self.position.doubts.insert(id.into(), Doubt { cycles: 0, sent });
        }
        self.store_over(BATCH_BYTES).await
    }

    async fn store_over(&mut self, bytes: usize) -> Result<()> {
        let Forwarder { outbox, client, .. } = &mut self.forwarder;
        if self.batch.bytes() > bytes {
            outbox.make_room(client).await?;
            outbox.store(std::mem::take(&mut self.batch), self.reading.version)?;
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        self.store_over(0).await?;
        block_in_place(|| self.position.save(&self.forwarder.directory))?;
        self.forwarder.position = self.position.clone();
        Ok(())
    }
}
