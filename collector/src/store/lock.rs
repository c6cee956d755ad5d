//! The lock that gives a recording a single writer, and tells readers whether that writer is alive.
//!
//! The writer locks the file, and keeps its host name in it until it closes the recording. On a shared file system a
//! lock may not reach other hosts, so the writer also updates the file's modification time regularly.

use crate::host::host_name;
use anyhow::{Result, ensure};
use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

const FILE: &str = "lock";
/// A writer that has not touched the file for this long is gone. This allows for hosts' differing clocks and caches.
const STALE: Duration = Duration::from_secs(120);
/// A reader holds the lock for a moment, to see whether there is a writer. A new writer waits this long for it.
const WAIT_FOR_READERS: Duration = Duration::from_millis(200);

pub struct Lock(File);

impl Lock {
    pub fn take(directory: &Path) -> Result<Self> {
        let mut file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(directory.join(FILE))?;
        let deadline = Instant::now() + WAIT_FOR_READERS;
        // Some shared file systems have no locks. Each `run` has a directory of its own there.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            ensure!(Instant::now() < deadline, "another syclscope is writing to it");
            std::thread::sleep(Duration::from_millis(5));
        }
        // A full disk must not keep a collector from answering.
        let _ = file.set_len(0).and_then(|()| file.write_all(host_name().as_bytes()));
        Ok(Self(file))
    }

    pub fn touch(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }

    pub fn note_closed(&self) {
        let _ = self.0.set_len(0);
    }
}

pub fn is_being_written(directory: &Path) -> bool {
    let Ok(lock) = File::open(directory.join(FILE)) else { return false };
    let is_fresh = || {
        lock.metadata().and_then(|status| status.modified()).is_ok_and(|touched| touched + STALE > SystemTime::now())
    };
    let is_elsewhere =
        || std::io::read_to_string(&lock).is_ok_and(|writer| !writer.is_empty() && writer != host_name());
    matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)) || is_elsewhere() && is_fresh()
}

/// Whether the recording's writer ended without closing it, as when it was killed.
pub fn was_cut_short(directory: &Path) -> bool {
    directory.join(FILE).metadata().is_ok_and(|status| status.len() > 0) && !is_being_written(directory)
}

#[test]
fn a_writer_waits_for_a_reader_but_not_for_another_writer() {
    let directory = tempfile::tempdir().unwrap();
    let reader = File::create(directory.path().join(FILE)).unwrap();
    reader.lock_shared().unwrap();
    let writer = std::thread::scope(|scope| {
        scope.spawn(move || drop(reader));
        Lock::take(directory.path())
    });
    assert!(writer.is_ok() && Lock::take(directory.path()).is_err());
}
