//! Look-ups in maps of ranges that do not overlap, keyed by their first address.

use std::collections::BTreeMap;

pub trait Extent {
    fn bytes(&self) -> u64;
}

pub fn contains(base: u64, bytes: u64, address: u64) -> bool {
    address.checked_sub(base).is_some_and(|offset| offset < bytes.max(1))
}

pub fn containing<T: Extent>(ranges: &BTreeMap<u64, T>, address: u64) -> Option<(u64, &T)> {
    let (&base, range) = ranges.range(..=address).next_back()?;
    contains(base, range.bytes(), address).then_some((base, range))
}

/// The base of the last range that shares an address with the one given.
pub fn overlapping<T: Extent>(ranges: &BTreeMap<u64, T>, address: u64, bytes: u64) -> Option<u64> {
    let (&base, range) = ranges.range(..=address.saturating_add(bytes.saturating_sub(1))).next_back()?;
    (base >= address || contains(base, range.bytes(), address)).then_some(base)
}
