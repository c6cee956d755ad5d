//! Who held memory over time.

use super::focus::Focused;
use super::past::{self, Past};
use super::replay::{Replay, Stop};
use super::timeline;
use crate::recording::Stretch;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;
use prost::Message;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Mutex;
use syclscope_ledger::Ledger;
use syclscope_ledger::events::Kind;
use syclscope_ledger::memory::{HoldingId, Selection};
use syclscope_ledger::stacks::NamedStacks;
use syclscope_proto::v1::get_stack_timeline_response::Sample;
use syclscope_proto::v1::get_timeline_response::Point;
use syclscope_proto::v1::{GetStackTimelineResponse, Rules};
use syclscope_wording::holders;
use tonic::Status;

const HOLDERS_PER_SAMPLE: usize = 32;
/// Only the holders that ever had the most are followed.
const FOLLOWED_HOLDERS: usize = 1000;
/// Past this, the holders come without their stacks.
const STACK_BYTES: usize = 2 << 20;

/// Takes a sample where each point of the timeline is highest, and another where it ends.
struct Sampler<'a> {
    selection: Selection,
    /// Those that are still to come, the next one last.
    points: Vec<Point>,
    interval: u64,
    has_highest: bool,
    stacks: &'a Mutex<NamedStacks>,
    /// By holding: its holder, and the bytes that it counts with there.
    holdings: Vec<(u32, u64)>,
    by_holder: Vec<u64>,
    /// How many of the ledger's list of changes have been counted.
    counted: usize,
    /// Their `stacks` are holders' numbers, the largest first.
    samples: Vec<Sample>,
}

pub fn of(focused: &Focused, rules: &Rules) -> Result<GetStackTimelineResponse, Status> {
    let (timeline, first) = (timeline::of(focused)?, focused.replay()?);
    let stacks = Mutex::new(NamedStacks::new(&first.stream.ledger(), rules));
    let (mut points, interval, stop) = (timeline.points, timeline.interval_micros, first.stop);
    points.retain(|point| point.start_micros.saturating_add(interval) > first.ledger.now());
    let (parts, first) = (parts(&focused.past, &points)?, Mutex::new(Some(first)));
    let sampled = past::in_parallel(&parts, |part| {
        let earliest = (part.start == 0).then(|| first.lock().unwrap().take()).flatten();
        let just_before = || Stop::Time(points[part.start].start_micros - 1);
        let mut replay = earliest.map_or_else(|| focused.past.replay_towards(just_before()), Ok)?;
        replay.stop = stop;
        let sampler = Sampler::new(focused.selection, &points[part.clone()], interval, &stacks);
        sampler.run(replay, part.end == points.len())
    })?;

    let (mut shown, from) =
        (IndexSet::<_, RandomState>::default(), focused.since.as_ref().map_or(0, |(_, cut)| cut.time));
    let samples = sampled.into_iter().flatten().map(|sample| {
        let numbers = sample.stacks.iter().map(|&holder| shown.insert_full(holder).0 as u32);
        let (stacks, bytes) = numbers.zip(sample.bytes).sorted().unzip();
        Sample { time_micros: sample.time_micros.max(from), stacks, bytes, ..sample }
    });
    let (samples, stacks, mut room) = (samples.dedup().collect(), stacks.lock().unwrap(), STACK_BYTES);
    let stacks = shown.iter().map(|&holder| {
        let mut stack = stacks.largest_stack_of(holder);
        holders::give_name(&mut stack);
        room = room.saturating_sub(stack.encoded_len());
        stack.frames.truncate(if room > 0 { usize::MAX } else { 0 });
        stack
    });
    Ok(GetStackTimelineResponse { interval_micros: interval, stacks: stacks.collect(), samples })
}

/// Shares the points out among the replays that can run at once, so that each has about as many stretches.
fn parts(past: &Past, points: &[Point]) -> Result<Vec<Range<usize>>, Status> {
    let first_after = |stretch: &Stretch| points.partition_point(|point| point.start_micros <= stretch.from.time);
    let starts = past.stretches()?.iter().skip(1).map(first_after).filter(|start| (1..points.len()).contains(start));
    let starts = Vec::from_iter([0].into_iter().chain(starts));
    let step = starts.len().div_ceil(past::replays_at_once(&past.stream));
    let bounds = starts.into_iter().step_by(step).dedup().chain([points.len()]);
    Ok(bounds.tuple_windows().map(|(start, end)| start..end).collect())
}

