//! Every address that has been allocated at some time, to tell pointers from data.
//!
//! Invariants:
//! - No address is ever forgotten, so a pointer to freed memory is still recognised.
//! - The ranges are sorted and do not overlap. When there are too many, those with the smallest gaps are joined.
//! - Readers take no lock, unless `version` shows that a writer is at work.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*, fence};
use std::sync::{Mutex, MutexGuard, PoisonError};
use syclscope_proto::event::{Alloc, DeviceRange, Fact, Import, Map, SegmentDeclare, SlabCreate};
use syclscope_proto::v1::MemoryKind::{Image, Physical};

const MAX_RANGES: usize = 2048;
/// A region is an aligned block of `1 << REGION_BITS` addresses. Nearly every word that is not a pointer falls in a
/// region without ranges, and so needs no search.
const REGION_BITS: u32 = 40;
const REGION_HASH_BITS: u32 = 12;

pub struct KnownMemory {
    /// A bit for each hash of a region that has a range in it.
    regions: [AtomicU64; (1 << REGION_HASH_BITS) / 64],
    /// Odd while the ranges change.
    version: AtomicU64,
    count: AtomicUsize,
    /// The start and the end of each range. Only the first `count` are in use.
    ranges: Box<[[AtomicU64; 2]]>,
    /// Ranges that are at most this far apart are joined. This is also the writers' lock.
    joined_gap: Mutex<u64>,
}

impl Default for KnownMemory {
    fn default() -> Self {
        Self {
            regions: [const { AtomicU64::new(0) }; _],
            version: 0.into(),
            count: 0.into(),
            ranges: (0..MAX_RANGES).map(|_| Default::default()).collect(),
            joined_gap: 0.into(),
        }
    }
}

impl KnownMemory {
    /// Adds the memory that a record announces.
    #[inline(always)]
    pub fn learn_from(&self, fact: impl Fact) {
        let fact: &dyn Any = &fact;
        // After inlining, each type test is a constant, so other kinds of record cost nothing here.
        macro_rules! ranges_of {
            ($($kind:ident),*) => {
                $(fact.downcast_ref().inspect(|made: &&$kind| self.add(made.address, made.bytes));)*
            };
        }
        ranges_of!(Alloc, SegmentDeclare, Map, Import, DeviceRange);
        // For images and physical memory, `address` holds a handle and not an address.
        if fact.downcast_ref().is_some_and(|slab: &SlabCreate| ![Image as u64, Physical as u64].contains(&slab.kind)) {
            ranges_of!(SlabCreate);
        }
    }

    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        let (word, bit) = self.region_bit(address >> REGION_BITS);
        word.load(Relaxed) & bit != 0 && self.covers(address, 1)
    }

    #[inline(always)]
    fn region_bit(&self, region: u64) -> (&AtomicU64, u64) {
        let hash = (region as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - REGION_HASH_BITS);
        (&self.regions[hash as usize / 64], 1 << (hash % 64))
    }

    fn covers(&self, address: u64, bytes: u64) -> bool {
        let search = || {
            let ranges = self.ranges();
            let after = ranges.partition_point(|[start, _]| start.load(Relaxed) <= address);
            ranges[..after].last().is_some_and(|[_, end]| end.load(Relaxed).saturating_sub(address) >= bytes)
        };
        let version = self.version.load(Acquire);
        let is_covered = search();
        fence(Acquire);
        if version.is_multiple_of(2) && self.version.load(Relaxed) == version {
            return is_covered;
        }
        let _writing = self.lock();
        search()
    }

    #[inline]
    fn ranges(&self) -> &[[AtomicU64; 2]] {
        &self.ranges[..self.count.load(Relaxed)]
    }

    fn lock(&self) -> MutexGuard<'_, u64> {
        self.joined_gap.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn add(&self, address: u64, bytes: u64) {
        if address != 0 && bytes != 0 && !self.covers(address, bytes) {
            self.add_new(address..address.saturating_add(bytes));
        }
    }

    #[inline(never)]
    fn add_new(&self, range: Range<u64>) {
        let mut gap = self.lock();
        self.version.fetch_add(1, Relaxed);
        fence(Release);
        for region in (range.start >> REGION_BITS..=range.end >> REGION_BITS).take(1 << (2 * REGION_HASH_BITS)) {
            let (word, bit) = self.region_bit(region);
            word.store(word.load(Relaxed) | bit, Relaxed);
        }
        self.insert(range, *gap);
        if self.ranges().len() == MAX_RANGES {
            while self.ranges().len() > MAX_RANGES / 2 {
                *gap = 2 * *gap + 1;
                let all = Vec::from_iter(self.ranges().iter().map(load));
                self.count.store(0, Relaxed);
                all.into_iter().for_each(|range| self.insert(range, *gap));
            }
        }
        self.version.fetch_add(1, Release);
    }

    /// Joins `new` to the ranges that are at most `gap` away.
    fn insert(&self, mut new: Range<u64>, gap: u64) {
        let ranges = self.ranges();
        let first = ranges.partition_point(|range| load(range).end.saturating_add(gap) < new.start);
        let after = ranges.partition_point(|range| load(range).start <= new.end.saturating_add(gap));
        for joined in ranges[first..after].iter().map(load) {
            new = new.start.min(joined.start)..new.end.max(joined.end);
        }
        let shift = |from: usize| store(&self.ranges[from + first + 1 - after], load(&ranges[from]));
        match after - first {
            0 => (after..ranges.len()).rev().for_each(shift),
            1 => {}
            _ => (after..ranges.len()).for_each(shift),
        }
        store(&self.ranges[first], new);
        self.count.store(ranges.len() + first + 1 - after, Relaxed);
    }
}

fn load([start, end]: &[AtomicU64; 2]) -> Range<u64> {
    start.load(Relaxed)..end.load(Relaxed)
}

fn store([start, end]: &[AtomicU64; 2], range: Range<u64>) {
    start.store(range.start, Relaxed);
    end.store(range.end, Relaxed);
}

#[cfg(test)]
impl KnownMemory {
    pub fn of(ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let known = Self::default();
        ranges.into_iter().for_each(|range| known.add(range.start, range.end - range.start));
        known
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn few_ranges_are_known_to_the_byte(ranges in prop::collection::vec((1..400u64, 0..40u64), 0..30)) {
            let base = (7 << REGION_BITS) - 200;
            let ranges = Vec::from_iter(ranges.into_iter().map(|(start, bytes)| base + start..base + start + bytes));
            let known = KnownMemory::of(ranges.clone());
            for address in base..base + 450 {
                prop_assert_eq!(known.contains(address), ranges.iter().any(|range| range.contains(&address)));
            }
        }
    }

    #[test]
    fn many_ranges_lose_no_address_and_only_their_smallest_gaps() {
        let starts = (0..50_000u64).map(|n| n * 7919 % 50_000).map(|n| (1 << 46) + ((n / 100) << 30) + n % 100 * 4096);
        let known = KnownMemory::of(starts.clone().map(|start| start..start + 64));
        assert!(starts.clone().all(|start| known.contains(start) && known.contains(start + 63)));
        assert!(!starts.clone().any(|start| known.contains(start + (1 << 29))));
    }
}
