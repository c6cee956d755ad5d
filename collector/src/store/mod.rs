//! A recording on disk: a log of entries in segments, and a catalogue that indexes them.
//!
//! Invariants:
//! - [`Store::append`] returns only once the entry is synced.
//! - One process writes at a time. Readers take no lock and write nothing in the directory.

mod catalogue;
mod segment;

pub use segment::Entry;

use anyhow::{Context, Result, bail};
use catalogue::{Catalogue, Place};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const SEGMENTS: &str = "segments";
const LOCK: &str = "lock";
const SEGMENT_BYTES: u64 = 32 << 20;

pub struct Store {
    segments: PathBuf,
    catalogue: Catalogue,
    /// Absent for a reader.
    writer: Option<Mutex<Writer>>,
}

struct Writer {
    _lock: File,
    /// The file, if any, is the segment `end.segment`.
    file: Option<Arc<File>>,
    end: Place,
}

pub fn is_being_written(directory: &Path) -> bool {
    File::open(directory.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

impl Store {
    pub fn open_to_write(directory: &Path) -> Result<Self> {
        let segments = directory.join(SEGMENTS);
        let make = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        make(&segments)?;
        let lock = File::create(directory.join(LOCK))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another syclscope is writing to it"),
            locked => locked?,
        }
        let catalogue = directory.join("catalogue");
        make(&catalogue)?;
        let last = numbers(&segments)?.pop().unwrap_or(0);
        let writer = Writer { _lock: lock, file: None, end: Place { segment: last, offset: 0 } };
        Ok(Self { segments, catalogue: Catalogue::open(&catalogue)?, writer: Some(writer.into()) })
    }

    pub fn open_to_read(directory: &Path) -> Result<Self> {
        let segments = directory.join(SEGMENTS);
        match fs::read_dir(&segments) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => bail!("it holds no recording"),
            readable => drop(readable?),
        }
        Ok(Self { segments, catalogue: Catalogue::temporary()?, writer: None })
    }

    pub fn is_writable(&self) -> bool {
        self.writer.is_some()
    }

    /// Visits every intact entry in order. `visit` says which of its stream's entries it was.
    pub fn replay(&self, mut visit: impl FnMut(&Entry) -> u64) -> Result<()> {
        for segment in numbers(&self.segments)? {
            let path = self.path_of(segment);
            let scan = |bytes: Vec<u8>| {
                segment::scan(&bytes, |offset, entry| {
                    self.catalogue.insert(&entry.stream_id, visit(&entry), Place { segment, offset })
                })
            };
            let damaged =
                fs::read(&path).map_err(Into::into).and_then(scan).with_context(|| path.display().to_string())?;
            if damaged > 0 {
                tracing::warn!("skipped {damaged} torn or damaged bytes of {}", path.display());
            }
        }
        Ok(())
    }

    /// Stores the `ordinal`th entry of a stream.
    pub fn append(&self, entry: &Entry, ordinal: u64) -> Result<()> {
        let frame = entry.to_frame()?;
        let mut writer = self.writer.as_ref().context("the recording is open for reading only")?.lock().unwrap();
        // Taken, so that nothing is added after a failed write.
        let file = match writer.file.take().filter(|_| writer.end.offset < SEGMENT_BYTES) {
            Some(file) => file,
            None => self.next_segment(&mut writer.end)?,
        };
        let place = writer.end;
        (&*file).write_all(&frame)?;
        writer.end.offset += frame.len() as u64;
        writer.file = Some(file.clone());
        // Unlocked, so that streams share one trip to the disk.
        drop(writer);
        file.sync_data()?;
        self.catalogue.insert(&entry.stream_id, ordinal, place)
    }

    fn next_segment(&self, end: &mut Place) -> io::Result<Arc<File>> {
        *end = Place { segment: end.segment + 1, offset: segment::HEADER_BYTES as u64 };
        let path = self.path_of(end.segment);
        let file = segment::create(&path).inspect_err(|_| drop(fs::remove_file(&path)))?;
        File::open(&self.segments)?.sync_all()?;
        Ok(file.into())
    }

    pub fn read(&self, stream_id: &str, ordinal: u64) -> Result<Entry> {
        let place = self.catalogue.get(stream_id, ordinal)?;
        segment::read_entry(&self.path_of(place.segment), place.offset)
    }

    pub fn size(&self) -> io::Result<u64> {
        fs::read_dir(&self.segments)?.map(|file| Ok(file?.metadata()?.len())).sum()
    }

    fn path_of(&self, segment: u64) -> PathBuf {
        self.segments.join(format!("{segment:08}.seg"))
    }
}

/// The numbers of the segments, in order.
fn numbers(segments: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for file in fs::read_dir(segments)? {
        numbers.extend(file?.file_name().to_str().and_then(|name| name.strip_suffix(".seg")?.parse::<u64>().ok()));
    }
    numbers.sort_unstable();
    Ok(numbers)
}
