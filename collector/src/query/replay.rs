//! Reads a stream back from the store through a ledger of its own, so that ingest never waits for it.

use crate::ledger::{Happening, Ledger};
use crate::recording::{Recording, Stream};
use std::sync::Arc;
use syclscope_proto::event::Record;
use tonic::Status;

pub struct Replay {
    pub stream: Arc<Stream>,
    pub ledger: Ledger,
}

impl Replay {
    pub fn from_start(stream: Arc<Stream>) -> Self {
        Self { stream, ledger: Ledger::default() }
    }

    pub fn from_now(stream: Arc<Stream>) -> Self {
        let ledger = stream.ledger().clone();
        Self { stream, ledger }
    }

    /// How many stored entries lie ahead.
    pub fn backlog(&self) -> u64 {
        self.stream.ledger().entries() - self.ledger.entries()
    }

    /// Shows `observe` the events of the next entry.
    pub fn step(
        &mut self,
        recording: &Recording,
        mut observe: impl FnMut(&Ledger, Record, Happening),
    ) -> Result<(), Status> {
        let _ = recording.symbolise(&self.stream);
        let entry = recording.store.read(&self.stream.identity.stream_id, self.ledger.entries());
        let entry = entry.map_err(|error| Status::data_loss(format!("{error:#}")))?;
        // Symbols come later in the log than the events that need them.
        self.ledger.places.symbols = self.stream.ledger().places.symbols.clone();
        self.ledger.apply(&entry, |ledger, record| {
            if let Some(happening) = ledger.happening(record) {
                observe(ledger, record, happening);
            }
        });
        Ok(())
    }
}
