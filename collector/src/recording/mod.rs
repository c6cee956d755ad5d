//! A store and its processes. Those that run are in memory; the rest are read back when somebody asks.
//!
//! Locks are taken in the order `round`, `adding`, a stream's intake, `followers`, `roster`.

mod checkpoint;
pub mod diagnosis;
mod intake;
mod opening;
mod retention;
mod roster;
mod saving;
mod stream;
mod stretches;
mod symbols;
#[cfg(test)]
mod tests;

pub use retention::Retention;
pub use roster::{Key, Row};
pub use stream::Stream;
pub use stretches::Stretch;

use crate::recording::symbols::Symbolizers;
use crate::serving::refusals::Refusals;
use crate::store::{Place, Store};
use anyhow::Result;
use checkpoint::CheckpointFolder;
use roster::Roster;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock, Weak};
use syclscope_proto::v1::{End, Process};
use tokio::sync::watch;

/// The store number of the recording's own store. The stores in `parts` are numbered from 0.
const OWN: u32 = u32::MAX;
/// How many ended processes stay in memory, since one question is often followed by another.
const CACHED_ENDED_PROCESSES: usize = 2;

type Queue = Mutex<Vec<Arc<Stream>>>;

pub struct Recording {
    pub(crate) store: Arc<Store>,
    parts: Vec<Arc<Store>>,
    roster: RwLock<Roster>,
    at_hand: Mutex<VecDeque<Arc<Stream>>>,
    /// Held while a stream is added, so that the order in memory is the order on disk.
    adding: Mutex<()>,
    round: Mutex<saving::Round>,
    retention: Option<retention::Policy>,
    pub(crate) stretch_records: u64,
    followers: Mutex<Vec<Weak<Queue>>>,
    changed: watch::Sender<()>,
    pub(crate) symbolizers: Symbolizers,
    is_failing: AtomicBool,
    store_failures: AtomicU64,
    removed_bytes: AtomicU64,
    pub(crate) refusals: Refusals,
}

/// Hands out each open stream once.
pub struct Arrivals(Arc<Queue>);

impl Arrivals {
    /// The streams that have arrived since the last call.
    pub fn take(&mut self) -> Vec<Arc<Stream>> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// The state of the collector itself.
#[derive(Clone, Default)]
pub struct Health {
    pub stored_bytes: u64,
    /// Writes that failed.
    pub store_failures: u64,
    /// Processes in the recording, by how they ended.
    pub processes: BTreeMap<End, u64>,
    /// What retention has removed since the start.
    pub removed_bytes: u64,
    /// Bytes of the log files that were found torn or damaged.
    pub damaged_bytes: u64,
    /// Requests that were past a limit, or not allowed.
    pub refusals: u64,
}

impl Recording {
    fn new(store: Arc<Store>, parts: Vec<Arc<Store>>, roster: Roster, round: saving::Round) -> Self {
        Self {
            store,
            parts,
            roster: roster.into(),
            at_hand: Mutex::default(),
            adding: Mutex::default(),
            round: round.into(),
            retention: None,
            stretch_records: stretches::STRETCH_RECORDS,
            followers: Mutex::default(),
            changed: watch::Sender::new(()),
            symbolizers: Symbolizers::default(),
            is_failing: false.into(),
            store_failures: 0.into(),
            removed_bytes: 0.into(),
            refusals: Refusals::default(),
        }
    }

    /// Every process that is open now, and each one that starts later.
    pub fn arrivals(&self) -> Arrivals {
        let mut followers = self.followers.lock().unwrap();
        let queue = Arc::new(Mutex::new(self.open_streams()));
        followers.retain(|follower| follower.strong_count() > 0);
        followers.push(Arc::downgrade(&queue));
        Arrivals(queue)
    }

    pub fn health(&self) -> Health {
        let roster = self.roster.read().unwrap();
        let mut processes = roster.ends.clone();
        let open: Vec<_> = roster.open.values().cloned().collect();
        drop(roster);
        open.iter().for_each(|stream| *processes.entry(stream.ledger().end()).or_default() += 1);
        Health {
            processes,
            stored_bytes: self.store.bytes.load(Relaxed),
            store_failures: self.store_failures.load(Relaxed),
            removed_bytes: self.removed_bytes.load(Relaxed),
            damaged_bytes: self.store.damaged_bytes(),
            refusals: self.refusals.total(),
        }
    }

