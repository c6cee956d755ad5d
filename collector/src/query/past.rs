//! Replays to a moment in a process's past, from the nearest checkpoint.

use super::replay::{Replay, Stop};
use crate::recording::{Recording, Stream, Stretch};
use crate::serving::status::unreadable;
use std::sync::{Arc, OnceLock};
use syclscope_ledger::Ledger;
use syclscope_ledger::memory::{Level, Selection};
use syclscope_wording::time;
use tonic::Status;

pub struct Past {
    pub recording: Arc<Recording>,
    pub stream: Arc<Stream>,
    /// Loaded on first use, since most queries do not need the stretches.
    stretches: OnceLock<Result<Vec<Stretch>, Status>>,
}

/// How far [`Past::pass_over`] went.
#[derive(PartialEq)]
pub enum Passed {
    Nothing,
    /// The replay has a new ledger, from a later checkpoint.
    Some,
    /// Every remaining stretch was skipped, so nothing is left to replay. The replay itself has not moved.
    All,
}

impl Past {
    pub fn new(recording: &Arc<Recording>, stream: &Arc<Stream>) -> Self {
        Self { recording: recording.clone(), stream: stream.clone(), stretches: OnceLock::new() }
    }

    pub fn stretches(&self) -> Result<&[Stretch], Status> {
        self.stretches.get_or_init(|| self.stream.stretches().map_err(unreadable)).as_deref().map_err(Status::clone)
    }

    /// Whether the events that lead to `stop` are still stored.
    pub fn has(&self, stop: Stop) -> Result<bool, Status> {
        Ok(stop.is_reached_from(self.stretches()?[0].from))
    }

    pub fn removed(&self) -> Status {
        let from = self.stretches().map_or(0, |stretches| stretches[0].from.time);
        Status::out_of_range(format!(
            "retention has removed the events of process {} before {}; ask about a later moment",
            self.stream.identity.pid,
            time(from)
        ))
    }

    /// A replay that starts at the last checkpoint before `stop`.
    pub fn replay_towards(&self, stop: Stop) -> Result<Replay, Status> {
        if !self.has(stop)? {
            return Err(self.removed());
        }
        for stretch in self.stretches()?.iter().rev().filter(|stretch| stop.is_reached_from(stretch.from)) {
            if let Some(start) = stretch.start().map_err(unreadable)? {
                return Ok(Replay::from(&self.recording, &self.stream, start));
            }
        }
        let replay = Replay::from_start(&self.recording, &self.stream)?;
        // Retention may have removed more events since the check above.
        if stop.is_reached_from(replay.ledger.position()) { Ok(replay) } else { Err(self.removed()) }
    }

    /// A replay whose ledger is as it was at `stop`, and that can go on from there.
    pub fn replay_from(&self, stop: Stop) -> Result<Replay, Status> {
        if stop == Stop::End {
            return Ok(Replay::from_now(&self.recording, &self.stream));
        }
        let mut replay = self.replay_towards(stop)?;
        replay.advance(stop)?;
        replay.check_whole()?;
        Ok(replay)
    }

    /// The stretch that `replay` is at the start of, and all later ones. Empty if it is inside a stretch.
    pub fn stretches_from(&self, replay: &Replay) -> Result<&[Stretch], Status> {
        let (stretches, here) = (self.stretches()?, replay.ledger.position());
        let ahead = &stretches[stretches.partition_point(|stretch| stretch.from.sequence < here.sequence)..];
        Ok(if ahead.first().is_some_and(|next| next.from == here) { ahead } else { &[] })
    }

    /// Skips whole stretches, if `replay` is at the start of one. Calls `can_pass` for each stretch until it returns
    /// false, and restarts the replay at that stretch. `can_pass` always gets the ledger from before the first skip.
    pub fn pass_over(
        &self,
        replay: &mut Replay,
        mut can_pass: impl FnMut(&Stretch, &mut Ledger) -> Result<bool, Status>,
    ) -> Result<Passed, Status> {
        let (ahead, stop) = (self.stretches_from(replay)?, replay.stop);
        if ahead.is_empty() {
            return Ok(Passed::Nothing);
        }
        for (passed, stretch) in ahead.iter().enumerate() {
            let is_before_stop = if stretch.is_last() { stop == Stop::End } else { stop.is_reached_from(stretch.to) };
            if is_before_stop && can_pass(stretch, &mut replay.ledger)? {
                continue;
            } else if passed == 0 {
                return Ok(Passed::Nothing);
            }
            // Drop the old ledger first, so that two large ledgers are not in memory at once.
            replay.ledger = Ledger::default();
            *replay = self.replay_from(Stop::Sequence(stretch.from.sequence))?;
            replay.stop = stop;
            return Ok(Passed::Some);
        }
        Ok(Passed::All)
    }

    /// Calls `read` with the ledger as it was at `stop`.
    pub fn read<T>(&self, stop: Stop, read: impl FnOnce(&Ledger) -> T) -> Result<T, Status> {
        Ok(if stop == Stop::End { read(&self.stream.ledger()) } else { read(&self.replay_from(stop)?.ledger) })
    }

    /// The highest level that each of `selections` fell from, between the records with these sequences.
    pub fn highest(&self, selections: &[Selection], from: u64, to: u64) -> Result<Vec<Level>, Status> {
        let (mut highest, stretches) = (vec![Level::default(); selections.len()], self.stretches()?);
        for (place, stretch) in stretches.iter().enumerate() {
            // A running process may have added records since the last stretch was loaded.
            let end = if place + 1 == stretches.len() { to } else { stretch.to.sequence.min(to) };
            let start = stretch.from.sequence.max(from);
            let replayed;
            let summary = match &stretch.summary {
                _ if start >= end => continue,
                Some(summary) if (start, end) == (stretch.from.sequence, stretch.to.sequence) => summary,
                _ => {
                    let mut replay = self.replay_from(Stop::Sequence(start))?;
                    replay.ledger.begin_stretch();
                    replay.advance(Stop::Sequence(end))?;
                    replayed = replay.ledger.stretch_summary();
                    &replayed
                }
            };
            for (level, &selection) in highest.iter_mut().zip(selections) {
                *level = level.or_higher(summary.highest(selection));
            }
        }
        Ok(highest)
    }
}
