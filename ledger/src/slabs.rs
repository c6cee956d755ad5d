//! Reserved memory: what Level Zero has given the process, and the segments of its own pools.

use super::accounts::Class;
use super::ranges::{self, Extent};
use super::trend::History;
use crate::window;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use syclscope_proto::v1::{MemoryKind, Slab};

const RELEASED_WINDOW: usize = 1024;

/// A slab, and when it was made.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Held(pub Slab, u64);

impl Extent for Held {
    fn bytes(&self) -> u64 {
        self.0.bytes
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Segment {
    pub bytes: u64,
    pub class: Class,
    /// It lies in no slab, so it counts as reserved by itself.
    counted: bool,
}

impl Extent for Segment {
    fn bytes(&self) -> u64 {
        self.bytes
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Slabs {
    pub bytes: u64,
    pub peak_bytes: u64,
    pub by_device: BTreeMap<Option<u32>, (u64, History)>,
    by_address: BTreeMap<u64, Held>,
    /// Images and physical memory, which have a handle and no address.
    by_handle: HashMap<u64, Held>,
    released: VecDeque<Held>,
    segments: BTreeMap<u64, Segment>,
}

impl Slabs {
    pub(super) fn create(&mut self, time: u64, slab: Slab) {
        self.destroy(time, slab.base);
        self.hold(time, Held(slab, time));
    }

    fn hold(&mut self, time: u64, held @ Held(slab, _): Held) {
        match slab.kind() {
            MemoryKind::Image | MemoryKind::Physical => self.by_handle.insert(slab.base, held),
            _ => self.by_address.insert(slab.base, held),
        };
        self.count(time, slab.device, slab.bytes);
    }

    pub(super) fn destroy(&mut self, time: u64, base: u64) -> Option<Slab> {
        let Held(slab, since) = self.by_address.remove(&base).or_else(|| self.by_handle.remove(&base))?;
        self.count(time, slab.device, slab.bytes.wrapping_neg());
        window::push(&mut self.released, RELEASED_WINDOW, Held(Slab { released: true, ..slab }, since));
        Some(slab)
    }

    /// Takes back a release that Level Zero refused.
    pub(super) fn restore(&mut self, time: u64, slab: Slab) {
        let place = self.released.iter().rposition(|Held(released, _)| released.base == slab.base);
        if let Some(Held(_, since)) =
            place.and_then(|place| self.released.remove(place)).filter(|_| !self.by_address.contains_key(&slab.base))
        {
            self.hold(time, Held(slab, since));
        }
    }

    pub(super) fn add_segment(&mut self, time: u64, address: u64, bytes: u64, class: Class) {
        self.remove_segment(time, address);
        let counted = self.containing(address).is_none();
        self.segments.insert(address, Segment { bytes, class, counted });
        if counted {
            self.count(time, class.device, bytes);
        }
    }

    #[inline]
    pub(super) fn remove_segment(&mut self, time: u64, address: u64) -> Option<Segment> {
        let segment = self.segments.remove(&address)?;
        if segment.counted {
            self.count(time, segment.class.device, segment.bytes.wrapping_neg());
        }
        Some(segment)
    }

    fn count(&mut self, time: u64, device: Option<u32>, change: u64) {
        let (bytes, history) = self.by_device.entry(device).or_default();
        *bytes = bytes.wrapping_add(change);
        history.record(time, *bytes);
        self.bytes = self.bytes.wrapping_add(change);
        self.peak_bytes = self.peak_bytes.max(self.bytes);
    }

    pub fn live_count(&self) -> usize {
        self.by_address.len() + self.by_handle.len() + self.segments.len()
    }

    pub fn on_device(&self, device: Option<u32>) -> Option<u64> {
        self.by_device.get(&device).map(|&(bytes, _)| bytes)
    }

    pub fn containing(&self, address: u64) -> Option<Slab> {
        ranges::containing(&self.by_address, address).map(|(_, held)| held.0)
    }

    #[inline]
    pub fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments.get(&address)
    }

    pub fn segment_containing(&self, address: u64) -> Option<&Segment> {
        ranges::containing(&self.segments, address).map(|(_, segment)| segment)
    }

    /// The latest slab that held `address` and was made by `time`.
    pub fn at(&self, address: u64, time: u64) -> Option<Slab> {
        let live = ranges::containing(&self.by_address, address).map(|(_, held)| held);
        let released =
            self.released.iter().rev().filter(|Held(slab, _)| ranges::contains(slab.base, slab.bytes, address));
        live.into_iter().chain(released).find(|&&Held(_, since)| since <= time).map(|held| held.0)
    }
}
