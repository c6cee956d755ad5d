//! Where each stream's entries lie in the log files that are complete. All use of sled is here.
//!
//! The catalogue holds nothing that the log files do not. So it is never synced, its failures are ignored, and a
//! missing index is rebuilt by reading the log file again.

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
    /// Opened on first use, so that a short run never pays for opening it.
    database: OnceLock<Option<sled::Db>>,
    unwritten: Mutex<HashMap<u64, Indexed>>,
}

/// A log file's length and its index. The length detects a stale index of another file with the same number.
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
        // A reader ignores the length. The last log file may still grow, but a reader asks only for the entries that
        // existed when it opened the store.
        let fits = |indexed| indexed == length || self.directory.is_none();
        let of_stream =
            |(indexed, index): &Indexed| fits(*indexed).then(|| index.get(stream_id).cloned().unwrap_or_default());
        let unwritten = self.unwritten.lock().unwrap().get(&log_file).and_then(of_stream);
        unwritten
            .or_else(|| of_stream(&rmp_serde::from_slice(&self.database()?.get(log_file.to_be_bytes()).ok()??).ok()?))
    }

    /// Writes the pending indexes to sled. Each thread that writes to sled retains some replaced data in memory, so
    /// only one thread calls this, and each log file has a single key.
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
