//! Who held memory over time. It comes from the stretches' digests, and from replays of those that have none.

use super::focus::Focused;
use super::past::Passed;
use super::timeline;
use crate::recording::Stretch;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;
use prost::Message;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::iter::Peekable;
use syclscope_ledger::Ledger;
use syclscope_ledger::digest::{HeldLog, Level, Piece, TrackLog};
use syclscope_ledger::events::Kind;
use syclscope_ledger::memory::Selection;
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
const STACK_BYTES: usize = 1 << 20;
const FAILURES: usize = 1000;
const MOMENTS: usize = 3000;

/// Takes a sample where each point of the timeline is highest, and another where it ends.
struct Sampler {
    selection: Selection,
    /// The points of the timeline whose intervals have not ended yet.
    points: Peekable<std::vec::IntoIter<Point>>,
    interval: u64,
    /// Whether the sample at the highest moment of the current point has been taken.
    has_highest: bool,
    stacks: NamedStacks,
    level: Level,
    by_holder: Vec<u64>,
    /// In `samples` and `moments`, `stacks` holds the numbers of holders until `finish` renumbers them.
    samples: Vec<Sample>,
    moments: Vec<Sample>,
    /// The times of the marks that are wanted.
    marks: BTreeSet<u64>,
    failures: usize,
}

pub fn of(focused: &Focused, rules: &Rules) -> Result<GetStackTimelineResponse, Status> {
    let (mut timeline, mut replay, past) = (timeline::of(focused)?, focused.replay()?, &focused.past);
    let interval = timeline.interval_micros;
    timeline.points.retain(|point| point.start_micros.saturating_add(interval) > replay.ledger.now());
    let mut sampler = Sampler::new(&past.stream.ledger(), focused.selection, timeline.points, interval, rules);
    sampler.begin_at(&mut replay.ledger);
    let end = loop {
        let take_digest = |stretch: &Stretch, ledger: &mut Ledger| {
            let Some(log) = stretch.held(&past.stream).filter(|log| sampler.can_use(stretch, log)) else {
                return Ok(false);
            };
            sampler.take(ledger.take_held_log(true));
            sampler.take(log);
            Ok(true)
        };
        match past.pass_over(&mut replay, take_digest)? {
            Passed::Nothing => {}
            Passed::Some => sampler.begin_at(&mut replay.ledger),
            Passed::All => break past.stream.ledger().now(),
        }
        let has_more = replay.step_unobserved()?;
        sampler.take(replay.ledger.take_held_log(!has_more));
        if !has_more {
            break replay.ledger.now();
        }
    };
    Ok(sampler.finish(focused.since.as_ref().map_or(0, |(_, cut)| cut.time), end))
}

impl Sampler {
    fn new(whole: &Ledger, selection: Selection, points: Vec<Point>, interval: u64, rules: &Rules) -> Self {
        Self {
            selection,
            points: points.into_iter().peekable(),
            interval,
            has_highest: false,
            stacks: NamedStacks::new(whole, rules),
            level: Level::default(),
            by_holder: vec![0; FOLLOWED_HOLDERS],
            samples: Vec::new(),
            moments: Vec::new(),
            marks: whole.marks_and_phases(selection).0.into_iter().map(|mark| mark.time_micros).collect(),
            failures: 0,
        }
    }

    /// Resets the sampler to the ledger of a replay that has just begun, and starts that ledger's log of changes.
    fn begin_at(&mut self, ledger: &mut Ledger) {
        self.by_holder.fill(0);
        let holdings = ledger.memory.holdings.iter().map(|(_, holding)| holding);
        let selection = self.selection;
        for holding in holdings.filter(|holding| holding.now.bytes > 0 && selection.has(holding.account)) {
            self.add(ledger.places.origin(holding.site), holding.now.bytes.cast_signed());
        }
        self.level.live_bytes = ledger.memory.accounts.tracks.live_bytes(selection);
        self.level.reserved = ledger.memory.reserved.by_place();
        ledger.begin_held_log(selection, self.interval);
    }

    /// Whether a stored log is fine enough, and has all the moments that are wanted.
    fn can_use(&self, stretch: &Stretch, log: &HeldLog) -> bool {
        let lacks_a_moment = log.lacks_moments_from.is_some_and(|from| {
            self.marks.range(from..).next().is_some_and(|&time| time <= stretch.to.time.max(from))
                || self.failures < FAILURES && stretch.may_have(Kind::AllocFailed)
        });
        let track = log.tracks.iter().find(|track| track.selections.contains(&self.selection));
        !lacks_a_moment && track.is_none_or(|track| !track.is_given_up && track.interval_micros <= self.interval)
    }

