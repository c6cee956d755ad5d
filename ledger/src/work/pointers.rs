//! Checks the addresses that a kernel is given: `use_after_free` and `invalid_pointer`.

use super::order::Queue;
use super::uses::{QueuedUse, Via};
use crate::Ledger;
use crate::memory::misuses::{FaultyCall, MisusedMemory};
use crate::memory::ranges::{self, Extent};
use crate::memory::{Allocation, Freed};
use serde::{Deserialize, Serialize};
use syclscope_proto::v1::{FindingKind, Hook, MemoryKind};

/// No host pointer lies above this.
pub(super) const HOST_ADDRESS_LIMIT: u64 = 1 << 56;
/// Linux maps nothing below this. Such a pointer is null with an offset, which programs pass for what a kernel leaves
/// out.
const LOWEST_HOST_ADDRESS: u64 = 1 << 16;

/// A range that kernels may be given, though it is no allocation: reserved virtual memory, or imported host memory.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ReachableRange {
    pub bytes: u64,
    pub since: u64,
}

impl Extent for ReachableRange {
    fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Ledger {
    /// Records the use of one of a kernel's operands, and checks it. `reported` has the bases of the allocations that
    /// this launch has already been reported for.
    #[inline]
    pub(super) fn use_in_kernel(&mut self, operand: u64, queued: QueuedUse, reported: &mut Vec<u64>) {
        let owner = self.use_memory(operand, queued);
        let Some(queue) = self.work.order.queue_of(queued.ticket) else { return };
        match (owner, queued.via) {
            (Some(live), Via::Pointer) if self.is_of_another_context(&live.allocation, queue) => {
                let misused = MisusedMemory::of(live.allocation, live.is_segment);
                self.note_bad_pointer(
                    FindingKind::InvalidPointer,
                    operand,
                    queued,
                    Some((live.base(), misused)),
                    reported,
                );
            }
            (None, Via::Pointer | Via::LikelyPointer) => {
                self.check_unowned_address(operand, queued, queue.device, reported)
            }
            _ => {}
        }
    }

    #[inline]
    fn is_of_another_context(&self, allocation: &Allocation, queue: &Queue) -> bool {
        let class = self.memory.class(allocation);
        if class.context == queue.context || class.context == 0 {
            return false;
        }
        let native = |context| self.work.native_contexts.get(&context).copied();
        match (if class.native { Some(class.context) } else { native(class.context) }, native(queue.context)) {
            (Some(theirs), Some(own)) => theirs != own,
            // Two OpenCL contexts are the same only if the program made one from the other, and then we know both
            // native handles.
            _ => {
                let is_opencl = queue.device.is_some_and(|device| self.devices.gpu(device).is_none());
                is_opencl && !class.native && self.objects.get((class.context, false)).is_some()
            }
        }
    }

    /// Checks an address that lies in no live allocation.
    #[cold]
    fn check_unowned_address(&mut self, address: u64, queued: QueuedUse, device: Option<u32>, reported: &mut Vec<u64>) {
        let gpu = device.and_then(|device| self.devices.gpu(device));
        let Some(reaches_host) = gpu.map(|gpu| gpu.description.lacks_system_memory == 0) else { return };
        let map = &self.memory.map;
        let is_in_slab = map.slab_around(address).is_some();
        // An import or a buffer's storage at this address is valid memory.
        if map.around(address).count() > usize::from(is_in_slab) {
            return;
        }
        let may_be_hosts = address < HOST_ADDRESS_LIMIT && !is_in_slab;
        if may_be_hosts && reaches_host {
            return;
        }
        if let Some(freed) = self.memory.freed.pointer_at(address) {
            if self.points_to_freed(freed, address, queued.via) {
                let misused = Some((freed.address, MisusedMemory::freed(freed)));
                self.note_bad_pointer(FindingKind::UseAfterFree, address, queued, misused, reported);
            }
        } else if queued.via == Via::Pointer && may_be_hosts && self.is_ordinary_host_memory(address) {
            self.note_bad_pointer(FindingKind::InvalidPointer, address, queued, None, reported);
        }
    }

    /// Whether an address in freed memory really refers to that memory, as far as can be told.
    fn points_to_freed(&self, freed: Freed, address: u64, via: Via) -> bool {
        let is_taken_again = self.device_range_around(address).is_some_and(|range| range.since >= freed.moment.time);
        let is_unmapped = self.memory.class(&freed.allocation).kind == MemoryKind::Physical;
        // The address may be the end of a live array. Assume so if the freed memory was gone before that array was
        // made, or was only unmapped.
        let before = self.memory.map.owned_around(address.wrapping_sub(1));
        let is_end = before.is_some_and(|(_, array)| is_unmapped || array.since > freed.moment.time);
        !(is_taken_again || is_end || freed.is_segment && via != Via::Pointer)
    }

    /// Whether the address is known to be no memory of Level Zero's. Only our layer, and not the tracer, sees all of
    /// that.
    fn is_ordinary_host_memory(&mut self, address: u64) -> bool {
        if self.hook != Hook::Layer || address < LOWEST_HOST_ADDRESS {
            return false;
        }
        let is_known =
            |address| self.device_range_around(address).is_some() || self.memory.map.around(address).next().is_some();
        !is_known(address) && !is_known(address - 1) && self.memory.freed.pointer_at(address - 1).is_none()
    }

    fn device_range_around(&self, address: u64) -> Option<&ReachableRange> {
        ranges::containing(&self.work.device_ranges, address).map(|(_, range)| range)
    }

    /// `misused` is the allocation concerned, if any, with its base.
    #[cold]
    fn note_bad_pointer(
        &mut self,
        kind: FindingKind,
        address: u64,
        queued: QueuedUse,
        misused: Option<(u64, MisusedMemory)>,
        reported: &mut Vec<u64>,
    ) {
        // A launch counts once for each allocation, and once for all ordinary host memory.
        let base = misused.map_or(0, |(base, _)| base);
        if !reported.contains(&base) {
            reported.push(base);
            let call = FaultyCall {
                offset: misused.map_or(0, |_| address.saturating_sub(base)),
                address,
                ..FaultyCall::by(queued)
            };
            self.note_misuse(queued.what.time, kind, queued.what.site, call, misused.map(|(_, misused)| misused));
        }
    }
}
