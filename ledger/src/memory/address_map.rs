//! Every range of addresses that a process has, nested to any depth.
//!
//! The driver's slabs hold what the runtime hands out: allocations, and the segments of the program's own pools. A
//! segment holds blocks, and a block can be the segment of another pool. The ranges of one level do not overlap.

use super::allocation::Allocation;
use super::ranges::{self, Extent};
use super::reserved::HeldSlab;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Unbounded};

pub type Depth = usize;
/// What Level Zero has given the process.
pub const DRIVER: Depth = 0;
/// What the program has from the runtime, or from Level Zero itself.
pub const PROGRAM: Depth = 1;
/// The first level of blocks. A block whose segment is unknown is here too.
pub const BLOCKS: Depth = 2;

#[derive(Clone, Serialize, Deserialize)]
pub enum Range {
    Allocation(Allocation),
    Segment(Box<Segment>),
    Slab(Box<HeldSlab>),
    /// Another process's memory.
    Import {
        bytes: u64,
    },
    /// A further mapping of physical memory. The bytes count only at the first mapping.
    Alias {
        bytes: u64,
    },
    /// The addresses of a buffer's storage. Its bytes count in `Memory::storage`, under the handle.
    Storage {
        bytes: u64,
        handle: u64,
    },
}

const _: () = assert!(size_of::<Range>() == 32);

#[derive(Clone, Serialize, Deserialize)]
pub struct Segment {
    pub allocation: Allocation,
    /// No known slab or outer segment contains it, so its own bytes are added to the reserved bytes.
    pub is_counted: bool,
    /// It was made after a `syclscope_segment_begin` whose end has not come yet. See [`super::brackets`].
    pub is_provisional: bool,
    /// It has had a tensor in it.
    #[serde(default)]
    pub is_pytorchs: bool,
}

/// A range with its position in the map.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placed<R = Range> {
    pub depth: Depth,
    pub base: u64,
    pub range: R,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AddressMap {
    levels: Vec<BTreeMap<u64, Range>>,
    /// How many ranges have been removed at depth [`PROGRAM`]. While this is unchanged, a graph's memory need not be
    /// checked again.
    pub removals: u64,
}

impl Range {
    #[inline]
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Allocation(allocation) => allocation.bytes,
            Self::Segment(segment) => segment.allocation.bytes,
            Self::Slab(held) => held.slab.bytes,
            Self::Import { bytes } | Self::Alias { bytes } | Self::Storage { bytes, .. } => *bytes,
        }
    }

    /// An allocation or a segment: what the program asked for, and can free by its address.
    #[inline]
    pub fn owned(&self) -> Option<&Allocation> {
        match self {
            Self::Allocation(allocation) => Some(allocation),
            Self::Segment(segment) => Some(&segment.allocation),
            Self::Slab(_) | Self::Import { .. } | Self::Alias { .. } | Self::Storage { .. } => None,
        }
    }
}

impl Extent for Range {
    #[inline]
    fn bytes(&self) -> u64 {
        Range::bytes(self)
    }
}

impl Placed<&Range> {
    pub fn addresses(&self) -> std::ops::Range<u64> {
        self.base..self.base.saturating_add(self.range.bytes())
    }

    /// Whether all of the range given lies within this one.
    pub fn covers(&self, address: u64, bytes: u64) -> bool {
        let left = address.checked_sub(self.base).and_then(|offset| self.range.bytes().checked_sub(offset));
        left.is_some_and(|left| bytes <= left)
    }
}

impl AddressMap {
    /// The ranges that contain `address`, innermost first.
    #[inline]
    pub fn around(&self, address: u64) -> impl DoubleEndedIterator<Item = Placed<&Range>> {
        (0..self.levels.len()).rev().filter_map(move |depth| self.containing(depth, address))
    }

    #[inline]
    pub fn containing(&self, depth: Depth, address: u64) -> Option<Placed<&Range>> {
        ranges::containing(self.levels.get(depth)?, address).map(|(base, range)| Placed { depth, base, range })
    }

