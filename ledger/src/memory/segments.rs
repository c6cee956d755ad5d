//! The segments of the program's own pools, and what lies in them.

use super::Memory;
use super::accounts::Space;
use super::address_map::{BLOCKS, Depth, PROGRAM, Placed, Range};
use itertools::Itertools;
use std::iter::once;
use syclscope_proto::v1::MemoryKind;

pub type Addresses = std::ops::Range<u64>;

/// A segment, or a mapped page, or such pages that lie side by side.
#[derive(Clone)]
pub struct Span {
    pub depth: Depth,
    pub addresses: Addresses,
    pub is_mapped: bool,
}

impl Span {
    pub fn bytes(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

impl Memory {
    /// Older checkpoints lack `has_had_segments`, so any level of blocks counts as well.
    pub fn may_have_segments(&self) -> bool {
        self.has_had_segments || self.map.depth() > BLOCKS
    }

    /// What a pool can give back only as a whole: segments, and single pages. The outer ones come first.
    pub(super) fn segments_and_pages(&self, space: Space) -> impl Iterator<Item = Span> {
        let ranges = (PROGRAM..self.map.depth()).flat_map(|depth| self.map.within(depth, 0..u64::MAX));
        ranges.filter_map(move |placed| {
            let Range::Segment(segment) = placed.range else { return None };
            let class = self.class(&segment.allocation);
            let is_mapped = placed.depth == PROGRAM && class.kind == MemoryKind::Physical;
            let span = Span { depth: placed.depth, addresses: placed.addresses(), is_mapped };
            space.may_include(class.account().space()).then_some(span)
        })
    }

    /// Like [`Self::segments_and_pages`], but adjacent pages are joined, since one block can span several.
    pub(crate) fn segments(&self, space: Space) -> impl Iterator<Item = Span> {
        self.segments_and_pages(space).coalesce(|first, next| {
            match first.is_mapped && next.is_mapped && first.addresses.end == next.addresses.start {
                true => Ok(Span { addresses: first.addresses.start..next.addresses.end, ..first }),
                false => Err((first, next)),
            }
        })
    }

    /// The blocks and the inner pools' segments, in order. The first and the last may reach beyond the span.
    pub(crate) fn contents(&self, span: &Span) -> impl Iterator<Item = Placed<&Range>> + use<'_> {
        self.map.within(span.depth + 1, span.addresses.clone())
    }

    /// The sizes of the idle pieces, in order.
    pub(crate) fn idle_pieces(&self, span: &Span) -> impl Iterator<Item = u64> + use<'_> {
        let Addresses { start: mut used_until, end } = span.addresses;
        let used = self.contents(span).map(|placed| placed.addresses()).chain(once(end..end));
        used.filter_map(move |next| {
            let idle = next.start.saturating_sub(used_until);
            used_until = used_until.max(next.end);
            (idle > 0).then_some(idle)
        })
    }
}
