//! Applies the records that begin the life of memory.

use super::accounts::Class;
use super::address_map::{BLOCKS, Depth, PROGRAM, Range};
use super::turnover::Turn;
use super::{Key, kind_of};
use crate::{Ledger, Moment};
use syclscope_proto::event::{Alloc, pytorch, role};
use syclscope_proto::v1::MemoryKind;

impl Ledger {
    #[inline]
    pub(crate) fn allocate(&mut self, moment: Moment, alloc: Alloc) {
        let Alloc { address, bytes, .. } = alloc;
        self.devices.index(alloc.device);
        let (site, class) = (self.places.site(alloc.origin), self.class_of(alloc));
        if alloc.result != 0 || address == 0 {
            return self.note_failed_allocation(moment, site, class, bytes, alloc.result);
        }
        let allocation = self.memory.new_allocation(moment, site, class, bytes);
        let depth = self.make_way(moment, alloc);
        let is_declared = self.is_declared_segment(alloc);
        if self.brackets.note_allocation(moment, depth, address, &self.memory.map) || is_declared {
            let segment = self.memory.new_segment(moment.time, address, allocation, !is_declared);
            return self.memory.place(moment, site, depth, address, segment);
        }
        self.memory.place(moment, site, depth, address, Range::Allocation(allocation));
        let holding = self.memory.count_as_live(moment.time, Key::Pointer(address), allocation, Turn::Made);
        // A pool is there to hand out the same sizes again and again, so its blocks are never churn.
        if depth < BLOCKS {
            holding.habits.requested(bytes, alloc.nanos);
        } else {
            holding.has_blocks = true;
        }
        if alloc.queue != 0 {
            self.note_graphs_own_memory(alloc.queue, address, bytes);
        }
        if class.is_tensor {
            self.note_tensor(alloc, class.device);
        }
    }

    /// Whether the allocation is known to be a pool's segment from the moment that it is made.
    #[inline]
    pub(crate) fn is_declared_segment(&self, alloc: Alloc) -> bool {
        alloc.role == role::SEGMENT || alloc.role == role::USM && self.is_segment_for_tensors(alloc.origin)
    }

    /// Removes what a new allocation replaces, and returns the depth at which it belongs.
    #[inline]
    fn make_way(&mut self, moment: Moment, alloc: Alloc) -> Depth {
        if alloc.role == role::BLOCK {
            let site = self.places.site(alloc.origin);
            return self.memory.make_way_for_block(moment, site, alloc.address, alloc.bytes);
        }
        self.failures.note_success(moment, alloc.bytes);
        if self.has_gap() {
            // The runtime has given this range out again, so the free of what lay there was lost.
            let site = self.places.site(alloc.origin);
            self.memory.remove_overlapping(moment, site, PROGRAM, alloc.address, alloc.bytes);
        }
        PROGRAM
    }

    #[inline]
    pub(crate) fn class_of(&self, alloc: Alloc) -> Class {
        if alloc.role == role::BLOCK {
            return Class { is_tensor: alloc.pool == pytorch::POOL, ..self.memory.class_around(alloc.address) };
        }
        let Alloc { context, alignment, pool, .. } = alloc;
        let (kind, device) = (kind_of(alloc.kind), self.devices.known_index(alloc.device));
        let class =
            Class { kind, device, context, alignment, pool, native: alloc.role == role::NATIVE, is_tensor: false };
        match (alloc.queue != 0).then(|| self.objects.get((alloc.queue, false))).flatten() {
            Some(queue) => {
                Class { context: queue.context, device: queue.device.filter(|_| kind != MemoryKind::Host), ..class }
            }
            None => class,
        }
    }
}
