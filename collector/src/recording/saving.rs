//! When checkpoints are made: in rounds for the running processes, and once for each that has ended.
//!
//! A round notes the end of the log, saves every open stream that has changed, and then the roster. So a restart reads
//! the log from that place only.

use super::checkpoint::{CheckpointFolder, Saved};
use super::roster::{self, Archived};
use super::{OWN, Recording, Stream};
use crate::store::Place;
use anyhow::Result;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

/// How much log there is between rounds, and so about the most that a restart reads.
const ROUND_BYTES: u64 = 4 << 20;
/// Rounds are spaced so that the log grows by at least this many bytes for each byte that a round writes.
const LOG_BYTES_PER_SAVED_BYTE: u64 = 2;
const BLOCK_BYTES: u64 = 4096;

/// The latest round.
pub struct Round {
    pub position: Place,
    /// The next round is due when this many bytes have been appended to the log.
    due_at_bytes: u64,
}

impl Round {
    /// The round that a writer finds on opening the store. If the log goes on after it, the next round is due at once,
    /// so that a collector that keeps being killed does not read more log at each restart.
    pub fn stored(position: Place, has_log_after: bool) -> Self {
        Self { position, due_at_bytes: if has_log_after { 0 } else { ROUND_BYTES } }
    }
}

impl Recording {
    pub(crate) fn save_if_due(&self) -> Result<()> {
        let due_at_bytes = self.round.lock().unwrap().due_at_bytes;
        let is_due = self.store.tail()?.appended_bytes >= due_at_bytes;
        if is_due { self.save() } else { Ok(()) }
    }

    pub(super) fn save(&self) -> Result<()> {
        let mut round = self.round.lock().unwrap();
        let (position, appended) = {
            let _no_new_stream = self.adding.lock().unwrap();
            self.store.tail().map(|tail| (tail.end(), tail.appended_bytes))?
        };
        // Move the deadline first, so that a round that fails is not retried at once.
        round.due_at_bytes = appended + ROUND_BYTES;
        self.sync()?;
        let mut bytes = 0;
        for stream in self.open_streams() {
            let mut saved = stream.intake.lock().unwrap();
            if saved.last != stream.last() {
                let folder = CheckpointFolder::LogFile(self.store.tail()?.end().log_file);
                bytes += self.save_stream(&stream, &mut saved, folder)?;
            }
        }
        let roster = self.roster.read().unwrap();
        let rows = roster.rows.range((OWN, Place::default())..).map(|(_, row)| row);
        let rows: Vec<_> = rows.filter(|row| row.last != Place::default()).cloned().collect();
        drop(roster);
        bytes += self.counting_failure(roster::save(&self.store, position, &rows, self.retention.is_some()))?;
        *round = Round { position, due_at_bytes: appended + ROUND_BYTES.max(bytes * LOG_BYTES_PER_SAVED_BYTE) };
        Ok(())
    }

    /// Takes a stream out of memory, to the folder of ended processes.
    pub(crate) fn archive(&self, stream: &Arc<Stream>) -> Result<()> {
        let _no_round = self.round.lock().unwrap();
        let mut saved = stream.intake.lock().unwrap();
        let bytes = self.save_stream(stream, &mut saved, CheckpointFolder::Ended)?.next_multiple_of(BLOCK_BYTES);
        let archived = Archived { end: stream.ledger().end(), bytes, since: SystemTime::now() };
        self.roster.write().unwrap().archive(stream.id(), archived);
        stream.is_archived.store(true, Relaxed);
        stream.local.lock().unwrap().take();
        self.store.bytes.fetch_add(bytes, Relaxed);
        self.keep_at_hand(stream);
        Ok(())
    }

    /// Syncs the last notes, and makes the recording quick to open.
    pub fn close(&self) {
        let mut settled = self.open_streams().into_iter().filter(|stream| stream.is_settled());
        let _ = settled.try_for_each(|stream| self.archive(&stream)).and_then(|()| self.save());
        self.store.catalogue.write();
        self.store.lock().inspect(|lock| lock.note_closed());
    }

    fn save_stream(&self, stream: &Stream, saved: &mut Saved, folder: CheckpointFolder) -> Result<u64> {
        // A checkpoint must not hold what a power cut could take from the log.
        self.sync_through(stream.last())?;
        // Where the whole log is kept, a checkpoint only saves time: it need not be synced, nor kept for replays.
        let is_needed = self.retention.is_some();
        let (head, bytes) = self.counting_failure(stream.save(folder, is_needed))?;
        let earlier = std::mem::replace(saved, Saved { last: head.last, folder: Some(folder) }).folder;
        if let Some(earlier) =
            earlier.filter(|&earlier| earlier != folder && (!is_needed || earlier == CheckpointFolder::Ended))
        {
            let _ = std::fs::remove_file(earlier.path(&self.store, stream.id()));
        }
        if let Some(row) = self.roster.write().unwrap().row_mut(stream.id()) {
            row.last = head.last;
        }
        Ok(bytes)
    }
}
