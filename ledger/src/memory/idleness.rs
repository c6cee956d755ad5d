//! For how long a holder's memory has gone unused, which tells a leak from a cache.

use super::address_map::Range;
use super::{Account, Allocation, Amount, Freed, HoldingId, Memory};
use crate::Use;
use crate::stacks::Site;
use crate::work::uses::MemoryId;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Memory that was used within this time counts as in use.
const LEAST_MICROS: u64 = 100_000;

/// For how long some allocations have gone unused. That time is an allocation's *rest*.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Idleness {
    pub last_use: Option<Use>,
    /// A histogram with four rows for each doubling of the time, shortest first. A row has its shortest rest, and the
    /// sum of its bytes. It is a vector since most have one row, for which a map would take ten times the room.
    rests: Vec<(u64, u64)>,
}

pub(crate) type ByHolding = HashMap<(Site, Account), Idleness>;

/// The time since the allocation was last used, or since it was made if it never was.
#[inline]
fn rest(now: u64, allocation: &Allocation, last_use: Option<Use>) -> u64 {
    now.saturating_sub(last_use.map_or(allocation.since, |last| last.time))
}

impl Idleness {
    fn add(&mut self, micros: u64, bytes: u64, last_use: Option<Use>) {
        self.last_use = self.last_use.into_iter().chain(last_use).max_by_key(|it| it.time);
        if micros >= LEAST_MICROS {
            let dropped_digits = micros.ilog2() - 2;
            let found = self.rests.binary_search_by_key(&(micros >> dropped_digits), |row| row.0 >> dropped_digits);
            let place = found.unwrap_or_else(|place| {
                self.rests.reserve_exact(1);
                self.rests.insert(place, (micros, 0));
                place
            });
            let (least, sum) = &mut self.rests[place];
            (*least, *sum) = (micros.min(*least), sum.saturating_add(bytes));
        }
    }

    pub fn plus(mut self, more: &Self) -> Self {
        self.add(0, 0, more.last_use);
        more.rests.iter().for_each(|&(micros, bytes)| self.add(micros, bytes, None));
        self
    }

    /// The pair `(bytes, micros)` with the largest product for which so many bytes have rested for at least so long.
    pub fn longest_and_largest(&self) -> Option<(u64, u64)> {
        let longest_first = self.rests.iter().rev().scan(0u64, |sum, &(micros, bytes)| {
            *sum = sum.saturating_add(bytes);
            Some((*sum, micros))
        });
        longest_first.max_by_key(|&(bytes, micros)| u128::from(bytes) * u128::from(micros))
    }
}

impl Memory {
    /// The idleness of the live allocations, by holding. It visits every one.
    pub(crate) fn idleness(&self, now: u64) -> ByHolding {
        let pointers = self.map.ranges().filter_map(|placed| match placed.range {
            Range::Allocation(live) => Some((MemoryId::Range(placed.depth, placed.base), live)),
            _ => None,
        });
        let storage = self.storage.iter().map(|(&handle, storage)| (MemoryId::Storage(handle), &storage.allocation));
        let mut all = ByHolding::default();
        for (place, live) in pointers.chain(storage) {
            let last_use = self.uses.last(place);
            let holding = (live.site, self.class(live).account());
            all.entry(holding).or_default().add(rest(now, live, last_use), live.bytes, last_use);
        }
        all
    }

    /// How long ago the live memory of each of `held` was last used, if ever.
    pub(super) fn times_since_use(&self, held: &[(HoldingId, Amount)], now: u64) -> Vec<Option<u64>> {
        let all = self.idleness(now);
        let since_use = |&(id, _): &(HoldingId, Amount)| {
            let holding = self.holdings.get(id);
            Some(now.saturating_sub(all.get(&(holding.site, holding.account))?.last_use?.time))
        };
        held.iter().map(since_use).collect()
    }

    /// Most real leaks are freed at exit. Their idleness is saved at the free, so that the finding can still give it.
    #[inline]
    pub(super) fn note_idleness_at_free(&mut self, Freed { allocation, moment, last_use, .. }: &Freed) {
        let micros = rest(moment.time, allocation, *last_use);
        if last_use.is_some() || micros >= LEAST_MICROS {
            self.add_idleness_at_free(allocation, micros, *last_use);
        }
    }

    #[inline(never)]
    fn add_idleness_at_free(&mut self, allocation: &Allocation, micros: u64, last_use: Option<Use>) {
        let holding = (allocation.site, self.class(allocation).account());
        self.idleness_at_free.entry(holding).or_default().add(micros, allocation.bytes, last_use);
    }
}
