//! The events that a recording lacks: how many, why, and from where on.

use serde::{Deserialize, Serialize};
use syclscope_proto::event::{Dropped, Dropping, Lost};
use syclscope_proto::v1::{Loss, LossCause, LossClass};

/// The sequence number for a gap that the sender has announced, but that the stream has not reached yet.
const AHEAD: u64 = u64::MAX;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Losses {
    /// The sequence number of the first record that comes after a gap of the class `Lifetimes`.
    first_gap: Option<u64>,
    /// The same for a gap of any class.
    first_gap_in_uses: Option<u64>,
    /// The highest counts of dropped events that the stream or its sender has reported.
    dropped: Counts,
    /// The count of dropped events in the stream's latest `Dropped` record.
    dropped_so_far: u64,
    /// The counts when the collector first refused the process. Later drops, and silence, are put down to that refusal.
    dropped_before_refusal: Option<Counts>,
    /// Records that never arrived.
    lost: u64,
    /// How many of the lost records the sender knows it skipped, and how many of those were events.
    skipped: u64,
    skipped_events: u64,
    /// The [`LossCause`]s for which events went unseen.
    blindness: Vec<i32>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
struct Counts {
    lifetimes: u64,
    uses: u64,
}

impl Counts {
    fn new(total: u64, uses: u64) -> Self {
        Self { lifetimes: total.saturating_sub(uses), uses: uses.min(total) }
    }
}

impl Losses {
    /// From the counts in a checkpoint of version 1, which does not say where its gaps are.
    pub(crate) fn from_counts(dropped: u64, dropping: u64, lost: u64) -> Self {
        let mut losses = Self { dropped_so_far: dropped, ..Self::default() };
        losses.count(Counts::new(dropped.max(dropping), 0), 0);
        losses.note_lost(Lost { count: lost }, 0);
        losses
    }

    /// In all these functions, `sequence` is the number of the program's records before the current one.
    pub(crate) fn note_dropped(&mut self, dropped: Dropped, sequence: u64) {
        self.dropped_so_far = self.dropped_so_far.max(dropped.total);
        self.count(Counts::new(dropped.total, dropped.uses), sequence);
        if dropped.blindness != 0 {
            self.open_gap(LossClass::Lifetimes, sequence);
            let cause = LossCause::try_from(dropped.blindness as i32).unwrap_or_default().into();
            if !self.blindness.contains(&cause) {
                self.blindness.push(cause);
            }
        }
    }

    pub(crate) fn note_dropping(&mut self, dropping: Dropping, sequence: u64) {
        self.count(Counts::new(dropping.total, dropping.uses), if dropping.is_marked != 0 { AHEAD } else { sequence });
        if dropping.is_refused != 0 {
            self.dropped_before_refusal.get_or_insert(self.dropped);
        }
        if dropping.skipped > 0 {
            (self.skipped, self.skipped_events) = (dropping.skipped, dropping.skipped_events.min(dropping.skipped));
        }
    }

    pub(crate) fn note_lost(&mut self, lost: Lost, sequence: u64) {
        self.lost = self.lost.saturating_add(lost.count);
        if lost.count > 0 {
            self.open_gap(LossClass::Lifetimes, sequence);
        }
    }

    fn count(&mut self, Counts { lifetimes, uses }: Counts, sequence: u64) {
        self.dropped = Counts { lifetimes: self.dropped.lifetimes.max(lifetimes), uses: self.dropped.uses.max(uses) };
        if lifetimes > 0 {
            self.open_gap(LossClass::Lifetimes, sequence);
        } else if uses > 0 {
            self.open_gap(LossClass::Uses, sequence);
        }
    }

    fn open_gap(&mut self, class: LossClass, sequence: u64) {
        let open = |first: &mut Option<u64>| *first = Some(first.map_or(sequence, |first| first.min(sequence)));
        open(&mut self.first_gap_in_uses);
        if class != LossClass::Uses {
            open(&mut self.first_gap);
        }
    }

    /// How many more events this record tells of than the earlier ones did.
    pub(crate) fn newly_dropped(&self, dropped: Dropped) -> u64 {
        dropped.total.saturating_sub(self.dropped_so_far)
    }

    /// Whether events of this class may be missing before the record with this sequence number. With `u64::MAX`,
    /// whether any are. A loss of the class `Lifetimes` may include uses.
    #[inline]
    pub(crate) fn any_before(&self, class: LossClass, sequence: u64) -> bool {
        let first = if class == LossClass::Uses { self.first_gap_in_uses } else { self.first_gap };
        first.is_some_and(|first| first <= sequence)
    }

    /// Whether the note tells of the first drops of a class.
    pub fn has_new_class(&self, dropping: Dropping) -> bool {
        let told = Counts::new(dropping.total, dropping.uses);
        told.lifetimes > 0 && self.dropped.lifetimes == 0 || told.uses > 0 && self.dropped.uses == 0
    }

    /// Whether the note tells of more drops than are known.
    pub fn has_more(&self, dropping: Dropping) -> bool {
        let told = Counts::new(dropping.total, dropping.uses);
        told.lifetimes > self.dropped.lifetimes || told.uses > self.dropped.uses
    }

    pub fn was_refused(&self) -> bool {
        self.dropped_before_refusal.is_some()
    }

    pub(crate) fn list(&self, is_silent: bool) -> Vec<Loss> {
        use {LossCause::*, LossClass::*};
        let loss =
            |class: LossClass, cause: i32, events| Loss { class: class.into(), cause, events, is_upper_bound: false };
        let (all, early) = (self.dropped, self.dropped_before_refusal.unwrap_or(self.dropped));
        let not_events = if self.lost >= self.skipped { self.skipped - self.skipped_events } else { 0 };
        let mut losses = vec![
            loss(Lifetimes, JournalFull.into(), early.lifetimes),
            loss(Lifetimes, Refused.into(), all.lifetimes.saturating_sub(early.lifetimes)),
            Loss {
                is_upper_bound: self.lost != self.skipped,
                ..loss(Lifetimes, Undelivered.into(), self.lost - not_events)
            },
            loss(Uses, JournalFull.into(), early.uses),
            loss(Uses, Refused.into(), all.uses.saturating_sub(early.uses)),
        ];
        losses.retain(|loss| loss.events > 0 || loss.cause() == Undelivered && self.lost > 0);
        let silence = is_silent.then_some(if self.was_refused() { Refused } else { Silence });
        let uncounted = self.blindness.iter().copied().chain(silence.map(i32::from));
        losses.extend(uncounted.map(|cause| loss(Lifetimes, cause, 0)));
        losses
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use {LossCause::*, LossClass::*};

    fn listed(losses: &Losses, is_silent: bool) -> Vec<(LossClass, LossCause, u64)> {
        losses.list(is_silent).iter().map(|loss| (loss.class(), loss.cause(), loss.events)).collect()
    }

    #[test]
    fn each_class_is_whole_up_to_its_own_mark_though_the_count_came_earlier() {
        let mut losses = Losses::default();
        losses.note_dropping(Dropping { total: 30, uses: 20, is_marked: 1, ..Dropping::default() }, 5);
        assert!(!losses.any_before(Uses, 1000) && losses.any_before(Lifetimes, u64::MAX));
        losses.note_dropped(Dropped { total: 1, uses: 1, blindness: 0 }, 100);
        losses.note_dropped(Dropped { total: 21, uses: 20, blindness: 0 }, 200);
        assert_eq!([99, 101].map(|sequence| losses.any_before(Uses, sequence)), [false, true]);
        assert_eq!([199, 201].map(|sequence| losses.any_before(Lifetimes, sequence)), [false, true]);
        assert_eq!(listed(&losses, false), [(Lifetimes, JournalFull, 10), (Uses, JournalFull, 20)]);
    }

    #[test]
    fn drops_that_are_not_marked_may_begin_where_they_are_announced() {
        let mut losses = Losses::default();
        losses.note_dropping(Dropping { total: 3, ..Dropping::default() }, 50);
        for class in [Lifetimes, Uses] {
            assert_eq!([49, 50].map(|sequence| losses.any_before(class, sequence)), [false, true]);
        }
        assert!(Losses::from_counts(0, 3, 0).any_before(Lifetimes, 0));
        assert!(!Losses::from_counts(0, 0, 0).any_before(Uses, u64::MAX));
    }

    #[test]
    fn what_follows_a_refusal_is_put_down_to_it() {
        let mut losses = Losses::default();
        losses.note_dropped(Dropped { total: 4, ..Dropped::default() }, 1);
        losses.note_dropping(Dropping { is_refused: 1, ..Dropping::default() }, 2);
        losses.note_dropped(Dropped { total: 10, ..Dropped::default() }, 3);
        assert_eq!(
            listed(&losses, true),
            [(Lifetimes, JournalFull, 4), (Lifetimes, Refused, 6), (Lifetimes, Refused, 0)]
        );
    }

    #[test]
    fn missing_records_count_as_events_only_as_an_upper_bound() {
        let mut losses = Losses::default();
        let undelivered = |losses: &Losses| losses.list(false).pop().map(|loss| (loss.events, loss.is_upper_bound));
        losses.note_dropping(Dropping { skipped: 10, skipped_events: 6, ..Dropping::default() }, 0);
        losses.note_lost(Lost { count: 10 }, 0);
        assert_eq!(undelivered(&losses), Some((6, false)));
        losses.note_lost(Lost { count: 5 }, 40);
        assert_eq!(undelivered(&losses), Some((11, true)));
    }
}
