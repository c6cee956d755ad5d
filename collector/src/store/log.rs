//! The end of the log: appending to the open log file, and moving on to the next.

use super::catalogue::Index;
use super::{Entry, Place, Store, frame, log_file};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

pub const LOG_FILE_BYTES: u64 = 32 << 20;

pub struct Tail {
    /// The open log file's number, or that of the next if none is open.
    number: u64,
    open: Option<(Arc<Open>, Index)>,
    pub log_file_bytes: u64,
    /// Since the store was opened.
    pub appended_bytes: u64,
}

struct Open {
    file: File,
    began: Instant,
    written: AtomicU64,
    /// `None` once a sync has failed. The kernel reports that once, so a later success would prove nothing.
    synced: Mutex<Option<u64>>,
}

impl Tail {
    pub fn new(number: u64) -> Self {
        Self { number, open: None, log_file_bytes: LOG_FILE_BYTES, appended_bytes: 0 }
    }

    /// No later entry lies before this.
    pub fn end(&self) -> Place {
        Place { log_file: self.number, offset: self.open.as_ref().map_or(0, |(open, _)| open.written.load(Relaxed)) }
    }

    /// Before anything is appended: keeps places rising though the last log files are gone.
    pub fn start_after(&mut self, place: Place) {
        self.number = self.number.max(place.log_file + u64::from(place.offset > 0));
    }

    /// `None` unless `log_file` is the open one.
    pub fn offsets(&self, log_file: u64, stream_id: &str) -> Option<Vec<u32>> {
        let (_, index) = self.open.as_ref().filter(|_| log_file == self.number)?;
        Some(index.get(stream_id).cloned().unwrap_or_default())
    }
}

impl Open {
    /// Streams that wait together share one trip to the disk.
    fn sync_up_to(&self, end: u64) -> Result<()> {
        let mut synced = self.synced.lock().unwrap();
        ensure!(synced.is_some(), "the disk failed to take an earlier write");
        if *synced < Some(end) {
            let written = self.written.load(Acquire);
            *synced = None;
            self.file.sync_data()?;
            *synced = Some(written);
        }
        Ok(())
    }
}

impl Store {
    pub fn tail(&self) -> Result<MutexGuard<'_, Tail>> {
        Ok(self.writer.as_ref().context("the recording is open for reading only")?.tail.lock().unwrap())
    }

    /// Returns only once the entry is synced.
    pub fn append(&self, entry: &Entry) -> Result<Place> {
        let frame = frame::encode(entry)?;
        let mut guard = self.tail()?;
        let tail = &mut *guard;
        if tail.end().offset >= tail.log_file_bytes {
            self.seal(tail);
        }
        let (open, index) = match &mut tail.open {
            Some(open) => open,
            none => none.insert((self.create_log_file(tail.number)?, Index::default())),
        };
        let place = Place { log_file: tail.number, offset: open.written.load(Relaxed) };
        // What a full disk took of it is cut off again, or else written over.
        open.file.write_all_at(&frame, place.offset).inspect_err(|_| drop(open.file.set_len(place.offset)))?;
        let end = place.offset + frame.len() as u64;
        open.written.store(end, Release);
        index.entry(entry.stream_id.clone()).or_default().push(place.offset as u32);
        tail.appended_bytes += frame.len() as u64;
        self.bytes.fetch_add(frame.len() as u64, Relaxed);
        let open = open.clone();
        drop(guard);
        open.sync_up_to(end).inspect_err(|_| self.seal_if(|log_file, _| log_file == place.log_file))?;
        Ok(place)
    }

    /// Ends the open log file, if `condition` says so of its number and its age.
    pub fn seal_if(&self, condition: impl FnOnce(u64, Duration) -> bool) {
        if let Ok(mut tail) = self.tail()
            && tail.open.as_ref().is_some_and(|(open, _)| condition(tail.number, open.began.elapsed()))
        {
            self.seal(&mut tail);
        }
    }

    fn seal(&self, tail: &mut Tail) {
        if let Some((open, index)) = tail.open.take() {
            self.catalogue.insert(tail.number, open.written.load(Relaxed), index);
            tail.number += 1;
        }
    }

    fn create_log_file(&self, number: u64) -> io::Result<Arc<Open>> {
        let (path, header) = (self.log_file_path(number), frame::header(log_file::FORMAT));
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        let begun = file.write_all_at(&header, 0).and_then(|()| File::open(self.log_directory())?.sync_all());
        begun.inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(Arc::new(Open {
            file,
            began: Instant::now(),
            written: (header.len() as u64).into(),
            synced: Some(0).into(),
        }))
    }
}
