//! Splits one line's stacks by the names and scopes that the program gave them.

use super::grouping::Share;
use super::table::{FrameId, StackId, StackTable};
use crate::names::pattern_of;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;
use syclscope_proto::v1::{Frame, FrameKind};

/// If a line has more names than this, a name gets a row only with at least `1 / MAX_ROWS` of the line's bytes.
const MAX_ROWS: usize = 32;

/// Splits `places`, which are indexes into `shares`, into one list for each name. The names of a series make one list.
pub fn split(table: &StackTable, shares: &[Share], places: Vec<u32>) -> Vec<Vec<u32>> {
    let weight = |places: &[u32]| places.iter().map(|&place| u128::from(shares[place as usize].weight)).sum::<u128>();
    let (total, mut parts) = (weight(&places), IndexMap::<Vec<u32>, Vec<u32>, RandomState>::default());
    for place in places {
        let key = table.names_of(shares[place as usize].stack).map(|frame| table.series_or_name(frame)).collect();
        parts.entry(key).or_default().push(place);
    }
    let least = if parts.len() > MAX_ROWS { total.div_ceil(MAX_ROWS as u128) } else { 0 };
    let (real, rest): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|(key, places)| !key.is_empty() && weight(places) >= least);
    let rest = Vec::from_iter(rest.into_iter().flat_map(|(_, places)| places));
    real.into_iter().map(|(_, places)| places).chain((!rest.is_empty()).then_some(rest)).collect()
}

/// The name and the outer scopes that all of `stacks` have, innermost first, with a pattern where their numbers differ.
pub fn common(table: &StackTable, stacks: impl Iterator<Item = StackId>) -> Vec<Frame> {
    let of_kind = |stack, kind| table.names_of(stack).filter(move |&frame| table.peek(frame).kind() == kind);
    let (names, scopes): (Vec<_>, Vec<_>) = stacks
        .map(|stack| (of_kind(stack, FrameKind::Name).next(), of_kind(stack, FrameKind::Scope).collect_vec()))
        .unzip();
    let at_depth = |depth| shared(table, scopes.iter().map(|path| path.iter().nth_back(depth).copied()));
    let scopes = Vec::from_iter((0..).map_while(at_depth));
    shared(table, names.into_iter()).into_iter().chain(scopes.into_iter().rev()).collect()
}

fn shared(table: &StackTable, frames: impl Iterator<Item = Option<FrameId>>) -> Option<Frame> {
    let frames = frames.collect::<Option<Vec<_>>>()?;
    let (first, facts) = (table.frame(*frames.first()?), || frames.iter().map(|&frame| table.facts(frame)));
    if facts().map(|facts| facts.line).all_equal() {
        return Some(first);
    }
    facts().map(|facts| facts.function).all_equal().then(|| Frame { function: pattern_of(&first.function), ..first })
}
