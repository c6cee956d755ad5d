//! Keeps a recording within its size and its age.
//!
//! The oldest log files are removed first, and only after a round of checkpoints has covered all their entries. The
//! latest checkpoint of a running process is never removed. The checkpoints of ended processes have their own share of
//! the size, so that a busy program does not push out the post-mortem of another.

use super::checkpoint::CheckpointFolder;
use super::{OWN, Recording};
use crate::store::{self, LOG_FILE_BYTES, Place, Store};
use anyhow::Result;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

/// The checkpoints of ended processes may take the maximum size divided by this.
const ENDED_SHARE: u64 = 4;
const MAX_ENDED: usize = 50_000;
/// A log file is closed when it reaches the maximum size, or the maximum age, divided by this.
const LOG_FILES_PER_LIMIT: u32 = 16;

#[derive(Clone, Copy)]
pub struct Retention {
    /// When absent: 4 GiB, or half of the volume if that is less.
    pub max_bytes: Option<u64>,
    pub max_age: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_bytes: None, max_age: Duration::from_secs(14 * 24 * 3600) }
    }
}

pub struct Policy {
    max_bytes: u64,
    max_age: Duration,
}

impl Retention {
    pub(super) fn begin(self, store: &Store) -> Result<Policy> {
        let volume = nix::sys::statvfs::statvfs(&store.directory)?;
        let max_bytes = self.max_bytes.unwrap_or((4 << 30).min(volume.blocks() * volume.fragment_size() / 2));
        store.tail()?.log_file_bytes = LOG_FILE_BYTES.min(max_bytes / u64::from(LOG_FILES_PER_LIMIT));
        Ok(Policy { max_bytes, max_age: self.max_age })
    }
}

impl Policy {
    fn is_old(&self, time: SystemTime) -> bool {
        time.elapsed().is_ok_and(|age| age > self.max_age)
    }
}

impl Recording {
    /// Whether so much has been stored since the last pass that the next should not wait.
    pub(crate) fn is_pruning_due(&self, bytes_then: u64) -> bool {
        let grown = self.store.bytes.load(Relaxed).saturating_sub(bytes_then);
        self.retention.as_ref().is_some_and(|policy| grown > policy.max_bytes / u64::from(LOG_FILES_PER_LIMIT))
    }

    pub(crate) fn prune(&self) -> Result<()> {
        let Some(policy) = &self.retention else { return Ok(()) };
        let store = &self.store;
        store.seal_if_older_than(policy.max_age / LOG_FILES_PER_LIMIT);
        let (ended, mut bytes) = self.unwanted_ended(policy);
        bytes += store::size_and_time(&store.directory.join("catalogue")).0;

        // From the newest back, everything is kept up to the first log file that does not fit.
        let (open, mut unwanted) = (store.tail()?.end().log_file, Vec::new());
        for number in store.log_file_numbers()?.into_iter().rev() {
            let (events, written) = store::size_and_time(&store.log_file_path(number));
            let size = events + store::size_and_time(&CheckpointFolder::LogFile(number).directory(store)).0;
            if number < open && (!unwanted.is_empty() || bytes + size > policy.max_bytes || policy.is_old(written)) {
                unwanted.push((number, size));
            } else {
                bytes += size;
            }
        }
        store.bytes.store(bytes, Relaxed);
        if unwanted.is_empty() && ended.is_empty() {
            return Ok(());
        }

        // Make a round of checkpoints if needed. On a full disk that fails, but the log files that earlier rounds
        // covered can still be removed.
        let covered = || self.round.lock().unwrap().position;
        let needed = unwanted.iter().map(|&(log_file, _)| Place { log_file, offset: u64::MAX });
        if needed.chain(ended.iter().map(|&(_, last)| last)).max() >= Some(covered()) {
            let _ = self.save();
        }
        let position = covered();
        for (number, size) in unwanted.into_iter().rev() {
            if number < position.log_file && store.remove_log_file(number).is_ok() {
                self.removed_bytes.fetch_add(size, Relaxed);
            } else {
                store.bytes.fetch_add(size, Relaxed);
            }
        }
        ended.iter().filter(|&&(_, last)| last < position).for_each(|(id, _)| self.forget(id));
        self.clear_folders()
    }

    /// The ended processes to remove, each with the place of its last entry, and the total size of those that stay.
    fn unwanted_ended(&self, policy: &Policy) -> (Vec<(Arc<str>, Place)>, u64) {
        let roster = self.roster.read().unwrap();
        let rows = roster.rows.range((OWN, Place::default())..);
        let mut ended: Vec<_> = rows.filter_map(|(_, row)| Some((row.archived?, row))).collect();
        ended.sort_by_key(|(archived, _)| std::cmp::Reverse(archived.since));
        let (mut bytes, mut wanted) = (0, 0);
        for (archived, _) in ended.iter().take(MAX_ENDED) {
            if policy.is_old(archived.since) || wanted > 0 && bytes + archived.bytes > policy.max_bytes / ENDED_SHARE {
                break;
            }
            (bytes, wanted) = (bytes + archived.bytes, wanted + 1);
        }
        (ended[wanted..].iter().map(|(_, row)| (row.id.clone(), row.last)).collect(), bytes)
    }

    fn forget(&self, id: &str) {
        let mut roster = self.roster.write().unwrap();
        // Check again that the process is archived, since it may have sent more records meanwhile.
        if let Some(archived) = roster.row_mut(id).and_then(|row| row.archived) {
            roster.remove(id);
            let _ = fs::remove_file(CheckpointFolder::Ended.path(&self.store, id));
            self.removed_bytes.fetch_add(archived.bytes, Relaxed);
        }
    }

    /// Empties the folders whose log files are gone, but for the latest checkpoints of running processes.
    fn clear_folders(&self) -> Result<()> {
        let _no_round = self.round.lock().unwrap();
        let (store, open) = (&self.store, self.open_streams());
        let next = store.tail()?.end().log_file;
        for folder in CheckpointFolder::all(store)? {
            if matches!(folder, CheckpointFolder::LogFile(number) if number < next && !store.log_file_path(number).exists())
            {
                let is_latest = |id: &str| {
                    open.iter().any(|stream| stream.id() == id && stream.intake.lock().unwrap().folder == Some(folder))
                };
                for id in store::names_in(&folder.directory(store))?.iter().filter(|id| !is_latest(id)) {
                    let path = folder.path(store, id);
                    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
                }
                let _ = fs::remove_dir(folder.directory(store));
            }
        }
        Ok(())
    }
}
