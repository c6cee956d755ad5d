//! Device memory beyond what a discrete GPU has: granted by the driver all the same, or spilled to the system.
//!
//! Shared memory is left out, since it is meant to move between the device and the host.

use super::accounts::Space;
use super::holdings::{Amount, HoldingId};
use crate::stacks::Site;
use crate::{Ledger, Moment};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::v1::{MemoryKind, Slab};

/// A spill must be larger than the device's size divided by this. The driver itself keeps less than that in system
/// memory.
const LEAST_SPILL_DIVISOR: u64 = 32;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Capacity {
    /// By device: the bytes of its own memory that the driver has given this process.
    granted: BTreeMap<u32, u64>,
    /// By base: slabs that an adapter could not make resident, and keeps all the same. They take no room.
    refused: BTreeMap<u64, Slab>,
    /// By thread: the device that its latest slab overfilled. The slab has no stack, so the thread's next allocation is
    /// blamed.
    crossing: BTreeMap<u32, u32>,
    pub exceeded: BTreeMap<u32, Exceeded>,
}

/// The first time that a device was over its size, and the worst that it has been since.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exceeded {
    pub site: Site,
    pub since: u64,
    pub live_bytes: u64,
    pub idle_bytes: u64,
    pub holders: Vec<(HoldingId, Amount)>,
    pub total_bytes: u64,
    pub granted_bytes: u64,
    pub spilled_bytes: u64,
    /// A reading showed a spill before any call crossed the limit. `site` is then the largest holder's.
    pub spilled_first: bool,
}

/// The device in whose own memory a slab lies. Host and shared slabs have none.
pub(super) fn device_of(slab: Slab) -> Option<u32> {
    slab.device.filter(|_| matches!(slab.kind(), MemoryKind::Device | MemoryKind::Physical | MemoryKind::Image))
}

pub(super) fn is_nearly_all(bytes: u64, total: u64) -> bool {
    total > 0 && bytes >= total - total / 10
}

impl Capacity {
    pub(super) fn count(&mut self, slab: Slab, is_gained: bool) {
        if self.refused.remove(&slab.base).is_some() {
            return;
        }
        if let Some(granted) = device_of(slab).map(|device| self.granted.entry(device).or_default()) {
            *granted = if is_gained { granted.saturating_add(slab.bytes) } else { granted.saturating_sub(slab.bytes) };
        }
    }

    pub(super) fn refuse(&mut self, slab: Slab) {
        self.count(slab, false);
        self.refused.insert(slab.base, slab);
    }

    pub(super) fn refused(&self) -> impl Iterator<Item = &Slab> {
        self.refused.values()
    }

    pub(super) fn granted(&self, device: u32) -> u64 {
        self.granted.get(&device).copied().unwrap_or(0)
    }
}

impl Ledger {
    /// The size of a GPU's own memory. An integrated GPU has none.
    fn size_of_discrete(&self, device: u32) -> Option<u64> {
        let is_discrete = self.devices.gpu(device)?.description.integrated == 0;
        self.size_of_device(Some(device)).filter(|_| is_discrete)
    }

    /// Notes whether a new slab, which is already counted, takes its device past its size.
    pub(super) fn check_capacity(&mut self, moment: Moment, slab: Slab, origin: u64) {
        let Some((device, total)) = device_of(slab).and_then(|it| Some((it, self.size_of_discrete(it)?))) else {
            return;
        };
        let granted = self.memory.capacity.granted(device);
        // After a gap, what looks granted may have been given back.
        if granted <= total || self.has_gap() {
            return;
        }
        let is_crossing = granted.saturating_sub(slab.bytes) <= total;
        // Images and physical memory are objects, and have their sites as such.
        let object = self.objects.get((slab.base, true)).filter(|_| slab.kind() != MemoryKind::Device);
        match object.map(|object| object.site).or_else(|| (origin != 0).then(|| self.places.site(origin))) {
            Some(site) if is_crossing => _ = self.note_exceeded(device, total, site),
            None if is_crossing => _ = self.memory.capacity.crossing.insert(moment.thread, device),
            _ => {}
        }
        if let Some(exceeded) = self.memory.capacity.exceeded.get_mut(&device) {
            exceeded.granted_bytes = exceeded.granted_bytes.max(granted);
        }
    }

