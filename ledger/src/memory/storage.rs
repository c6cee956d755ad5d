//! The storage of buffers and images, which is known by its handle.

use super::accounts::{Change, Class};
use super::address_map::{PROGRAM, Range};
use super::allocation::{Allocation, Key};
use super::freed::{Freed, FreedKind};
use super::turnover::Turn;
use super::{Memory, kind_of};
use crate::stacks::Site;
use crate::work::uses::MemoryId;
use crate::{Ledger, Moment};
use serde::{Deserialize, Serialize};
use syclscope_proto::event::StorageCreate;
use syclscope_proto::v1::Slab;

/// A bound on the storage that waits for its device. One command uses fewer buffers than this.
const MAX_UNPLACED: usize = 256;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Storage {
    pub allocation: Allocation,
    pub native_pointer: u64,
    pub buffer_id: Option<u64>,
    /// 0 for a buffer.
    pub pixel_bytes: u64,
    references: u64,
}

impl Memory {
    fn discard_storage(&mut self, moment: Moment, site: Site, handle: u64, storage: Storage) {
        let Storage { allocation, native_pointer: address, buffer_id, .. } = storage;
        if matches!(self.map.get(PROGRAM, address), Some(&Range::Storage { handle: there, .. }) if there == handle) {
            self.map.remove(PROGRAM, address);
        }
        let what = FreedKind::Storage { handle, buffer_id };
        let last_use = self.uses.remove(MemoryId::Storage(handle));
        self.count_as_freed(Freed { address, what, is_segment: false, allocation, moment, site, last_use });
    }

    pub(crate) fn set_native_pointer(&mut self, handle: u64, pointer: u64) {
        let Some(storage) = self.storage.get_mut(&handle).filter(|storage| storage.native_pointer == 0) else { return };
        storage.native_pointer = pointer;
        let bytes = storage.allocation.bytes;
        // Only Level Zero's native handles are addresses. OpenCL's stand for themselves.
        if self.map.slab_around(pointer).is_some() && self.map.overlapping(PROGRAM, pointer, bytes).is_none() {
            self.map.insert(PROGRAM, pointer, Range::Storage { bytes, handle });
        }
    }

    /// Gives storage to its buffer. The runtime allocates it at the first use, but the user looks for the buffer's
    /// construction, so it moves to that site. The handles of views and of plain host memory are not storage, and are
    /// ignored.
    pub(crate) fn give_storage(&mut self, time: u64, handle: u64, buffer_id: u64, site: Site) {
        let Some(Storage { allocation, buffer_id: owner @ None, .. }) = self.storage.get_mut(&handle) else { return };
        let before = *allocation;
        (allocation.site, *owner) = (site, Some(buffer_id));
        let after = *allocation;
        self.move_allocation(time, handle, before, after);
    }

    /// In a context of several devices, storage is on the device that first uses it.
    fn place_storage(&mut self, time: u64, handle: u64, device: u32) {
        let Some(Storage { allocation, .. }) = self.storage.get_mut(&handle) else { return };
        let (before, class) = (*allocation, self.accounts.class(allocation.class));
        if class.device.is_none() {
            allocation.class = self.accounts.class_id(Class { device: Some(device), ..class });
            let after = *allocation;
            self.move_allocation(time, handle, before, after);
        }
    }

    fn move_allocation(&mut self, time: u64, handle: u64, mut before: Allocation, after: Allocation) {
        // The allocation stays live. Its `since` is set to now so that the timeline takes it out for this instant only.
        self.accounts.tracks.touch(time);
        before.since = time;
        self.post(time, before, Change::UndoAllocate);
        self.count_as_live(time, Key::Storage(handle), after, Turn::Described).habits.requested(after.bytes, 0);
    }

    pub(crate) fn retain_storage(&mut self, handle: u64) {
        self.storage.entry(handle).and_modify(|storage| storage.references += 1);
    }

    pub(crate) fn release_storage(&mut self, moment: Moment, site: Site, handle: u64) {
        let Some(storage) = self.storage.get_mut(&handle) else { return };
        storage.references -= 1;
        if let storage @ Storage { references: 0, .. } = *storage {
            self.storage.remove(&handle);
            self.discard_storage(moment, site, handle, storage);
        }
    }
}

impl Ledger {
    pub(crate) fn device_of_storage(&self, created: StorageCreate) -> Option<u32> {
        self.devices.known_index(created.device).or(self.devices.only_device_of(created.context))
    }

    pub(crate) fn create_storage(&mut self, moment: Moment, created: StorageCreate) {
        let StorageCreate { handle, bytes, pixel_bytes, context, .. } = created;
        let origin = self.in_scope(moment, created.origin);
        let site = self.places.site(origin);
        self.devices.index(created.device);
        let device = self.device_of_storage(created);
        let class = Class { kind: kind_of(created.kind), device, context, ..Class::default() };
        if created.result != 0 {
            return self.note_failed_allocation(moment, site, class, bytes, created.result);
        }
        self.failures.note_success(moment, bytes);
        let memory = &mut self.memory;
        let allocation = memory.new_allocation(moment, site, class, bytes);
        let storage = Storage { allocation, native_pointer: 0, buffer_id: None, pixel_bytes, references: 1 };
        if let Some(displaced) = memory.storage.insert(handle, storage) {
            memory.discard_storage(moment, site, handle, displaced);
        }
        memory.count_as_live(moment.time, Key::Storage(handle), allocation, Turn::Made).habits.requested(bytes, 0);
        if device.is_none() && self.pending.unplaced.len() < MAX_UNPLACED {
            self.pending.unplaced.push((moment.thread, handle));
            self.pending.had_unplaced = true;
        }
    }

    /// The thread has submitted work to this device, so the storage that it has just made is there.
    #[inline]
    pub(crate) fn place_storage(&mut self, moment: Moment, device: u32) {
        for (_, handle) in self.pending.unplaced.extract_if(.., |&mut (thread, _)| thread == moment.thread) {
            self.memory.place_storage(moment.time, handle, device);
        }
    }

    /// Asking for a buffer's address would allocate it. So infer it from a slab of the same size that the same thread
    /// makes.
    pub(super) fn infer_native_pointer(&mut self, moment: Moment, slab: Slab) {
        let fits = |storage: &Storage| storage.native_pointer == 0 && storage.allocation.bytes == slab.bytes;
        let mut own = self.pending.unplaced.iter().filter(|&&(thread, _)| thread == moment.thread);
        if let Some(&(_, handle)) = own.find(|(_, handle)| self.memory.storage.get(handle).is_some_and(fits)) {
            self.memory.set_native_pointer(handle, slab.base);
        }
    }
}
