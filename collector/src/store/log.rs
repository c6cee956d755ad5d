//! The end of the log: appending to the open log file, and moving on to the next.

use super::catalogue::Index;
use super::open_file::OpenFile;
use super::{Entry, Place, Store, frame, log_file};
use anyhow::{Context, Result};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

pub const LOG_FILE_BYTES: u64 = 32 << 20;

pub struct Tail {
    /// The open log file's number, or that of the next if none is open.
    number: u64,
    open: Option<(Arc<OpenFile>, Index)>,
    pub log_file_bytes: u64,
    /// The bytes appended since the store was opened.
    pub appended_bytes: u64,
}

impl Tail {
    pub fn new(number: u64) -> Self {
        Self { number, open: None, log_file_bytes: LOG_FILE_BYTES, appended_bytes: 0 }
    }

    /// The end of the log. Every future entry lies at or after this place.
    pub fn end(&self) -> Place {
        Place { log_file: self.number, offset: self.open.as_ref().map_or(0, |(open, _)| open.length()) }
    }

    /// Makes new entries come after `place`, even if the last log files were removed. Call this before any append.
    pub fn start_after(&mut self, place: Place) {
        self.number = self.number.max(place.log_file + u64::from(place.offset > 0));
    }

    /// `None` unless `log_file` is the open one.
    pub fn offsets(&self, log_file: u64, stream_id: &str) -> Option<Vec<u32>> {
        let (_, index) = self.open.as_ref().filter(|_| log_file == self.number)?;
        Some(index.get(stream_id).cloned().unwrap_or_default())
    }
}

impl Store {
    pub fn tail(&self) -> Result<MutexGuard<'_, Tail>> {
        Ok(self.writer.as_ref().context("the recording is open for reading only")?.tail.lock().unwrap())
    }

    /// The entry can be read at once, and outlives a kill. To outlive a power cut it needs [`Self::sync_through`].
    pub fn append(&self, entry: &Entry) -> Result<Place> {
        let frame = frame::encode(entry)?;
        let mut guard = self.tail()?;
        let tail = &mut *guard;
        if tail.end().offset >= tail.log_file_bytes {
            self.seal(tail)?;
        }
        let (open, index) = match &mut tail.open {
            Some(open) => open,
            none => {
                let created = OpenFile::create(&self.log_file_path(tail.number), frame::header(log_file::FORMAT))?;
                none.insert((created.into(), Index::default()))
            }
        };
        let place = Place { log_file: tail.number, offset: open.append(&frame)? };
        index.entry(entry.stream_id.clone()).or_default().push(place.offset as u32);
        tail.appended_bytes += frame.len() as u64;
        self.bytes.fetch_add(frame.len() as u64, Relaxed);
        Ok(place)
    }

    /// Returns once the entry at `place`, and every one before it, has reached the disk.
    pub fn sync_through(&self, place: Place) -> Result<()> {
        let tail = self.tail()?;
        let open = tail.open.as_ref().filter(|_| place.log_file == tail.number).map(|(open, _)| open.clone());
        drop(tail);
        // A sync covers whole frames, so an entry's first byte stands for all of it.
        Ok(open.map_or(Ok(()), |open| open.sync_up_to(place.offset + 1))?)
    }

    /// Ends the open log file if it is older than `age`, unless it cannot be synced.
    pub fn seal_if_older_than(&self, age: Duration) {
        if let Ok(mut tail) = self.tail()
            && tail.open.as_ref().is_some_and(|(open, _)| open.began.elapsed() > age)
        {
            let _ = self.seal(&mut tail);
        }
    }

    fn seal(&self, tail: &mut Tail) -> io::Result<()> {
        tail.open.iter().try_for_each(|(open, _)| open.sync())?;
        if let Some((open, index)) = tail.open.take() {
            self.catalogue.insert(tail.number, open.length(), index);
            tail.number += 1;
        }
        Ok(())
    }
}
