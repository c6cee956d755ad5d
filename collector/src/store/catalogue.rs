//! Where each stream's entries lie in the log files that are complete. All use of sled is here.
//!
//! It holds nothing that the log files do not. So it is never synced, its failures are no errors, and what it lacks is
//! found by reading the log file again.

use foldhash::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

const CACHE_BYTES: u64 = 2 << 20;
const FLUSH_MILLIS: u64 = 10_000;

/// The offsets in one log file, by stream.
pub type Index = HashMap<String, Vec<u32>>;

#[derive(Default)]
pub struct Catalogue {
    /// Absent for a reader, who may have no write access to the recording.
    directory: Option<PathBuf>,
    /// Opened at its first use, which a short run never comes to.
    database: OnceLock<Option<sled::Db>>,
    unwritten: Mutex<HashMap<u64, Indexed>>,
}

/// With the log file's length, by which an index of some other file of that name is told.
type Indexed = (u64, Index);

impl Catalogue {
    pub fn in_directory(directory: PathBuf) -> Self {
        Self { directory: Some(directory), ..Self::default() }
    }

    pub fn insert(&self, log_file: u64, length: u64, index: Index) {
        self.unwritten.lock().unwrap().insert(log_file, (length, index));
    }

    /// `None` if the log file is not in the catalogue.
    pub fn offsets(&self, log_file: u64, length: u64, stream_id: &str) -> Option<Vec<u32>> {
        // A reader's last log file may still be growing, but it asks only for what was there when it began.
        let fits = |indexed| indexed == length || self.directory.is_none();
        let of_stream =
            |(indexed, index): &Indexed| fits(*indexed).then(|| index.get(stream_id).cloned().unwrap_or_default());
        let unwritten = self.unwritten.lock().unwrap().get(&log_file).and_then(of_stream);
        unwritten
            .or_else(|| of_stream(&rmp_serde::from_slice(&self.database()?.get(log_file.to_be_bytes()).ok()??).ok()?))
    }

    /// Each thread that writes to sled keeps some of what it replaced. So one thread does, with one key a log file.
    pub fn write(&self) {
        let unwritten = self.directory.as_ref().map(|_| std::mem::take(&mut *self.unwritten.lock().unwrap()));
        for (log_file, indexed) in unwritten.into_iter().flatten() {
            if let (Some(database), Ok(encoded)) = (self.database(), rmp_serde::to_vec(&indexed)) {
                let _ = database.insert(log_file.to_be_bytes(), encoded);
            }
        }
    }

    pub fn remove(&self, log_file: u64) {
        self.unwritten.lock().unwrap().remove(&log_file);
        self.database().map(|database| database.remove(log_file.to_be_bytes()));
    }

    fn database(&self) -> Option<&sled::Db> {
        let directory = self.directory.as_ref()?;
        let open = || {
            syclscope_private_files::make_private(directory)?;
            sled::Config::new().path(directory).cache_capacity(CACHE_BYTES).flush_every_ms(Some(FLUSH_MILLIS)).open()
        };
        let reopen = |error| {
            tracing::warn!("rebuilding the catalogue, which could not be opened: {error}");
            std::fs::remove_dir_all(directory)?;
            open()
        };
        self.database.get_or_init(|| open().or_else(reopen).ok()).as_ref()
    }
}
