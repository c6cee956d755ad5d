//! Reads the journals in the spool. A journal shows that its process has ended, and holds the records not yet sent.
//!
//! Any user may put a file in the spool. So a journal belongs to the owner of the file, whatever UID it claims.

use super::{of_this_node, pod_folders};
use crate::host::container::{self, Container};
use crate::host::local_process::status_of_unconnected;
use crate::recording::{Recording, Stream};
use crate::serving::access::Owner;
use crate::serving::limits;
use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use syclscope_journal::{self as journal, Journal};
use syclscope_proto::event::Ended;
use syclscope_proto::v1::{Batch, Identity};

/// Limits the ended processes that one sweep reads, so that their ledgers are not all in memory after a long outage.
const DEAD_PER_SWEEP: usize = 256;
/// The kernel reports a process's exit status a moment after it releases the journal's lock.
const WAIT_FOR_STATUS: Duration = Duration::from_secs(1);
/// A draft file older than this was left by a process that was killed while it created its journal.
const DRAFT_AGE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Spool {
    directory: PathBuf,
    /// True for the spool of a `syclscope run`, which does not tell containers apart.
    is_private: bool,
    /// The journals that the last sweep left unfinished, and why.
    left: HashMap<PathBuf, WhyLeft>,
}

#[derive(Clone, Copy)]
enum WhyLeft {
    /// A warning was logged, and the journal is not read again.
    Unreadable,
    WaitingForStatus(Instant),
    /// All its records are in the log. The journal can be removed once the log is synced.
    TakenIn,
}

impl Spool {
    pub fn new(directory: PathBuf, is_private: bool) -> Self {
        Self { directory, is_private, left: HashMap::default() }
    }

    pub fn has_journal_of(&self, stream: &Stream) -> bool {
        self.file_of(stream).is_some()
    }

    fn file_of(&self, stream: &Stream) -> Option<File> {
        let (owner, mut known) = (Owner::of(&stream.identity).uid()?, stream.journal_folder.lock().unwrap());
        let look_in = |folder: PathBuf| {
            let (file, uid) = open(&journal::path_in(&folder, stream.id())).ok()?;
            (uid == owner).then_some((file, folder))
        };
        let (file, folder) = known.clone().map_or_else(|| self.folders().find_map(look_in), look_in)?;
        *known = Some(folder);
        Some(file)
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let of_pods = std::iter::once(&self.directory).flat_map(|spool| pod_folders::all(spool));
        std::iter::once(self.directory.clone()).chain(of_pods)
    }

    pub fn remove_folders_of_ended_pods(&self) {
        if container::sees_all_processes() {
            pod_folders::remove_unused(&self.directory);
        }
    }

    /// Takes in what a live process has written up to now, without waiting for its sender.
    pub fn catch_up(&self, recording: &Recording, stream: &Arc<Stream>) -> Result<()> {
        let journal = self.file_of(stream).and_then(|file| Journal::copy_of(&file).ok());
        journal.map_or(Ok(()), |journal| read_tail(recording, stream, &journal, false))
    }

    /// Takes in the journals of ended processes. The `last` sweep before shutdown also takes in those of live ones.
    pub fn sweep(&mut self, recording: &Recording, last: bool) {
        let mut files: Vec<_> = self.folders().flat_map(fs::read_dir).flatten().flatten().collect();
        let modified = |file: &fs::DirEntry| file.metadata().and_then(|status| status.modified()).ok();
        // Sort by time, so that processes that never connected are listed roughly in the order that they ran.
        files.sort_by_cached_key(modified);
        let (before, mut dead) = (std::mem::take(&mut self.left), 0);
        for file in files {
            let path = file.path();
            if path.extension().is_none_or(|extension| extension != journal::EXTENSION) {
                let is_old = modified(&file).is_some_and(|time| time.elapsed().is_ok_and(|age| age > DRAFT_AGE));
                if is_old && path.extension().is_some_and(|extension| extension == "draft") {
                    let _ = fs::remove_file(path);
                }
            } else if let Some(&left @ (WhyLeft::Unreadable | WhyLeft::TakenIn)) = before.get(&path) {
                self.left.insert(path, left);
            } else if dead < DEAD_PER_SWEEP || last {
                // A failure to store is counted, and the next sweep tries again.
                let left =
                    visit(recording, &path, before.get(&path).copied(), last, self.is_private).unwrap_or_default();
                dead += usize::from(matches!(left, Some(WhyLeft::TakenIn)));
                self.left.extend(left.map(|left| (path, left)));
            }
        }
    }

