//! Watches the journals in the spool: learns that a process has ended, and reads what it had not sent.

use crate::recording::{Recording, Stream};
use anyhow::{Result, anyhow};
use foldhash::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use syclscope_proto::event::{Dropped, Ended, Silent};
use syclscope_proto::journal::{self, Journal};

/// Five missed heartbeats.
const SILENCE: Duration = Duration::from_secs(15);

pub struct Sweeper {
    recording: Arc<Recording>,
    spool: Option<PathBuf>,
    /// Journals that were complained about once.
    reported: HashSet<PathBuf>,
    /// The streams that have not ended, among the first `seen`.
    running: Vec<Arc<Stream>>,
    seen: usize,
}

impl Sweeper {
    pub fn new(recording: Arc<Recording>, spool: Option<PathBuf>) -> Self {
        Self { recording, spool, reported: HashSet::default(), running: Vec::new(), seen: 0 }
    }

    /// With `last`, also reads the journals of live processes, which will have no other chance.
    pub fn sweep(&mut self, last: bool) {
        let files = self.spool.iter().flat_map(fs::read_dir).flatten().flatten();
        let mut journals: Vec<_> = files
            .filter(|file| file.path().extension().is_some_and(|extension| extension == journal::EXTENSION))
            .collect();
        // Processes that never connected are then listed about in the order that they ran.
        journals.sort_by_cached_key(|file| file.metadata().and_then(|status| status.modified()).ok());
        for path in journals.iter().map(fs::DirEntry::path) {
            if let Err(error) = self.visit(&path, last)
                && path.exists()
                && self.reported.insert(path.clone())
            {
                tracing::warn!("cannot take in {}: {error:#}", path.display());
            }
        }
        self.note_silent_streams();
    }

    fn visit(&self, path: &Path, last: bool) -> Result<()> {
        // Neither a link nor a FIFO may lead us astray.
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        let abandoned = journal::is_abandoned(&file);
        let known = path.file_stem().and_then(|id| self.recording.stream(id.to_str()?)).is_some();
        if known && !abandoned && !last {
            return Ok(());
        }
        let journal = Journal::copy_of(&file)?;
        let identity = journal.identity()?;
        crate::ingest::check(&identity).map_err(|fault| anyhow!(fault))?;
        let stream = self.recording.find_or_add(identity)?;
        if (abandoned || last) && !stream.ledger().is_complete_to_the_end() {
            self.read_tail(&stream, &journal, abandoned)?;
        }
        if abandoned {
            fs::remove_file(path)?;
        }
        Ok(())
    }

    fn read_tail(&self, stream: &Stream, journal: &Journal, abandoned: bool) -> Result<()> {
        let mut position = journal.acknowledged();
        loop {
            let batch = journal.next_batch(&mut position, abandoned, |_| {});
            let more = batch.packed.len() >= journal::BATCH_BYTES;
            self.recording.add_batch(stream, batch)?;
            if !more {
                break;
            }
        }
        if journal.dropped() > 0 {
            self.recording.note(stream, Dropped { total: journal.dropped() })?;
        }
        if abandoned {
            self.recording.note(stream, Ended {})?;
        }
        Ok(())
    }

    /// A process with no journal here, such as one behind TCP, shows its death only by silence.
    fn note_silent_streams(&mut self) {
        let added = self.recording.streams_from(self.seen);
        self.seen += added.len();
        self.running.extend(added);
        self.running.retain(|stream| !stream.ledger().is_complete_to_the_end());
        for stream in &self.running {
            let has_journal = || {
                self.spool.as_ref().is_some_and(|spool| journal::path_in(spool, &stream.identity.stream_id).exists())
            };
            let quiet = stream.last_heard.lock().unwrap().elapsed() > SILENCE;
            if quiet && !stream.ledger().is_silent() && !has_journal() {
                // A failure is counted, and the next sweep tries again.
                let _ = self.recording.note(stream, Silent {});
            }
        }
    }
}
