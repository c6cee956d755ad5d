//! Gathers changes into the pieces of advice that a person would make in one edit, and chooses among those.

use super::clock::Clock;
use super::doubts::Doubts;
use super::levels::{Levels, NOT_LIVE, Span};
use super::lines::Line;
use super::lives::{Change, Tally};
use super::owners::Owners;
use super::plan::{self, Effort, Step};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;
use std::cmp::Reverse;
use syclscope_proto::v1::{Advice, AdviceKind, DeviceAdvice, MemoryKind, UsePlace};

const MOST_STEPS: usize = 40;
/// Almost any memory is idle at some peak, so this list would not end by itself.
const MOST_IDLE_STEPS: usize = 5;
const MOST_PLACES: usize = 16;

/// Only changes to one device's memory, by their numbers.
pub type Changes = Vec<(u32, Change, Tally)>;

#[derive(Default)]
struct Piece {
    changes: Vec<(Change, Tally)>,
    /// The end of the allocation's call path that tells the memory from any other.
    own_frames: usize,
    spans: Vec<Span>,
}

pub struct Planner<'a> {
    pub owners: &'a Owners<'a>,
    pub clock: &'a Clock,
    /// A change must gain one in this many of the peak's bytes.
    pub share_of_the_peak: u64,
    /// They apply to every pointer on this device.
    pub doubts: Doubts,
}

impl Piece {
    fn change(&self) -> &Change {
        &self.changes[0].0
    }
}

impl Planner<'_> {
    pub fn advise(&self, levels: &Levels, changes: &Changes) -> DeviceAdvice {
        let mut spans = levels.spans().into_iter().into_group_map_by(|span| span.change);
        let mut live = Vec::from_iter(levels.samples.iter().map(|sample| sample.live_bytes));
        plan::lower(&mut live, &spans.remove(&NOT_LIVE).unwrap_or_default());
        let mut pieces = self.pieces(changes, |number| spans.remove(&number).unwrap_or_default());
        let peak_bytes = plan::peak(&live);

        let mut choose = |live: &mut Vec<u64>, most_steps, is_wanted: fn(&Change) -> bool| {
            let open =
                Vec::from_iter(pieces.iter().positions(|piece| !piece.spans.is_empty() && is_wanted(piece.change())));
            let candidates = Vec::from_iter(open.iter().map(|&place| &pieces[place].spans[..]));
            let effort = Effort { least_bytes: peak_bytes / self.share_of_the_peak, most_steps };
            let mut peak_before = plan::peak(live);
            let steps = plan::choose(live, &candidates, effort);
            Vec::from_iter(steps.into_iter().map(|step| {
                let piece = std::mem::take(&mut pieces[open[step.candidate]]);
                let peak_before_bytes = std::mem::replace(&mut peak_before, step.peak_bytes);
                Advice { peak_before_bytes, ..self.advice(&piece, &step, levels) }
            }))
        };
        let mut advice =
            choose(&mut live, MOST_STEPS, |change| change.kind != AdviceKind::Idle && !change.is_conditional);
        let (possible_peak_bytes, mut offloaded) = (plan::peak(&live), live.clone());
        advice.extend(choose(&mut offloaded, MOST_IDLE_STEPS, |change| {
            change.kind == AdviceKind::Idle && !change.is_conditional
        }));
        let conditional_advice = choose(&mut live, MOST_STEPS, |change| change.kind != AdviceKind::Idle);
        DeviceAdvice {
            peak_bytes,
            possible_peak_bytes,
            offloaded_peak_bytes: plan::peak(&offloaded),
            conditional_peak_bytes: plan::peak(&live),
            advice,
            conditional_advice,
            is_estimate: levels.is_estimate,
            ..DeviceAdvice::default()
        }
    }

    /// Memory is told by its allocation's frames, up to the function that also uses it. So a field is its caller's,
    /// while a function's own temporary is one thing, whoever calls the function. The simplest kinds come first.
    fn pieces(&self, changes: &Changes, mut spans_of: impl FnMut(u32) -> Vec<Span>) -> Vec<Piece> {
        let mut depths = HashMap::<_, u32>::default();
        for (_, change, _) in changes {
            let depth = depths.entry((change.source, change.kind)).or_insert(u32::MAX);
            *depth = change.shared_depth.min(*depth);
        }
        let mut pieces = IndexMap::<_, Piece, RandomState>::default();
        for &(number, change @ Change { source, kind, .. }, tally) in changes {
            let from_owner = |line: Line| {
                let path = self.owners.lines().path(line);
                &path[path.len().saturating_sub(1).min(depths[&(source, kind)] as usize)..]
            };
            let gap =
                [change.after, change.before].map(|line| line.filter(|_| kind == AdviceKind::Idle).map(from_owner));
            let owner = (from_owner(source.line), self.owners.label(source), source.account);
            // A line's temporaries are not the variable that it assigns.
            let piece = pieces.entry((owner, kind, gap, change.is_temporary, change.is_conditional)).or_default();
            piece.own_frames = owner.0.len();
            piece.changes.push((change, tally));
            piece.spans.extend(spans_of(number));
        }
        pieces.into_values().sorted_by_key(|piece| piece.change().kind).collect()
    }

    fn advice(&self, piece: &Piece, step: &Step, levels: &Levels) -> Advice {
        let &Change { source, kind, .. } = piece.change();
        let count = piece.changes.iter().map(|(_, tally)| tally.count).sum();
        let outside = Vec::from_iter(step.needed_at.iter().map(|&place| levels.samples[place].line).unique());
        let places = |line_of: fn(&Change) -> Option<Line>| -> Vec<UsePlace> {
            let counts = piece.changes.iter().filter_map(|(change, tally)| Some((line_of(change)?, tally.count)));
            let lines = counts.into_grouping_map().sum().into_iter();
            let lines = lines.k_smallest_by_key(MOST_PLACES, |&(line, count)| (Reverse(count), line));
            let place = |(line, _)| UsePlace {
                repeats: line != Line::UNKNOWN && kind != AdviceKind::Idle && self.clock.runs_of(line) > count,
                ..self.owners.lines().place(line, source.line, &outside)
            };
            lines.map(place).unique().collect()
        };
        let of_device = if source.account.kind == MemoryKind::Buffer { Doubts::default() } else { self.doubts };
        let doubts = piece.changes.iter().map(|(_, tally)| tally.doubts).fold(of_device, Doubts::and);
        let sources = Vec::from_iter(piece.changes.iter().map(|(change, _)| change.source).unique());
        Advice {
            kind: kind.into(),
            bytes: step.bytes,
            count,
            memory_kind: source.account.kind.into(),
            in_pool: source.is_block,
            after: places(|change| change.after),
            before: places(|change| change.before),
            with_fill: piece.changes.iter().any(|(change, _)| change.with_fill),
            is_temporary: piece.change().is_temporary,
            peak_after_bytes: step.peak_bytes,
            certainty: doubts.certainty().into(),
            doubts: doubts.list(),
            ..self.owners.describe(&sources, piece.own_frames)
        }
    }
}