impl<'a> Sampler<'a> {
    fn new(selection: Selection, points: &[Point], interval: u64, stacks: &'a Mutex<NamedStacks>) -> Self {
        let (points, by_holder) = (points.iter().rev().copied().collect(), vec![0; FOLLOWED_HOLDERS]);
        let (holdings, samples) = Default::default();
        Self { selection, points, interval, has_highest: false, stacks, holdings, by_holder, counted: 0, samples }
    }

    /// The last part also takes a sample where the replay ends.
    fn run(mut self, mut replay: Replay, is_last: bool) -> Result<Vec<Sample>, Status> {
        // It may begin at a checkpoint.
        let holdings = &mut replay.ledger.memory.holdings;
        holdings.changed = Some(holdings.iter().map(|(id, _)| id).collect());
        while (is_last || !self.points.is_empty())
            && replay.step(|ledger, record, outline| {
                // Until these, new storage has neither its slab nor its buffer's stack, and a new allocation lacks its name.
                if !matches!(outline.kind, Kind::Reserve | Kind::Associate | Kind::Name) {
                    self.look(ledger, record.time());
                }
            })?
        {
            self.count_changes(&replay.ledger);
            replay.ledger.memory.holdings.changed.iter_mut().for_each(Vec::clear);
            self.counted = 0;
        }
        self.look(&replay.ledger, u64::MAX);
        if is_last {
            self.sample(&replay.ledger, replay.ledger.now());
        }
        Ok(self.samples)
    }

    /// `ledger` stays as it is until `until`.
    #[inline]
    fn look(&mut self, ledger: &Ledger, until: u64) {
        let until = until.max(ledger.now());
        while let Some(&point) = self.points.last().filter(|point| point.start_micros <= until) {
            let time = ledger.now().clamp(point.start_micros, point.start_micros.saturating_add(self.interval - 1));
            // Anything higher is about to turn out to be a pool's segment.
            let live_bytes = ledger.memory.accounts.tracks.live_bytes(self.selection);
            if !self.has_highest && live_bytes == point.max_bytes {
                self.has_highest = true;
                self.sample(ledger, time);
            }
            if until - point.start_micros < self.interval {
                break;
            }
            if live_bytes <= point.max_bytes {
                self.sample(ledger, time);
            }
            self.has_highest = false;
            self.points.pop();
        }
    }

    fn count_changes(&mut self, ledger: &Ledger) {
        let changed = ledger.memory.holdings.changed.as_deref().unwrap_or_default();
        changed[std::mem::replace(&mut self.counted, changed.len())..].iter().for_each(|&id| self.count(ledger, id));
    }

    #[inline]
    fn count(&mut self, ledger: &Ledger, id: HoldingId) {
        let holding = ledger.memory.holdings.get(id);
        // A holding's first change is its making, so they come in order.
        if id.index() == self.holdings.len() {
            self.holdings.push((self.stacks.lock().unwrap().holder_of(ledger.places.origin(holding.site)), 0));
        }
        if let Some((holder, counted)) = self.holdings.get_mut(id.index())
            && self.selection.has(holding.account)
            && let Some(sum) = self.by_holder.get_mut(*holder as usize)
        {
            *sum = sum.wrapping_add(holding.now.bytes).wrapping_sub(std::mem::replace(counted, holding.now.bytes));
        }
    }

    fn sample(&mut self, ledger: &Ledger, time_micros: u64) {
        self.count_changes(ledger);
        let held = (0..).zip(&self.by_holder).filter(|&(_, &bytes)| bytes > 0);
        let largest = held.k_smallest_by_key(HOLDERS_PER_SAMPLE, |&(holder, &bytes)| (Reverse(bytes), holder));
        let (stacks, bytes) = largest.unzip();
        let live_bytes = ledger.memory.accounts.tracks.live_bytes(self.selection);
        let reserved_bytes = ledger.memory.reserved.of(self.selection);
        self.samples.push(Sample { time_micros, live_bytes, reserved_bytes, stacks, bytes });
    }
}
