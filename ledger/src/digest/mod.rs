//! A digest holds what a report needs from one stretch of records. It is built while the records arrive, so that a long
//! recording need not be replayed.
//!
//! Each part has a bounded size. A part that would outgrow it is left out, and its stretch is then replayed.

mod held;
mod largest;
mod seldom;

pub use held::{HeldLog, Level, Piece, TrackLog};
pub use largest::{LARGEST_FREES, Largest, LargestFrees, Life};
pub use seldom::SeldomEvents;

use crate::Ledger;
use crate::memory::Selection;
use held::HeldRecorder;
use largest::FreesRecorder;
use serde::{Deserialize, Serialize};
use syclscope_proto::event::{Event, Record};

#[derive(Default)]
pub struct Digest {
    pub held: Option<HeldLog>,
    pub frees: Option<LargestFrees>,
    pub events: Option<SeldomEvents>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Recorder {
    held: Option<HeldRecorder>,
    frees: Option<FreesRecorder>,
    events: Option<SeldomEvents>,
}

/// Whether the record can be a mark, a failed allocation or an event of a buffer. This quickly rules out most records.
#[inline]
fn may_be_seldom(record: Record) -> bool {
    match record.event() {
        Event::Alloc(alloc) => alloc.result != 0 || alloc.address == 0,
        Event::Mark(_) | Event::OutsideMark(_) | Event::TensorRefused(_) => true,
        Event::StorageCreate(_) | Event::StorageRetain(_) | Event::StorageRelease(_) => true,
        Event::BufferConstruct(_) | Event::ImageConstruct(_) | Event::Destruct(_) => true,
        Event::Accessor(_) | Event::Associate(_) | Event::Dissociate(_) => true,
        _ => false,
    }
}

impl Recorder {
    /// Turns on the ledger's lists of changes and frees. The recorder reads them, and a checkpoint does not store them.
    pub fn prepare(&self, ledger: &mut Ledger) {
        ledger.memory.holdings.changed.get_or_insert_default();
        if self.frees.is_some() {
            ledger.memory.departed.get_or_insert_default();
        }
    }

    #[inline]
    pub fn before(&mut self, ledger: &Ledger, record: Record) {
        if let Some(held) = &mut self.held {
            held.close_what_is_due(ledger, record);
        }
        if may_be_seldom(record)
            && let Some(outline) = ledger.outline(record)
        {
            self.held.iter_mut().for_each(|held| held.note_event(ledger, record, outline.kind));
            self.events.iter_mut().for_each(|events| events.note(ledger, record, outline));
        }
    }

    #[inline]
    pub fn after(&mut self, ledger: &mut Ledger) {
        self.held.take_if(|held| !held.follow(ledger));
        ledger.memory.holdings.changed.iter_mut().for_each(Vec::clear);
        if let Some(frees) = &mut self.frees {
            ledger.memory.departed.iter().flatten().for_each(|freed| frees.note(ledger, freed));
            ledger.memory.departed.iter_mut().for_each(Vec::clear);
        }
    }

    fn finish(self, ledger: &Ledger) -> Digest {
        let held = self.held.map(|mut held| held.take_all(ledger));
        Digest { held, frees: self.frees.map(FreesRecorder::finish), events: self.events }
    }
}

impl Ledger {
    pub fn begin_digest(&mut self) {
        let (held, events) = (Some(HeldRecorder::of_all_tracks(self)), Some(SeldomEvents::new(self)));
        self.digest = Some(Recorder { held, frees: Some(FreesRecorder::default()), events }.into());
    }

    /// The digest from `begin_digest` up to now. Recording continues.
    pub fn digest(&self) -> Option<Digest> {
        Some(self.digest.as_deref()?.clone().finish(self))
    }

    pub fn end_digest(&mut self) -> Option<Digest> {
        (self.memory.holdings.changed, self.memory.departed) = (None, None);
        Some(self.digest.take()?.finish(self))
    }

    /// For a replay: logs who holds `selection` from here on, with no limit. The caller must keep taking the log.
    pub fn begin_held_log(&mut self, selection: Selection, interval_micros: u64) {
        let held = Some(HeldRecorder::of_one(self, selection, interval_micros));
        self.digest = Some(Recorder { held, ..Recorder::default() }.into());
    }

    /// Takes what was logged since the last call. With `with_open_piece`, the open piece is closed and included.
    pub fn take_held_log(&mut self, with_open_piece: bool) -> HeldLog {
        let mut recorder = self.digest.take();
        let held = recorder.as_mut().and_then(|recorder| recorder.held.as_mut());
        let log = held.map(|held| if with_open_piece { held.take_all(self) } else { held.take_closed() });
        self.digest = recorder;
        log.unwrap_or_default()
    }
}
