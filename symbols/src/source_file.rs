//! An open regular file that can tell whether it has changed.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};

use std::sync::atomic::{AtomicUsize, Ordering};

/// Tells versions of a file apart. Deleting or renaming the file does not change it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    inode: (u64, u64),
    length: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            inode: (metadata.dev(), metadata.ino()),
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

pub struct SourceFile {
    file: File,
    stamp: Stamp,
    loaded_bytes: AtomicUsize,
}

impl SourceFile {
    pub fn new(file: File) -> Option<Self> {
        let stamp = Stamp::of(&file.metadata().ok().filter(Metadata::is_file)?);
        Some(Self { file, stamp, loaded_bytes: AtomicUsize::new(0) })
    }

    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    pub fn is_unchanged(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| Stamp::of(&metadata) == self.stamp)
    }

    pub fn holds(&self, offset: u64, length: u64) -> bool {
        offset.checked_add(length).is_some_and(|end| end <= self.stamp.length)
    }

    pub fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length).ok()?;
        bytes.resize(length, 0);
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }

    /// Notes memory that is held on behalf of this file.
    pub fn charge(&self, bytes: usize) {
        self.loaded_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn loaded_bytes(&self) -> usize {
        self.loaded_bytes.load(Ordering::Relaxed)
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { source: self, position: 0 }
    }
}

/// A reader with its own position, since the descriptor's position may be shared with whoever opened the file.
pub struct Cursor<'a> {
    source: &'a SourceFile,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.source.stamp.length.checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
