//! Finds the peaks between a question's `since` and `at`.

use super::focus::{Amounts, Focused};
use super::replay::Stop;
use syclscope_ledger::memory::{Level, Selection};
use syclscope_ledger::{Ledger, Position};
use syclscope_proto::v1::Peak;
use tonic::Status;

impl Focused {
    /// The highest level of each of `selections` between `since` and `at`, and where in the records it was reached.
    pub fn peak_stops(&self, selections: &[Selection]) -> Result<Vec<(Level, Stop)>, Status> {
        self.past.read(self.at, |ledger| LevelsAtEnd::of(ledger, selections))?.peak_stops(self, selections)
    }

    /// The peak of each of `selections` between `since` and `at`. First calls `at_end` with the ledger at `at`. Then
    /// calls `complete` for each peak, with the amounts held at that peak and the ledger that they refer to.
    pub fn peaks(
        &self,
        selections: &[Selection],
        at_end: impl FnOnce(&Ledger),
        mut complete: impl FnMut(&mut Peak, &Ledger, &Amounts),
    ) -> Result<Vec<Peak>, Status> {
        let (ending, mut peaks) = self.past.read(self.at, |ledger| {
            at_end(ledger);
            let kept = selections.iter().map(|&selection| {
                let (mut peak, amounts) = self.since.is_none().then(|| ledger.kept_peak(selection))??;
                complete(&mut peak, ledger, &amounts);
                Some(peak)
            });
            (LevelsAtEnd::of(ledger, selections), Vec::from_iter(kept))
        })?;
        let has_removed_start =
            self.since.as_ref().map_or(Ok(true), |(stop, _)| self.past.has(*stop)).is_ok_and(|has| !has);
        if peaks.iter().any(Option::is_none) && (self.is_at_peak || !has_removed_start) {
            for (place, (level, stop)) in ending.peak_stops(self, selections)?.into_iter().enumerate() {
                if peaks[place].is_none() && level.bytes > 0 {
                    peaks[place] = Some(self.past.read(stop, |ledger| {
                        let (selection, live_bytes) = (selections[place], ending.levels[place].0.bytes);
                        let mut peak = Peak { live_bytes, ..ledger.peak_at(selection, level) };
                        complete(&mut peak, ledger, &self.held(ledger, selection));
                        peak
                    })?);
                }
            }
        }
        Ok(peaks.into_iter().flatten().collect())
    }
}

/// What the search for peaks needs of the ledger at `at`.
struct LevelsAtEnd {
    position: Position,
    /// For each selection: the current level, and the highest level that live bytes have fallen from so far.
    levels: Vec<(Level, Level)>,
}

impl LevelsAtEnd {
    fn of(ledger: &Ledger, selections: &[Selection]) -> Self {
        let tracks = selections.iter().map(|&selection| ledger.memory.accounts.tracks.get(selection));
        let levels =
            tracks.map(|track| track.map(|it| (it.level(ledger.next_sequence()), it.peak)).unwrap_or_default());
        Self { position: ledger.position(), levels: levels.collect() }
    }

    fn peak_stops(&self, focused: &Focused, selections: &[Selection]) -> Result<Vec<(Level, Stop)>, Status> {
        let (from, ended) = match &focused.since {
            None => (Position::default(), self.levels.iter().map(|&(_, peak)| peak).collect()),
            Some((stop, cut)) => {
                let from = Position {
                    time: cut.time,
                    ..cut.position.map_or_else(|| focused.past.read(*stop, Ledger::position), Ok)?
                };
                (from, focused.past.highest(selections, from.sequence, self.position.sequence)?)
            }
        };
        let is_still_there = || focused.past.stream.ledger().next_sequence() == self.position.sequence;
        let stops = ended.into_iter().zip(&self.levels).map(|(ended, &(live, _))| {
            let mut level = ended.or_higher(live);
            (level.reached.time, level.reached.marks) =
                (level.reached.time.max(from.time), level.reached.marks.max(from.marks));
            let is_at_end = live.bytes > ended.bytes && (focused.at != Stop::End || is_still_there());
            (level, if is_at_end { focused.at } else { Stop::Sequence(level.sequence) })
        });
        Ok(stops.collect())
    }
}
