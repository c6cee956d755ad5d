//! PyTorch's cache on each device: its tensors and its segments, checked against PyTorch's own totals.
//!
//! Tensors are blocks like any pool's. What is particular is that PyTorch does not declare its segments, and that it
//! answers a refusal from the runtime itself, by emptying its cache and trying again.

use super::Memory;
use super::accounts::{Change, Class};
use super::address_map::{PROGRAM, Range};
use crate::{Ledger, Moment};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::event::{Alloc, TensorRefused, TensorTotals, pytorch};
use syclscope_proto::v1::{MemoryKind, TensorCache, TensorFailure};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tensors {
    caches: BTreeMap<Option<u32>, TensorCache>,
    /// Our number for each of PyTorch's devices.
    devices: BTreeMap<u64, Option<u32>>,
    /// A note for the user about the first time that PyTorch's totals differed from ours.
    pub(crate) disagreement: Option<String>,
}

impl Tensors {
    pub(crate) fn on(&self, device: Option<u32>) -> Option<TensorCache> {
        self.caches.get(&device).copied()
    }

    pub(super) fn count_tensor(&mut self, device: Option<u32>, bytes: u64, change: Change) {
        let cache = self.caches.entry(device).or_default();
        cache.live_bytes = change.applied_to(cache.live_bytes, bytes);
        cache.peak_bytes = cache.peak_bytes.max(cache.live_bytes);
    }

    pub(super) fn count_segment(&mut self, device: Option<u32>, bytes: u64, is_gained: bool) {
        let cache = self.caches.entry(device).or_default();
        cache.reserved_bytes = cache.reserved_bytes.wrapping_add(if is_gained { bytes } else { bytes.wrapping_neg() });
        cache.peak_reserved_bytes = cache.peak_reserved_bytes.max(cache.reserved_bytes);
    }
}

impl Memory {
    /// Marks the segments that a tensor lies in as PyTorch's. With expandable segments, a tensor can span several.
    fn adopt_segments(&mut self, address: u64, mut bytes: u64) {
        while let Some(base) = (bytes > 0).then(|| self.map.overlapping(PROGRAM, address, bytes)).flatten() {
            if let Some(Range::Segment(segment)) = self.map.get_mut(PROGRAM, base)
                && !std::mem::replace(&mut segment.is_pytorchs, true)
            {
                let allocation = segment.allocation;
                self.tensors.count_segment(self.class(&allocation).device, allocation.bytes, true);
            }
            bytes = base.saturating_sub(address);
        }
    }
}

impl Ledger {
    /// Whether this allocation is a segment of a PyTorch release that reports its tensors. It then never counts as
    /// live, even if PyTorch frees it before any tensor lies in it.
    #[inline]
    pub(crate) fn is_segment_for_tensors(&self, origin: u64) -> bool {
        !self.memory.tensors.caches.is_empty() && self.places.is_made_by(origin, pytorch::ALLOCATOR_LIBRARY)
    }

    pub(super) fn note_tensor(&mut self, alloc: Alloc, device: Option<u32>) {
        self.memory.adopt_segments(alloc.address, alloc.bytes);
        if !self.failures.refusals_to_pytorch.is_empty() {
            self.withdraw_refusals_to_pytorch(device);
        }
    }

    /// Withdraws the runtime's refusals that PyTorch has dealt with on this device. Returns the result code of one of
    /// them.
    fn withdraw_refusals_to_pytorch(&mut self, device: Option<u32>) -> Option<u32> {
        let refusals = self.failures.refusals_to_pytorch.iter().copied();
        let there =
            refusals.filter(|(_, account)| account.device.zip(device).is_none_or(|(theirs, ours)| theirs == ours));
        Vec::from_iter(there).into_iter().fold(None, |result, key| self.failures.withdraw(key).or(result))
    }

    pub(crate) fn check_tensor_totals(&mut self, told: TensorTotals) {
        if told.address != 0 {
            let device = self.memory.class_around(told.address).device;
            self.memory.tensors.devices.insert(told.index, device);
        }
        let (has_gap, tensors) = (self.has_gap(), &mut self.memory.tensors);
        let ours = tensors.devices.get(&told.index).and_then(|&device| tensors.on(device)).unwrap_or_default();
        // Lost events explain any difference, and are reported elsewhere.
        if (ours.live_bytes, ours.reserved_bytes) != (told.allocated, told.reserved) && !has_gap {
            tensors.disagreement.get_or_insert_with(|| {
                format!(
                    "PyTorch's totals for xpu:{} differ from ours, first at {:.2} s: it had {} bytes allocated and {} \
                     reserved, and we counted {} and {}. Trust its figures, and please report this.",
                    told.index,
                    self.now as f64 / 1e6,
                    told.allocated,
                    told.reserved,
                    ours.live_bytes,
                    ours.reserved_bytes
                )
            });
        }
    }

    /// PyTorch has given up, and raises `OutOfMemoryError`. This failure replaces the runtime's refusals that led to
    /// it.
    #[cold]
    pub(crate) fn refuse_tensor(&mut self, moment: Moment, TensorRefused { origin, index, bytes }: TensorRefused) {
        // Until a tensor shows which device PyTorch's index means, assume that its order of devices is ours.
        let by_order = || self.devices.indexes().nth(index as usize);
        let device = self.memory.tensors.devices.get(&index).copied().unwrap_or_else(by_order);
        let class = Class { kind: MemoryKind::Device, device, ..Class::default() };
        let result = self.withdraw_refusals_to_pytorch(device);
        if result.is_none() {
            let id = self.memory.accounts.class_id(class);
            self.memory.accounts.count_failed_allocation(id);
        }
        let cache = self.memory.tensors.on(device).unwrap_or_default();
        let tensors = TensorFailure {
            over_fraction: result.is_none(),
            tensor_bytes: cache.live_bytes,
            idle_cache_bytes: cache.reserved_bytes.saturating_sub(cache.live_bytes),
            unexplained_bytes: device.and_then(|device| self.unexplained_bytes(device)),
        };
        let key = (self.places.site(origin), class.account());
        self.add_failure(moment, key, bytes, result.unwrap_or(0).into(), |first| first.tensors = Some(tensors));
    }
}
