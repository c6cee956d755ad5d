//! Device memory that is also resident on another card, for which the kernel driver can take as much host memory again.

use crate::objects::Gpu;
use crate::{Ledger, Moment};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use syclscope_proto::event::Residency;
use syclscope_proto::v1::{MemoryKind, Slab};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mirrors {
    /// By a slab's base: the handles of the other cards' devices that it is resident on. The slab counts once for all
    /// of them.
    peers: BTreeMap<u64, BTreeSet<u64>>,
    /// By the device that the slabs are on: their bytes now, and at most.
    by_device: BTreeMap<Option<u32>, (u64, u64)>,
}

impl Mirrors {
    fn add(&mut self, slab: Slab, peer: u64) {
        if !self.peers.contains_key(&slab.base) {
            let (bytes, most) = self.by_device.entry(slab.device).or_default();
            *bytes = bytes.saturating_add(slab.bytes);
            *most = (*most).max(*bytes);
        }
        self.peers.entry(slab.base).or_default().insert(peer);
    }

    fn evict(&mut self, slab: Slab, peer: u64) {
        if self.peers.get_mut(&slab.base).is_some_and(|peers| peers.remove(&peer) && peers.is_empty()) {
            self.release(slab);
        }
    }

    pub(super) fn release(&mut self, slab: Slab) {
        if self.peers.remove(&slab.base).is_some() {
            self.by_device.entry(slab.device).and_modify(|(bytes, _)| *bytes = bytes.saturating_sub(slab.bytes));
        }
    }

    pub fn now_and_peak(&self, device: u32) -> (u64, u64) {
        self.by_device.get(&Some(device)).copied().unwrap_or_default()
    }

    pub(super) fn all_bytes(&self) -> u64 {
        self.by_device.values().map(|&(bytes, _)| bytes).fold(0, u64::saturating_add)
    }
}

impl Ledger {
    pub(crate) fn change_residency(&mut self, moment: Moment, change: Residency) {
        if change.is_resident != 0 {
            self.failures.note_retry(moment, change.bytes);
        }
        let slab = self.memory.map.slab_around(change.address).map(|held| held.slab);
        let Some(slab @ Slab { device: Some(owner), .. }) = slab.filter(|slab| slab.kind() == MemoryKind::Device)
        else {
            return;
        };
        if change.result != 0 {
            return self.memory.capacity.refuse(slab);
        }
        // Look the peer up by its handle. It must not get a device number, since the program may never use it.
        let (Some(owner), Some(peer)) = (self.devices.gpu(owner), self.devices.gpu_by_handle(change.device)) else {
            return;
        };
        if change.is_resident == 0 {
            self.memory.mirrors.evict(slab, change.device);
        } else if owner.description.integrated == 0 && card_of(owner) != card_of(peer) {
            self.memory.mirrors.add(slab, change.device);
        }
    }

    /// The device and the other tiles of its card.
    pub(crate) fn devices_on_card(&self, device: u32) -> impl Iterator<Item = u32> {
        let card = |index| self.devices.gpu(index).map(card_of);
        self.devices.indexes().filter(move |&other| card(other) == card(device))
    }
}

/// The UUIDs of a card's tiles differ only in their last byte.
fn card_of(gpu: &Gpu) -> (u64, &[u8]) {
    (gpu.description.pci, &gpu.uuid[..15])
}
