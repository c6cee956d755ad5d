//! Live bytes over time, for each selection of memory that can be asked about.
//!
//! Selections that cover the same accounts share a track, so a process with one kind of memory on one device updates
//! only one. As in [`super::peaks`], a level counts as a peak only once a free lowers the live bytes from it.

use super::accounts::{Account, Change};
use super::peaks::When;
use super::selection::Selection;
use super::timeline::Timeline;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How much was live, and when.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Level {
    pub bytes: u64,
    pub reached: When,
    /// The sequence number of the record that ended this level.
    pub sequence: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Track {
    pub live_bytes: u64,
    pub timeline: Timeline,
    risen_at: When,
    /// The highest levels that have ended: in the whole run, in the current stretch, and since the latest mark.
    pub peak: Level,
    pub(crate) in_stretch: Level,
    pub(crate) in_phase: Level,
    /// When live bytes fell from `peak`.
    fell_at: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracks {
    all: Vec<Track>,
    /// Each selection with the index of its track in `all`.
    selections: Vec<(Selection, usize)>,
    /// For each row of the accounts, the indexes of the tracks that count it.
    by_row: Vec<Vec<usize>>,
    /// The sequence number of the record that is being applied.
    #[serde(skip)]
    pub(crate) sequence: u64,
}

impl Level {
    /// The higher of the two, or `self` if they are equal.
    pub fn or_higher(self, later: Self) -> Self {
        if later.bytes > self.bytes { later } else { self }
    }
}

impl Track {
    /// The present level, as if the record with this sequence number ended it.
    #[inline]
    pub fn level(&self, sequence: u64) -> Level {
        Level { bytes: self.live_bytes, reached: self.risen_at, sequence }
    }

    #[inline(always)]
    fn post(&mut self, when: When, sequence: u64, since: u64, bytes: u64, change: Change) {
        let before = self.live_bytes;
        if change == Change::Free && before > self.in_stretch.bytes.min(self.in_phase.bytes) {
            self.note_fall(when.time, sequence);
        } else if change.is_rise() && bytes > 0 {
            self.risen_at = when;
        }
        self.live_bytes = change.applied_to(before, bytes);
        if change == Change::UndoAllocate {
            // Go back no further than the latest fixed peak, which must stay in the timeline.
            self.timeline.take_back(since.max(self.fell_at), bytes);
        } else {
            self.timeline.set(when.time, before, self.live_bytes);
        }
    }

    fn note_fall(&mut self, time: u64, sequence: u64) {
        let level = self.level(sequence);
        if level.bytes > self.peak.bytes {
            (self.peak, self.fell_at) = (level, time);
        }
        (self.in_stretch, self.in_phase) = (self.in_stretch.or_higher(level), self.in_phase.or_higher(level));
    }

    /// Gives the timeline a point at this time.
    fn touch(&mut self, time: u64) {
        self.timeline.set(time, self.live_bytes, self.live_bytes);
    }
}

impl Tracks {
    /// Adds the tracks for a new account, which is the last of `accounts`. A selection that includes it gets a copy of
    /// its track if it shared that with one that does not.
    pub(super) fn add_row(&mut self, accounts: &[Account]) {
        let Some(&new) = accounts.last() else { return };
        let mut copies = BTreeMap::new();
        for selection in Selection::around(new) {
            let old = self.place_of(selection);
            if old.is_none_or(|old| self.selections.iter().any(|&(other, place)| place == old && !other.has(new))) {
                let place = *copies.entry(old).or_insert_with(|| {
                    self.all.push(old.map(|old| self.all[old].clone()).unwrap_or_default());
                    self.all.len() - 1
                });
                self.selections.retain(|&(other, _)| other != selection);
                self.selections.push((selection, place));
            }
        }
        let places = |&account| Selection::around(account).into_iter().filter_map(|it| self.place_of(it)).unique();
        self.by_row = accounts.iter().map(|account| places(account).collect()).collect();
    }

    #[inline]
    fn place_of(&self, selection: Selection) -> Option<usize> {
        self.selections.iter().find(|&&(known, _)| known == selection).map(|&(_, place)| place)
    }

    /// `None` if there has been no such memory.
    #[inline]
    pub fn get(&self, selection: Selection) -> Option<&Track> {
        self.place_of(selection).map(|place| &self.all[place])
    }

    #[inline]
    pub fn live_bytes(&self, selection: Selection) -> u64 {
        self.get(selection).map_or(0, |track| track.live_bytes)
    }

    pub fn timeline(&self, selection: Selection) -> syclscope_proto::v1::GetTimelineResponse {
        self.get(selection).map_or_else(|| Timeline::default().to_response(), |track| track.timeline.to_response())
    }

    pub(crate) fn selections_by_track(&self) -> Vec<Vec<Selection>> {
        let of = |track| Vec::from_iter(self.selections.iter().filter(|it| it.1 == track).map(|it| it.0));
        (0..self.all.len()).map(of).filter(|selections| !selections.is_empty()).collect()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Selection, &Track)> {
        self.selections.iter().map(|&(selection, place)| (selection, &self.all[place]))
    }

    /// `since` is when the allocation was made.
    #[inline(always)]
    pub(super) fn post(&mut self, row: usize, when: When, since: u64, bytes: u64, change: Change) {
        for &place in &self.by_row[row] {
            self.all[place].post(when, self.sequence, since, bytes, change);
        }
    }

    pub(super) fn touch(&mut self, time: u64) {
        self.all.iter_mut().for_each(|track| track.touch(time));
    }

    pub(crate) fn begin_stretch(&mut self) {
        self.all.iter_mut().for_each(|track| track.in_stretch = Level::default());
    }

    pub(crate) fn begin_phase(&mut self) {
        self.all.iter_mut().for_each(|track| track.in_phase = Level::default());
    }

    /// Empties the timelines, so that a replay gets the finest intervals for what follows.
    pub fn begin_timelines(&mut self, time: u64) {
        self.all.iter_mut().for_each(|track| track.timeline = Timeline::default());
        self.touch(time);
    }

    /// Fills the tracks from a checkpoint of version 1, which has only the timeline of all memory.
    pub(crate) fn restore(&mut self, timeline: Timeline, live_bytes: impl Fn(Selection) -> u64) {
        for &(selection, place) in &self.selections {
            self.all[place].live_bytes = live_bytes(selection);
        }
        if let Some(place) = self.place_of(Selection::ALL) {
            self.all[place].timeline = timeline;
        }
    }
}
