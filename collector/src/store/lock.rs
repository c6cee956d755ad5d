//! The lock that gives a recording a single writer, and tells readers whether that writer is alive.
//!
//! The writer locks the file, and keeps its host name in it until it closes the recording. On a shared file system a
//! lock may not reach other hosts, so the writer also updates the file's modification time regularly.

use anyhow::{Result, bail};
use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

const FILE: &str = "lock";
/// A writer that has not touched the file for this long is gone. This allows for hosts' differing clocks and caches.
const STALE: Duration = Duration::from_secs(120);

pub struct Lock(File);

impl Lock {
    pub fn take(directory: &Path) -> Result<Self> {
        let mut file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(directory.join(FILE))?;
        // Some shared file systems have no locks. Each `run` has a directory of its own there.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!("another syclscope is writing to it");
        }
        // A full disk must not keep a collector from answering.
        let _ = file.set_len(0).and_then(|()| file.write_all(host().as_bytes()));
        Ok(Self(file))
    }

    pub fn touch(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }

    pub fn note_closed(&self) {
        let _ = self.0.set_len(0);
    }
}

fn host() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}

pub fn is_being_written(directory: &Path) -> bool {
    let Ok(lock) = File::open(directory.join(FILE)) else { return false };
    let is_fresh = || {
        lock.metadata().and_then(|status| status.modified()).is_ok_and(|touched| touched + STALE > SystemTime::now())
    };
    let is_elsewhere = || std::io::read_to_string(&lock).is_ok_and(|writer| !writer.is_empty() && writer != host());
    matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)) || is_elsewhere() && is_fresh()
}

/// Whether the recording's writer ended without closing it, as when it was killed.
pub fn was_cut_short(directory: &Path) -> bool {
    directory.join(FILE).metadata().is_ok_and(|status| status.len() > 0) && !is_being_written(directory)
}
