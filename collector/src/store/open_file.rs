//! The log file that is being appended to, and how much of it has reached the disk.
//!
//! After a failed sync the kernel may drop what it could not write, and it reports that only once. So the bytes that
//! are not synced yet are kept here too, and are written again before the next attempt.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

/// Above this, an append first waits for the disk.
const MAX_UNSYNCED_BYTES: usize = 4 << 20;

pub struct OpenFile {
    file: File,
    pub began: Instant,
    /// Held during a sync, so that the threads that wait for it share the next sync. Lock this before `contents`.
    syncing: Mutex<()>,
    contents: Mutex<Contents>,
}

struct Contents {
    synced_bytes: u64,
    /// The bytes that follow the first `synced_bytes` of the file.
    unsynced: Vec<u8>,
    /// Whether the kernel may have dropped some of `unsynced`.
    has_failed: bool,
}

impl Contents {
    fn length(&self) -> u64 {
        self.synced_bytes + self.unsynced.len() as u64
    }
}

impl OpenFile {
    /// Creates the file and syncs its directory, so that no later writer reuses the file's number after a crash.
    pub fn create(path: &Path, header: Vec<u8>) -> io::Result<Self> {
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let begun = file.write_all_at(&header, 0).and_then(|()| File::open(path.parent().unwrap_or(path))?.sync_all());
        begun.inspect_err(|_| drop(fs::remove_file(path)))?;
        let contents = Contents { synced_bytes: 0, unsynced: header, has_failed: false };
        Ok(Self { file, began: Instant::now(), syncing: Mutex::default(), contents: contents.into() })
    }

    pub fn length(&self) -> u64 {
        self.contents.lock().unwrap().length()
    }

    /// Returns the frame's offset.
    pub fn append(&self, frame: &[u8]) -> io::Result<u64> {
        let contents = self.contents.lock().unwrap();
        let must_sync = contents.has_failed || contents.unsynced.len() > MAX_UNSYNCED_BYTES;
        drop(contents);
        if must_sync {
            self.sync()?;
        }
        let mut contents = self.contents.lock().unwrap();
        let offset = contents.length();
        if let Err(error) = self.file.write_all_at(frame, offset) {
            // Cut off a partly written frame. If that fails, the next append overwrites it.
            let _ = self.file.set_len(offset);
            // On NFS, the error may be that of an earlier write.
            contents.has_failed = true;
            return Err(error);
        }
        contents.unsynced.extend_from_slice(frame);
        Ok(offset)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.sync_up_to(self.length())
    }

    /// Does nothing if the first `length` bytes are on the disk already.
    pub fn sync_up_to(&self, length: u64) -> io::Result<()> {
        // Check before taking `syncing`, to avoid waiting for another thread's sync.
        if self.contents.lock().unwrap().synced_bytes >= length {
            return Ok(());
        }
        let _turn = self.syncing.lock().unwrap();
        let mut contents = self.contents.lock().unwrap();
        while contents.synced_bytes < length.min(contents.length()) {
            if contents.has_failed {
                self.file.write_all_at(&contents.unsynced, contents.synced_bytes)?;
                contents.has_failed = false;
            }
            let covered = contents.unsynced.len();
            drop(contents);
            let synced = self.file.sync_data();
            contents = self.contents.lock().unwrap();
            synced.inspect_err(|_| contents.has_failed = true)?;
            // The kernel may have reported this sync's error to an append that failed meanwhile. If so, sync again.
            if !contents.has_failed {
                contents.unsynced = contents.unsynced.split_off(covered);
                contents.synced_bytes += covered as u64;
            }
        }
        Ok(())
    }
}
