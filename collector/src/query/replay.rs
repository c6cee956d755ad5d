//! Reads a stream back from the store through a ledger of its own, so that ingest never waits for it.

use crate::recording::{Recording, Stream};
use crate::serving::status::unreadable;
use crate::store::{Cursor, Place};
use std::sync::Arc;
use syclscope_ledger::Ledger;
use syclscope_ledger::events::Outline;
use syclscope_proto::event::Record;
use syclscope_proto::v1::Process;
use tonic::Status;

pub struct Replay {
    recording: Arc<Recording>,
    pub stream: Arc<Stream>,
    pub ledger: Ledger,
    cursor: Cursor,
    until: Place,
}

impl Replay {
    /// From as far back as retention has left it.
    pub fn from_start(recording: &Arc<Recording>, stream: &Arc<Stream>) -> Result<Self, Status> {
        Ok(Self::from(recording, stream, stream.earliest().map_err(unreadable)?))
    }

    pub fn from_before(
        recording: &Arc<Recording>,
        stream: &Arc<Stream>,
        is_early: impl Fn(&Process) -> bool,
    ) -> Result<Self, Status> {
        Ok(Self::from(recording, stream, stream.before(is_early).map_err(unreadable)?))
    }

    pub fn from_now(recording: &Arc<Recording>, stream: &Arc<Stream>) -> Self {
        Self::from(recording, stream, stream.latest())
    }

    fn from(recording: &Arc<Recording>, stream: &Arc<Stream>, (ledger, last): (Ledger, Place)) -> Self {
        let cursor = Cursor::new(&stream.store, stream.id(), last);
        let mut replay = Self { recording: recording.clone(), stream: stream.clone(), ledger, cursor, until: last };
        replay.extend();
        replay
    }

    /// Goes on to what has been stored since it began.
    pub fn extend(&mut self) {
        self.until = self.stream.last();
        let _ = self.recording.symbolise(&self.stream);
        self.ledger.places.borrow_definitions(&self.stream.ledger().places);
    }

    /// Shows `observe` the events of the next entry. Returns false if there was none.
    pub fn step(&mut self, mut observe: impl FnMut(&Ledger, Record, Outline)) -> Result<bool, Status> {
        let Some((_, entry)) = self.cursor.next(self.until).map_err(unreadable)? else { return Ok(false) };
        self.ledger.apply(entry.records(), |ledger, record| {
            if let Some(outline) = ledger.outline(record) {
                observe(ledger, record, outline);
            }
        });
        Ok(true)
    }
}
