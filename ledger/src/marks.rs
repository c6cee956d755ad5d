//! Marks, and the peak of the phase that each begins. A phase lasts until the next mark.
//!
//! The latest marks are kept, and the last of each name however old it is. So a loop's marks do not push out the
//! others.

use crate::memory::peaks::When;
use crate::memory::{Level, Selection, Space};
use crate::{Ledger, window};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use syclscope_proto::v1::{Mark, Phase, PhasePeak};

const WINDOW: usize = 1000;
const MAX_NAMES: usize = 1000;
/// Names with numbers in them may never end, so they leave room for the others.
const MAX_NUMBERED_NAMES: usize = 500;
const MAX_SERIES: usize = 100;
const MAX_NAME_BYTES: usize = 256;

/// The most that was live in some phases, of one device or of one kind of memory there.
///
/// Each kept mark has several, so a checkpoint stores the fields in this order, without their names.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "StoredHigh")]
struct PhaseHigh {
    selection: Selection,
    bytes: u64,
    time_micros: u64,
    /// The [`KeptMark::number`] of the mark that began the phase.
    mark_number: u64,
}

type StoredHigh = (Selection, u64, u64, u64);

impl From<PhaseHigh> for StoredHigh {
    fn from(PhaseHigh { selection, bytes, time_micros, mark_number }: PhaseHigh) -> Self {
        (selection, bytes, time_micros, mark_number)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct KeptMark {
    name: String,
    time_micros: u64,
    live_bytes: u64,
    /// Counts from 1 among all marks.
    ordinal: u64,
    /// Counts from 1 among the marks of its name. It is 0 if there was no room to count that name.
    number: u64,
    live: Vec<(Selection, u64)>,
    /// The peaks of the phase that it began. Empty until that phase ends.
    highs: Vec<PhaseHigh>,
}

/// All the marks of one name.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct NameTotals {
    count: u64,
    first_micros: u64,
    highs: Vec<PhaseHigh>,
    /// Its last mark, once that has left the window.
    retired: Option<KeptMark>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    latest: VecDeque<KeptMark>,
    tallies: IndexMap<String, NameTotals, RandomState>,
    /// Totals by pattern, for the names that `tallies` had no room for.
    series: IndexMap<String, NameTotals, RandomState>,
    has_untallied: bool,
    before_the_first: Vec<PhaseHigh>,
}

/// A mark's place among all marks, from 1, and its time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FoundMark {
    pub ordinal: u64,
    pub time: u64,
}

fn raise(highs: &mut Vec<PhaseHigh>, more: &[PhaseHigh]) {
    for &new in more {
        match highs.iter_mut().find(|known| known.selection == new.selection) {
            Some(known) if new.bytes > known.bytes => *known = new,
            Some(_) => {}
            None => highs.push(new),
        }
    }
}

impl Marks {
    /// From a checkpoint that has only the latest marks, and no phases.
    pub(crate) fn from_latest(latest: VecDeque<KeptMark>) -> Self {
        let mut marks = Self::default();
        (1..).zip(latest).for_each(|(ordinal, mark)| marks.push(KeptMark { ordinal, ..mark }));
        marks
    }

    fn end_phase(&mut self, highs: Vec<PhaseHigh>) {
        let Some(mark) = self.latest.back_mut() else { return self.before_the_first = highs };
        let tally = self.tallies.get_mut(&mark.name).or_else(|| self.series.get_mut(&Phase::pattern(&mark.name)));
        tally.into_iter().for_each(|tally| raise(&mut tally.highs, &highs));
        mark.highs = highs;
    }

    fn push(&mut self, mut mark: KeptMark) {
        let most = if mark.name.contains(|it: char| it.is_ascii_digit()) { MAX_NUMBERED_NAMES } else { MAX_NAMES };
        if !self.tallies.contains_key(&mark.name) && self.tallies.len() < most && mark.name.len() <= MAX_NAME_BYTES {
            self.tallies
                .insert(mark.name.clone(), NameTotals { first_micros: mark.time_micros, ..NameTotals::default() });
        }
        match self.tallies.get_mut(&mark.name) {
            Some(tally) => (tally.count, mark.number, tally.retired) = (tally.count + 1, tally.count + 1, None),
            None => self.count_in_series(&mark),
        }
        if let Some(oldest) = window::push(&mut self.latest, WINDOW, mark)
            && let Some(tally) = self.tallies.get_mut(&oldest.name).filter(|tally| tally.count == oldest.number)
        {
            tally.retired = Some(oldest);
        }
    }

    fn count_in_series(&mut self, mark: &KeptMark) {
        self.has_untallied = true;
        let pattern = Phase::pattern(&mark.name);
        if self.series.contains_key(&pattern) || self.series.len() < MAX_SERIES && pattern.len() <= MAX_NAME_BYTES {
            let first = NameTotals { first_micros: mark.time_micros, ..NameTotals::default() };
            self.series.entry(pattern).or_insert(first).count += 1;
        }
    }

    fn retired(&self) -> impl Iterator<Item = &KeptMark> {
        self.tallies.values().filter_map(|tally| tally.retired.as_ref())
    }

