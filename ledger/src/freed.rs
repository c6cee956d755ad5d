//! The allocations that were freed last.

use super::Moment;
use super::memory::Allocation;
use super::places::Site;
use super::ranges::{self, Extent};
use crate::window;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// How many frees are remembered.
const WINDOW: usize = 8192;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Freed {
    /// For storage, its native pointer or 0.
    pub address: u64,
    /// The UR handle and the buffer's id, for storage.
    pub storage: Option<(u64, Option<u64>)>,
    pub allocation: Allocation,
    pub moment: Moment,
    pub site: Site,
}

impl Extent for Freed {
    fn bytes(&self) -> u64 {
        self.allocation.bytes
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecentlyFreed {
    in_order: VecDeque<Freed>,
    pub has_forgotten: bool,
    /// Brought up to date only when asked, which a loop of allocations never does.
    by_address: BTreeMap<u64, Freed>,
    unindexed: usize,
}

impl RecentlyFreed {
    #[inline]
    pub(super) fn push(&mut self, freed: Freed) {
        self.has_forgotten |= window::push(&mut self.in_order, WINDOW, freed).is_some();
        self.unindexed += 1;
    }

    /// The latest pointer allocation that held `address`.
    pub(super) fn pointer_at(&mut self, address: u64) -> Option<Freed> {
        if self.unindexed >= WINDOW || self.by_address.len() > 2 * WINDOW {
            self.by_address.clear();
            self.unindexed = self.in_order.len();
        }
        for freed in self.in_order.range(self.in_order.len() - self.unindexed..).filter(|freed| freed.storage.is_none())
        {
            while let Some(older) = ranges::overlapping(&self.by_address, freed.address, freed.bytes()) {
                self.by_address.remove(&older);
            }
            self.by_address.insert(freed.address, *freed);
        }
        self.unindexed = 0;
        ranges::containing(&self.by_address, address).map(|(_, freed)| *freed)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Freed> {
        self.in_order.iter().rev()
    }
}
