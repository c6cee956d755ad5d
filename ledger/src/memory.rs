//! The live allocations: pointers by their address, and buffers' storage by its handle.

use super::Moment;
use super::accounts::{Accounts, Class, ClassId};
use super::freed::{Freed, RecentlyFreed};
use super::holders::Holders;
use super::places::Site;
use super::ranges::{self, Extent};
use serde::{Deserialize, Serialize};
use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Bound::{Excluded, Unbounded};
use syclscope_proto::v1::{MemoryKind, Pool};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Allocation {
    pub bytes: u64,
    pub since: u64,
    pub site: Site,
    pub thread: u32,
    pub class: ClassId,
}

/// There are millions, so a checkpoint has their fields in this order, without names.
type Stored = (u64, u64, Site, u32, ClassId);

impl From<Allocation> for Stored {
    fn from(Allocation { bytes, since, site, thread, class }: Allocation) -> Self {
        (bytes, since, site, thread, class)
    }
}

impl From<Stored> for Allocation {
    fn from((bytes, since, site, thread, class): Stored) -> Self {
        Self { bytes, since, site, thread, class }
    }
}

impl Extent for Allocation {
    fn bytes(&self) -> u64 {
        self.bytes
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Storage {
    pub allocation: Allocation,
    pub native_pointer: u64,
    pub buffer_id: Option<u64>,
    /// 0 for a buffer.
    pub pixel_bytes: u64,
    references: u64,
}

impl Storage {
    fn freed(&self, handle: u64, moment: Moment, site: Site) -> Freed {
        Freed {
            address: self.native_pointer,
            storage: Some((handle, self.buffer_id)),
            allocation: self.allocation,
            moment,
            site,
        }
    }
}

/// What names a live allocation. Its order is the order of listings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Pointer(u64),
    Storage(u64),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub accounts: Accounts,
    pub holders: Holders,
    pub freed: RecentlyFreed,
    pub pools: BTreeMap<u64, Pool>,
    /// Every free, for a replay that asks for them by setting this.
    #[serde(skip)]
    pub departed: Option<Vec<Freed>>,
    pointers: BTreeMap<u64, Allocation>,
    storage: BTreeMap<u64, Storage>,
}

pub fn kind_of(number: u64) -> MemoryKind {
    MemoryKind::try_from(number as i32).unwrap_or_default()
}

impl Memory {
    #[inline]
    pub(super) fn describe(&mut self, moment: Moment, site: Site, class: Class, bytes: u64) -> Allocation {
        let class = self.accounts.class_id(class);
        self.accounts.histograms_of(class).bytes.add(bytes);
        Allocation { bytes, since: moment.time, site, thread: moment.thread, class }
    }

    #[inline]
    pub(super) fn add_pointer(&mut self, moment: Moment, address: u64, allocation: Allocation, nanos: u64) {
        // What was there has been freed where we could not see.
        if let Some(displaced) = self.pointers.insert(address, allocation) {
            self.leave(Freed { address, storage: None, allocation: displaced, moment, site: allocation.site });
        }
        self.enter(moment, allocation);
        self.holders.of(allocation.site).habits.allocated(moment.time, allocation.bytes, nanos);
    }

    #[inline]
    pub(super) fn free_pointer(&mut self, moment: Moment, site: Site, address: u64) -> Option<Allocation> {
        let allocation = self.pointers.remove(&address)?;
        let freed = Freed { address, storage: None, allocation, moment, site };
        self.leave(freed);
        self.freed.push(freed);
        Some(allocation)
    }

    /// Takes back a free that the runtime refused.
    pub(super) fn restore_pointer(&mut self, moment: Moment, address: u64, allocation: Allocation) {
        if let Entry::Vacant(place) = self.pointers.entry(address) {
            place.insert(allocation);
            if let Some(departed) = &mut self.departed
                && let Some(undone) = departed.iter().rposition(|freed| freed.address == address)
            {
                departed.remove(undone);
            }
            self.enter(moment, allocation);
            self.accounts.post(moment.time, allocation.class, |totals| {
                (totals.allocations, totals.frees) = (totals.allocations - 1, totals.frees - 1)
            });
            if let Some(pool) = self.pools.get_mut(&self.accounts.class(allocation.class).pool) {
                pool.allocations -= 1;
            }
        }
    }

    pub(super) fn add_storage(&mut self, moment: Moment, handle: u64, allocation: Allocation, pixel_bytes: u64) {
        let storage = Storage { allocation, native_pointer: 0, buffer_id: None, pixel_bytes, references: 1 };
        if let Some(displaced) = self.storage.insert(handle, storage) {
            self.leave(displaced.freed(handle, moment, allocation.site));
        }
        self.enter(moment, allocation);
        self.holders.of(allocation.site).habits.allocated(moment.time, allocation.bytes, 0);
    }

    pub(super) fn set_native_pointer(&mut self, handle: u64, pointer: u64) {
        self.storage.entry(handle).and_modify(|storage| storage.native_pointer = pointer);
    }