    /// The streams of the recording's own store that are not archived, in the order of their arrival.
    pub(crate) fn open_streams(&self) -> Vec<Arc<Stream>> {
        self.roster.read().unwrap().open.range((OWN, Place::default())..).map(|(_, stream)| stream.clone()).collect()
    }

    /// The ids of the `wanted` rows that are open or among the `latest`, in the order of their arrival.
    pub(crate) fn ids(&self, latest: usize, wanted: impl Fn(&Row) -> bool) -> Vec<Arc<str>> {
        let roster = self.roster.read().unwrap();
        let open = roster.open.keys().filter_map(|key| roster.rows.get_key_value(key)).filter(|(_, row)| wanted(row));
        let last = roster.rows.iter().rev().filter(|(_, row)| wanted(row)).take(latest);
        BTreeMap::from_iter(open.chain(last)).into_values().map(|row| row.id.clone()).collect()
    }

    /// The rows beyond `after` that are `wanted`, in the order of their arrival.
    pub(crate) fn first_rows(&self, after: Option<Key>, most: usize, wanted: impl Fn(&Row) -> bool) -> Vec<(Key, Row)> {
        let roster = self.roster.read().unwrap();
        let rows = roster.rows.range((after.map_or(Unbounded, Excluded), Unbounded));
        rows.filter(|(_, row)| wanted(row)).take(most).map(|(&key, row)| (key, row.clone())).collect()
    }

    /// The `wanted` row whose process started last.
    pub(crate) fn latest(&self, wanted: impl Fn(&Row) -> bool) -> Option<Row> {
        let roster = self.roster.read().unwrap();
        roster.rows.values().filter(|row| wanted(row)).max_by_key(|row| row.start_unix_micros).cloned()
    }

    pub(crate) fn row(&self, id: &str) -> Option<(Key, Row)> {
        let roster = self.roster.read().unwrap();
        let key = roster.key_of(id)?;
        Some((key, roster.rows.get(&key)?.clone()))
    }

    /// The stream with this id, loaded from the store if it is not in memory.
    pub(crate) fn stream(&self, id: &str) -> Result<Option<Arc<Stream>>> {
        let Some((key, row)) = self.row(id) else { return Ok(None) };
        if let Some(stream) = row.stream.upgrade() {
            return Ok(Some(stream));
        }
        let Some(restored) = Stream::restore(self.store_of(key), &row)? else { return Ok(None) };
        restored.is_archived.store(true, Relaxed);
        let mut roster = self.roster.write().unwrap();
        let Some(row) = roster.row_mut(id) else { return Ok(None) };
        let stream = row.stream.upgrade().unwrap_or_else(|| restored.into());
        row.stream = Arc::downgrade(&stream);
        drop(roster);
        self.keep_at_hand(&stream);
        Ok(Some(stream))
    }

    /// A process's summary. For an archived process this reads only the checkpoint's head, unless that is damaged.
    pub(crate) fn summary(&self, key: Key, row: &Row) -> Result<Option<Process>> {
        let head = if row.stream.strong_count() == 0 {
            CheckpointFolder::Ended.head(self.store_of(key), &row.id)?
        } else {
            None
        };
        match head {
            Some(head) => Ok(Some(head.into_summary())),
            None => Ok(self.stream(&row.id)?.map(|stream| stream.summary())),
        }
    }

    /// Fires after any entry is applied.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Drops cached streams and idle symbolizers, writes the catalogue, and touches the lock to show that the writer is
    /// alive.
    pub(crate) fn tidy(&self) {
        self.at_hand.lock().unwrap().clear();
        self.symbolizers.drop_idle();
        self.store.catalogue.write();
        // A `Weak` keeps the allocation of a dropped `Stream`, so replace it.
        for row in self.roster.write().unwrap().rows.values_mut().filter(|row| row.stream.strong_count() == 0) {
            row.stream = Weak::new();
        }
        self.store.lock().inspect(|lock| lock.touch());
    }

    fn keep_at_hand(&self, stream: &Arc<Stream>) {
        syclscope_ledger::window::push(&mut self.at_hand.lock().unwrap(), CACHED_ENDED_PROCESSES, stream.clone());
    }

    fn store_of(&self, (part, _): Key) -> &Arc<Store> {
        self.parts.get(part as usize).unwrap_or(&self.store)
    }
}
