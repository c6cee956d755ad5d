//! Whose an address is, or last was.

use super::{Freed, Key, Ledger, ranges};
use syclscope_proto::v1::Slab;
use syclscope_proto::v1::locate_address_response::Owner;

impl Ledger {
    /// Only Level Zero's native handles are addresses. OpenCL's stand for themselves.
    fn storage_holds(&self, pointer: u64, bytes: u64, address: u64) -> bool {
        pointer != 0
            && (pointer == address
                || ranges::contains(pointer, bytes, address) && self.slabs.at(pointer, self.now).is_some())
    }

    fn live_at(&self, address: u64) -> Option<Key> {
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
        let allocation = self.live_at(address).and_then(|key| self.allocation(key));
        if allocation.is_none() {
            if let Some(import) = self.sharing.import_containing(address) {
                let device = self.devices.known_index(import.device).map(|index| self.device(index));
                return Some(Owner { imported: true, device, ..Owner::default() });
            } else if let Some((freed, slab)) = self.freed_lately(address, usize::MAX) {
                return Some(self.former_owner(freed, slab));
            }
        }
        let owner = Owner { allocation, slab: self.slabs.at(address, self.now), ..Owner::default() };
        (owner.allocation.is_some() || owner.slab.is_some()).then(|| self.with_device(owner))
    }

    /// The last of the `latest` frees that held `address`, and its slab.
    #[inline]
    pub fn freed_lately(&self, address: u64, latest: usize) -> Option<(Freed, Option<Slab>)> {
        let freed = self.memory.freed.newest_first().take(latest).find(|freed| match freed.storage {
            Some(_) => self.storage_holds(freed.address, freed.allocation.bytes, address),
            None => ranges::contains(freed.address, freed.allocation.bytes, address),
        })?;
        Some((*freed, self.slabs.at(address, freed.moment.time)))
    }

    pub fn former_owner(&self, freed: Freed, slab: Option<Slab>) -> Owner {
        self.with_device(Owner {
            allocation: Some(self.allocation_message(freed.address, freed.storage, &freed.allocation)),
            freed_micros: Some(freed.moment.time),
            freed_thread: freed.moment.thread,
            freed_at: self.places.stack(freed.site),
            slab,
            ..Owner::default()
        })
    }

    fn with_device(&self, owner: Owner) -> Owner {
        let of_allocation = owner.allocation.as_ref().and_then(|allocation| allocation.device);
        let device = of_allocation.or(owner.slab.and_then(|slab| slab.device));
        Owner { device: device.map(|index| self.device(index)), ..owner }
    }
}
