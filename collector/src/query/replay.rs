//! Reads a stream back from the store through a ledger of its own, so that ingest never waits for it.

use crate::recording::{Recording, Stream, Stretch};
use crate::serving::status::unreadable;
use crate::store::{Cursor, Entry, Place};
use std::sync::Arc;
use syclscope_ledger::events::Outline;
use syclscope_ledger::{FoundMark, Ledger, Position, Records};
use syclscope_proto::event::Record;
use tonic::Status;

/// A place between two records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// After all that happened up to this time.
    Time(u64),
    /// Just after this mark.
    Mark(FoundMark),
    /// Just before the program's record with this sequence.
    Sequence(u64),
    End,
}

impl Stop {
    #[inline]
    fn comes_before(self, ledger: &Ledger, next: Record) -> bool {
        match self {
            Self::Time(time) => next.time() > time,
            Self::Mark(mark) => ledger.position().marks >= mark.ordinal,
            Self::Sequence(sequence) => ledger.next_sequence() >= sequence,
            Self::End => false,
        }
    }

    /// Whether a replay that starts at `position` can reach this stop.
    pub fn is_reached_from(self, position: Position) -> bool {
        match self {
            Self::Time(time) => position.time <= time,
            Self::Mark(mark) => position.marks < mark.ordinal,
            Self::Sequence(sequence) => position.sequence <= sequence,
            Self::End => true,
        }
    }
}

pub struct Replay {
    recording: Arc<Recording>,
    pub stream: Arc<Stream>,
    pub ledger: Ledger,
    /// The replay pauses here. Changing the stop lets it continue.
    pub stop: Stop,
    cursor: Cursor,
    until: Place,
    /// The entry in the middle of which the replay reached its stop.
    unfinished: Option<Entry>,
}

impl Replay {
    /// A replay from the earliest event that retention has kept.
    pub fn from_start(recording: &Arc<Recording>, stream: &Arc<Stream>) -> Result<Self, Status> {
        Ok(Self::from(recording, stream, stream.earliest().map_err(unreadable)?))
    }

    pub fn from_now(recording: &Arc<Recording>, stream: &Arc<Stream>) -> Self {
        Self::from(recording, stream, stream.latest())
    }

    pub fn from(recording: &Arc<Recording>, stream: &Arc<Stream>, (mut ledger, last): (Ledger, Place)) -> Self {
        ledger.end_digest();
        let (cursor, recording, stream) =
            (Cursor::new(&stream.store, stream.id(), last), recording.clone(), stream.clone());
        let mut replay = Self { recording, stream, ledger, stop: Stop::End, cursor, until: last, unfinished: None };
        replay.extend();
        replay
    }

    /// Ends the replay with the entry at `last`.
    pub fn up_to(self, last: Place) -> Self {
        Self { until: last, ..self }
    }

    /// Whether the replay would reach the end of this finished stretch.
    pub fn includes(&self, stretch: &Stretch) -> bool {
        stretch.last_entry.is_some_and(|last| last <= self.until) && self.stop.is_reached_from(stretch.to)
    }

    /// Goes on from where `further` is, to the same end as before.
    pub fn continue_from(&mut self, further: Self) {
        *self = Self { stop: self.stop, until: self.until, ..further };
    }

    /// Extends the replay to the entries that have been stored since it began.
    pub fn extend(&mut self) {
        self.until = self.stream.last();
        let _ = self.recording.symbolise(&self.stream);
        self.ledger.places.borrow_definitions(&self.stream.ledger().places);
    }

    /// Applies the next entry, and calls `observe` for each of its events. Returns false if nothing was left before the
    /// stop.
    pub fn step(&mut self, mut observe: impl FnMut(&Ledger, Record, Outline)) -> Result<bool, Status> {
        self.apply_next(|ledger, record| {
            if let Some(outline) = ledger.outline(record) {
                observe(ledger, record, outline);
            }
        })
    }

    pub fn step_unobserved(&mut self) -> Result<bool, Status> {
        self.apply_next(|_, _| {})
    }

    /// Goes on to `stop`, unobserved.
    pub fn advance(&mut self, stop: Stop) -> Result<(), Status> {
        let later = std::mem::replace(&mut self.stop, stop);
        while self.step_unobserved()? {}
        self.stop = later;
        Ok(())
    }

    /// Fails if the replay hit a gap that the stream's own ledger lacks. Memory freed in that gap would look live.
    pub fn check_whole(&self) -> Result<(), Status> {
        if self.ledger.has_gap() && !self.ledger.is_silent() && !self.stream.ledger().has_gap() {
            return Err(Status::data_loss(
                "some of its events are damaged, or retention removed them while they were read",
            ));
        }
        Ok(())
    }

    pub fn is_at_its_stop(&self) -> bool {
        self.unfinished.is_some()
    }

    /// Passes the next entry to `apply`, which must apply it to the ledger. Ignores the stop. Returns false if no entry
    /// was left.
    pub fn step_with(&mut self, apply: impl FnOnce(&mut Ledger, Records)) -> Result<bool, Status> {
        Ok(self.next_entry()?.map(|entry| apply(&mut self.ledger, entry.records())).is_some())
    }

    fn next_entry(&mut self) -> Result<Option<Entry>, Status> {
        Ok(match self.unfinished.take() {
            Some(entry) => Some(entry),
            None => self.cursor.next(self.until).map_err(unreadable)?.map(|(_, entry)| entry),
        })
    }

    fn apply_next(&mut self, observe: impl FnMut(&Ledger, Record)) -> Result<bool, Status> {
        let (Some(entry), stop, before) = (self.next_entry()?, self.stop, self.ledger.position()) else {
            return Ok(false);
        };
        let is_whole =
            self.ledger.apply_until(entry.records(), |ledger, next| stop.comes_before(ledger, next), observe);
        self.unfinished = (!is_whole).then_some(entry);
        Ok(is_whole || self.ledger.position() != before)
    }
}
