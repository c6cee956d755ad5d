//! A *bracket* is what a thread allocates between `syclscope_segment_begin` and `syclscope_segment_end`.
//!
//! An exception can skip the second call, so only that call makes the memory a pool's segment for certain. Until then
//! the memory is a provisional segment, which keeps it out of the peak. It becomes an ordinary allocation when the
//! bracket looks abandoned: the thread frees an ordinary allocation, a second passes, or the process ends. An end that
//! comes later still makes it a segment.

use super::address_map::{AddressMap, Depth};
use crate::{Ledger, Moment};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const PATIENCE_MICROS: u64 = 1_000_000;
/// Abandoned brackets pile up, so the oldest are forgotten.
const MAX_NESTING: usize = 64;
const MAX_THREADS: usize = 4096;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Bracket {
    opened: u64,
    made: Vec<Made>,
    /// When `made` reaches this length, the entries that have been freed are removed.
    prune_at: usize,
    is_abandoned: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Brackets {
    /// By thread, the innermost last.
    open: BTreeMap<u32, Vec<Bracket>>,
    /// The earliest time at which a bracket can become overdue.
    deadline: Option<u64>,
}

/// The depth and the base of an allocation, and when it was made.
type Made = (Depth, u64, Moment);

fn is_still_there(map: &AddressMap, (depth, base, made): Made) -> bool {
    let owned = map.get(depth, base).and_then(|range| range.owned());
    owned.is_some_and(|owned| (owned.since, owned.thread) == (made.time, made.thread))
}

impl Bracket {
    fn deadline(&self) -> Option<u64> {
        self.made.first().filter(|_| !self.is_abandoned).map(|(.., made)| made.time.saturating_add(PATIENCE_MICROS))
    }
}

impl Brackets {
    /// Notes a new allocation, and returns whether it is a provisional segment.
    #[inline]
    pub(super) fn note_allocation(&mut self, moment: Moment, depth: Depth, base: u64, map: &AddressMap) -> bool {
        let Some(bracket) = self.open.get_mut(&moment.thread).and_then(|nested| nested.last_mut()) else {
            return false;
        };
        if bracket.made.len() >= bracket.prune_at {
            bracket.made.retain(|&made| is_still_there(map, made));
            bracket.prune_at = 2 * bracket.made.len();
        }
        bracket.made.push((depth, base, moment));
        self.deadline = self.deadline.or(bracket.deadline());
        !bracket.is_abandoned
    }

    #[inline]
    pub(crate) fn makes_segments(&self, thread: u32) -> bool {
        self.open.get(&thread).and_then(|nested| nested.last()).is_some_and(|bracket| !bracket.is_abandoned)
    }
}

impl Ledger {
    pub(crate) fn begin_bracket(&mut self, moment: Moment) {
        if self.brackets.open.len() >= MAX_THREADS {
            let oldest =
                self.brackets.open.iter().min_by_key(|(_, nested)| nested.last().map(|bracket| bracket.opened));
            let oldest = oldest.map_or(0, |(&thread, _)| thread);
            self.abandon_brackets_of(oldest);
            self.brackets.open.remove(&oldest);
        }
        if self.brackets.open.get(&moment.thread).is_some_and(|nested| nested.len() >= MAX_NESTING) {
            self.abandon_brackets_of(moment.thread);
        }
        let nested = self.brackets.open.entry(moment.thread).or_default();
        nested.drain(..nested.len().saturating_sub(MAX_NESTING - 1));
        nested.push(Bracket { opened: moment.time, ..Bracket::default() });
    }

    pub(crate) fn end_bracket(&mut self, moment: Moment) {
        let Some(nested) = self.brackets.open.get_mut(&moment.thread) else { return };
        for made @ (depth, base, _) in nested.pop().unwrap_or_default().made {
            if is_still_there(&self.memory.map, made) {
                self.memory.make_segment(moment.time, depth, base);
            }
        }
        if nested.is_empty() {
            self.brackets.open.remove(&moment.thread);
        }
    }

    pub(crate) fn abandon_brackets_of(&mut self, thread: u32) {
        self.abandon_brackets(thread..=thread, |_| true);
    }

    pub(crate) fn abandon_all_brackets(&mut self) {
        self.abandon_brackets(.., |_| true);
    }

    #[inline]
    pub(crate) fn abandon_overdue_brackets(&mut self) {
        let now = self.now;
        if self.brackets.deadline.is_some_and(|deadline| deadline < now) {
            self.abandon_brackets(.., |bracket| bracket.deadline().is_some_and(|deadline| deadline < now));
            self.brackets.deadline = self.brackets.open.values().flatten().filter_map(Bracket::deadline).min();
        }
    }

    #[cold]
    fn abandon_brackets(&mut self, threads: impl std::ops::RangeBounds<u32>, is_due: impl Fn(&Bracket) -> bool) {
        let brackets = self.brackets.open.range_mut(threads).flat_map(|(_, nested)| nested);
        for bracket in brackets.filter(|bracket| !bracket.is_abandoned && is_due(bracket)) {
            bracket.is_abandoned = true;
            for &made @ (depth, base, _) in &bracket.made {
                if is_still_there(&self.memory.map, made) {
                    self.memory.make_ordinary(self.now, depth, base);
                }
            }
        }
    }
}
