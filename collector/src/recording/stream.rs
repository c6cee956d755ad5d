//! One process image: who it is, and its ledger.

use super::checkpoint::Saved;
use super::diagnosis;
use crate::host::local_process::LocalProcess;
use crate::store::{Entry, Place, Store};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Instant;
use syclscope_ledger::Ledger;
use syclscope_ledger::memory::Histograms;
use syclscope_proto::event::Fact;
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::{Identity, MemoryKind, Process, Rules};

pub struct Stream {
    pub identity: Identity,
    pub(crate) store: Arc<Store>,
    /// The places of its first entry, and of the last that the ledger has.
    pub(crate) first: Place,
    last: Mutex<Place>,
    ledger: RwLock<Ledger>,
    /// Held from writing an entry to applying it, so that readers of the ledger need not wait for the write.
    pub(super) intake: Mutex<Saved>,
    /// The checkpoint is in the folder of ended processes, and the periodic upkeep skips this stream.
    pub(super) is_archived: AtomicBool,
    pub(super) has_returned: AtomicBool,
    pub(crate) has_connected: AtomicBool,
    pub(crate) is_being_symbolised: AtomicBool,
    pub(crate) last_heard: Mutex<Instant>,
    /// Where in the spool its journal has been found.
    pub(crate) journal_folder: Mutex<Option<PathBuf>>,
    /// Set while a process on this node runs, once it has connected.
    pub(crate) local: Mutex<Option<Arc<LocalProcess>>>,
}

impl Stream {
    pub(super) fn new(store: &Arc<Store>, identity: Identity, first: Place, ledger: Ledger, saved: Saved) -> Self {
        Self {
            identity,
            store: store.clone(),
            first,
            last: saved.last.into(),
            ledger: ledger.into(),
            intake: saved.into(),
            is_archived: false.into(),
            has_returned: false.into(),
            has_connected: false.into(),
            is_being_symbolised: false.into(),
            last_heard: Instant::now().into(),
            journal_folder: None.into(),
            local: None.into(),
        }
    }

    /// Creates a stream from its first entry.
    pub(super) fn begin(store: &Arc<Store>, place: Place, entry: &Entry) -> Self {
        // Damage may have taken the entry that had the identity.
        let unknown = || Identity { remote: true, ..Identity::default() };
        let identity =
            Identity { stream_id: entry.stream_id.clone(), ..entry.identity.clone().unwrap_or_else(unknown) };
        let stream = Self::new(store, identity, place, Ledger::default(), Saved::default());
        stream.apply(place, entry);
        stream
    }

    pub(crate) fn id(&self) -> &str {
        &self.identity.stream_id
    }

    pub(crate) fn ledger(&self) -> RwLockReadGuard<'_, Ledger> {
        self.ledger.read().unwrap()
    }

    /// The place of the last entry applied. It matches the ledger for as long as the caller holds the ledger's lock.
    pub(crate) fn last(&self) -> Place {
        *self.last.lock().unwrap()
    }

    pub(crate) fn local(&self) -> Option<Arc<LocalProcess>> {
        self.local.lock().unwrap().clone()
    }

    pub(super) fn apply(&self, place: Place, entry: &Entry) {
        let mut ledger = self.ledger.write().unwrap();
        ledger.apply(entry.records(), |_, _| {});
        *self.last.lock().unwrap() = place;
    }

    pub(super) fn ledger_mut(&self) -> RwLockWriteGuard<'_, Ledger> {
        self.ledger.write().unwrap()
    }

    /// Packs each of `facts`, with `bytes`, as of now.
    pub(super) fn pack(&self, facts: &[impl Fact], bytes: &[u8]) -> Vec<u8> {
        let (mut packer, now) = (Packer::default(), self.ledger().now());
        facts.iter().for_each(|&fact| packer.push_fact(now, 0, fact, bytes));
        packer.finish()
    }

    /// Changes whenever anything is added to it.
    pub fn revision(&self) -> u64 {
        self.ledger().entries()
    }

    /// Whether nothing more will change: the process is gone and its symbols are in, or it has long been silent.
    pub fn is_settled(&self) -> bool {
        let ledger = self.ledger();
        self.is_archived.load(Relaxed)
            || ledger.is_complete_to_the_end() && ledger.sharing.pins.is_empty() && !ledger.places.needs_symbols()
    }

    /// Whether the symbols of all its stacks so far are in.
    pub fn has_symbols(&self) -> bool {
        !self.ledger().places.needs_symbols()
    }

    /// Whether the process sent more records after it had been archived for a long silence.
    pub fn has_returned(&self) -> bool {
        self.has_returned.load(Relaxed)
    }

    /// Whether the process has connected since this collector started. False if it is known only from its journal.
    pub fn has_connected(&self) -> bool {
        self.has_connected.load(Relaxed)
    }

    /// What `ListProcesses` gives.
    pub fn summary(&self) -> Process {
        self.ledger().summary(&self.identity)
    }

    /// What `GetProcess` gives.
    pub fn diagnosis(&self, rules: &Rules) -> Process {
        diagnosis::of(&self.ledger(), &self.identity, rules)
    }

    /// The histograms of each account. A kind of memory appears once for each device.
    pub fn histograms(&self) -> Vec<(MemoryKind, Histograms)> {
        let accounts = &self.ledger().memory.accounts;
        accounts.rows.iter().map(|row| (row.account.kind, row.histograms.clone())).collect()
    }
}