    /// How many marks have this name. `None` if there were too many names to tell.
    pub fn count(&self, name: &str) -> Option<u64> {
        self.tallies.get(name).map(|tally| tally.count).or((!self.has_untallied).then_some(0))
    }

    /// The mark with this name and number, or the last of that name without a number. `None` if it is no longer kept.
    pub fn find(&self, name: &str, number: Option<u64>) -> Option<FoundMark> {
        let mut kept = self.latest.iter().rev().chain(self.tallies.get(name).and_then(|tally| tally.retired.as_ref()));
        let mark = kept.find(|mark| mark.name == name && number.is_none_or(|number| number == mark.number))?;
        Some(FoundMark { ordinal: mark.ordinal, time: mark.time_micros })
    }

    /// The name and the number of the mark whose phase had this peak.
    pub(crate) fn before_peak(&self, selection: Selection, peak: Level) -> Option<(&str, u64)> {
        let When { time, marks } = peak.reached;
        let place = marks.checked_sub(self.latest.front()?.ordinal);
        if let Some(mark) = place.and_then(|place| self.latest.get(place as usize)) {
            return Some((&mark.name, mark.number));
        }
        let is_it = |high: &&PhaseHigh| {
            marks > 0 && (high.selection, high.bytes, high.time_micros) == (selection, peak.bytes, time)
        };
        self.tallies.iter().find_map(|(name, tally)| Some((name.as_str(), tally.highs.iter().find(is_it)?.mark_number)))
    }
}

impl Ledger {
    pub(crate) fn mark(&mut self, name: &[u8]) {
        let name = String::from_utf8_lossy(name).into_owned();
        self.marks.end_phase(self.highs_of_phase());
        self.memory.stretch.note_mark(&name);
        let accounts = &mut self.memory.accounts;
        accounts.marks += 1;
        accounts.tracks.begin_phase();
        let live =
            accounts.tracks.iter().filter(|(selection, track)| selection.space.is_some() && track.live_bytes > 0);
        self.marks.push(KeptMark {
            name,
            time_micros: self.now,
            live_bytes: accounts.total.live_bytes(),
            ordinal: accounts.marks,
            live: live.map(|(selection, track)| (selection, track.live_bytes)).collect(),
            ..KeptMark::default()
        });
    }

    /// The peaks of the current phase so far.
    fn highs_of_phase(&self) -> Vec<PhaseHigh> {
        let (began, number) = self.marks.latest.back().map_or((0, 0), |mark| (mark.time_micros, mark.number));
        let tracks = self.memory.accounts.tracks.iter().filter(|(selection, _)| selection.space.is_some());
        let levels = tracks.map(|(selection, track)| (selection, track.in_phase.or_higher(track.level(0))));
        let high = |(selection, level): (_, Level)| PhaseHigh {
            selection,
            bytes: level.bytes,
            time_micros: level.reached.time.max(began),
            mark_number: number,
        };
        levels.filter(|(_, level)| level.bytes > 0).map(high).collect()
    }

    /// The marks that are kept, and the phases by name, as far as `selection` goes.
    pub fn marks_and_phases(&self, selection: Selection) -> (Vec<Mark>, Vec<Phase>) {
        if self.marks.latest.is_empty() {
            return Default::default();
        }
        let mut marks = self.marks.clone();
        marks.end_phase(self.highs_of_phase());
        let parts = Vec::from_iter(self.by_space(selection).into_iter().zip(self.peaks_of(selection)));
        let peaks = |highs: &[PhaseHigh]| {
            Vec::from_iter(parts.iter().filter_map(|(part, peak)| {
                let &PhaseHigh { bytes, time_micros, mark_number, .. } =
                    highs.iter().find(|high| high.selection == *part)?;
                let (device, host) = (peak.device, part.space == Some(Space::Host));
                // What was live at a mark may since have turned out to be a pool's segment.
                Some(PhasePeak { device, host, bytes: bytes.min(peak.bytes), time_micros, mark_number })
            }))
        };
        let live_bytes = |mark: &KeptMark| {
            let chosen = mark.live.iter().filter(|(of, _)| parts.iter().any(|(part, _)| part == of));
            let sum = chosen.map(|&(_, bytes)| bytes).fold(0, u64::saturating_add);
            if selection == Selection::ALL { mark.live_bytes } else { sum }
        };
        let kept = marks.retired().sorted_by_key(|mark| mark.ordinal).chain(&marks.latest).map(|mark| Mark {
            name: mark.name.clone(),
            time_micros: mark.time_micros,
            live_bytes: live_bytes(mark),
            number: mark.number,
            peaks: peaks(&mark.highs),
        });
        let start = Phase { peaks: peaks(&marks.before_the_first), ..Phase::default() };
        let tallies = marks.tallies.iter().map(|it| (it, false)).chain(marks.series.iter().map(|it| (it, true)));
        let named = tallies.map(|((name, tally), series)| Phase {
            series,
            mark: name.clone(),
            count: tally.count,
            first_micros: tally.first_micros,
            peaks: peaks(&tally.highs),
        });
        (kept.collect(), [start].into_iter().chain(named).collect())
    }
}
