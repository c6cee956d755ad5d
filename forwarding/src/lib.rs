//! Sends what a collector knows to a service that may be down, such as ClickHouse or an OTLP receiver.
//!
//! A [`Destination`] turns Query's answers into rows. They wait in an outbox on disk, and are sent from there.
//!
//! Nothing is lost in a crash: rows are on disk in the outbox before the stored position moves past them, and they
//! are at their destination before they leave the outbox. After a crash a row may be sent again, so it
//! needs a key that does not depend on when or how often it is sent.

mod batch;
mod cycle;
mod forwarder;
mod outbox;
mod position;

pub use batch::Batch;
pub use cycle::{Cycle, Reading};
pub use forwarder::{Forwarder, Forwarding, Settings};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use syclscope_proto::v1::Process;

pub trait Destination: Sized + Send + Sync + 'static {
    /// Its name in log messages.
    const NAME: &str;
    /// The kinds of row, each of which is sent by itself.
    const TABLES: &[&str];
    /// Rows are stored, and joined for sending, until they have passed this size.
    const BATCH_BYTES: usize;

    /// What it remembers of a process between two readings. It is stored with the position.
    type ProcessState: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync;

    /// Adds the rows of one process to the cycle's batch.
    fn add(
        &self,
        process: &Process,
        state: &mut Self::ProcessState,
        cycle: &mut Cycle<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// `rows` are JSON lines. After an error they are sent again.
    fn send(&self, table: &str, rows: Vec<u8>) -> impl Future<Output = Result<Receipt>> + Send;
}

/// What a destination has done with rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Receipt {
    Final,
    /// It has them, but a power cut could still take them. They are sent once more when that time is over.
    Unsynced,
}
