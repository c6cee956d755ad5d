//! The events that a recording lacks, and why.

use serde::{Deserialize, Serialize};
use syclscope_proto::event::{Dropped, Dropping, Lost};
use syclscope_proto::v1::{Loss, LossCause, LossClass};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Losses {
    dropped: u64,
    /// What the sender said of its drops, ahead of the stream.
    dropping: u64,
    lost: u64,
}

impl Losses {
    /// From the counts in a checkpoint of version 1.
    pub(crate) fn from_counts(dropped: u64, dropping: u64, lost: u64) -> Self {
        Self { dropped, dropping, lost }
    }

    pub(crate) fn note_dropped(&mut self, dropped: Dropped) {
        self.dropped = self.dropped.max(dropped.total);
    }

    pub(crate) fn note_dropping(&mut self, dropping: Dropping) {
        self.dropping = self.dropping.max(dropping.total);
    }

    pub(crate) fn note_lost(&mut self, lost: Lost) {
        self.lost = self.lost.saturating_add(lost.count);
    }

    /// How many more events this record tells of than the earlier ones did.
    pub(crate) fn newly_dropped(&self, dropped: Dropped) -> u64 {
        dropped.total.saturating_sub(self.dropped)
    }

    /// Whether events of this class may be missing before the record with this sequence number.
    #[inline]
    pub(crate) fn any_before(&self, _class: LossClass, _sequence: u64) -> bool {
        self.has_dropped() || self.lost > 0
    }

    pub fn has_dropped(&self) -> bool {
        self.dropped.max(self.dropping) > 0
    }

    pub(crate) fn list(&self, is_silent: bool) -> Vec<Loss> {
        let loss = |cause: LossCause, events| Loss { class: LossClass::Lifetimes.into(), cause: cause.into(), events };
        let counted = [(LossCause::JournalFull, self.dropped.max(self.dropping)), (LossCause::Undelivered, self.lost)];
        let counted = counted.into_iter().filter(|&(_, events)| events > 0).map(|(cause, events)| loss(cause, events));
        counted.chain(is_silent.then(|| loss(LossCause::Silence, 0))).collect()
    }
}
