//! Applies what Level Zero gives the process, and gets back.

use super::address_map::{DRIVER, PROGRAM, Range};
use super::reserved::HeldSlab;
use super::{Memory, kind_of};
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
    }

    /// Takes out a slab or an import. What lies in it stays: the runtime's teardown releases slabs with leaks in them.
    pub(crate) fn release_slab(&mut self, time: u64, base: u64) -> Option<HeldSlab> {
        let held = match self.map.remove(DRIVER, base) {
            Some(Range::Slab(held)) => *held,
            _ => self.reserved.by_handle.remove(&base)?,
        };
        self.reserved.release(time, held);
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
        let SlabCreate { address, bytes, kind, device, id, page_bytes } = created;
        let device = self.devices.index_for_slab(device, bytes);
        let slab = Slab { id, base: address, bytes, kind: kind_of(kind).into(), page_bytes, device, released: false };
        self.memory.hold_slab(moment.time, HeldSlab { slab, since: moment.time });
        if device.is_some() {
            self.infer_native_pointer(moment, slab);
        }
    }

    /// Whether this also ends, or wrongly tries to end, an allocation of the program's own.
    /// The runtime's teardown looks like the program's doing, and must not free what lies in its slabs.
    pub(crate) fn is_native_free(&self, destroy: SlabDestroy) -> bool {
        let SlabDestroy { origin, address, by_program } = destroy;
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
        if self.is_native_free(destroy) {
            self.free(moment, Free { origin: destroy.origin, address: destroy.address, role: role::NATIVE, queue: 0 });
        }
        self.sharing.note_free(destroy.address, |_, _| false);
        let _ = match self.memory.release_slab(moment.time, destroy.address) {
            Some(held) => self.pending.slabs.insert(moment.thread, held),
            None => self.pending.slabs.remove(&moment.thread),
        };
    }

    pub(crate) fn keep_slab(&mut self, moment: Moment, SlabKept { origin, address, by_program, result }: SlabKept) {
        let refused = self.pending.slabs.remove(&moment.thread).filter(|held| held.slab.base == address);
        if let Some(held) = refused.filter(|_| self.memory.map.get(DRIVER, address).is_none()) {
            self.memory.reserved.forget_release(address);
            self.memory.hold_slab(moment.time, held);
        }
        if by_program != 0 && self.pending.frees.get(&moment.thread).is_some_and(|free| free.address == address) {
            self.refuse_free(moment, FreeFailed { origin, address, result });
        }
    }
}
