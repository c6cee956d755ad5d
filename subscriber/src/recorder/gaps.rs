//! Says in the stream where events begin to be missing, and how many are.
//!
//! The first drop of each class is marked before its call goes on. So whatever depends on a dropped event comes after the
//! mark, and what lies before the mark is whole.

use super::Recorder;
use crate::guard::Notice;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Mutex, PoisonError};
use syclscope_journal::Urgency;
use syclscope_proto::event::Dropped;
use syclscope_proto::v1::LossCause;

#[derive(Default)]
pub struct Gaps {
    /// How many dropped events the stream tells of.
    told: AtomicU64,
    /// Whether the first drop is marked: of any other event, and of a use.
    is_marked: [AtomicBool; 2],
    /// One mark for all threads, since a full journal has room for few.
    marking: Mutex<()>,
    /// The latest cause of blindness that the stream tells of.
    blindness: AtomicU64,
}

impl Recorder {
    pub(super) fn count_dropped(&self, urgency: Urgency) {
        static NOTICES: [Notice; 2] = [const { Notice::new() }; 2];
        const WHAT: [&str; 2] = ["is full, so events", "is nearly full, so records of launches, copies and waits"];
        let class = usize::from(urgency == Urgency::Use);
        self.journal.count_dropped(urgency);
        let is_marked = &self.gaps.is_marked[class];
        if !is_marked.load(Acquire) {
            let _marking = self.gaps.marking.lock().unwrap_or_else(PoisonError::into_inner);
            is_marked.store(is_marked.load(Relaxed) || self.tell(self.journal.dropped()), Release);
        }
        NOTICES[class].say(format_args!(
            "the journal {} are being dropped; check that the collector is running and has disk space",
            WHAT[class]
        ));
    }

    /// Counts a record that is left out because its use was dropped.
    pub fn count_dropped_use(&self) {
        self.count_dropped(Urgency::Use);
    }

    /// Puts the count of dropped events into the stream, if it has risen.
    pub fn mark_gap(&self) {
        let dropped = self.journal.dropped();
        if dropped.total > self.gaps.told.load(Relaxed) && self.journal.make_room(Urgency::Ordinary).is_ok() {
            self.tell(dropped);
        }
    }

    /// Notes that events go unseen, so that nobody can count them. The sentence says why, and what to do.
    #[cold]
    pub fn admit_blindness(&self, cause: LossCause, sentence: &str) {
        if self.gaps.blindness.swap(cause as u64, Relaxed) != cause as u64 {
            self.tell(Dropped { blindness: cause as u64, ..self.journal.dropped() });
            self.doubt(sentence);
        }
    }

    fn tell(&self, dropped: Dropped) -> bool {
        let is_told = self.record_last(dropped);
        if is_told {
            self.gaps.told.fetch_max(dropped.total, Relaxed);
        }
        is_told
    }
}
