//! The largest allocations that a stretch freed.

use crate::Ledger;
use crate::memory::{Account, Allocation, Freed, Key};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// How many of the largest frees a digest keeps for each account.
pub const LARGEST_FREES: usize = 2000;

/// An allocation, in terms that need no ledger to read them.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Life {
    pub address: u64,
    pub bytes: u64,
    pub account: Account,
    pub since: u64,
    pub thread: u32,
    pub origin: u64,
    pub buffer_id: Option<u64>,
    /// The time, the thread and the origin of its free.
    pub freed: Option<(u64, u32, u64)>,
    pub is_segment: bool,
}

/// The largest frees of each account. Each free has a serial number, which gives the order across accounts.
pub type LargestFrees = Vec<(Account, Vec<(u64, Life)>)>;

impl Ledger {
    /// The [`Life`] of the allocation or segment at `address`, without its buffer or its free.
    #[inline]
    pub fn life_at(&self, address: u64, allocation: &Allocation) -> Life {
        let &Allocation { bytes, since, thread, site, .. } = allocation;
        let (account, origin) = (self.memory.class(allocation).account(), self.places.origin(site));
        Life { address, bytes, account, since, thread, origin, ..Life::default() }
    }

    pub fn life_of_live(&self, key: Key, allocation: &Allocation) -> Life {
        let (address, buffer_id) = self.memory.address_and_buffer(key);
        Life { buffer_id, ..self.life_at(address, allocation) }
    }

    #[inline]
    pub fn life_of_freed(&self, freed: &Freed) -> Life {
        Life {
            buffer_id: freed.storage().and_then(|(_, buffer_id)| buffer_id),
            freed: Some((freed.moment.time, freed.moment.thread, self.places.origin(freed.site))),
            is_segment: freed.is_segment,
            ..self.life_at(freed.address, &freed.allocation)
        }
    }
}

/// Keeps the largest of the items offered. Among items of equal size, the earliest are kept.
#[derive(Clone, Serialize, Deserialize)]
pub struct Largest<T> {
    most: usize,
    /// Each with its bytes, in the order that they were offered.
    items: Vec<(u64, T)>,
    /// An item must be larger than this to be kept.
    floor: Option<u64>,
}

impl<T> Largest<T> {
    pub fn new(most: usize) -> Self {
        Self { most, items: Vec::new(), floor: None }
    }

    #[inline]
    pub fn offer(&mut self, bytes: u64, item: impl FnOnce() -> T) {
        if Some(bytes) > self.floor {
            self.keep(bytes, item());
        }
    }

    fn keep(&mut self, bytes: u64, item: T) {
        // A collector has such a list for each account of each process, so it gets little room beyond `most`.
        let (room, count) = (self.most.saturating_add(self.most / 8 + 1), self.items.len());
        if count == self.items.capacity() {
            self.items.reserve_exact(count.min(room.saturating_sub(count)).max(1));
        }
        self.items.push((bytes, item));
        if self.items.len() >= room {
            self.trim();
        }
    }

    pub fn in_order_of_offer(mut self) -> impl Iterator<Item = T> {
        self.trim();
        self.items.into_iter().map(|(_, item)| item)
    }

    pub fn largest_first(mut self) -> Vec<T> {
        self.items.sort_by_key(|&(bytes, _)| Reverse(bytes));
        self.in_order_of_offer().collect()
    }

    fn trim(&mut self) {
        let Some(last) = self.most.checked_sub(1).filter(|&last| last < self.items.len()) else { return };
        let mut sizes = Vec::from_iter(self.items.iter().map(|&(bytes, _)| Reverse(bytes)));
        let Reverse(least) = *sizes.select_nth_unstable(last).1;
        let mut equals = sizes[..=last].iter().filter(|size| size.0 == least).count();
        self.items.retain(|&(bytes, _)| {
            let has_room = bytes == least && equals > 0;
            equals -= usize::from(has_room);
            bytes > least || has_room
        });
        self.floor = Some(least);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct FreesRecorder {
    by_account: Vec<(Account, Largest<(u64, Life)>)>,
    count: u64,
}

impl FreesRecorder {
    #[inline]
    pub fn note(&mut self, ledger: &Ledger, freed: &Freed) {
        if freed.is_segment {
            return;
        }
        let account = ledger.memory.class(&freed.allocation).account();
        let place = self.by_account.iter().position(|(known, _)| *known == account).unwrap_or_else(|| {
            self.by_account.push((account, Largest::new(LARGEST_FREES)));
            self.by_account.len() - 1
        });
        self.count += 1;
        self.by_account[place].1.offer(freed.allocation.bytes, || (self.count, ledger.life_of_freed(freed)));
    }

    pub fn finish(self) -> LargestFrees {
        self.by_account.into_iter().map(|(account, frees)| (account, frees.in_order_of_offer().collect())).collect()
    }
}

#[test]
fn it_keeps_what_a_sort_of_everything_would() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut all: Vec<_> = (0..5000).map(|index| (random.u64(..500), index)).collect();
    let mut largest = Largest::new(300);
    all.iter().for_each(|&item| largest.offer(item.0, || item));
    assert!(largest.items.capacity() < 350);
    assert!(largest.clone().in_order_of_offer().is_sorted_by_key(|(_, index)| index));
    all.sort_by_key(|&(bytes, _)| Reverse(bytes));
    assert_eq!(largest.largest_first(), all[..300]);
}
