//! The node-local directory of a `run`, which has its socket and its programs' journals.
//!
//! If the `run` is killed, or the disk is full, the journals stay. The directory names its recording, and the user's next
//! command on this node takes them in.

mod lasting_directory;

use anyhow::Result;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use syclscope_collector::Recording;
use syclscope_endpoint::{self as endpoint, Endpoint};

const PREFIX: &str = "run-";
const RECORDING_LINK: &str = "recording";

pub struct Sockets {
    directory: tempfile::TempDir,
    _lock: File,
}

impl Sockets {
    pub fn new() -> Result<Self> {
        // Another user can take the name of the usual place, though not get anything out of it.
        let usual = endpoint::user_directory().unwrap_or_else(|_| "/tmp".into());
        let parent = lasting_directory::in_place_of(&usual).unwrap_or(usual);
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let lock = File::open(&directory)?;
        lock.lock()?;
        Ok(Self { directory, _lock: lock })
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint::socket_in(self.directory.path())
    }

    pub fn name_recording(&self, recording: &Path) -> Result<()> {
        Ok(std::os::unix::fs::symlink(std::path::absolute(recording)?, self.directory.path().join(RECORDING_LINK))?)
    }

    /// Leaves the journals for a later command.
    pub fn keep(self) {
        let _ = self.directory.keep();
    }
}

/// Those of the user's runs on this node, oldest first.
pub fn directories() -> Vec<PathBuf> {
    let parents = endpoint::user_directory().into_iter().chain(lasting_directory::existing());
    let mut runs: Vec<_> = parents.flat_map(fs::read_dir).flatten().flatten().collect();
    runs.retain(|run| run.file_name().to_string_lossy().starts_with(PREFIX));
    runs.sort_by_cached_key(|run| run.metadata().and_then(|status| status.modified()).ok());
    runs.iter().map(fs::DirEntry::path).collect()
}

/// Completes the recordings of the runs that were killed.
pub fn recover_killed_runs() {
    for directory in directories() {
        // The link is made under the lock, so one that is there and unlocked is a dead run's.
        let Ok(recording) = fs::read_link(directory.join(RECORDING_LINK)) else { continue };
        let Some(_lock) = File::open(&directory).ok().filter(|lock| lock.try_lock().is_ok()) else { continue };
        let endpoint = Endpoint::socket_in(&directory);
        if recording.exists() {
            let Ok(recording) = Recording::open(&recording, None) else { continue };
            syclscope_collector::recover(&recording, &endpoint);
            recording.close();
            // A journal that is left is of a program that still runs, or found no room.
            if endpoint.spool().is_some_and(|spool| spool.exists() && fs::remove_dir(spool).is_err()) {
                continue;
            }
        }
        let _ = fs::remove_dir_all(&directory);
    }
}
