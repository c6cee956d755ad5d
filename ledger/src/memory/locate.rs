//! Whose an address is, or last was.

use super::address_map::Range;
use super::freed::{Freed, RecentlyFreed};
use super::{Key, ranges};
use crate::Ledger;
use crate::stacks::Resolver;
use syclscope_proto::v1::locate_address_response::Owner;
use syclscope_proto::v1::{Allocation, Rules, Slab};

impl Ledger {
    /// Knows what is live, and what was freed last. It leaves the process's name to the caller.
    pub fn locate(&self, address: u64) -> Option<Owner> {
        let (memory, resolver) = (&self.memory, &mut Resolver::new(&self.places, &Rules::default()));
        let mut owner = Owner { slab: memory.slab_at(address, self.now), ..Owner::default() };
        let mut segment_since = 0;
        for around in memory.map.around(address) {
            match around.range {
                Range::Allocation(live) => {
                    owner.allocation = Some(self.allocation_message(resolver, around.base, None, live))
                }
                Range::Storage { handle, .. } => {
                    owner.allocation = owner.allocation.or(self.storage_message(resolver, *handle))
                }
                Range::Segment(segment) if owner.segment.is_none() => {
                    owner.segment = Some(self.allocation_message(resolver, around.base, None, &segment.allocation));
                    segment_since = segment.allocation.since;
                }
                Range::Import { .. } if owner.allocation.is_none() => {
                    let device = self
                        .sharing
                        .imports
                        .get(&around.base)
                        .and_then(|import| self.devices.known_index(import.device));
                    return Some(Owner {
                        imported: true,
                        device: device.map(|index| self.device(index)),
                        ..Owner::default()
                    });
                }
                Range::Segment(_) | Range::Import { .. } | Range::Slab(_) | Range::Alias { .. } => {}
            }
        }
        if owner.allocation.is_none() {
            // OpenCL's native handles are no addresses, so they are not in the map.
            let storage = memory.storage.iter().find(|(_, storage)| address != 0 && storage.native_pointer == address);
            owner.allocation = storage.and_then(|(&handle, _)| self.storage_message(resolver, handle));
        }
        if owner.allocation.is_none() {
            let latest = |freed: &RecentlyFreed| freed.newest_first().find_map(|freed| self.if_it_held(freed, address));
            let freed = [&memory.freed, &memory.returned_blocks]
                .into_iter()
                .filter_map(latest)
                .max_by_key(|(freed, _)| freed.moment.time);
            // In a live segment, only its own blocks are of interest.
            if let Some((freed, slab)) = freed.filter(|(freed, _)| freed.allocation.since >= segment_since) {
                return Some(Owner { segment: owner.segment, ..self.former_owner(freed, slab) });
            }
        }
        (owner.allocation.is_some() || owner.segment.is_some() || owner.slab.is_some()).then(|| self.with_device(owner))
    }

    /// `freed` and its slab, if it held `address`.
    #[inline]
    pub fn if_it_held(&self, freed: &Freed, address: u64) -> Option<(Freed, Option<Slab>)> {
        if freed.address == 0 || !ranges::contains(freed.address, freed.allocation.bytes, address) {
            return None;
        }
        let slab = self.memory.slab_at(address, freed.moment.time);
        (freed.storage().is_none() || slab.is_some() || freed.address == address).then_some((*freed, slab))
    }

    pub fn former_owner(&self, freed: Freed, slab: Option<Slab>) -> Owner {
        let resolver = &mut Resolver::new(&self.places, &Rules::default());
        self.with_device(Owner {
            allocation: Some(self.allocation_message(resolver, freed.address, freed.storage(), &freed.allocation)),
            freed_micros: Some(freed.moment.time),
            freed_thread: freed.moment.thread,
            freed_at: resolver.frames(self.places.origin(freed.site)),
            slab,
            ..Owner::default()
        })
    }

    fn storage_message(&self, resolver: &mut Resolver, handle: u64) -> Option<Allocation> {
        let storage = self.memory.storage.get(&handle)?;
        Some(self.live_allocation(resolver, Key::Storage(handle), &storage.allocation))
    }

    fn with_device(&self, owner: Owner) -> Owner {
        let of_program = owner.allocation.as_ref().or(owner.segment.as_ref()).and_then(|allocation| allocation.device);
        let device = of_program.or(owner.slab.and_then(|slab| slab.device));
        Owner { device: device.map(|index| self.device(index)), ..owner }
    }
}
