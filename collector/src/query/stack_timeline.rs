//! Who held memory over time.

use super::replay::Replay;
use super::stack_table::StackTable;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use syclscope_ledger::Ledger;
use syclscope_proto::v1::get_stack_timeline_response::Sample;
use syclscope_proto::v1::get_timeline_response::Point;
use syclscope_proto::v1::{GetStackTimelineResponse, Rules};
use tonic::Status;

const STACKS_PER_SAMPLE: usize = 32;

/// Takes a sample where each point of the timeline is highest, and another where it ends.
struct Sampler {
    /// Those that are still to come, the next one last.
    points: Vec<Point>,
    interval: u64,
    has_highest: bool,
    stacks: StackTable,
    samples: Vec<Sample>,
}

pub fn of(mut replay: Replay, rules: Option<Rules>) -> Result<GetStackTimelineResponse, Status> {
    let timeline = replay.stream.ledger().memory.accounts.timeline.to_response();
    let (mut points, interval) = (timeline.points, timeline.interval_micros);
    points.retain(|point| point.start_micros.saturating_add(interval) > replay.ledger.now());
    points.reverse();
    let mut sampler = Sampler { points, interval, has_highest: false, stacks: StackTable::new(rules), samples: vec![] };
    while replay.step(|ledger, record, happening| {
        // Until these, new storage has neither its slab nor its buffer's stack.
        if !matches!(happening.kind, "reserve" | "associate") {
            sampler.look(ledger, record.time());
        }
    })? {}
    sampler.look(&replay.ledger, u64::MAX);
    sampler.sample(&replay.ledger, replay.ledger.now());
    Ok(GetStackTimelineResponse { interval_micros: interval, stacks: sampler.stacks.unsent, samples: sampler.samples })
}

impl Sampler {
    /// `ledger` stays as it is until `until`.
    #[inline]
    fn look(&mut self, ledger: &Ledger, until: u64) {
        let until = until.max(ledger.now());
        while let Some(&point) = self.points.last().filter(|point| point.start_micros <= until) {
            let time = ledger.now().clamp(point.start_micros, point.start_micros.saturating_add(self.interval - 1));
            if !self.has_highest && ledger.memory.accounts.total.live_bytes >= point.max_bytes {
                self.has_highest = true;
                self.sample(ledger, time);
            }
            if until - point.start_micros < self.interval {
                break;
            }
            self.sample(ledger, time);
            self.has_highest = false;
            self.points.pop();
        }
    }

    fn sample(&mut self, ledger: &Ledger, time_micros: u64) {
        let mut holders: Vec<_> = ledger.memory.holders.now().collect();
        if holders.len() > STACKS_PER_SAMPLE {
            holders.select_nth_unstable_by_key(STACKS_PER_SAMPLE, |&(_, amount)| Reverse(amount.bytes));
            holders.truncate(STACKS_PER_SAMPLE);
        }
        let mut by_stack = BTreeMap::<u32, u64>::new();
        for (site, amount) in holders {
            let bytes = by_stack.entry(self.stacks.number(ledger, site)).or_default();
            *bytes = bytes.saturating_add(amount.bytes);
        }
        let (stacks, bytes) = by_stack.into_iter().unzip();
        let (live_bytes, reserved_bytes) = (ledger.memory.accounts.total.live_bytes, ledger.slabs.bytes);
        let sample = Sample { time_micros, live_bytes, reserved_bytes, stacks, bytes };
        if self.samples.last() != Some(&sample) {
            self.samples.push(sample);
        }
    }
}
