//! Reserved bytes: what Level Zero has given the process, and the segments of its own pools that lie outside that.

use super::{Selection, Space, ranges};
use crate::trends::History;
use crate::window;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use syclscope_proto::v1::{MemoryKind, Slab};

const RELEASED_WINDOW: usize = 1024;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct HeldSlab {
    pub slab: Slab,
    pub since: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reserved {
    pub bytes: u64,
    pub peak_bytes: u64,
    /// The reserved bytes of each device, with their history. Host memory is under `None`.
    pub(crate) by_device: BTreeMap<Option<u32>, (u64, History)>,
    pub(crate) peak_by_device: BTreeMap<Option<u32>, u64>,
    /// Images and physical memory, which have a handle and so are not in the address map.
    pub(crate) by_handle: HashMap<u64, HeldSlab>,
    /// The latest slabs that went back to the driver, for `whois`.
    pub(crate) released: VecDeque<HeldSlab>,
}

/// By device, at one moment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReservedBytes(Vec<(Option<u32>, u64)>);

impl ReservedBytes {
    /// They are not kept by kind, so this has all kinds in the places that `selection` can be in.
    pub fn of(&self, selection: Selection) -> u64 {
        let is_chosen = |device: Option<u32>| match selection.space {
            Some(space) => device == Space::device(space),
            None => selection.kind.is_none_or(|kind| device.is_none() == (kind == MemoryKind::Host)),
        };
        self.0.iter().filter(|&&(device, _)| is_chosen(device)).map(|&(_, bytes)| bytes).fold(0, u64::wrapping_add)
    }

    /// With no new allocation.
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }
}

impl Reserved {
    pub(super) fn count(&mut self, time: u64, device: Option<u32>, bytes: u64, is_gained: bool) {
        let change = if is_gained { bytes } else { bytes.wrapping_neg() };
        let (bytes, history) = self.by_device.entry(device).or_default();
        *bytes = bytes.wrapping_add(change);
        history.record(time, *bytes);
        let peak = self.peak_by_device.entry(device).or_default();
        *peak = (*peak).max(*bytes);
        self.bytes = self.bytes.wrapping_add(change);
        self.peak_bytes = self.peak_bytes.max(self.bytes);
    }

    pub(super) fn release(&mut self, time: u64, held @ HeldSlab { slab, .. }: HeldSlab) {
        self.count(time, slab.device, slab.bytes, false);
        window::push(&mut self.released, RELEASED_WINDOW, HeldSlab { slab: Slab { released: true, ..slab }, ..held });
    }

    /// Takes back a release that Level Zero refused.
    pub(super) fn forget_release(&mut self, base: u64) {
        self.released.iter().rposition(|held| held.slab.base == base).map(|place| self.released.remove(place));
    }

    pub fn by_place(&self) -> ReservedBytes {
        ReservedBytes(self.by_device.iter().map(|(&device, &(bytes, _))| (device, bytes)).collect())
    }

    pub fn on_device(&self, device: Option<u32>) -> Option<u64> {
        self.by_device.get(&device).map(|&(bytes, _)| bytes)
    }

    /// `None` for a checkpoint from before these peaks were kept.
    pub(crate) fn peak_on_device(&self, device: Option<u32>) -> Option<u64> {
        self.peak_by_device.get(&device).copied().or(self.on_device(device).is_none().then_some(0))
    }

    /// The released slabs that contained `address`, the latest first.
    pub(super) fn released_around(&self, address: u64) -> impl Iterator<Item = &HeldSlab> {
        self.released.iter().rev().filter(move |held| ranges::contains(held.slab.base, held.slab.bytes, address))
    }
}
