//! Says in the stream where events begin to be missing, and how many are.
//!
//! There are two classes of events: uses, and all others. The first drop of each class is marked in the stream before
//! the program's call goes on. So whatever depends on a dropped event comes after the mark, and the stream before the
//! mark is complete.

use super::Recorder;
use crate::guard::Notice;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Mutex, PoisonError};
use syclscope_journal::Urgency;
use syclscope_proto::event::Dropped;
use syclscope_proto::v1::LossCause;

#[derive(Default)]
pub struct Gaps {
    /// The count of dropped events that was last written to the stream.
    told: AtomicU64,
    /// Whether the first drop is marked, for ordinary events (index 0) and for uses (index 1).
    is_marked: [AtomicBool; 2],
    /// Lets only one thread write the mark, since a full journal has room for few more records.
    marking: Mutex<()>,
    /// The `LossCause` that [`Recorder::admit_blindness`] last recorded.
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

    /// Records that some events never reach us, so that their number is unknown. `sentence` tells the user why, and
    /// what to do.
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
