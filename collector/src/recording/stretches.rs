//! The checkpoints that cut a long recording into stretches, so that any moment is a short replay away.
//!
//! Each lies in the folder of the log file that has its last entry, so retention counts it and removes it with its
//! events. They only save time: they are not synced, and where one is missing or damaged the stretch is longer. Beside
//! each lies the digest of the stretch that ends there. The first stretch has none, so a short process pays nothing.

use super::checkpoint::CheckpointFolder;
use super::{Recording, Stream};
use crate::store::snapshot::{self, Snapshot};
use crate::store::{self, Place};
use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use syclscope_ledger::digest::{Digest, HeldLog, LargestFrees, SeldomEvents};
use syclscope_ledger::events::Kind;
use syclscope_ledger::{Ledger, Position, StretchSummary};
use syclscope_private_files as files;

/// A stretch has at least this many records, which take about a tenth of a second to replay.
pub const STRETCH_RECORDS: u64 = 400_000;
/// A large ledger has longer stretches, so that its checkpoints stay small beside the events.
const LEDGER_BYTES_PER_RECORD: u64 = 32;
/// A digest is stored without field names, so increase this number whenever the types of its parts change.
const DIGEST_LAYOUT: u32 = 1;
const DIGEST_EXTENSION: &str = "digest";

#[derive(Clone, prost::Message)]
struct Head {
    /// The last entry that the ledger has.
    #[prost(message, required, tag = "1")]
    last: Place,
    /// The summary of the stretch that ends here, in MessagePack.
    #[prost(bytes = "vec", tag = "2")]
    summary: Vec<u8>,
}

/// Each part is encoded as MessagePack separately, since a query needs only one of them.
#[derive(Clone, prost::Message)]
struct StoredDigest {
    #[prost(uint32, tag = "1")]
    layout: u32,
    #[prost(bytes = "vec", tag = "2")]
    held: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    frees: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    events: Vec<u8>,
}

impl StoredDigest {
    fn of(digest: &Digest) -> Self {
        fn part(part: &impl Serialize) -> Vec<u8> {
            rmp_serde::to_vec(part).unwrap_or_default()
        }
        Self {
            layout: DIGEST_LAYOUT,
            held: part(&digest.held),
            frees: part(&digest.frees),
            events: part(&digest.events),
        }
    }
}

pub struct Stretch {
    pub from: Position,
    pub to: Position,
    /// Absent if the stored summary covers a different range, as when a checkpoint is missing.
    pub summary: Option<StretchSummary>,
    /// The place of its last entry. The last stretch has none yet.
    pub last_entry: Option<Place>,
    /// The checkpoint at `from`. The first stretch has none.
    checkpoint: Option<PathBuf>,
    /// The checkpoint at `to`. The last stretch has none, and its digest is in the stream's ledger.
    next_checkpoint: Option<PathBuf>,
}

impl Stretch {
    /// The ledger at its start, and the place of that ledger's last entry.
    pub fn start(&self) -> Result<Option<(Ledger, Place)>> {
        let snapshot = self.checkpoint.as_deref().map(Snapshot::<Head>::open).transpose()?.flatten();
        Ok(snapshot.and_then(|snapshot| Some((snapshot.body()?, snapshot.head.last))))
    }

    pub fn has_checkpoint(&self) -> bool {
        self.checkpoint.is_some()
    }

    pub fn is_last(&self) -> bool {
        self.next_checkpoint.is_none()
    }

    pub fn may_have(&self, kind: Kind) -> bool {
        self.summary.as_ref().is_none_or(|summary| summary.may_have(kind))
    }

    pub fn held(&self, stream: &Stream) -> Option<HeldLog> {
        self.part_of_digest(stream, |digest| digest.held, |stored| stored.held)
    }

    pub fn largest_frees(&self, stream: &Stream) -> Option<LargestFrees> {
        self.part_of_digest(stream, |digest| digest.frees, |stored| stored.frees)
    }

    pub fn seldom_events(&self, stream: &Stream) -> Option<SeldomEvents> {
        self.part_of_digest(stream, |digest| digest.events, |stored| stored.events)
    }

    /// The digest of the last stretch so far, from the stream's `ledger`. `None` if another stretch has begun since.
    pub fn digest_so_far(&self, ledger: &Ledger) -> Option<Digest> {
        (self.summary.is_some() && ledger.stretch_start() == self.from).then(|| ledger.digest())?
    }

