//! What happened between two checkpoints, in brief. It lets a question pass over the stretches that cannot matter to
//! it.

use crate::Ledger;
use crate::events::Kind;
use crate::memory::{Freed, Level, Selection};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::event::{
    Associate, BufferConstruct, Destruct, Dropped, Fact, FreeFailed, ImageConstruct, Lost, Silent, TensorRefused,
};

const MAX_RANGES: usize = 16;
/// Freed memory that is this close to a range joins it.
const NEAR_BYTES: u64 = 1 << 20;
const MAX_MARK_BYTES: usize = 32 << 10;

/// How far a ledger has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    /// The sequence number of the program's next record.
    pub sequence: u64,
    /// How many marks there have been. A mark from outside the program has no sequence number, so this is needed too.
    pub marks: u64,
    pub time: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StretchSummary {
    pub from: Position,
    pub to: Position,
    highest: Vec<(Selection, Level)>,
    /// The first and last addresses of ranges that cover all that was freed, in order.
    freed: Vec<(u64, u64)>,
    /// The id that the first buffer after it gets.
    pub next_buffer_id: u64,
    /// The size of the largest allocation that was freed.
    pub largest_bytes: u64,
    /// A bit for each kind of record that it has.
    kinds: [u64; 2],
    has_failures: bool,
    /// How many marks had each name.
    marks: BTreeMap<String, u64>,
    mark_bytes: usize,
}

impl StretchSummary {
    /// The highest level that live bytes fell from.
    pub fn highest(&self, selection: Selection) -> Level {
        self.highest.iter().find(|(known, _)| *known == selection).map(|&(_, level)| level).unwrap_or_default()
    }

    pub fn may_have_freed(&self, address: u64) -> bool {
        self.freed.iter().any(|&(first, last)| (first..=last).contains(&address))
    }

    /// `None` if it had too many names to tell.
    pub fn marks_named(&self, name: &str) -> Option<u64> {
        self.marks.get(name).copied().or((self.mark_bytes <= MAX_MARK_BYTES).then_some(0))
    }

    /// False only if the stretch has no such event. That is tracked only for the rare kinds, which are the ones worth a
    /// search.
    pub fn may_have(&self, kind: Kind) -> bool {
        let records: &[u8] = match kind {
            Kind::AllocFailed if self.has_failures => return true,
            Kind::AllocFailed => &[TensorRefused::KIND],
            Kind::FreeFailed => &[FreeFailed::KIND],
            Kind::BufferCreate | Kind::ViewCreate => &[BufferConstruct::KIND],
            Kind::ImageCreate => &[ImageConstruct::KIND],
            Kind::Associate => &[Associate::KIND],
            Kind::Destroy => &[Destruct::KIND],
            Kind::Mark => return self.from.marks != self.to.marks,
            Kind::Gap => &[Dropped::KIND, Lost::KIND, Silent::KIND],
            _ => return true,
        };
        records.iter().any(|&record| self.kinds[usize::from(record >> 6 & 1)] >> (record & 63) & 1 != 0)
    }

    #[inline]
    pub(crate) fn note_record(&mut self, kind: u8) {
        self.kinds[usize::from(kind >> 6 & 1)] |= 1 << (kind & 63);
    }

    pub(crate) fn note_failure(&mut self) {
        self.has_failures = true;
    }

    #[inline]
    pub(crate) fn note_free(&mut self, freed: &Freed) {
        self.largest_bytes = self.largest_bytes.max(freed.allocation.bytes);
        let (first, last) = (freed.address, freed.address.saturating_add(freed.allocation.bytes));
        if first != 0 && !self.freed.iter().any(|range| range.0 <= first && last <= range.1) {
            self.cover(first, last);
        }
    }

    #[cold]
    fn cover(&mut self, first: u64, last: u64) {
        let ranges = &mut self.freed;
        // The range is rounded outwards, so that most later frees are already covered.
        let new = (first & !(NEAR_BYTES - 1), last | (NEAR_BYTES - 1));
        ranges.insert(ranges.partition_point(|&range| range < new), new);
        ranges.dedup_by(|later, earlier| {
            let is_joined = later.0 <= earlier.1.saturating_add(NEAR_BYTES);
            earlier.1 = if is_joined { earlier.1.max(later.1) } else { earlier.1 };
            is_joined
        });
        let closest = (1..ranges.len()).min_by_key(|&next| ranges[next].0 - ranges[next - 1].1);
        if let Some(next) = closest.filter(|_| ranges.len() > MAX_RANGES) {
            ranges[next - 1].1 = ranges.remove(next).1;
        }
    }

    pub(crate) fn note_mark(&mut self, name: &str) {
        if let Some(count) = self.marks.get_mut(name) {
            *count += 1;
        } else if self.mark_bytes <= MAX_MARK_BYTES {
            self.mark_bytes += name.len() + size_of::<u64>();
            self.marks.insert(name.into(), 1);
        }
    }
}

impl Ledger {
    pub fn position(&self) -> Position {
        Position { sequence: self.next_sequence, marks: self.memory.accounts.marks, time: self.now }
    }

    pub fn begin_stretch(&mut self) {
        self.memory.stretch = StretchSummary { from: self.position(), ..StretchSummary::default() };
        self.memory.accounts.tracks.begin_stretch();
    }

    /// Where the current stretch began.
    pub fn stretch_start(&self) -> Position {
        self.memory.stretch.from
    }

    /// The summary of the current stretch so far.
    pub fn stretch_summary(&self) -> StretchSummary {
        let highest = self.memory.accounts.tracks.iter().map(|(selection, track)| (selection, track.in_stretch));
        let (to, next_buffer_id) = (self.position(), self.buffers.next_id());
        StretchSummary { to, next_buffer_id, highest: highest.collect(), ..self.memory.stretch.clone() }
    }
}