    /// Syncs the log, and only then removes the journals that the sweeps have taken in.
    pub fn remove_taken_in(&mut self, recording: &Recording) -> Result<()> {
        recording.sync()?;
        self.left.retain(|path, left| {
            if let WhyLeft::TakenIn = left {
                let Err(error) = fs::remove_file(path) else { return false };
                let Some(unremovable) = complain(path, anyhow!(error).context("it cannot be removed")) else {
                    return false;
                };
                *left = unremovable;
            }
            true
        });
        Ok(())
    }
}

/// Opens a regular file and returns its owner's UID too. Does not follow a symbolic link, or block on a FIFO.
fn open(path: &Path) -> io::Result<(File, u32)> {
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let status = file.metadata()?;
    if status.is_file() { Ok((file, status.uid())) } else { Err(io::Error::other("it is not a file")) }
}

fn visit(
    recording: &Recording,
    path: &Path,
    left: Option<WhyLeft>,
    last: bool,
    is_private: bool,
) -> Result<Option<WhyLeft>> {
    let unreadable = |error| Ok(complain(path, error));
    let (file, uid) = match open(path) {
        Ok(opened) => opened,
        Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => return Ok(None),
        Err(error) => return unreadable(error.into()),
    };
    let abandoned = journal::is_abandoned(&file);
    let known = path.file_stem().and_then(|id| recording.row(id.to_str()?));
    if known.is_some() && !abandoned && !last {
        return Ok(None);
    }
    // A known stream keeps its container. Avoid the look-up, which scans all of `/proc` if the container has ended.
    let needs_container = known.is_none() && !is_private;
    let (journal, claimed) = match read(&file, path) {
        Ok(read) => read,
        Err(error) => return unreadable(error),
    };
    let local = known.and_then(|(_, row)| row.stream.upgrade()?.local());
    let (status, may_get_status) = match local {
        Some(local) => (local.status().filter(|_| abandoned), local.may_get_status()),
        None if abandoned => status_of_unconnected(&claimed),
        None => (None, false),
    };
    let since = if let Some(WhyLeft::WaitingForStatus(since)) = left { since } else { Instant::now() };
    if !last && status.is_none() && may_get_status && since.elapsed() < WAIT_FOR_STATUS {
        return Ok(Some(WhyLeft::WaitingForStatus(since)));
    }

    let container = if needs_container { Container::claimed_by(&claimed) } else { Container::NONE };
    let Some(stream) = recording.find_or_add(of_this_node(claimed, uid, container))? else {
        return unreadable(anyhow!("its stream is somebody else's"));
    };
    if (abandoned || last) && !stream.ledger().is_complete_to_the_end() {
        status.map_or(Ok(()), |status| recording.note_status(&stream, status))?;
        read_tail(recording, &stream, &journal, abandoned)?;
    }
    Ok(abandoned.then_some(WhyLeft::TakenIn))
}

/// Warns of an unreadable journal, unless the journal has been removed meanwhile.
fn complain(path: &Path, error: anyhow::Error) -> Option<WhyLeft> {
    path.symlink_metadata().ok()?;
    tracing::warn!("cannot take in {path:?}: {error:#}");
    Some(WhyLeft::Unreadable)
}

fn read(file: &File, path: &Path) -> Result<(Journal, Identity)> {
    let journal = Journal::copy_of(file)?;
    let identity = journal.identity()?;
    limits::check_identity(&identity).map_err(|fault| anyhow!(fault))?;
    ensure!(path.file_stem() == Some(identity.stream_id.as_ref()), "its name is not its stream's");
    Ok((journal, identity))
}

fn read_tail(recording: &Recording, stream: &Arc<Stream>, journal: &Journal, abandoned: bool) -> Result<()> {
    let mut position = journal.acknowledged();
    loop {
        let batch = journal.next_batch(&mut position, abandoned, |_| {});
        let more = batch.packed.len() >= journal::BATCH_BYTES;
        // A malformed batch is stored without its records, so that the ledger shows a gap of the same length.
        let is_sound = limits::check_records(&batch.packed, Some(batch.count)).is_ok();
        recording.add_batch(stream, if is_sound { batch } else { Batch { packed: Vec::new(), ..batch } })?;
        if !more {
            break;
        }
    }
    // A full journal had no room to record its final count of dropped events, so add that count here.
    if abandoned && journal.dropped().total > 0 {
        recording.note(stream, journal.dropped())?;
    }
    if abandoned {
        recording.note(stream, Ended {})?;
    }
    Ok(())
}