    fn part_of_digest<T: DeserializeOwned>(
        &self,
        stream: &Stream,
        of_latest: fn(Digest) -> Option<T>,
        of_stored: fn(StoredDigest) -> Vec<u8>,
    ) -> Option<T> {
        let Some(checkpoint) = &self.next_checkpoint else { return of_latest(self.digest_so_far(&stream.ledger())?) };
        let path = self.summary.as_ref().map(|_| checkpoint.with_extension(DIGEST_EXTENSION))?;
        let stored = Snapshot::<StoredDigest>::open(&path).ok()??.head;
        (stored.layout == DIGEST_LAYOUT).then(|| rmp_serde::from_slice(&of_stored(stored)).ok()?)?
    }
}

impl Recording {
    /// Stores a checkpoint and a digest if the stretch is long enough. The caller must hold the stream's `intake` lock.
    pub(super) fn end_stretch_if_due(&self, stream: &Stream) {
        if !self.is_stretch_due(&stream.ledger()) {
            return;
        }
        let (digest, last) = (stream.ledger_mut().end_digest(), stream.last());
        let path = stream.stretch_directory(last.log_file).join(last.offset.to_string());
        if let Some(digest) = digest {
            self.try_to_store(
                last,
                &path.with_extension(DIGEST_EXTENSION),
                snapshot::encode(&StoredDigest::of(&digest), &()),
            );
        }
        let ledger = stream.ledger();
        let summary = rmp_serde::to_vec_named(&ledger.stretch_summary()).unwrap_or_default();
        let encoded = snapshot::encode(&Head { last, summary }, &*ledger);
        drop(ledger);
        self.try_to_store(last, &path, encoded);
        let mut ledger = stream.ledger_mut();
        ledger.begin_stretch();
        ledger.begin_digest();
    }

    /// The first stretch is short however large the ledger is, since it has no digest.
    fn is_stretch_due(&self, ledger: &Ledger) -> bool {
        let start = ledger.stretch_start().sequence;
        let for_size = if start == 0 { 0 } else { ledger.working_bytes() as u64 / LEDGER_BYTES_PER_RECORD };
        ledger.next_sequence().saturating_sub(start) >= self.stretch_records.max(for_size)
    }

    fn try_to_store(&self, last: Place, path: &Path, encoded: Result<Vec<u8>>) {
        if let Ok(encoded) = encoded
            && self.sync_through(last).is_ok()
            && files::replace(path, &encoded, false).is_ok()
        {
            self.store.bytes.fetch_add(encoded.len() as u64, Relaxed);
        }
    }
}

impl Stream {
    /// The stretches from the earliest stored event up to now. There is at least one.
    pub(crate) fn stretches(&self) -> Result<Vec<Stretch>> {
        let mut from = if self.has_its_start() { Position::default() } else { self.earliest()?.0.position() };
        let latest = self.ledger().stretch_summary();
        let (mut stretches, mut checkpoint) = (Vec::new(), None);
        let mut add = |summary: StretchSummary, end: Option<(PathBuf, Place)>, from: Position| {
            let (next_checkpoint, last_entry) = end.unzip();
            let (to, checkpoint) = (summary.to, std::mem::replace(&mut checkpoint, next_checkpoint.clone()));
            let summary = (summary.from == from).then_some(summary);
            stretches.push(Stretch { from, to, summary, last_entry, checkpoint, next_checkpoint });
            to
        };
        for log_file in self.log_files()? {
            let directory = self.stretch_directory(log_file);
            for offset in store::numbers_in(&directory, "")? {
                let path = directory.join(offset.to_string());
                let Some(head) = Snapshot::<Head>::open(&path)?.map(|snapshot| snapshot.head) else { continue };
                let summary = rmp_serde::from_slice::<StretchSummary>(&head.summary).ok();
                let is_within =
                    |it: &StretchSummary| from.sequence < it.to.sequence && it.to.sequence <= latest.to.sequence;
                if let Some(summary) = summary.filter(is_within) {
                    from = add(summary, Some((path, head.last)), from);
                }
            }
        }
        add(latest, None, from);
        Ok(stretches)
    }

    fn stretch_directory(&self, log_file: u64) -> PathBuf {
        CheckpointFolder::LogFile(log_file).directory(&self.store).join(format!("{}.past", self.id()))
    }
}
