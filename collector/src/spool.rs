//! The journals in the spool: they tell that a process has ended, and hold what it had not sent.

use crate::recording::{Recording, Stream};
use anyhow::{Result, anyhow};
use foldhash::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use syclscope_proto::event::{Dropped, Ended};
use syclscope_proto::journal::{self, Journal};

#[derive(Clone)]
pub struct Spool {
    directory: PathBuf,
    /// Journals that were complained about once.
    reported: HashSet<PathBuf>,
}

impl Spool {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, reported: HashSet::default() }
    }

    pub fn has_journal_of(&self, stream: &Stream) -> bool {
        journal::path_in(&self.directory, &stream.identity.stream_id).exists()
    }

    /// Takes in what a live process has written up to now, without waiting for its sender.
    pub fn catch_up(&self, recording: &Recording, stream: &Stream) -> Result<()> {
        let journal = open(&journal::path_in(&self.directory, &stream.identity.stream_id))
            .and_then(|file| Journal::copy_of(&file));
        journal.map_or(Ok(()), |journal| read_tail(recording, stream, &journal, false))
    }

    /// With `last`, also reads the journals of live processes, which will have no other chance.
    pub fn sweep(&mut self, recording: &Recording, last: bool) {
        let files = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut journals: Vec<_> = files
            .filter(|file| file.path().extension().is_some_and(|extension| extension == journal::EXTENSION))
            .collect();
        // Processes that never connected are then listed about in the order that they ran.
        journals.sort_by_cached_key(|file| file.metadata().and_then(|status| status.modified()).ok());
        for path in journals.iter().map(fs::DirEntry::path) {
            if let Err(error) = visit(recording, &path, last)
                && path.exists()
                && self.reported.insert(path.clone())
            {
                tracing::warn!("cannot take in {}: {error:#}", path.display());
            }
        }
    }
}

/// Neither a link nor a FIFO may lead us astray.
fn open(path: &Path) -> std::io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

fn visit(recording: &Recording, path: &Path, last: bool) -> Result<()> {
    let file = open(path)?;
    let abandoned = journal::is_abandoned(&file);
    let known = path.file_stem().and_then(|id| recording.stream(id.to_str()?)).is_some();
    if known && !abandoned && !last {
        return Ok(());
    }
    let journal = Journal::copy_of(&file)?;
    let identity = journal.identity()?;
    crate::ingest::check(&identity).map_err(|fault| anyhow!(fault))?;
    let stream = recording.find_or_add(identity)?;
    if (abandoned || last) && !stream.ledger().is_complete_to_the_end() {
        read_tail(recording, &stream, &journal, abandoned)?;
    }
    if abandoned {
        fs::remove_file(path)?;
    }
    Ok(())
}

fn read_tail(recording: &Recording, stream: &Stream, journal: &Journal, abandoned: bool) -> Result<()> {
    let mut position = journal.acknowledged();
    loop {
        let batch = journal.next_batch(&mut position, abandoned, |_| {});
        let more = batch.packed.len() >= journal::BATCH_BYTES;
        recording.add_batch(stream, batch)?;
        if !more {
            break;
        }
    }
    if journal.dropped() > 0 {
        recording.note(stream, Dropped { total: journal.dropped() })?;
    }
    if abandoned {
        recording.note(stream, Ended {})?;
    }
    Ok(())
}
