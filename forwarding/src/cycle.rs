//! One round of reading the collector. If it fails, the next round starts from the last position that it stored.

use crate::outbox::Outbox;
use crate::position::{Ending, Position, Recheck, StoredPosition};
use crate::{Batch, Destination};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{End, GetProcessRequest, ListProcessesRequest, ProcessSelector};
use tonic::{Code, Status};

/// A process is rechecked after 1, 2, 4 and so on cycles, until this time has passed.
const RECHECK_FOR: Duration = Duration::from_secs(24 * 3600);

/// One look at a node's processes.
#[derive(Clone, Copy)]
pub struct Reading {
    pub unix_micros: u64,
    /// Higher than that of any earlier reading on the node.
    pub version: u64,
    /// The time until the next reading.
    pub interval: Duration,
}

pub struct Cycle<'a, D: Destination> {
    pub query: QueryClient,
    pub reading: Reading,
    pub batch: Batch,
    outbox: &'a Outbox<D>,
    stored_batches: u64,
    stored: &'a mut StoredPosition<D::ProcessState>,
    /// As it will be once `batch` is in the outbox.
    position: Position<D::ProcessState>,
}

impl<'a, D: Destination> Cycle<'a, D> {
    pub(crate) async fn run(
        outbox: &'a Outbox<D>,
        stored: &'a mut StoredPosition<D::ProcessState>,
        query: QueryClient,
        interval: Duration,
    ) -> Result<()> {
        outbox.make_room().await?;
        let unix_micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let position = stored.get();
        // Versions must rise. The clock ensures that if the position file is removed, and the position if the clock is
        // set back.
        let reading = Reading { unix_micros, version: unix_micros.max(position.version + 1), interval };
        Self { query, reading, batch: Batch::default(), outbox, stored_batches: 0, stored, position }.read().await
    }

    /// Bounds the memory that rows take, for a process that has very many.
    pub async fn store_if_large(&mut self) -> Result<()> {
        self.store_over(D::BATCH_BYTES).await
    }

    async fn read(mut self) -> Result<()> {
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

    /// The processes that run, those that ran at the last reading, and those whose recheck is due.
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
        self.position.rechecks.retain(|id, recheck| {
            let last_look = recheck.cycles.checked_ilog2().map_or(0, |power| 1 << power);
            recheck.cycles = recheck.cycles.saturating_add(1);
            if recheck.cycles.is_power_of_two() {
                ids.insert(id.clone());
            }
            self.reading.interval.saturating_mul(last_look) < RECHECK_FOR
        });
        Ok(ids)
    }

    /// Adds a process. If it cannot be read, it is put off for a recheck, so that it does not hold up the others.
    async fn visit(&mut self, id: &str) -> Result<()> {
        self.position.running.remove(id);
        let Err(error) = self.add(id).await else { return Ok(()) };
        let (status, name): (Status, _) = (error.downcast()?, D::NAME);
        if status.code() != Code::NotFound {
            tracing::warn!("cannot read process {id:?} for {name}, and will try again: {}", status.message());
            self.position.rechecks.entry(id.into()).or_default();
        } else if self.position.rechecks.remove(id).is_none() {
            tracing::warn!("retention removed process {id:?} before its end was forwarded to {name}");
        }
        Ok(())
    }

    async fn add(&mut self, id: &str) -> Result<()> {
        let request = GetProcessRequest { process: ProcessSelector::by_id(id), ..Default::default() };
        let process = self.query.get_process(request).await?.into_inner().process.unwrap_or_default();
        let sent = Some(Ending::of(&process));
        if self.position.rechecks.get(id).is_some_and(|recheck| recheck.sent == sent) {
            return Ok(());
        }
        let (outbox, mut state) = (self.outbox, self.position.states.get(id).cloned().unwrap_or_default());
        outbox.destination.add(&process, &mut state, self).await?;
        self.position.states.insert(id.into(), state);
        self.position.rechecks.remove(id);
        if process.end() == End::Running {
            self.position.running.insert(id.into());
        } else if process.incomplete {
            self.position.rechecks.insert(id.into(), Recheck { cycles: 0, sent });
        }
        self.store_if_large().await
    }

    async fn store_over(&mut self, bytes: usize) -> Result<()> {
        if self.batch.bytes() > bytes {
            self.outbox.make_room().await?;
            // Store the version before any row that has it, so that a crash cannot lead to its reuse.
            self.position.version = self.reading.version;
            self.stored.replace(&Position { version: self.reading.version, ..self.stored.get() })?;
            self.stored_batches += 1;
            self.outbox.store(std::mem::take(&mut self.batch), self.reading.version, self.stored_batches)?;
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        self.store_over(0).await?;
        let Position { running, rechecks, states, .. } = &mut self.position;
        states.retain(|id, state| {
            *state != D::ProcessState::default() && (running.contains(id) || rechecks.contains_key(id))
        });
        self.stored.replace(&self.position)
    }
}