    /// The allocation or segment at depth [`PROGRAM`] that contains `address`, with its base.
    #[inline]
    pub fn owned_around(&self, address: u64) -> Option<(u64, &Allocation)> {
        self.containing(PROGRAM, address).and_then(|placed| Some((placed.base, placed.range.owned()?)))
    }

    pub fn slab_around(&self, address: u64) -> Option<&HeldSlab> {
        if let Range::Slab(held) = self.containing(DRIVER, address)?.range { Some(held) } else { None }
    }

    /// The base of the last range that shares an address with the one given.
    #[inline]
    pub fn overlapping(&self, depth: Depth, address: u64, bytes: u64) -> Option<u64> {
        ranges::overlapping(self.levels.get(depth)?, address, bytes)
    }

    /// The ranges of one level that share an address with `span`, in order.
    pub fn within(&self, depth: Depth, span: std::ops::Range<u64>) -> impl Iterator<Item = Placed<&Range>> {
        let first = self.containing(depth, span.start).map_or(span.start, |placed| placed.base);
        let ranges = self.levels.get(depth).into_iter().flat_map(move |level| level.range(first..span.end));
        ranges.map(move |(&base, range)| Placed { depth, base, range })
    }

    #[inline]
    pub fn get(&self, depth: Depth, base: u64) -> Option<&Range> {
        self.levels.get(depth)?.get(&base)
    }

    pub fn get_mut(&mut self, depth: Depth, base: u64) -> Option<&mut Range> {
        self.levels.get_mut(depth)?.get_mut(&base)
    }

    /// The depth of the innermost block that begins at `base`.
    #[inline]
    pub fn block_at(&self, base: u64) -> Option<Depth> {
        (BLOCKS..self.levels.len()).rfind(|&depth| self.levels[depth].contains_key(&base))
    }

    /// Returns the range that began there before.
    #[inline]
    pub fn insert(&mut self, depth: Depth, base: u64, range: Range) -> Option<Range> {
        if self.levels.len() <= depth {
            self.levels.resize_with(depth + 1, BTreeMap::new);
        }
        self.levels[depth].insert(base, range)
    }

    #[inline]
    pub fn remove(&mut self, depth: Depth, base: u64) -> Option<Range> {
        self.levels.get_mut(depth)?.remove(&base).inspect(|_| self.removals += u64::from(depth == PROGRAM))
    }

    pub fn take_overlapping(&mut self, depth: Depth, address: u64, bytes: u64) -> Option<Placed> {
        let base = self.overlapping(depth, address, bytes)?;
        Some(Placed { depth, base, range: self.remove(depth, base)? })
    }

    /// One more than the innermost level that has been used.
    #[inline]
    pub fn depth(&self) -> Depth {
        self.levels.len()
    }

    pub fn len(&self) -> usize {
        self.levels.iter().map(BTreeMap::len).sum()
    }

    /// Level by level, from the outermost.
    pub fn ranges(&self) -> impl Iterator<Item = Placed<&Range>> {
        let levels = self.levels.iter().enumerate();
        levels.flat_map(|(depth, level)| level.iter().map(move |(&base, range)| Placed { depth, base, range }))
    }

    /// At each depth from the innermost out to [`PROGRAM`]: the last range that begins at or below `address`, and the
    /// first above it.
    pub fn neighbours(&self, address: u64) -> impl Iterator<Item = Placed<&Range>> {
        self.levels.iter().enumerate().skip(PROGRAM).rev().flat_map(move |(depth, level)| {
            let both = [level.range(..=address).next_back(), level.range((Excluded(address), Unbounded)).next()];
            both.into_iter().flatten().map(move |(&base, range)| Placed { depth, base, range })
        })
    }

    /// The live allocations of all depths, in the order of their addresses.
    pub fn allocations(&self, from: Bound<u64>) -> impl Iterator<Item = (u64, &Allocation)> {
        let ranges = self.levels.iter().skip(PROGRAM).map(|level| level.range((from, Unbounded)));
        ranges.kmerge_by(|first, second| first.0 < second.0).filter_map(|(&base, range)| match range {
            Range::Allocation(allocation) => Some((base, allocation)),
            _ => None,
        })
    }
}
