//! ClickHouse as a destination of forwarding.

use crate::allocations::Allocations;
use crate::rows::{ALLOCATIONS, PROCESSES, SAMPLES, add_process};
use crate::schema::State;
use crate::{Client, Config};
use anyhow::Result;
use std::path::Path;
use std::time::{Duration, Instant};
use syclscope_endpoint::Channel;
use syclscope_forwarding::{Cycle, Destination, Forwarder, Receipt, Settings};
use syclscope_proto::v1::{End, Process, ProcessSelector, StreamLifetimesRequest};
use tokio::sync::Mutex;

/// How often the server is asked about its tables.
const CHECK_INTERVAL: Duration = Duration::from_secs(3600);

pub struct ClickHouse {
    client: Client,
    allocations: bool,
    /// Whether this server syncs its inserts, and when that was last checked.
    receipt: Mutex<Option<(Receipt, Instant)>>,
}

pub fn forwarder(config: &Config, data_dir: &Path, query: Channel) -> Result<Forwarder<ClickHouse>> {
    let &Config { interval, allocations, max_backlog, .. } = config;
    let destination = ClickHouse { client: Client::new(config)?, allocations, receipt: None.into() };
    let (directory, max_backlog) = (data_dir.join("clickhouse"), max_backlog.as_u64());
    // `fleet` shows a process as silent when its next row is late, so the interval must never stretch.
    Forwarder::new(destination, Settings { directory, interval, longest_interval: interval, max_backlog }, query)
}

impl Destination for ClickHouse {
    const NAME: &str = "ClickHouse";
    const TABLES: &[&str] = &[PROCESSES, SAMPLES, ALLOCATIONS];
    const BATCH_BYTES: usize = 4 << 20;

    type ProcessState = ();

    async fn add(&self, process: &Process, _: &mut (), cycle: &mut Cycle<'_, Self>) -> Result<()> {
        add_process(&mut cycle.batch, process, cycle.reading);
        if self.allocations && process.end() != End::Running {
            let request = StreamLifetimesRequest { process: ProcessSelector::by_id(&process.id), ..Default::default() };
            let mut messages = cycle.query.stream_lifetimes(request).await?.into_inner();
            let mut allocations = Allocations::of(process, cycle.reading);
            while let Some(message) = messages.message().await? {
                allocations.add_to(&mut cycle.batch, message);
                cycle.store_if_large().await?;
            }
        }
        Ok(())
    }

    async fn send(&self, table: &str, rows: Vec<u8>) -> Result<Receipt> {
        self.client.insert(table, rows).await?;
        let mut known = self.receipt.lock().await;
        if let Some((receipt, _)) = known.filter(|(_, asked)| asked.elapsed() < CHECK_INTERVAL) {
            return Ok(receipt);
        }
        // A user who may only insert cannot ask this, and that must not fail the insert.
        let state = State::of(&self.client).await.unwrap_or_default();
        if state.is_outdated {
            tracing::warn!(
                "ClickHouse's tables lack some columns; run `syclscope fleet schema --apply` on every server"
            );
        }
        let receipt = if state.is_synced { Receipt::Final } else { Receipt::Unsynced };
        Ok(known.insert((receipt, Instant::now())).0)
    }
}
