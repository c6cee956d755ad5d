//! Tracks when each live allocation of a replay was used. Any number of uses is merged into a few spans of time.

use foldhash::HashMap;
use syclscope_ledger::Used;
use syclscope_ledger::memory::{Allocation, Key};

const MOST_SPANS: usize = 24;

/// Identifies an allocation. The key includes the time of allocation, because an address can be reused before the
/// replay handles its earlier free.
type Name = (bool, u64, u64);

fn name(key: Key, allocation: &Allocation) -> Name {
    match key {
        Key::Pointer(address) => (false, address, allocation.since),
        Key::Storage(handle) => (true, handle, allocation.since),
    }
}

#[derive(Default)]
pub struct UseSpans(HashMap<Name, Vec<[u64; 2]>>);

impl UseSpans {
    pub fn add(&mut self, used: Used) {
        if !used.is_segment {
            add_to(self.0.entry(name(used.key, &used.allocation)).or_default(), used.what.time);
        }
    }

    /// Removes the allocation's spans, and returns the first and the last time of each.
    pub fn take(&mut self, key: Key, allocation: &Allocation) -> Vec<u64> {
        if self.0.is_empty() { Vec::new() } else { self.0.remove(&name(key, allocation)).unwrap_or_default().concat() }
    }
}

/// Adds a use. If there are too many spans, merges the two with the shortest pause, so that long pauses stay visible.
fn add_to(spans: &mut Vec<[u64; 2]>, time: u64) {
    if spans.last().is_some_and(|&[_, end]| end >= time) {
        return;
    }
    spans.push([time, time]);
    if spans.len() > MOST_SPANS
        && let Some(later) = (1..spans.len()).min_by_key(|&later| spans[later][0] - spans[later - 1][1])
    {
        spans[later - 1][1] = spans.remove(later)[1];
    }
}

#[test]
fn the_first_use_the_last_and_the_long_pauses_stay() {
    let mut spans = Vec::new();
    (100..1000).chain(50_000..60_000).chain([90_000]).for_each(|time| add_to(&mut spans, time));
    assert_eq!((spans.len(), spans[0][0], spans[MOST_SPANS - 1]), (MOST_SPANS, 100, [90_000; 2]));
    assert!(spans.windows(2).any(|pair| (pair[0][1], pair[1][0]) == (999, 50_000)));
}
