//! Whose an address is, or last was.

use super::{Key, Ledger, ranges};
use syclscope_proto::v1::locate_address_response::Owner;

impl Ledger {
    /// Only Level Zero's native handles are addresses. OpenCL's stand for themselves.
    fn storage_holds(&self, pointer: u64, bytes: u64, address: u64) -> bool {
        pointer != 0
            && (pointer == address
                || ranges::contains(pointer, bytes, address) && self.slabs.at(pointer, self.now).is_some())
    }

    pub fn live_at(&self, address: u64) -> Option<Key> {
        let in_storage = || {
            self.memory
                .all_storage()
                .find(|(_, storage)| self.storage_holds(storage.native_pointer, storage.allocation.bytes, address))
        };
        self.memory
            .containing(address)
            .map(|(base, _)| Key::Pointer(base))
            .or_else(|| in_storage().map(|(handle, _)| Key::Storage(handle)))
    }

    /// Knows what is live, and what was freed last. It leaves the process's name to the caller.
    pub fn locate(&self, address: u64) -> Option<Owner> {
        let mut owner = Owner::default();
        if let Some(key) = self.live_at(address) {
            owner.allocation = self.allocation(key);
        } else if let Some(import) = self.sharing.import_containing(address) {
            (owner.imported, owner.device) =
                (true, self.devices.known_index(import.device).map(|index| self.device(index)));
            return Some(owner);
        } else if let Some(freed) = self.memory.freed.newest_first().find(|freed| match freed.storage {
            Some(_) => self.storage_holds(freed.address, freed.allocation.bytes, address),
            None => ranges::contains(freed.address, freed.allocation.bytes, address),
        }) {
            owner.allocation = Some(self.allocation_message(freed.address, freed.storage, &freed.allocation));
            (owner.freed_micros, owner.freed_thread, owner.freed_at) =
                (Some(freed.moment.time), freed.moment.thread, self.places.stack(freed.site));
        }
        owner.slab = self.slabs.at(address, owner.freed_micros.unwrap_or(self.now));
        let device = owner
            .allocation
            .as_ref()
            .and_then(|allocation| allocation.device)
            .or(owner.slab.and_then(|slab| slab.device));
        owner.device = device.map(|index| self.device(index));
        (owner.allocation.is_some() || owner.slab.is_some()).then_some(owner)
    }
}
