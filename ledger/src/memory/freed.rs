//! The allocations that were freed last.

use super::allocation::{Allocation, Key};
use super::ranges::{self, Extent};
use crate::stacks::Site;
use crate::{Moment, Use, window};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// How many frees are remembered.
const WINDOW: usize = 8192;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Freed {
    /// For storage, its native pointer or 0.
    pub address: u64,
    pub what: FreedKind,
    pub is_segment: bool,
    pub allocation: Allocation,
    pub moment: Moment,
    pub site: Site,
    #[serde(default)]
    pub last_use: Option<Use>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FreedKind {
    Pointer,
    /// `with_segment` is true if the pool never returned it, and it ended because its segment was freed.
    Block {
        with_segment: bool,
    },
    Storage {
        handle: u64,
        buffer_id: Option<u64>,
    },
}

impl Freed {
    pub fn key(&self) -> Key {
        self.storage().map_or(Key::Pointer(self.address), |(handle, _)| Key::Storage(handle))
    }

    /// The UR handle and the buffer's id, for storage.
    pub fn storage(&self) -> Option<(u64, Option<u64>)> {
        if let FreedKind::Storage { handle, buffer_id } = self.what { Some((handle, buffer_id)) } else { None }
    }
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
    /// An index of `in_order`. It is updated only at a look-up, so a plain loop of allocations never pays for it.
    by_address: BTreeMap<u64, Freed>,
    /// How many of the newest frees the index lacks.
    unindexed: usize,
}

impl RecentlyFreed {
    #[inline]
    pub(crate) fn push(&mut self, freed: Freed) {
        self.has_forgotten |= window::push(&mut self.in_order, WINDOW, freed).is_some();
        self.unindexed += 1;
    }

    /// Takes back the latest free of this address.
    pub(super) fn forget(&mut self, address: u64) -> Option<Freed> {
        let place = self.in_order.iter().rposition(|freed| freed.address == address && freed.storage().is_none())?;
        // This makes the next look-up rebuild the index.
        self.unindexed = WINDOW;
        self.in_order.remove(place)
    }

    /// The latest pointer allocation that held `address`.
    pub(crate) fn pointer_at(&mut self, address: u64) -> Option<Freed> {
        if self.unindexed >= WINDOW || self.by_address.len() > 2 * WINDOW {
            self.by_address.clear();
            self.unindexed = self.in_order.len();
        }
        for freed in
            self.in_order.range(self.in_order.len() - self.unindexed..).filter(|freed| freed.storage().is_none())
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
