//! Checkpoints: a stream's ledger stored on disk, so that it can be loaded without replaying the events.
//!
//! A running process has a checkpoint in the folder of each log file that it wrote to. A restart loads the latest one.
//! A replay begins at the earliest one once retention has removed the first events. An ended process has a checkpoint
//! in the folder `ended`, which is kept longer than its events.

use super::Stream;
use super::roster::Row;
use crate::store::snapshot::{self, Snapshot};
use crate::store::{self, Cursor, Place, Store};
use anyhow::Result;
use std::cmp::Reverse;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use syclscope_ledger::{Ledger, format1};
use syclscope_private_files as files;
use syclscope_proto::v1::{Identity, Job, Process};

const DIRECTORY: &str = "checkpoints";

#[derive(Clone, Copy, PartialEq)]
pub enum CheckpointFolder {
    /// The checkpoints that were made while this log file was open.
    LogFile(u64),
    Ended,
}

/// A stream's latest checkpoint.
#[derive(Clone, Copy, Default)]
pub struct Saved {
    pub last: Place,
    pub folder: Option<CheckpointFolder>,
}

#[derive(Clone, prost::Message)]
pub struct Head {
    #[prost(message, required, tag = "1")]
    pub identity: Identity,
    #[prost(message, required, tag = "2")]
    pub first: Place,
    /// The last entry that the ledger has.
    #[prost(message, required, tag = "3")]
    pub last: Place,
    #[prost(message, required, tag = "4")]
    pub summary: Process,
}

impl Head {
    pub fn into_summary(mut self) -> Process {
        if self.summary.peaks.is_empty() {
            format1::upgrade_summary(&mut self.summary);
        }
        // Checkpoints from older releases may lack the node or the job, so derive both from the identity.
        Process { node: self.identity.node_or_host().into(), job: Job::of(&self.identity), ..self.summary }
    }
}

/// A checkpoint of version 1 lacks the holders of each device's peak. So replay the events if they are still stored,
/// and use the replayed ledger if its totals match the checkpoint's.
fn upgrade(store: &Arc<Store>, head: &Head, stored: format1::Stored) -> Ledger {
    let upgraded = Ledger::from(stored);
    if !store.log_file_path(head.first.log_file).exists() {
        return upgraded;
    }
    let (mut replayed, mut cursor) =
        (Ledger::default(), Cursor::new(store, &head.identity.stream_id, head.first.just_before()));
    while let Ok(Some((_, entry))) = cursor.next(head.last) {
        replayed.apply(entry.records(), |_, _| {});
    }
    let counts = |ledger: &Ledger| (ledger.entries(), ledger.memory.accounts.total.totals());
    if counts(&replayed) == counts(&upgraded) { replayed } else { upgraded }
}

impl CheckpointFolder {
    /// The folders of the log files in order, and then the folder of ended processes.
    pub fn all(store: &Store) -> io::Result<Vec<Self>> {
        let numbers = store::numbers_in(&store.directory.join(DIRECTORY), "")?;
        Ok(numbers.into_iter().map(Self::LogFile).chain([Self::Ended]).collect())
    }

    pub fn directory(self, store: &Store) -> PathBuf {
        store.directory.join(DIRECTORY).join(match self {
            Self::LogFile(number) => format!("{number:08}"),
            Self::Ended => "ended".into(),
        })
    }

    pub fn path(self, store: &Store, stream_id: &str) -> PathBuf {
        self.directory(store).join(stream_id)
    }

    pub fn head(self, store: &Store, stream_id: &str) -> Result<Option<Head>> {
        let path = self.path(store, stream_id);
        let head = Snapshot::<Head>::open(&path)?.map(|snapshot| snapshot.head);
        Ok(head.filter(|head| head.identity.stream_id == stream_id))
    }