    /// Blames the allocation that was just applied, if its slab overfilled a device.
    #[inline]
    pub(crate) fn settle_crossing(&mut self, moment: Moment, origin: u64, is_granted: bool) {
        if !self.memory.capacity.crossing.is_empty()
            && let Some(device) = self.memory.capacity.crossing.remove(&moment.thread).filter(|_| is_granted)
            && let Some(total) = self.size_of_discrete(device)
            && self.memory.capacity.granted(device) > total
        {
            let site = self.places.site(origin);
            self.note_exceeded(device, total, site);
        }
    }

    /// Keeps the state of the device from the first time, and raises only the granted bytes later.
    #[cold]
    fn note_exceeded(&mut self, device: u32, total_bytes: u64, site: Site) -> &mut Exceeded {
        let first = self.memory.capacity.exceeded.remove(&device).unwrap_or_else(|| {
            let (live_bytes, idle_bytes) = self.memory.live_and_idle(Space::Device(device));
            let holders = self.memory.held_in(Space::Device(device));
            Exceeded { site, since: self.now, live_bytes, idle_bytes, holders, total_bytes, ..Exceeded::default() }
        });
        let granted_bytes = first.granted_bytes.max(self.memory.capacity.granted(device));
        self.memory.capacity.exceeded.entry(device).or_insert(Exceeded { granted_bytes, ..first })
    }

    /// Looks for spilled memory in the latest reading. All of these must hold:
    /// 1. Granted bytes are missing from the device. Memory that is backed only at its first use looks like that too.
    /// 2. As many bytes in system memory have no other explanation. A card that has gone to sleep looks like that too.
    /// 3. The device has no room for them.
    pub(crate) fn check_spill(&mut self, device: u32) {
        let Some(readings) = self.devices.readings.get(device as usize).filter(|_| !self.has_gap()) else { return };
        let (Some(driver), Some(own_total)) = (readings.driver, self.size_of_discrete(device)) else { return };
        let memory = &self.memory;
        let over_card = |of: &dyn Fn(u32) -> u64| self.devices_on_card(device).map(of).fold(0, u64::saturating_add);
        let total = over_card(&|tile| self.size_of_discrete(tile).unwrap_or(0));
        let missing = over_card(&|tile| memory.capacity.granted(tile)).saturating_sub(driver.device_bytes);

        let all_granted = memory.capacity.granted.values().copied().fold(0, u64::saturating_add);
        let host_and_shared = memory.reserved.bytes.saturating_sub(all_granted);
        let explained = [host_and_shared, memory.mirrors.all_bytes(), self.sharing.imported_bytes()];
        let spilled = explained.into_iter().fold(driver.system_bytes, u64::saturating_sub).min(missing);

        let used = readings.usage().map_or(0, |state| state.used_bytes).max(driver.device_bytes);
        if spilled > total / LEAST_SPILL_DIVISOR && is_nearly_all(used.saturating_add(spilled), total) {
            // Another process may have caused the spill, so this process's largest holder is shown in place of a call.
            let there = memory.holdings.iter().filter(|(_, holding)| holding.account.device == Some(device));
            let largest = there.max_by_key(|(_, holding)| holding.now.bytes).map(|(_, holding)| holding.site);
            let is_first = !memory.capacity.exceeded.contains_key(&device);
            let exceeded = self.note_exceeded(device, own_total, largest.unwrap_or_default());
            exceeded.spilled_first |= is_first;
            exceeded.spilled_bytes = exceeded.spilled_bytes.max(spilled);
        }
    }
}
