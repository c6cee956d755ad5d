//! Who held memory over time.

use super::replay::Replay;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;
use prost::Message;
use std::cmp::Reverse;
use syclscope_ledger::Ledger;
use syclscope_ledger::events::Kind;
use syclscope_ledger::memory::HoldingId;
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
struct Sampler {
    /// Those that are still to come, the next one last.
    points: Vec<Point>,
    interval: u64,
    has_highest: bool,
    stacks: NamedStacks,
    /// By holding: its holder, and the bytes that it counts with there.
    holdings: Vec<(u32, u64)>,
    by_holder: Vec<u64>,
    /// How many of the ledger's list of changes have been counted.
    counted: usize,
    /// The holders that the samples refer to.
    shown: IndexSet<u32, RandomState>,
    samples: Vec<Sample>,
}

pub fn of(mut replay: Replay, rules: &Rules) -> Result<GetStackTimelineResponse, Status> {
    let whole = replay.stream.ledger();
    let (timeline, stacks) = (whole.memory.accounts.timeline.to_response(), NamedStacks::new(&whole, rules));
    drop(whole);
    let (mut points, interval) = (timeline.points, timeline.interval_micros);
    points.retain(|point| point.start_micros.saturating_add(interval) > replay.ledger.now());
    points.reverse();
    let (holdings, shown, samples) = Default::default();
    let by_holder = vec![0; FOLLOWED_HOLDERS];
    let mut sampler =
        Sampler { points, interval, has_highest: false, stacks, holdings, by_holder, counted: 0, shown, samples };
    // It may begin at a checkpoint.
    let holdings = &mut replay.ledger.memory.holdings;
    holdings.changed = Some(holdings.iter().map(|(id, _)| id).collect());
    while replay.step(|ledger, record, outline| {
        // Until these, new storage has neither its slab nor its buffer's stack, and a new allocation lacks its name.
        if !matches!(outline.kind, Kind::Reserve | Kind::Associate | Kind::Name) {
            sampler.look(ledger, record.time());
        }
    })? {
        sampler.count_changes(&replay.ledger);
        replay.ledger.memory.holdings.changed.iter_mut().for_each(Vec::clear);
        sampler.counted = 0;
    }
    sampler.look(&replay.ledger, u64::MAX);
    sampler.sample(&replay.ledger, replay.ledger.now());

    let mut room = STACK_BYTES;
    let stacks = sampler.shown.iter().map(|&holder| {
        let mut stack = sampler.stacks.largest_stack_of(holder);
        holders::give_name(&mut stack);
        room = room.saturating_sub(stack.encoded_len());
        stack.frames.truncate(if room > 0 { usize::MAX } else { 0 });
        stack
    });
    Ok(GetStackTimelineResponse { interval_micros: interval, stacks: stacks.collect(), samples: sampler.samples })
}

impl Sampler {
    /// `ledger` stays as it is until `until`.
    #[inline]
    fn look(&mut self, ledger: &Ledger, until: u64) {
        let until = until.max(ledger.now());
        while let Some(&point) = self.points.last().filter(|point| point.start_micros <= until) {
            let time = ledger.now().clamp(point.start_micros, point.start_micros.saturating_add(self.interval - 1));
            // Anything higher is about to turn out to be a pool's segment.
            let live_bytes = ledger.memory.accounts.total.live_bytes();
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
            self.holdings.push((self.stacks.holder_of(ledger.places.origin(holding.site)), 0));
        }
        if let Some((holder, counted)) = self.holdings.get_mut(id.index())
            && let Some(sum) = self.by_holder.get_mut(*holder as usize)
        {
            *sum = sum.wrapping_add(holding.now.bytes).wrapping_sub(std::mem::replace(counted, holding.now.bytes));
        }
    }

    fn sample(&mut self, ledger: &Ledger, time_micros: u64) {
        self.count_changes(ledger);
        let held = (0..).zip(&self.by_holder).filter(|&(_, &bytes)| bytes > 0);
        let largest = held.k_smallest_by_key(HOLDERS_PER_SAMPLE, |&(holder, &bytes)| (Reverse(bytes), holder));
        let (stacks, bytes) =
            largest.map(|(holder, &bytes)| (self.shown.insert_full(holder).0 as u32, bytes)).sorted().unzip();
        let (live_bytes, reserved_bytes) = (ledger.memory.accounts.total.live_bytes(), ledger.memory.reserved.bytes);
        let sample = Sample { time_micros, live_bytes, reserved_bytes, stacks, bytes };
        if self.samples.last() != Some(&sample) {
            self.samples.push(sample);
        }
    }
}
