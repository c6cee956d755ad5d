//! A recording on disk: a log of entries in log files, a catalogue that indexes them, and snapshots.
//!
//! Invariants:
//! - Every log file but the open one is synced. [`Store::sync_through`] syncs that one, for many entries at once.
//! - A [`Place`] is never used twice, and a later entry has a greater one.
//! - One process writes at a time. Readers only probe its lock, and write nothing in the directory.

mod catalogue;
mod cursor;
pub mod frame;
mod lock;
mod log;
pub mod log_file;
mod open_file;
pub mod snapshot;

pub use cursor::Cursor;
pub use lock::{is_being_written, was_cut_short};
pub use log::LOG_FILE_BYTES;
pub use log_file::{Entry, is_stream_id};

use anyhow::{Context, Result};
use catalogue::{Catalogue, Index};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::time::SystemTime;
use syclscope_private_files as files;

const LOG_DIRECTORY: &str = "segments";

/// Where an entry lies in the log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, prost::Message)]
pub struct Place {
    #[prost(uint64, tag = "1")]
    #[serde(rename = "segment")]
    pub log_file: u64,
    #[prost(uint64, tag = "2")]
    pub offset: u64,
}

impl Place {
    pub fn just_before(self) -> Self {
        Self { offset: self.offset.saturating_sub(1), ..self }
    }
}

pub struct Store {
    pub directory: PathBuf,
    pub catalogue: Catalogue,
    /// Absent for a reader.
    writer: Option<Writer>,
    /// The store's size when it was last measured, plus what has been appended since.
    pub bytes: AtomicU64,
    /// The damaged bytes of each log file. They are kept by file so that a second scan does not count them twice.
    damage: Mutex<BTreeMap<u64, usize>>,
}

struct Writer {
    lock: lock::Lock,
    tail: Mutex<log::Tail>,
}

/// The names in a directory. One that is not there has none.
pub fn names_in(directory: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        files => files?.map(|file| Ok(file?.file_name().to_string_lossy().into())).collect(),
    }
}

/// The sorted numbers of the files whose name is a number followed by `suffix`.
pub fn numbers_in(directory: &Path, suffix: &str) -> io::Result<Vec<u64>> {
    let number = |name: &String| name.strip_suffix(suffix)?.parse::<u32>().ok().map(u64::from);
    let mut numbers: Vec<_> = names_in(directory)?.iter().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// The space that a tree takes, and when a file in it was last written.
pub fn size_and_time(path: &Path) -> (u64, SystemTime) {
    let nothing = (0, SystemTime::UNIX_EPOCH);
    let Ok(status) = fs::symlink_metadata(path) else { return nothing };
    if !status.is_dir() {
        return (status.blocks() * 512, status.modified().unwrap_or_else(|_| SystemTime::now()));
    }
    let parts = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| size_and_time(&entry.path()));
    parts.fold(nothing, |(bytes, time), part| (bytes + part.0, time.max(part.1)))
}

pub fn holds_a_store(directory: &Path) -> io::Result<bool> {
    directory.join(LOG_DIRECTORY).try_exists()
}

impl Store {
    pub fn open_to_write(directory: &Path) -> Result<Self> {
        let reader = Self::open_to_read(directory);
        files::make_private(&reader.log_directory())?;
        let lock = lock::Lock::take(directory)?;
        let last = reader.log_file_numbers()?.pop();
        // A writer that was killed may not have synced its last log file. A failure here is only logged, so that a
        // collector with a failing disk can still answer queries.
        if let Some(path) = last.map(|last| reader.log_file_path(last))
            && let Err(error) = fs::File::open(&path).and_then(|file| file.sync_data())
        {
            tracing::warn!("cannot sync {}: {error}", path.display());
        }
        let tail = log::Tail::new(last.unwrap_or(0) + 1);
        let catalogue = Catalogue::in_directory(directory.join("catalogue"));
        Ok(Self { catalogue, writer: Some(Writer { lock, tail: tail.into() }), ..reader })
    }

    pub fn open_to_read(directory: &Path) -> Self {
        let catalogue = Catalogue::default();
        Self { directory: directory.into(), catalogue, writer: None, bytes: 0.into(), damage: Mutex::default() }
    }

    pub fn lock(&self) -> Option<&lock::Lock> {
        self.writer.as_ref().map(|writer| &writer.lock)
    }

    pub fn is_writable(&self) -> bool {
        self.writer.is_some()
    }

    /// Visits every intact entry from `from` on, in order. `progress` is told the fraction that is done.
    pub fn scan(
        &self,
        from: Place,
        progress: &dyn Fn(f64),
        mut visit: impl FnMut(Place, Entry) -> Result<()>,
    ) -> Result<()> {
        let mut numbers = self.log_file_numbers()?;
        numbers.retain(|&number| number >= from.log_file);
        for (done, &log_file) in numbers.iter().enumerate() {
            let start = if log_file == from.log_file { from.offset } else { 0 };
            self.scan_log_file(log_file, start, |offset, entry| {
                progress((done as f64 + offset as f64 / LOG_FILE_BYTES as f64) / numbers.len() as f64);
                visit(Place { log_file, offset }, entry)
            })?;
        }
        Ok(())
    }

    fn scan_log_file(&self, log_file: u64, from: u64, visit: impl FnMut(u64, Entry) -> Result<()>) -> Result<()> {
        let path = self.log_file_path(log_file);
        let scanned = match fs::read(&path) {
            // The writer's retention may have just removed it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            bytes => bytes.map_err(Into::into).and_then(|bytes| log_file::scan(&bytes, from as usize, visit)),
        };
        let damaged = scanned.with_context(|| path.display().to_string())?;
        let mut damage = self.damage.lock().unwrap();
        if damaged > damage.get(&log_file).copied().unwrap_or(0) {
            tracing::warn!("skipped {damaged} torn or damaged bytes of {}", path.display());
            damage.insert(log_file, damaged);
        }
        Ok(())
    }

    pub fn damaged_bytes(&self) -> u64 {
        self.damage.lock().unwrap().values().sum::<usize>() as u64
    }

    /// Where a stream's entries lie in a log file of this length.
    fn offsets(&self, log_file: u64, length: u64, stream_id: &str) -> Result<Vec<u32>> {
        let in_tail = self.tail().ok().and_then(|tail| tail.offsets(log_file, stream_id));
        if let Some(offsets) = in_tail.or_else(|| self.catalogue.offsets(log_file, length, stream_id)) {
            return Ok(offsets);
        }
        let mut index = Index::default();
        self.scan_log_file(log_file, 0, |offset, entry| {
            index.entry(entry.stream_id).or_default().push(offset.try_into()?);
            Ok(())
        })?;
        let offsets = index.get(stream_id).cloned().unwrap_or_default();
        self.catalogue.insert(log_file, length, index);
        Ok(offsets)
    }

    pub fn remove_log_file(&self, log_file: u64) -> io::Result<()> {
        fs::remove_file(self.log_file_path(log_file))?;
        self.catalogue.remove(log_file);
        Ok(())
    }

    pub fn log_file_numbers(&self) -> io::Result<Vec<u64>> {
        numbers_in(&self.log_directory(), ".seg")
    }

    pub fn log_file_path(&self, log_file: u64) -> PathBuf {
        self.log_directory().join(format!("{log_file:08}.seg"))
    }

    fn log_directory(&self) -> PathBuf {
        self.directory.join(LOG_DIRECTORY)
    }
}
