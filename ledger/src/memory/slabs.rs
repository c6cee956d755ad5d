//! Applies the records of slabs: the memory that Level Zero gives the process, and gets back.

use super::address_map::{DRIVER, PROGRAM, Range};
use super::reserved::HeldSlab;
use super::{Memory, kind_of, ranges};
use crate::{Ledger, Moment};
use syclscope_proto::event::{Free, FreeFailed, SlabCreate, SlabDestroy, SlabKept, role};
use syclscope_proto::v1::{MemoryKind, Slab};

impl Memory {
    fn hold_slab(&mut self, time: u64, held @ HeldSlab { slab, .. }: HeldSlab) {
        self.release_slab(time, slab.base);
        match slab.kind() {
            MemoryKind::Image | MemoryKind::Physical => drop(self.reserved.by_handle.insert(slab.base, held)),
            _ => drop(self.map.insert(DRIVER, slab.base, Range::Slab(held.into()))),
        }
        self.reserved.count(time, slab.device, slab.bytes, true);
        self.capacity.count(slab, true);
    }

    /// Removes a slab or an import. The allocations in it stay live, since the runtime's teardown also releases slabs
    /// that have leaks in them.
    pub(crate) fn release_slab(&mut self, time: u64, base: u64) -> Option<HeldSlab> {
        let held = match self.map.remove(DRIVER, base) {
            Some(Range::Slab(held)) => *held,
            _ => self.reserved.by_handle.remove(&base)?,
        };
        self.reserved.release(time, held);
        self.capacity.count(held.slab, false);
        self.mirrors.release(held.slab);
        Some(held)
    }

    /// The latest slab that held `address` and was made by `time`.
    pub(super) fn slab_at(&self, address: u64, time: u64) -> Option<Slab> {
        let mut slabs = self.map.slab_around(address).into_iter().chain(self.reserved.released_around(address));
        slabs.find(|held| held.since <= time).map(|held| held.slab)
    }
}

impl Ledger {
    pub(crate) fn create_slab(&mut self, moment: Moment, created: SlabCreate) {
        let SlabCreate { address, bytes, kind, device, id, page_bytes, origin } = created;
        let device = self.devices.index_for_slab(device, bytes);
        let slab = Slab { id, base: address, bytes, kind: kind_of(kind).into(), page_bytes, device, released: false };
        self.memory.hold_slab(moment.time, HeldSlab { slab, since: moment.time });
        self.explain_highest_charges();
        if device.is_some() {
            self.infer_native_pointer(moment, slab);
            self.check_capacity(moment, slab, origin);
        }
        if slab.kind() == MemoryKind::Physical {
            self.failures.note_retry(moment, bytes);
        }
    }

    /// Whether this is the program's own `zeMemFree`, right or wrong, and not only the end of a slab. The runtime's
    /// teardown also comes from outside any UR call, but must not free the allocations in its slabs.
    pub(crate) fn is_native_free(&self, destroy: SlabDestroy) -> bool {
        let SlabDestroy { origin, address, by_program, .. } = destroy;
        let map = &self.memory.map;
        let owned = map.get(PROGRAM, address).and_then(Range::owned);
        let is_mere_slab = || owned.is_none() && matches!(map.get(DRIVER, address), Some(Range::Slab(_)));
        owned.is_some_and(|owned| self.memory.class(owned).native)
            || by_program != 0 && !is_mere_slab() && !self.places.is_runtimes_call(origin)
    }

    pub(crate) fn destroy_slab(&mut self, moment: Moment, destroy: SlabDestroy) {
        if self.sharing.imports.contains_key(&destroy.address) {
            return self.close_import(moment, destroy.address);
        }
        let SlabDestroy { origin, address, by_program, .. } = destroy;
        // Intel's driver accepts any address inside an allocation for its base. If a driver refuses, a `SlabKept`
        // record follows.
        let around = self.memory.map.slab_around(address).filter(|_| by_program != 0);
        let base = around.map_or(address, |held| held.slab.base);
        if self.is_native_free(destroy) {
            let is_after_work = destroy.is_after_work;
            self.free(moment, Free { origin, address, role: role::NATIVE, queue: 0, is_after_work });
            if base != address {
                self.free_allocation_around(moment, origin, address);
            }
        }
        self.sharing.note_free(address, |_, _| false);
        let Some(held) = self.memory.release_slab(moment.time, base) else {
            self.pending.slabs.remove(&moment.thread);
            return;
        };
        self.pending.slabs.insert(moment.thread, held);
        if let Some(device) = held.slab.device.filter(|_| held.slab.kind() == MemoryKind::Device) {
            self.overheads.note_free(moment.time, device, held.slab.bytes);
        }
    }

    /// Frees the allocation that the thread's pending free points into.
    #[cold]
    fn free_allocation_around(&mut self, moment: Moment, origin: u64, address: u64) {
        if let Some((base, _)) = self.memory.map.owned_around(address)
            && let Some(free) = self.pending.frees.get_mut(&moment.thread)
        {
            free.removed = self.memory.remove(moment, self.places.site(origin), PROGRAM, base, &mut free.blocks);
        }
    }

    /// Level Zero refused to free the slab that the thread has just destroyed.
    pub(crate) fn keep_slab(&mut self, moment: Moment, SlabKept { origin, address, by_program, result }: SlabKept) {
        let refused = self.pending.slabs.remove(&moment.thread);
        let refused = refused.filter(|held| ranges::contains(held.slab.base, held.slab.bytes, address));
        if let Some(held) = refused.filter(|held| self.memory.map.get(DRIVER, held.slab.base).is_none()) {
            self.memory.reserved.forget_release(held.slab.base);
            self.memory.hold_slab(moment.time, held);
        }
        if by_program != 0 && self.pending.frees.get(&moment.thread).is_some_and(|free| free.address == address) {
            self.refuse_free(moment, FreeFailed { origin, address, result });
        }
    }
}