    /// Storage is made at first use, but it is the buffer's construction that the user must find.
    /// Handles of views and of plain host memory are not storage, and change nothing.
    pub(super) fn give_storage(&mut self, moment: Moment, handle: u64, buffer_id: u64, site: Site) {
        let Some(Storage { allocation, buffer_id: owner @ None, .. }) = self.storage.get_mut(&handle) else { return };
        self.holders.remove(moment.time, allocation.site, allocation.bytes).habits.passed_on(allocation.bytes);
        let holding = self.holders.add(moment.time, site, allocation.bytes);
        holding.habits.allocated(moment.time, allocation.bytes, 0);
        holding.device = self.accounts.class(allocation.class).device;
        (allocation.site, *owner) = (site, Some(buffer_id));
        if self.accounts.peak_time >= allocation.since && self.accounts.is_at_peak() {
            self.holders.note_peak();
        }
    }

    /// In a context of several devices, storage is on the device that first uses it.
    pub(super) fn place_storage(&mut self, moment: Moment, handle: u64, device: u32) {
        let Some(Storage { allocation, .. }) = self.storage.get_mut(&handle) else { return };
        allocation.class = self.accounts.move_to_device(moment.time, allocation.class, allocation.bytes, device);
        self.holders.of(allocation.site).device = Some(device);
    }

    pub(super) fn retain_storage(&mut self, handle: u64) {
        self.storage.entry(handle).and_modify(|storage| storage.references += 1);
    }

    pub(super) fn release_storage(&mut self, moment: Moment, site: Site, handle: u64) {
        let Some(storage) = self.storage.get_mut(&handle) else { return };
        storage.references -= 1;
        if storage.references == 0 {
            let freed = storage.freed(handle, moment, site);
            self.storage.remove(&handle);
            self.leave(freed);
            self.freed.push(freed);
        }
    }

    #[inline]
    fn enter(&mut self, moment: Moment, Allocation { bytes, site, class, .. }: Allocation) {
        let Class { device, pool, .. } = self.accounts.class(class);
        self.holders.add(moment.time, site, bytes).device = device;
        let peak = self.accounts.total.peak_bytes;
        self.accounts.post(moment.time, class, |totals| {
            totals.allocations += 1;
            totals.live_bytes = totals.live_bytes.wrapping_add(bytes);
        });
        if self.accounts.total.peak_bytes > peak {
            self.holders.note_peak();
        }
        if pool != 0 {
            let pool = self.pools.entry(pool).or_insert(Pool { handle: pool, ..Pool::default() });
            (pool.allocations, pool.live_bytes) = (pool.allocations + 1, pool.live_bytes.saturating_add(bytes));
        }
    }

    #[inline]
    fn leave(&mut self, freed: Freed) {
        let Freed { moment, allocation: Allocation { bytes, site, class, since, .. }, .. } = freed;
        if let Some(departed) = &mut self.departed {
            departed.push(freed);
        }
        self.accounts.histograms_of(class).lifetime_micros.add(moment.time.saturating_sub(since));
        self.holders.remove(moment.time, site, bytes).habits.freed(bytes);
        self.accounts.post(moment.time, class, |totals| {
            totals.frees += 1;
            totals.live_bytes = totals.live_bytes.wrapping_sub(bytes);
        });
        if let Some(pool) = self.pools.get_mut(&self.accounts.class(class).pool) {
            pool.live_bytes = pool.live_bytes.saturating_sub(bytes);
        }
    }

    pub fn class(&self, allocation: &Allocation) -> Class {
        self.accounts.class(allocation.class)
    }

    pub fn live_count(&self) -> usize {
        self.pointers.len() + self.storage.len()
    }

    pub fn pointer(&self, address: u64) -> Option<&Allocation> {
        self.pointers.get(&address)
    }

    pub fn containing(&self, address: u64) -> Option<(u64, &Allocation)> {
        ranges::containing(&self.pointers, address)
    }

    /// The address of some pointer allocation in this range.
    pub fn overlapping(&self, address: u64, bytes: u64) -> Option<u64> {
        ranges::overlapping(&self.pointers, address, bytes)
    }

    pub fn storage(&self, handle: u64) -> Option<&Storage> {
        self.storage.get(&handle)
    }

    /// For storage, the address is its native pointer or 0.
    pub fn address_and_buffer(&self, key: Key) -> (u64, Option<u64>) {
        match key {
            Key::Pointer(address) => (address, None),
            Key::Storage(handle) => {
                self.storage(handle).map_or((0, None), |storage| (storage.native_pointer, storage.buffer_id))
            }
        }
    }

    pub fn all_storage(&self) -> impl Iterator<Item = (u64, &Storage)> {
        self.storage.iter().map(|(&handle, storage)| (handle, storage))
    }

    /// The live allocations that come after `after`.
    pub fn live(&self, after: Option<Key>) -> impl Iterator<Item = (Key, &Allocation)> {
        let (pointers_from, storage_from) = match after {
            None => (Unbounded, Unbounded),
            Some(Key::Pointer(address)) => (Excluded(address), Unbounded),
            Some(Key::Storage(handle)) => (Excluded(u64::MAX), Excluded(handle)),
        };
        let pointers = self
            .pointers
            .range((pointers_from, Unbounded))
            .map(|(&address, allocation)| (Key::Pointer(address), allocation));
        pointers.chain(
            self.storage
                .range((storage_from, Unbounded))
                .map(|(&handle, storage)| (Key::Storage(handle), &storage.allocation)),
        )
    }
}
