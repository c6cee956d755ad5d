//! Physical memory that is mapped into virtual ranges. What is mapped twice counts once.

use super::accounts::Class;
use super::address_map::{PROGRAM, Range};
use super::ranges::{self, Extent};
use super::{Key, turnover::Turn};
use crate::{Ledger, Moment};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::event::{Map, Unmap};
use syclscope_proto::v1::MemoryKind;

impl Extent for Map {
    fn bytes(&self) -> u64 {
        self.bytes
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mappings {
    pub(crate) by_address: BTreeMap<u64, Map>,
    /// The addresses of each piece, by its physical handle and offset. The first is the one that counts.
    pieces: HashMap<(u64, u64), Vec<u64>>,
}

impl Mappings {
    /// Returns whether it is the piece's only mapping.
    fn add(&mut self, map: Map) -> bool {
        self.by_address.insert(map.address, map);
        let addresses = self.pieces.entry((map.physical, map.offset)).or_default();
        addresses.push(map.address);
        addresses.len() == 1
    }

    /// Removes one mapping that overlaps the range. If its bytes counted there and the memory has another mapping, that
    /// one is returned too: they count there from now on.
    fn remove_one(&mut self, address: u64, bytes: u64) -> Option<(Map, Option<Map>)> {
        let map = self.by_address.remove(&ranges::overlapping(&self.by_address, address, bytes)?)?;
        let mut addresses = self.pieces.remove(&(map.physical, map.offset)).unwrap_or_default();
        let counted = addresses.first() == Some(&map.address);
        addresses.retain(|&other| other != map.address);
        let successor =
            addresses.first().filter(|_| counted).and_then(|successor| self.by_address.get(successor)).copied();
        if !addresses.is_empty() {
            self.pieces.insert((map.physical, map.offset), addresses);
        }
        Some((map, successor))
    }

    pub fn live_count(&self) -> usize {
        self.by_address.len()
    }

    pub fn contains(&self, address: u64) -> bool {
        ranges::containing(&self.by_address, address).is_some()
    }

    /// The address of the mapping at which the memory that is mapped at `base` counts.
    pub fn counted_for(&self, base: u64) -> Option<u64> {
        let map = self.by_address.get(&base)?;
        self.pieces.get(&(map.physical, map.offset))?.first().copied()
    }

    pub fn physical_handles(&self) -> impl Iterator<Item = u64> {
        self.pieces.keys().map(|&(physical, _)| physical)
    }
}

impl Ledger {
    pub(crate) fn map(&mut self, moment: Moment, map: Map) {
        self.failures.note_retry(moment, map.bytes);
        self.unmap(moment, Unmap { origin: map.origin, address: map.address, bytes: map.bytes });
        if self.mappings.add(map) {
            self.count_mapping(moment, map);
        } else {
            let site = self.places.site(map.origin);
            self.memory.place(moment, site, PROGRAM, map.address, Range::Alias { bytes: map.bytes });
        }
    }

    fn count_mapping(&mut self, moment: Moment, map: Map) {
        let native = self.objects.get((map.physical, false)).is_none();
        let (context, device) =
            self.objects.get((map.physical, native)).map_or((0, None), |physical| (physical.context, physical.device));
        let is_declared = self.is_segment_for_tensors(map.origin);
        let origin = self.in_scope(moment, map.origin);
        let (site, memory) = (self.places.site(origin), &mut self.memory);
        let class = Class { kind: MemoryKind::Physical, device, context, native, ..Class::default() };
        let allocation = memory.new_allocation(moment, site, class, map.bytes);
        if self.brackets.note_allocation(moment, PROGRAM, map.address, &memory.map) || is_declared {
            let segment = memory.new_segment(moment.time, map.address, allocation, !is_declared);
            return memory.place(moment, site, PROGRAM, map.address, segment);
        }
        memory.place(moment, site, PROGRAM, map.address, Range::Allocation(allocation));
        memory
            .count_as_live(moment.time, Key::Pointer(map.address), allocation, Turn::Made)
            .habits
            .requested(map.bytes, 0);
    }

    pub(crate) fn unmap(&mut self, moment: Moment, unmap: Unmap) {
        let site = self.places.site(unmap.origin);
        while let Some((map, successor)) = self.mappings.remove_one(unmap.address, unmap.bytes) {
            // Work in flight may be using another mapping of the same memory.
            if successor.is_none() {
                self.check_for_work_in_flight(moment.time, site, map.address);
            }
            self.memory.remove(moment, site, PROGRAM, map.address, &mut Vec::new());
            successor.inspect(|&successor| self.count_mapping(moment, successor));
        }
    }
}
