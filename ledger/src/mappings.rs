//! Physical memory that is mapped into virtual ranges. What is mapped twice counts once.

use super::ranges::{self, Extent};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::event::Map;

impl Extent for Map {
    fn bytes(&self) -> u64 {
        self.bytes
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mappings {
    by_address: BTreeMap<u64, Map>,
    /// The addresses of each piece, by its physical handle and offset. The first is the one that counts.
    pieces: HashMap<(u64, u64), Vec<u64>>,
}

impl Mappings {
    /// Returns whether it is the piece's only mapping.
    pub(super) fn add(&mut self, map: Map) -> bool {
        self.by_address.insert(map.address, map);
        let addresses = self.pieces.entry((map.physical, map.offset)).or_default();
        addresses.push(map.address);
        addresses.len() == 1
    }

    /// Removes some mapping in the range. With it comes the one that counts from now on in its place.
    pub(super) fn remove_one(&mut self, address: u64, bytes: u64) -> Option<(Map, Option<Map>)> {
        let map = self.by_address.remove(&ranges::overlapping(&self.by_address, address, bytes)?)?;
        let mut addresses = self.pieces.remove(&(map.physical, map.offset)).unwrap_or_default();
        let counted = addresses.first() == Some(&map.address);
        addresses.retain(|&other| other != map.address);
        let heir = addresses.first().filter(|_| counted).and_then(|heir| self.by_address.get(heir)).copied();
        if !addresses.is_empty() {
            self.pieces.insert((map.physical, map.offset), addresses);
        }
        Some((map, heir))
    }

    pub fn live_count(&self) -> usize {
        self.by_address.len()
    }

    pub fn contains(&self, address: u64) -> bool {
        ranges::containing(&self.by_address, address).is_some()
    }

    pub fn physical_handles(&self) -> impl Iterator<Item = u64> {
        self.pieces.keys().map(|&(physical, _)| physical)
    }
}