    fn take(&mut self, log: HeldLog) {
        let track = log.tracks.into_iter().find(|track| track.selections.contains(&self.selection));
        let TrackLog { pieces, .. } = track.unwrap_or_default();
        let mut pieces = pieces.into_iter().peekable();
        for (place, moment) in log.moments.into_iter().enumerate() {
            pieces.peeking_take_while(|piece| piece.moments_before <= place).for_each(|piece| self.take_piece(piece));
            self.failures += usize::from(moment.mark.is_none());
            let is_wanted =
                if moment.mark.is_some() { self.marks.contains(&moment.time) } else { self.failures <= FAILURES };
            if is_wanted && self.moments.len() < MOMENTS {
                let sample = self.state(moment.time, &Level { reserved: moment.reserved, ..self.level });
                self.moments.push(Sample { sequence: Some(moment.sequence), mark: moment.mark, ..sample });
            }
        }
        pieces.for_each(|piece| self.take_piece(piece));
    }

    fn take_piece(&mut self, Piece { highest, last, gains, .. }: Piece) {
        self.end_intervals_before(last.time);
        let point = self.points.peek().copied().filter(|point| point.start_micros <= last.time && !self.has_highest);
        match highest.zip(point).filter(|(highest, point)| highest.live_bytes == point.max_bytes) {
            Some((highest, point)) => {
                gains.iter().for_each(|&(origin, at_highest, _)| self.add(origin, at_highest));
                let time = self.within(point, highest.time.max(self.level.time));
                self.samples.push(self.state(time, &highest));
                self.has_highest = true;
                gains.iter().for_each(|&(origin, at_highest, total)| self.add(origin, total.wrapping_sub(at_highest)));
            }
            None => gains.iter().for_each(|&(origin, _, total)| self.add(origin, total)),
        }
        self.level = last;
    }

    /// Ends the intervals before the one that contains `time`. The level does not change until then.
    fn end_intervals_before(&mut self, time: u64) {
        let interval = self.interval;
        while let Some(point) = self.points.next_if(|point| point.start_micros / interval < time / interval) {
            // Skip a level above the point's maximum. It includes an allocation that later becomes a pool's segment.
            if self.level.live_bytes <= point.max_bytes {
                self.samples.push(self.state(self.within(point, self.level.time), &self.level));
            }
            self.has_highest = false;
        }
        // The points follow live bytes, but a pool also takes and returns memory while those stay level.
        if self.level.time / interval < time / interval
            && let Some(last) = self.samples.last()
            && last.reserved_bytes != self.level.reserved.of(self.selection)
            && last.live_bytes == self.level.live_bytes
        {
            self.samples.push(self.state(self.level.time.max(last.time_micros), &self.level));
        }
    }

    fn within(&self, point: Point, time: u64) -> u64 {
        time.clamp(point.start_micros, point.start_micros.saturating_add(self.interval - 1))
    }

    fn add(&mut self, origin: u64, bytes: i64) {
        if let Some(sum) = self.by_holder.get_mut(self.stacks.holder_of(origin) as usize) {
            *sum = sum.wrapping_add_signed(bytes);
        }
    }

    fn state(&self, time_micros: u64, level: &Level) -> Sample {
        let held = (0..).zip(&self.by_holder).filter(|&(_, &bytes)| bytes > 0);
        let largest = held.k_smallest_by_key(HOLDERS_PER_SAMPLE, |&(holder, &bytes)| (Reverse(bytes), holder));
        let (stacks, bytes) = largest.unzip();
        let (live_bytes, reserved_bytes) = (level.live_bytes, level.reserved.of(self.selection));
        Sample { time_micros, live_bytes, reserved_bytes, stacks, bytes, ..Sample::default() }
    }

    /// Builds the response, which covers the time from `from` to `end`.
    fn finish(mut self, from: u64, end: u64) -> GetStackTimelineResponse {
        self.end_intervals_before(u64::MAX);
        self.samples.push(self.state(end, &self.level));
        let mut shown = IndexSet::<_, RandomState>::default();
        for sample in self.samples.iter_mut().chain(&mut self.moments) {
            let numbers = sample.stacks.iter().map(|&holder| shown.insert_full(holder).0 as u32);
            (sample.stacks, sample.bytes) = numbers.zip(sample.bytes.iter().copied()).sorted().unzip();
            sample.time_micros = sample.time_micros.max(from);
        }
        self.samples.dedup();
        let mut room = STACK_BYTES;
        let stacks = shown.iter().map(|&holder| {
            let mut stack = self.stacks.largest_stack_of(holder);
            holders::give_name(&mut stack);
            room = room.saturating_sub(stack.encoded_len());
            stack.frames.truncate(if room > 0 { usize::MAX } else { 0 });
            stack
        });
        let stacks = stacks.collect();
        GetStackTimelineResponse {
            interval_micros: self.interval,
            stacks,
            samples: self.samples,
            moments: self.moments,
        }
    }
}
