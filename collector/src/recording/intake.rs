//! Adding to a recording. Every change is written to the log before a ledger sees it.
//!
//! The log is synced only before something relies on it: an acknowledgement, the removal of a journal, or a checkpoint.
//! So one sync serves all the entries that came since the last.

use super::{OWN, Recording, Stream};
use crate::serving::access::Owner;
use crate::store::{Entry, Place};
use anyhow::{Context, Result};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use syclscope_journal::BATCH_BYTES;
use syclscope_ledger::Ledger;
use syclscope_proto::event::{Dropping, ExitCode, Fact, Signalled};
use syclscope_proto::v1::{Batch, Identity};

impl Recording {
    /// Finds the stream with this identity's id, or adds it. `None` if it exists but has another owner or is read-only.
    pub(crate) fn find_or_add(&self, identity: Identity) -> Result<Option<Arc<Stream>>> {
        let _adding = self.adding.lock().unwrap();
        if let Some(stream) = self.stream(&identity.stream_id)? {
            let is_theirs = Owner::of(&stream.identity).may_be(Owner::of(&identity)) && stream.store.is_writable();
            return Ok(is_theirs.then_some(stream));
        }
        let entry = Entry { stream_id: identity.stream_id.clone(), identity: Some(identity), ..Entry::default() };
        let place = self.counting_failure(self.store.append(&entry))?;
        let stream = Arc::new(Stream::begin(&self.store, place, &entry));
        self.hold(&stream, true);
        self.changed.send_replace(());
        Ok(Some(stream))
    }

    /// Adds a batch, unless it holds nothing new.
    pub(crate) fn add_batch(&self, stream: &Arc<Stream>, batch: Batch) -> Result<()> {
        // Record losses first, since the batch may hold records from after a gap but not yet the record of the gap.
        let news = news_of_losses(&stream.ledger(), &batch);
        self.note_with(stream, news.as_slice(), &[])?;
        let Batch { first_sequence, count, packed, .. } = batch;
        self.add(stream, |ledger| {
            let is_new = first_sequence.saturating_add(count) > ledger.next_sequence();
            is_new.then(|| Entry { first_sequence, count, packed, ..Entry::default() })
        })
    }

    /// Returns once all that has been added so far has reached the disk.
    pub(crate) fn sync(&self) -> Result<()> {
        let end = self.store.tail()?.end();
        self.sync_through(end.just_before())
    }

    pub(crate) fn sync_through(&self, place: Place) -> Result<()> {
        // Count only errors. A sync that had nothing to write must not clear `is_failing`.
        self.store.sync_through(place).or_else(|error| self.counting_failure(Err(error)))
    }

    /// Notes how the latest process with this PID ended.
    pub fn note_status_of(&self, pid: u32, status: ExitStatus) -> Result<()> {
        let stream = self.latest(|row| row.pid == pid).map(|row| self.stream(&row.id)).transpose()?.flatten();
        stream.map_or(Ok(()), |stream| self.note_status(&stream, status))
    }

    pub(crate) fn note_status(&self, stream: &Arc<Stream>, status: ExitStatus) -> Result<()> {
        match (status.signal(), status.code()) {
            _ if stream.ledger().has_status() => Ok(()),
            (Some(signal), _) => self.note(stream, Signalled { signal: signal as u64 }),
            (_, Some(code)) => self.note(stream, ExitCode { code: code as u64 }),
            _ => Ok(()),
        }
    }

    /// Adds something that the collector has learnt itself.
    pub(crate) fn note(&self, stream: &Arc<Stream>, fact: impl Fact) -> Result<()> {
        self.note_with(stream, &[fact], &[])
    }

    /// Adds each of `facts`, if there are any, with `bytes`.
    pub(crate) fn note_with(&self, stream: &Arc<Stream>, facts: &[impl Fact], bytes: &[u8]) -> Result<()> {
        if facts.is_empty() { Ok(()) } else { self.add_unnumbered(stream, stream.pack(facts, bytes)) }
    }

    pub(crate) fn add_unnumbered(&self, stream: &Arc<Stream>, packed: Vec<u8>) -> Result<()> {
        self.add(stream, |ledger| Some(Entry { first_sequence: ledger.next_sequence(), packed, ..Entry::default() }))
    }

    fn add(&self, stream: &Arc<Stream>, make: impl FnOnce(&Ledger) -> Option<Entry>) -> Result<()> {
        let _intake = stream.intake.lock().unwrap();
        let Some(entry) = make(&stream.ledger()) else { return Ok(()) };
        if stream.store.is_writable() && stream.is_archived.swap(false, Relaxed) {
            let has_returned = !stream.ledger().is_complete_to_the_end();
            stream.has_returned.store(has_returned, Relaxed);
            self.hold(stream, has_returned);
        }
        let entry = Entry { stream_id: stream.id().into(), ..entry };
        stream.apply(self.counting_failure(stream.store.append(&entry))?, &entry);
        self.changed.send_replace(());
        self.end_stretch_if_due(stream);
        Ok(())
    }

    fn hold(&self, stream: &Arc<Stream>, announce: bool) {
        let mut followers = self.followers.lock().unwrap();
        self.roster.write().unwrap().hold(OWN, stream);
        if announce {
            followers.retain(|follower| {
                follower.upgrade().inspect(|new| new.lock().unwrap().push(stream.clone())).is_some()
            });
        }
    }

    /// Counts a failure to store. Only the first of consecutive failures is logged.
    pub(super) fn counting_failure<T>(&self, stored: Result<T>) -> Result<T> {
        let stored = stored.with_context(|| format!("cannot store events in {}", self.store.directory.display()));
        let was_failing = self.is_failing.swap(stored.is_err(), Relaxed);
        stored.inspect_err(|error| {
            self.store_failures.fetch_add(1, Relaxed);
            if !was_failing {
                tracing::warn!("{error:#}; they wait in the programs' journals until there is room");
            }
        })
    }
}

/// The losses that `batch` reports, if the ledger should be told of them now.
fn news_of_losses(ledger: &Ledger, batch: &Batch) -> Option<Dropping> {
    // The sender counts events from the stream's start, so the number of events in a gap is known only if the gap
    // begins there.
    let skipped_events = batch.events_before.filter(|_| ledger.next_sequence() == 0 && batch.first_sequence > 0);
    let dropping = Dropping {
        total: batch.dropped,
        uses: batch.dropped_uses,
        is_marked: batch.drops_are_marked.into(),
        is_refused: 0,
        skipped: skipped_events.map_or(0, |_| batch.first_sequence),
        skipped_events: skipped_events.unwrap_or(0),
    };
    // Each note costs an entry in the log, so a mere rise in the count waits until the sender has caught up.
    let is_due =
        ledger.losses.has_new_class(dropping) || batch.packed.len() < BATCH_BYTES && ledger.losses.has_more(dropping);
    (is_due || skipped_events.is_some()).then_some(dropping)
}
