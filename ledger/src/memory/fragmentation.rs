//! How the idle memory in pools' segments is cut up, and which blocks are to blame.
//!
//! A *run* is a sequence of blocks with no room between them. An idle piece is *pinned* by the runs on its two sides:
//! without one of them it would be larger, or its segment could be freed. The smaller run gets the larger part of the
//! blame, in inverse proportion to their sizes, since it is the one that splits a large space. Within a run, the blocks
//! share the blame by their sizes. An inner pool's segment passes its part on to its blocks.

use super::Memory;
use super::accounts::{Account, Space};
use super::address_map::{Placed, Range};
use super::allocation::Allocation;
use super::holdings::{Amount, HoldingId};
use super::segments::Span;
use crate::stacks::Site;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// A survey walks over every range, so its cost is limited. With at most this many ranges it is always made.
const FEW_RANGES: u64 = 256;
/// All larger surveys together may walk over this many ranges, plus [`ALLOWANCE_PER_EVENT`] for each event so far.
const FIRST_ALLOWANCE: u64 = 1 << 22;
const ALLOWANCE_PER_EVENT: u64 = 2;
/// Once the kept surveys have this many pins together, a new one keeps only its largest few.
const MAX_KEPT_PINS: usize = 1 << 19;
const FEW_PINS: usize = 16;

/// The figures of the idle memory in some segments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Idle {
    pub segments: u64,
    pub bytes: u64,
    pub pieces: u64,
    pub largest_bytes: u64,
    /// In segments and pages that have nothing in them.
    pub releasable_bytes: u64,
    pub has_mapped_pages: bool,
}

/// A holding, and the idle bytes that its blocks pin.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pin {
    pub holding: HoldingId,
    pub held: Amount,
    pub idle_bytes: u64,
}

/// The segments of one device, or of the host, at one moment.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    pub idle: Idle,
    /// The largest first.
    pub pins: Vec<Pin>,
}

/// The budget for surveys. Without it, a program that fails and recovers in a loop would have all its blocks walked
/// each time.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Surveys {
    pub(crate) walked_ranges: u64,
    kept_pins: usize,
    /// Where the program has dealt with a failure before.
    recovered: BTreeSet<Site>,
}

impl Surveys {
    /// Makes a survey if the budget allows. `events` is the number of events so far. Routine failures may use only half
    /// the budget, so that some is left for the failure that the program does not survive.
    pub(super) fn take(&mut self, memory: &Memory, space: Space, events: u64, is_routine: bool) -> Option<Survey> {
        if !memory.may_have_segments() {
            return Some(Survey::default());
        }
        let ranges = memory.map.len() as u64;
        if ranges > FEW_RANGES {
            let allowance = events.saturating_mul(ALLOWANCE_PER_EVENT).saturating_add(FIRST_ALLOWANCE);
            if self.walked_ranges + if is_routine { ranges + allowance / 2 } else { 0 } > allowance {
                return None;
            }
            self.walked_ranges += ranges;
        }
        let mut survey = memory.survey(space);
        if self.kept_pins > MAX_KEPT_PINS {
            survey.pins.truncate(FEW_PINS);
            survey.pins.shrink_to_fit();
        }
        self.kept_pins += survey.pins.len();
        Some(survey)
    }

    pub(super) fn has_recovered(&self, site: Site) -> bool {
        self.recovered.contains(&site)
    }

    pub(super) fn note_recovered(&mut self, site: Site) {
        self.recovered.insert(site);
    }

    pub(super) fn note_dropped(&mut self, survey: &Option<Survey>) {
        self.kept_pins = self.kept_pins.saturating_sub(survey.as_ref().map_or(0, |survey| survey.pins.len()));
    }
}

/// `bytes * part / whole`
fn share(bytes: u64, part: u128, whole: u128) -> u64 {
    (u128::from(bytes).saturating_mul(part) / whole.max(1)) as u64
}

/// Even a block of no bytes keeps its segment.
fn weight(bytes: u64) -> u128 {
    bytes.max(1).into()
}

impl Memory {
    pub(crate) fn survey(&self, space: Space) -> Survey {
        let mut idle = Idle::default();
        for segment in self.segments(space) {
            idle.segments += 1;
            idle.has_mapped_pages |= segment.is_mapped;
            for bytes in self.idle_pieces(&segment) {
                (idle.bytes, idle.pieces) = (idle.bytes.saturating_add(bytes), idle.pieces + 1);
                idle.largest_bytes = idle.largest_bytes.max(bytes);
            }
        }
        let (mut pinned, mut contents) = (HashMap::default(), Vec::new());
        for span in self.segments_and_pages(space) {
            contents.clear();
            contents.extend(self.contents(&span));
            if contents.is_empty() {
                idle.releasable_bytes = idle.releasable_bytes.saturating_add(span.bytes());
            }
            share_among_runs(&span, &contents, |run, bytes| self.share_within_run(run, bytes, &mut pinned));
        }
        let mut pins = Vec::from_iter(pinned.into_iter().filter_map(|((site, account), idle_bytes)| {
            let holding = self.holdings.find(site, account).filter(|_| idle_bytes > 0)?;
            Some(Pin { holding, held: self.holdings.get(holding).now, idle_bytes })
        }));
        pins.sort_by_key(|pin| (Reverse(pin.idle_bytes), pin.holding.index()));
        Survey { idle, pins }
    }

    fn share_within_run(&self, run: &[Placed<&Range>], idle_bytes: u64, pinned: &mut HashMap<(Site, Account), u64>) {
        let (mut whole, mut so_far, mut given) = (0, 0, 0);
        self.for_each_block(run, &mut |block| whole += weight(block.bytes));
        self.for_each_block(run, &mut |block| {
            so_far += weight(block.bytes);
            let due = share(idle_bytes, so_far, whole);
            let sum = pinned.entry((block.site, self.class(block).account())).or_default();
            *sum = sum.saturating_add(due - std::mem::replace(&mut given, due));
        });
    }

    /// Visits the blocks of a run, including those inside inner pools' segments.
    fn for_each_block(&self, run: &[Placed<&Range>], visit: &mut impl FnMut(&Allocation)) {
        for placed in run {
            if let Range::Allocation(block) = placed.range {
                visit(block);
                continue;
            }
            for inner in (placed.depth + 1..self.map.depth()).flat_map(|it| self.map.within(it, placed.addresses())) {
                if let Range::Allocation(block) = inner.range {
                    visit(block);
                }
            }
        }
    }
}

/// Gives each run of `contents` the idle bytes of `span` that it pins.
fn share_among_runs<'a>(span: &Span, contents: &[Placed<&'a Range>], mut give: impl FnMut(&[Placed<&'a Range>], u64)) {
    let size = |run: &[Placed<&Range>]| run.iter().map(|placed| weight(placed.range.bytes())).sum::<u128>();
    let mut runs = contents.chunk_by(|first, next| first.addresses().end >= next.base).peekable();
    let mut before = contents.first().map_or(0, |first| first.base.saturating_sub(span.addresses.start));
    while let Some(run) = runs.next() {
        let (end, next) = (run[run.len() - 1].addresses().end, runs.peek());
        let after = next.map_or(span.addresses.end, |next| next[0].base).saturating_sub(end);
        let own = next.map_or(after, |next| share(after, size(next), size(run) + size(next)));
        give(run, before.saturating_add(own));
        before = after - own;
    }
}