    fn load(self, store: &Arc<Store>, stream_id: &str) -> Result<Option<(Head, Ledger)>> {
        let path = self.path(store, stream_id);
        let snapshot = Snapshot::<Head>::open(&path)?.filter(|snapshot| snapshot.head.identity.stream_id == stream_id);
        Ok(snapshot.and_then(|snapshot| {
            let ledger = match snapshot.version {
                1 => upgrade(store, &snapshot.head, snapshot.body()?),
                _ => snapshot.body()?,
            };
            Some((snapshot.head, ledger))
        }))
    }
}

impl Stream {
    /// Writes a checkpoint, and returns its head and its size. The caller must hold the `intake` lock.
    pub(super) fn save(&self, folder: CheckpointFolder, durable: bool) -> Result<(Head, u64)> {
        let ledger = self.ledger();
        let summary = ledger.summary(&self.identity);
        let head = Head { identity: self.identity.clone(), first: self.first, last: self.last(), summary };
        let encoded = snapshot::encode(&head, &*ledger)?;
        drop(ledger);
        files::replace(&folder.path(&self.store, self.id()), &encoded, durable)?;
        Ok((head, encoded.len() as u64))
    }

    /// The stream as it was when `row` was written, or later. `None` if nothing is left of it.
    pub(super) fn restore(store: &Arc<Store>, row: &Row) -> Result<Option<Self>> {
        let load = |folder: CheckpointFolder| {
            let stream = |(head, ledger): (Head, _)| {
                Self::new(store, head.identity, head.first, ledger, Saved { last: head.last, folder: Some(folder) })
            };
            anyhow::Ok(folder.load(store, &row.id)?.map(stream))
        };
        let mut stream = if row.archived.is_some() { load(CheckpointFolder::Ended)? } else { None };
        if stream.is_none() {
            let mut found = Vec::new();
            for folder in CheckpointFolder::all(store)? {
                found.extend(folder.head(store, &row.id)?.map(|head| (head.last, folder)));
            }
            found.sort_by_key(|&(last, _)| Reverse(last));
            stream = found.into_iter().find_map(|(_, folder)| load(folder).transpose()).transpose()?;
        }
        // Apply any entries after the checkpoint. There are some only if a later checkpoint was damaged or lost.
        let mut cursor = Cursor::new(store, &row.id, stream.as_ref().map_or(row.first.just_before(), Self::last));
        while let Some((place, entry)) = cursor.next(row.last)? {
            match &stream {
                Some(stream) => stream.apply(place, &entry),
                None => stream = Some(Self::begin(store, place, &entry)),
            }
        }
        Ok(stream)
    }

    /// The earliest ledger from which every later entry is still stored, and the place of its last entry.
    pub(crate) fn earliest(&self) -> Result<(Ledger, Place)> {
        if self.has_its_start() {
            return Ok((Ledger::default(), self.first.just_before()));
        }
        for folder in self.folders_with_events()? {
            if let Some((head, ledger)) = folder.load(&self.store, self.id())? {
                return Ok((ledger, head.last));
            }
        }
        Ok(self.latest())
    }

    pub(crate) fn latest(&self) -> (Ledger, Place) {
        let ledger = self.ledger();
        (ledger.clone(), self.last())
    }

    /// The time of [`Self::earliest`].
    pub(crate) fn history_from_micros(&self) -> Result<u64> {
        if self.has_its_start() {
            return Ok(0);
        }
        let mut heads =
            self.folders_with_events()?.filter_map(|folder| folder.head(&self.store, self.id()).transpose());
        Ok(heads.next().transpose()?.map_or_else(|| self.ledger().now(), |head| head.summary.duration_micros))
    }

    pub(super) fn has_its_start(&self) -> bool {
        self.store.log_file_path(self.first.log_file).exists()
    }

    fn folders_with_events(&self) -> io::Result<impl DoubleEndedIterator<Item = CheckpointFolder>> {
        Ok(self.log_files()?.map(CheckpointFolder::LogFile))
    }

    /// The numbers of the remaining log files that may hold this stream's entries.
    pub(super) fn log_files(&self) -> io::Result<impl DoubleEndedIterator<Item = u64>> {
        let span = self.first.log_file..=self.last().log_file;
        Ok(self.store.log_file_numbers()?.into_iter().filter(move |number| span.contains(number)))
    }
}
