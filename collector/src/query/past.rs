//! Finds moments in a process's past, and replays to them from the nearest checkpoint.

use super::replay::{Replay, Stop};
use crate::recording::{Recording, Stream, Stretch};
use crate::serving::status::unreadable;
use std::sync::{Arc, OnceLock};
use syclscope_ledger::events::Kind;
use syclscope_ledger::memory::{Level, Selection};
use syclscope_ledger::{FoundMark, Ledger};
use syclscope_wording::{counted, time};
use tonic::Status;

/// Limits parallel replays, to leave the node's cores to the programs that run there.
const MAX_THREADS: usize = 8;
/// The most memory that the ledgers of one query's parallel replays may take together.
const PARALLEL_BYTES: usize = 32 << 20;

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

    /// The last mark with this name, or else for `step#3` the third that is named `step`.
    pub fn mark(&self, text: &str) -> Result<FoundMark, Status> {
        let numbered = text.rsplit_once('#').and_then(|(name, number)| Some((name, number.parse::<u64>().ok()?)));
        let found = match (self.last_mark(text)?, numbered) {
            (None, Some((name, number @ 1..))) => self.numbered_mark(name, number)?,
            (found, _) => found,
        };
        found.ok_or_else(|| {
            let pid = self.stream.identity.pid;
            let count = numbered.and_then(|(name, _)| Some((name, self.stream.ledger().marks.count(name)?)));
            Status::not_found(match count {
                Some((name, count @ 1..)) => {
                    format!("process {pid} has no mark {text:?}, but {} named {name:?}", counted(count, "mark"))
                }
                _ if text.parse::<f64>().is_ok() => {
                    format!("process {pid} has no mark {text:?}; a time needs its unit, as in {text}s")
                }
                _ => format!("process {pid} has no mark {text:?}; `syclscope show` lists its marks"),
            })
        })
    }

    fn last_mark(&self, name: &str) -> Result<Option<FoundMark>, Status> {
        let ledger = self.stream.ledger();
        let (kept, count) = (ledger.marks.find(name, None), ledger.marks.count(name));
        drop(ledger);
        if kept.is_some() || count.is_some() {
            return Ok(kept);
        }
        for stretch in self.stretches()?.iter().rev().filter(|stretch| count_in(stretch, name) != Some(0)) {
            let mut last = None;
            self.visit_marks(stretch, name, |mark| last = Some(mark))?;
            if last.is_some() {
                return Ok(last);
            }
        }
        Ok(None)
    }

    fn numbered_mark(&self, name: &str, number: u64) -> Result<Option<FoundMark>, Status> {
        let ledger = self.stream.ledger();
        let (kept, count) = (ledger.marks.find(name, Some(number)), ledger.marks.count(name));
        drop(ledger);
        if kept.is_some() || count.is_some_and(|count| count < number) {
            return Ok(kept);
        }
        let removed = self.stream.earliest().map_err(unreadable)?.0.marks.count(name);
        let mut seen = removed.filter(|&removed| removed < number).ok_or_else(|| self.removed())?;
        for stretch in self.stretches()? {
            if let Some(count) = count_in(stretch, name).filter(|count| seen + count < number) {
                seen += count;
                continue;
            }
            let mut found = None;
            self.visit_marks(stretch, name, |mark| {
                seen += 1;
                found = found.or((seen == number).then_some(mark));
            })?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn visit_marks(&self, stretch: &Stretch, name: &str, mut visit: impl FnMut(FoundMark)) -> Result<(), Status> {
        let stop = |ordinal| Stop::Mark(FoundMark { ordinal, time: 0 });
        let mut replay = self.replay_towards(stop(stretch.from.marks + 1))?;
        replay.stop = stop(stretch.to.marks);
        while replay.step(|ledger, record, outline| {
            let ordinal = ledger.position().marks + 1;
            if outline.kind == Kind::Mark
                && ordinal > stretch.from.marks
                && String::from_utf8_lossy(record.bytes) == name
            {
                visit(FoundMark { ordinal, time: ledger.now().max(record.time()) });
            }
        })? {}
        Ok(())
    }
}

/// How many marks in the stretch have this name, if that is known without a replay.
fn count_in(stretch: &Stretch, name: &str) -> Option<u64> {
    if stretch.from.marks == stretch.to.marks { Some(0) } else { stretch.summary.as_ref()?.marks_named(name) }
}

pub fn replays_at_once(stream: &Stream) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (PARALLEL_BYTES / stream.ledger().working_bytes().max(1)).clamp(1, cores.min(MAX_THREADS))
}

/// Runs `work` on each item in parallel. The first item runs on the caller's thread, so that it can reuse the freed
/// memory that glibc keeps for that thread.
pub fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T, Status> + Sync,
) -> Result<Vec<T>, Status> {
    let work = &work;
    std::thread::scope(|scope| {
        let spawn = |item| std::thread::Builder::new().spawn_scoped(scope, move || work(item));
        let threads = Vec::from_iter(items.iter().skip(1).map(spawn));
        let others =
            threads.into_iter().map(|thread| thread?.join().map_err(|_| Status::internal("a replay failed"))?);
        items.first().map(work).into_iter().chain(others).collect()
    })
}
