//! The live allocations: pointers by their address, and buffers' storage by its UR handle.

use super::Moment;
use super::accounts::{Accounts, Class, ClassId};
use super::places::Site;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use syclscope_proto::event::{Alloc, StorageCreate, StorageNative};
use syclscope_proto::v1::MemoryKind;

/// Threads come and go. A free is in doubt only while its call lasts, so old ones can be forgotten.
const MAX_FREES_IN_DOUBT: usize = 8192;

#[derive(Clone, Copy)]
pub struct Allocation {
    pub bytes: u64,
    pub since: u64,
    pub site: Site,
    pub thread: u32,
    pub class: ClassId,
}

#[derive(Clone, Copy)]
pub struct Storage {
    pub allocation: Allocation,
    pub native_pointer: u64,
    pub buffer_id: Option<u64>,
    references: u64,
}

/// What names a live allocation. Its order is the order of listings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Pointer(u64),
    Storage(u64),
}

#[derive(Clone, Default)]
pub struct Memory {
    pub accounts: Accounts,
    pointers: BTreeMap<u64, Allocation>,
    storage: BTreeMap<u64, Storage>,
    /// Each thread's latest free, with its time, in case the runtime refuses it.
    in_doubt: HashMap<u32, (u64, Option<(u64, Allocation)>)>,
}

pub fn kind_of(number: u64) -> MemoryKind {
    MemoryKind::try_from(number as i32).unwrap_or_default()
}

impl Memory {
    #[inline]
    pub(super) fn allocate(&mut self, moment: Moment, site: Site, device: Option<u32>, alloc: Alloc) {
        let class = Class { kind: kind_of(alloc.kind), device, context: alloc.context, alignment: alloc.alignment };
        let succeeded = alloc.result == 0 && alloc.address != 0;
        if let Some(allocation) = self.open(moment, site, class, alloc.bytes, succeeded) {
            let displaced = self.pointers.insert(alloc.address, allocation);
            self.enter(moment, allocation, displaced);
        }
    }

    #[inline]
    pub(super) fn free(&mut self, moment: Moment, address: u64) {
        let freed = self.pointers.remove(&address);
        if let Some(allocation) = freed {
            self.close(moment, allocation);
        }
        self.in_doubt.insert(moment.thread, (moment.time, freed.map(|allocation| (address, allocation))));
        if self.in_doubt.len() > MAX_FREES_IN_DOUBT {
            let mut ages: Vec<_> = self.in_doubt.iter().map(|(&thread, &(time, _))| (time, thread)).collect();
            let median = *ages.select_nth_unstable(MAX_FREES_IN_DOUBT / 2).1;
            self.in_doubt.retain(|&thread, &mut (time, _)| (time, thread) >= median);
        }
    }

    pub(super) fn undo_free(&mut self, moment: Moment, address: u64) {
        let freed = self.in_doubt.remove(&moment.thread).and_then(|(_, freed)| freed);
        match freed.filter(|&(freed, _)| freed == address && !self.pointers.contains_key(&address)) {
            Some((_, allocation)) => {
                self.pointers.insert(address, allocation);
                self.accounts.post(moment.time, allocation.class, |totals| {
                    totals.frees -= 1;
                    totals.failed_frees += 1;
                    totals.live_bytes = totals.live_bytes.wrapping_add(allocation.bytes);
                });
            }
            None => self.accounts.total.failed_frees += 1,
        }
    }

    pub(super) fn create_storage(&mut self, moment: Moment, site: Site, device: Option<u32>, created: StorageCreate) {
        let class = Class { kind: kind_of(created.kind), device, context: created.context, alignment: 0 };
        if let Some(allocation) = self.open(moment, site, class, created.bytes, created.result == 0) {
            let storage = Storage { allocation, native_pointer: 0, buffer_id: None, references: 1 };
            let displaced = self.storage.insert(created.handle, storage);
            self.enter(moment, allocation, displaced.map(|storage| storage.allocation));
        }
    }

    pub(super) fn set_native_pointer(&mut self, native: StorageNative) {
        self.storage.entry(native.handle).and_modify(|storage| storage.native_pointer = native.pointer);
    }

    /// Storage is made at first use, but it is the buffer's construction that the user must find.
    /// Handles of views and of plain host memory are not storage, and change nothing.
    pub(super) fn give_storage(&mut self, handle: u64, buffer_id: u64, site: Site) {
        self.storage
            .entry(handle)
            .and_modify(|storage| (storage.buffer_id, storage.allocation.site) = (Some(buffer_id), site));
    }

    pub(super) fn retain_storage(&mut self, handle: u64) {
        self.storage.entry(handle).and_modify(|storage| storage.references += 1);
    }

    pub(super) fn release_storage(&mut self, moment: Moment, handle: u64) {
        let Some(storage) = self.storage.get_mut(&handle) else { return };
        storage.references -= 1;
        if storage.references == 0 {
            let allocation = storage.allocation;
            self.storage.remove(&handle);
            self.close(moment, allocation);
        }
    }

    /// Counts a failure, or gives the allocation that succeeded.
    #[inline]
    fn open(&mut self, moment: Moment, site: Site, class: Class, bytes: u64, succeeded: bool) -> Option<Allocation> {
        let class = self.accounts.class_id(class);
        if !succeeded {
            self.accounts.post(moment.time, class, |totals| totals.failed_allocations += 1);
        }
        succeeded.then_some(Allocation { bytes, since: moment.time, site, thread: moment.thread, class })
    }

    /// `displaced` had the same address or handle, so it was freed where we could not see.
    #[inline]
    fn enter(&mut self, moment: Moment, allocation: Allocation, displaced: Option<Allocation>) {
        if let Some(displaced) = displaced {
            self.close(moment, displaced);
        }
        self.accounts.post(moment.time, allocation.class, |totals| {
            totals.allocations += 1;
            totals.live_bytes = totals.live_bytes.wrapping_add(allocation.bytes);
        });
    }

    #[inline]
    fn close(&mut self, moment: Moment, allocation: Allocation) {
        self.accounts.post(moment.time, allocation.class, |totals| {
            totals.frees += 1;
            totals.live_bytes = totals.live_bytes.wrapping_sub(allocation.bytes);
        });
    }

    pub fn pointer(&self, address: u64) -> Option<&Allocation> {
        self.pointers.get(&address)
    }

    pub fn storage(&self, handle: u64) -> Option<&Storage> {
        self.storage.get(&handle)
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
