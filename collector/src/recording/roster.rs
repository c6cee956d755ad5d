//! The roster has one row for each process of a recording. An archived process has only its row in memory.

use super::Stream;
use super::checkpoint::CheckpointFolder;
use crate::serving::access::Owner;
use crate::store::snapshot::{self, Snapshot};
use crate::store::{self, Place, Store};
use anyhow::Result;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::{Arc, Weak};
use std::time::SystemTime;
use syclscope_private_files as files;
use syclscope_proto::v1::{End, Identity, Job};

const FILE: &str = "roster";

/// The number of a process's store, and the place of its first entry there. Listings are in this order.
pub type Key = (u32, Place);

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub id: Arc<str>,
    pub pid: u32,
    pub owner: Owner,
    pub job: Box<str>,
    pub start_unix_micros: u64,
    pub first: Place,
    /// The last entry in its checkpoint, or 0 before it has one.
    pub last: Place,
    #[serde(rename = "shelved")]
    pub archived: Option<Archived>,
    /// The loaded stream, if any, so that it is never loaded twice.
    #[serde(skip)]
    pub stream: Weak<Stream>,
}

/// A checkpoint in the folder of ended processes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Archived {
    pub end: End,
    pub bytes: u64,
    pub since: SystemTime,
}

#[derive(Default)]
pub struct Roster {
    pub rows: BTreeMap<Key, Row>,
    keys: HashMap<Arc<str>, Key>,
    /// The streams that are not archived.
    pub open: BTreeMap<Key, Arc<Stream>>,
    /// How many archived processes ended in each way, so that a scrape of the metrics need not count them.
    pub ends: BTreeMap<End, u64>,
}

impl Row {
    pub fn new(identity: &Identity, first: Place) -> Self {
        Self {
            id: identity.stream_id.as_str().into(),
            pid: identity.pid,
            owner: Owner::of(identity),
            job: Job::of(identity).unwrap_or_default().id.into(),
            start_unix_micros: identity.start_unix_micros,
            first,
            last: Place::default(),
            archived: None,
            stream: Weak::new(),
        }
    }
}

impl Roster {
    pub fn key_of(&self, id: &str) -> Option<Key> {
        self.keys.get(id).copied()
    }

    pub fn row_mut(&mut self, id: &str) -> Option<&mut Row> {
        self.rows.get_mut(self.keys.get(id)?)
    }

    /// A process that is in two stores, as after a copy, counts once.
    pub fn insert(&mut self, part: u32, row: Row) -> Key {
        let key = *self.keys.entry(row.id.clone()).or_insert((part, row.first));
        if let Entry::Vacant(place) = self.rows.entry(key) {
            let archived = row.archived;
            place.insert(Row { archived: None, ..row });
            self.set_archived(key, archived);
        }
        key
    }

    /// Adds the stream if it is new, and keeps it in memory.
    pub fn hold(&mut self, part: u32, stream: &Arc<Stream>) {
        let key = self.insert(part, Row::new(&stream.identity, stream.first));
        self.rows.entry(key).and_modify(|row| row.stream = Arc::downgrade(stream));
        self.set_archived(key, None);
        self.open.insert(key, stream.clone());
    }

    pub fn archive(&mut self, id: &str, archived: Archived) {
        if let Some(key) = self.key_of(id) {
            self.set_archived(key, Some(archived));
            self.open.remove(&key);
        }
    }

    pub fn remove(&mut self, id: &str) {
        if let Some(key) = self.keys.remove(id) {
            self.set_archived(key, None);
            self.rows.remove(&key);
        }
    }

    fn set_archived(&mut self, key: Key, archived: Option<Archived>) {
        let Some(row) = self.rows.get_mut(&key) else { return };
        if let Some(before) = std::mem::replace(&mut row.archived, archived) {
            self.ends.entry(before.end).and_modify(|count| *count -= 1);
        }
        archived.inspect(|now| *self.ends.entry(now.end).or_default() += 1);
    }
}

/// Stores the rows, with the place before which their checkpoints hold every entry. Returns the file's size.
pub fn save(store: &Store, position: Place, rows: &[Row], durable: bool) -> Result<u64> {
    let encoded = snapshot::encode(&position, &rows)?;
    files::replace(&store.directory.join(FILE), &encoded, durable)?;
    Ok(encoded.len() as u64)
}

/// Loads what [`save`] stored. If the file is missing or damaged, rebuilds the rows from the checkpoints and returns
/// the start of the log, so that all of the log is read.
pub fn load(store: &Store) -> Result<(Place, Vec<Row>)> {
    let path = store.directory.join(FILE);
    if let Some(snapshot) = Snapshot::<Place>::open(&path)?
        && let Some(mut rows) = snapshot.body::<Vec<Row>>()
    {
        let ended = HashSet::from_iter(store::names_in(&CheckpointFolder::Ended.directory(store))?);
        // The file may list removed processes, since retention does not save the roster after each removal.
        let is_gone = |row: &Row| {
            row.archived.is_some() && !ended.contains(&*row.id) && !store.log_file_path(row.first.log_file).exists()
        };
        rows.retain(|row| store::is_stream_id(&row.id) && !is_gone(row));
        return Ok((snapshot.head, rows));
    }
    let mut rows = BTreeMap::<Place, Row>::new();
    for folder in CheckpointFolder::all(store)? {
        for id in store::names_in(&folder.directory(store))?.iter().filter(|name| store::is_stream_id(name)) {
            let Some(head) = folder.head(store, id)? else { continue };
            let row = rows.entry(head.first).or_insert_with(|| Row::new(&head.identity, head.first));
            if head.last >= row.last {
                let (bytes, since) = store::size_and_time(&folder.path(store, id));
                row.last = head.last;
                row.archived =
                    (folder == CheckpointFolder::Ended).then_some(Archived { end: head.summary.end(), bytes, since });
            }
        }
    }
    Ok((Place::default(), rows.into_values().collect()))
}
