//! Who held memory over time.

use super::focus::Focused;
use super::past::{self, Past};
use super::replay::{Replay, Stop};
use super::timeline;
use crate::recording::Stretch;
use foldhash::HashSet;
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
use syclscope_proto::event::Record;
use syclscope_proto::v1::get_stack_timeline_response::Sample;
use syclscope_proto::v1::get_timeline_response::Point;
use syclscope_proto::v1::{GetStackTimelineResponse, Rules};
use syclscope_wording::holders;
use tonic::Status;

const HOLDERS_PER_SAMPLE: usize = 32;
/// Only the holders that ever had the most are followed.
const FOLLOWED_HOLDERS: usize = 1000;
/// Past this, the holders come without their stacks.
const STACK_BYTES: usize = 1 << 20;
const FAILURES: usize = 1000;
const MOMENTS: usize = 3000;
const MARK_CHARACTERS: usize = 200;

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
    /// The times of the marks that are wanted.
    marks: &'a HashSet<u64>,
    failures: usize,
    /// The time at which the next sampler takes over. The last has none.
    next_begins: Option<u64>,
}

pub fn of(focused: &Focused, rules: &Rules) -> Result<GetStackTimelineResponse, Status> {
    let (timeline, first) = (timeline::of(focused)?, focused.replay()?);
    let stacks = Mutex::new(NamedStacks::new(&first.stream.ledger(), rules));
    let (mut points, interval, stop) = (timeline.points, timeline.interval_micros, first.stop);
    points.retain(|point| point.start_micros.saturating_add(interval) > first.ledger.now());
    let marks = first.stream.ledger().marks_and_phases(focused.selection).0;
    let marks = marks.into_iter().map(|mark| mark.time_micros).collect();
    let (parts, first) = (parts(&focused.past, &points)?, Mutex::new(Some(first)));
    let sampled = past::in_parallel(&parts, |part| {
        let earliest = (part.start == 0).then(|| first.lock().unwrap().take()).flatten();
        let just_before = || Stop::Time(points[part.start].start_micros - 1);
        let mut replay = earliest.map_or_else(|| focused.past.replay_towards(just_before()), Ok)?;
        replay.stop = stop;
        Sampler::new(focused.selection, &points, part.clone(), interval, &stacks, &marks).run(replay)
    })?;

    let (mut shown, from) =
        (IndexSet::<_, RandomState>::default(), focused.since.as_ref().map_or(0, |(_, cut)| cut.time));
    let samples = sampled.into_iter().flatten().map(|sample| {
        let numbers = sample.stacks.iter().map(|&holder| shown.insert_full(holder).0 as u32);
        let (stacks, bytes) = numbers.zip(sample.bytes).sorted().unzip();
        Sample { time_micros: sample.time_micros.max(from), stacks, bytes, ..sample }
    });
    let (moments, mut samples): (Vec<_>, Vec<_>) = samples.partition(|sample| sample.sequence.is_some());
    samples.dedup();
    // Neighbouring replays overlap a little.
    let moments = moments.into_iter().unique_by(|it| (it.sequence, it.mark.clone())).take(MOMENTS).collect();
    let (stacks, mut room) = (stacks.lock().unwrap(), STACK_BYTES);
    let stacks = shown.iter().map(|&holder| {
        let mut stack = stacks.largest_stack_of(holder);
        holders::give_name(&mut stack);
        room = room.saturating_sub(stack.encoded_len());
        stack.frames.truncate(if room > 0 { usize::MAX } else { 0 });
        stack
    });
    Ok(GetStackTimelineResponse { interval_micros: interval, stacks: stacks.collect(), samples, moments })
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
    fn new(
        selection: Selection,
        all_points: &[Point],
        part: Range<usize>,
        interval: u64,
        stacks: &'a Mutex<NamedStacks>,
        marks: &'a HashSet<u64>,
    ) -> Self {
        Self {
            selection,
            next_begins: all_points.get(part.end).map(|point| point.start_micros),
            points: all_points[part].iter().rev().copied().collect(),
            interval,
            has_highest: false,
            stacks,
            holdings: Vec::new(),
            by_holder: vec![0; FOLLOWED_HOLDERS],
            counted: 0,
            samples: Vec::new(),
            marks,
            failures: 0,
        }
    }

    fn is_its_turn(&self, time: u64) -> bool {
        self.next_begins.is_none_or(|next| time < next)
    }

    /// The last part also takes a sample where the replay ends.
    fn run(mut self, mut replay: Replay) -> Result<Vec<Sample>, Status> {
        // It may begin at a checkpoint.
        let holdings = &mut replay.ledger.memory.holdings;
        holdings.changed = Some(holdings.iter().map(|(id, _)| id).collect());
        let mut is_storage_new = false;
        while self.is_its_turn(replay.ledger.now())
            && replay.step(|ledger, record, outline| {
                // Until these, new storage has neither its slab nor its buffer's stack, and a new allocation lacks its name.
                let completes_the_last = matches!(outline.kind, Kind::Associate | Kind::Name)
                    || outline.kind == Kind::Reserve && is_storage_new;
                if !completes_the_last {
                    is_storage_new = outline.kind == Kind::StorageCreate;
                    self.look(ledger, record.time());
                }
                if matches!(outline.kind, Kind::Mark | Kind::AllocFailed) {
                    self.note_moment(ledger, record, outline.kind == Kind::Mark);
                }
            })?
        {
            self.count_changes(&replay.ledger);
            replay.ledger.memory.holdings.changed.iter_mut().for_each(Vec::clear);
            self.counted = 0;
        }
        self.look(&replay.ledger, u64::MAX);
        if self.next_begins.is_none() {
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
        // The points follow live bytes, but a pool also takes and returns memory while those stay level.
        if until - ledger.now() >= self.interval
            && self.is_its_turn(ledger.now())
            && let Some(last) = self.samples.iter().rfind(|sample| sample.sequence.is_none())
            && last.reserved_bytes != ledger.memory.reserved.of(self.selection)
            && last.live_bytes == ledger.memory.accounts.tracks.live_bytes(self.selection)
        {
            self.sample(ledger, ledger.now().max(last.time_micros));
        }
    }

    #[cold]
    fn note_moment(&mut self, ledger: &Ledger, record: Record, is_mark: bool) {
        let time = record.time().max(ledger.now());
        self.failures += usize::from(!is_mark);
        if if is_mark { self.marks.contains(&time) } else { self.failures <= FAILURES } {
            let mark = is_mark.then(|| String::from_utf8_lossy(record.bytes).chars().take(MARK_CHARACTERS).collect());
            let moment = Sample { sequence: Some(ledger.next_sequence()), mark, ..self.state(ledger, time) };
            self.samples.push(moment);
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
        let sample = self.state(ledger, time_micros);
        self.samples.push(sample);
    }

    fn state(&mut self, ledger: &Ledger, time_micros: u64) -> Sample {
        self.count_changes(ledger);
        let held = (0..).zip(&self.by_holder).filter(|&(_, &bytes)| bytes > 0);
        let largest = held.k_smallest_by_key(HOLDERS_PER_SAMPLE, |&(holder, &bytes)| (Reverse(bytes), holder));
        let (stacks, bytes) = largest.unzip();
        let live_bytes = ledger.memory.accounts.tracks.live_bytes(self.selection);
        let reserved_bytes = ledger.memory.reserved.of(self.selection);
        Sample { time_micros, live_bytes, reserved_bytes, stacks, bytes, ..Sample::default() }
    }
}
