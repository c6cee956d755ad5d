//! Reads a collector's processes once in each interval, and sends what is new.

use crate::outbox::Outbox;
use crate::position::{Position, StoredPosition};
use crate::{Cycle, Destination};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use syclscope_endpoint::{Channel, QueryClient};
use syclscope_proto::v1::{End, ListProcessesRequest};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

/// How long a collector that is stopping waits for its destinations.
const LAST_CYCLE: Duration = Duration::from_secs(5);
/// Reading holds up ingest, so the pause after a cycle is this many times as long as the reading took, up to
/// `longest_interval`.
const PAUSE_FACTOR: u32 = 20;

pub struct Settings {
    /// Where the position and the outbox are stored.
    pub directory: PathBuf,
    pub interval: Duration,
    /// What the interval may become when reading takes long, or the destination is down.
    pub longest_interval: Duration,
    pub max_backlog: u64,
}

pub struct Forwarder<D: Destination> {
    settings: Settings,
    query: QueryClient,
    outbox: Outbox<D>,
    stored: StoredPosition<D::ProcessState>,
}

/// The forwarders that are at work.
#[derive(Default)]
pub struct Forwarding {
    stops: Vec<oneshot::Sender<()>>,
    tasks: Vec<JoinHandle<()>>,
}

impl<D: Destination> Forwarder<D> {
    pub fn new(destination: D, settings: Settings, query: Channel) -> Result<Self> {
        Ok(Self {
            query: QueryClient::new(query).max_decoding_message_size(usize::MAX),
            outbox: Outbox::open(destination, &settings.directory, settings.max_backlog)?,
            stored: StoredPosition::load(&settings.directory)?,
            settings,
        })
    }

    /// If it has no position yet, it leaves out the processes that have ended by now.
    pub async fn without_history(mut self) -> Result<Self> {
        let mut position = Position::default();
        while self.stored.is_new() {
            let request = ListProcessesRequest { page_token: position.token, ..Default::default() };
            let page = self.query.list_processes(request).await.context("cannot list processes")?.into_inner();
            let running = page.processes.into_iter().filter(|process| process.end() == End::Running);
            position.running.extend(running.map(|process| process.id));
            position.token = page.end_token;
            if page.next_page_token.is_empty() {
                self.stored.replace(&position)?;
            }
        }
        Ok(self)
    }

    async fn forward(mut self, mut stopped: oneshot::Receiver<()>) {
        let Settings { interval, longest_interval, .. } = self.settings;
        // A random first pause keeps nodes that boot together from all sending at once.
        let mut pause = interval.mul_f64(fastrand::f64());
        let (mut trouble, mut is_last) = (None, false);
        while !is_last {
            is_last = timeout(pause, &mut stopped).await.is_ok();
            let began = Instant::now();
            let read = Cycle::run(&self.outbox, &mut self.stored, self.query.clone(), interval).await;
            let rest = began.elapsed() * PAUSE_FACTOR;
            // Send even if reading failed: on a full disk, sending is what makes room.
            let sent = self.outbox.send().await;
            let now = read.and(sent).err().map(|error| format!("{error:#}"));
            match &now {
                _ if now == trouble => {}
                Some(words) => tracing::warn!("forwarding to {} is held up, and will be tried again: {words}", D::NAME),
                None => tracing::info!("forwarding to {} has caught up", D::NAME),
            }
            let back_off = if now.is_some() { pause.saturating_mul(2) } else { Duration::ZERO };
            (trouble, pause) = (now, rest.max(back_off).clamp(interval, longest_interval));
        }
    }
}

impl Forwarding {
    pub fn start(&mut self, forwarder: Option<Forwarder<impl Destination>>) {
        if let Some(forwarder) = forwarder {
            let (stop, stopped) = oneshot::channel();
            self.stops.push(stop);
            self.tasks.push(tokio::spawn(forwarder.forward(stopped)));
        }
    }

    /// Forwards once more, since the node may never come back. What is cut short follows after the next start.
    pub async fn stop(self) {
        drop(self.stops);
        let deadline = tokio::time::Instant::now() + LAST_CYCLE;
        for task in self.tasks {
            let _ = tokio::time::timeout_at(deadline, task).await;
        }
    }
}
