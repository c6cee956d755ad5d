//! The checkpoints that cut a long recording into stretches, so that any moment is a short replay away.
//!
//! Each lies in the folder of the log file that has its last entry, so retention counts it and removes it with its
//! events. They only save time: they are not synced, and where one is missing or damaged the stretch is longer.

use super::checkpoint::CheckpointFolder;
use super::{Recording, Stream};
use crate::store::snapshot::{self, Snapshot};
use crate::store::{self, Place};
use anyhow::Result;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use syclscope_ledger::{Ledger, Position, StretchSummary};
use syclscope_private_files as files;

/// A stretch has at least this many records, which take about a tenth of a second to replay.
pub const STRETCH_RECORDS: u64 = 400_000;
/// A large ledger has longer stretches, so that its checkpoints stay small beside the events.
const LEDGER_BYTES_PER_RECORD: u64 = 32;

#[derive(Clone, prost::Message)]
struct Head {
    /// The last entry that the ledger has.
    #[prost(message, required, tag = "1")]
    last: Place,
    /// The summary of the stretch that ends here, in MessagePack.
    #[prost(bytes = "vec", tag = "2")]
    summary: Vec<u8>,
}

pub struct Stretch {
    pub from: Position,
    pub to: Position,
    /// Absent if it was not kept for just this stretch.
    pub summary: Option<StretchSummary>,
    /// The checkpoint at `from`. The first stretch has none.
    checkpoint: Option<PathBuf>,
}

impl Stretch {
    /// The ledger at its start, and the place of that ledger's last entry.
    pub fn start(&self) -> Result<Option<(Ledger, Place)>> {
        let snapshot = self.checkpoint.as_deref().map(Snapshot::<Head>::open).transpose()?.flatten();
        Ok(snapshot.and_then(|snapshot| Some((snapshot.body()?, snapshot.head.last))))
    }
}

impl Recording {
    /// The caller holds the stream's intake.
    pub(super) fn end_stretch_if_due(&self, stream: &Stream) {
        let ledger = stream.ledger();
        let least = self.stretch_records.max(ledger.working_bytes() as u64 / LEDGER_BYTES_PER_RECORD);
        if ledger.stretch_records() < least {
            return;
        }
        let (last, summary) = (stream.last(), rmp_serde::to_vec_named(&ledger.stretch_summary()).unwrap_or_default());
        let encoded = snapshot::encode(&Head { last, summary }, &*ledger);
        drop(ledger);
        let path = stream.stretch_directory(last.log_file).join(last.offset.to_string());
        if let Ok(encoded) = encoded
            && files::replace(&path, &encoded, false).is_ok()
        {
            self.store.bytes.fetch_add(encoded.len() as u64, Relaxed);
        }
        stream.begin_stretch();
    }
}

impl Stream {
    /// From as far back as retention has left it, up to now. There is at least one.
    pub(crate) fn stretches(&self) -> Result<Vec<Stretch>> {
        let mut from = if self.has_its_start() { Position::default() } else { self.earliest()?.0.position() };
        let latest = self.ledger().stretch_summary();
        let (mut stretches, mut checkpoint) = (Vec::new(), None);
        let mut add = |summary: StretchSummary, next: Option<PathBuf>, from: Position| {
            let (to, checkpoint) = (summary.to, std::mem::replace(&mut checkpoint, next));
            stretches.push(Stretch { from, to, summary: (summary.from == from).then_some(summary), checkpoint });
            to
        };
        for log_file in self.log_files()? {
            let directory = self.stretch_directory(log_file);
            for offset in store::numbers_in(&directory, "")? {
                let path = directory.join(offset.to_string());
                let head = Snapshot::<Head>::open(&path)?.map(|snapshot| snapshot.head);
                let summary = head.and_then(|head| rmp_serde::from_slice::<StretchSummary>(&head.summary).ok());
                let is_within =
                    |it: &StretchSummary| from.sequence < it.to.sequence && it.to.sequence <= latest.to.sequence;
                if let Some(summary) = summary.filter(is_within) {
                    from = add(summary, Some(path), from);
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
