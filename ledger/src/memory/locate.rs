//! Finds the allocation that has an address, or had it last, for `whois`.

use super::address_map::Range;
use super::freed::{Freed, RecentlyFreed};
use super::{Key, ranges};
use crate::stacks::Resolver;
use crate::{Ledger, Use};
use syclscope_proto::v1::locate_address_response::{Nearest, Owner};
use syclscope_proto::v1::{Allocation, Rules, Slab};

impl Ledger {
    /// Searches the live memory and the recent frees. The caller adds the process's name.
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
            // Inside a live segment, what was freed before the segment was made is of no interest.
            if let Some((freed, slab)) = freed.filter(|(freed, _)| freed.allocation.since >= segment_since) {
                return Some(Owner { segment: owner.segment, ..self.former_owner(freed, slab) });
            }
        }
        let key = |it: &Allocation| if it.handle == 0 { Key::Pointer(it.address) } else { Key::Storage(it.handle) };
        let last_use = owner.allocation.as_ref().and_then(|live| self.last_use(key(live)));
        let is_known = owner.allocation.is_some() || owner.segment.is_some() || owner.slab.is_some();
        is_known.then(|| self.completed(resolver, owner, last_use))
    }

    /// The allocation nearest to an address that none contains. At equal distances a live one wins, and then the latest
    /// freed.
    pub fn nearest(&self, address: u64) -> Option<Nearest> {
        let memory = &self.memory;
        let distance = |base: u64, bytes: u64| match base.checked_sub(address) {
            Some(before) => before,
            None => (address - base).saturating_sub(bytes),
        };
        let live = memory.map.neighbours(address).map(|it| (distance(it.base, it.range.bytes()), it.base, None));
        let freed = [&memory.freed, &memory.returned_blocks].into_iter().flat_map(RecentlyFreed::newest_first);
        let freed = freed.filter(|freed| freed.storage().is_none());
        let freed = freed.map(|freed| (distance(freed.address, freed.allocation.bytes), freed.address, Some(freed)));
        let (distance_bytes, base, freed) = live.chain(freed).min_by_key(|&(distance, ..)| distance)?;
        let owner = match freed {
            Some(&freed) => self.former_owner(freed, memory.slab_at(base, freed.moment.time)),
            None => {
                match memory.map.around(if address < base { base } else { address - distance_bytes - 1 }).next()?.range
                {
                    Range::Segment(segment) => {
                        let resolver = &mut Resolver::new(&self.places, &Rules::default());
                        let segment = Some(self.allocation_message(resolver, base, None, &segment.allocation));
                        self.completed(resolver, Owner { segment, ..Owner::default() }, None)
                    }
                    _ => self.locate(base)?,
                }
            }
        };
        Some(Nearest { owner: Some(owner), distance_bytes, is_before: address < base })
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
        let owner = Owner {
            allocation: Some(self.allocation_message(resolver, freed.address, freed.storage(), &freed.allocation)),
            freed_micros: Some(freed.moment.time),
            freed_thread: freed.moment.thread,
            freed_at: resolver.frames(self.places.origin(freed.site)),
            slab,
            ..Owner::default()
        };
        self.completed(resolver, owner, freed.last_use)
    }

    fn storage_message(&self, resolver: &mut Resolver, handle: u64) -> Option<Allocation> {
        let storage = self.memory.storage.get(&handle)?;
        Some(self.live_allocation(resolver, Key::Storage(handle), &storage.allocation))
    }

    /// Adds the device and the last use. The use is left out if uses were lost, since a later one may be missing.
    fn completed(&self, resolver: &mut Resolver, owner: Owner, last_use: Option<Use>) -> Owner {
        let of_program = owner.allocation.as_ref().or(owner.segment.as_ref()).and_then(|allocation| allocation.device);
        let device = of_program.or(owner.slab.and_then(|slab| slab.device));
        Owner {
            device: device.map(|index| self.device(index)),
            last_use: last_use.filter(|_| self.has_all_uses()).map(|what| self.work_message(resolver, what)),
            never_used: last_use.is_none()
                && owner.allocation.as_ref().is_some_and(|it| self.would_know_of_use(it.kind())),
            ..owner
        }
    }
}
