//! The program's own pools: which ranges are segments, and where a block belongs.

use super::Memory;
use super::accounts::{Change, Class};
use super::address_map::{BLOCKS, Depth, PROGRAM, Range, Segment};
use super::allocation::{Allocation, Key};
use super::turnover::Turn;
use crate::stacks::Site;
use crate::{Ledger, Moment};
use syclscope_proto::event::SegmentDeclare;
use syclscope_proto::v1::MemoryKind;

/// Real pools do not nest this deep. The limit stops a pool that hands a block out again and again without reporting
/// its return.
const MAX_DEPTH: Depth = 16;

impl Memory {
    /// The class of a block at this address, which it inherits from the memory around it.
    #[inline]
    pub(super) fn class_around(&self, address: u64) -> Class {
        let of_range = |range: &Range| match range {
            Range::Slab(held) => Some(Class { kind: held.slab.kind(), device: held.slab.device, ..Class::default() }),
            Range::Storage { handle, .. } => self.storage.get(handle).map(|storage| self.class(&storage.allocation)),
            _ => range.owned().map(|owned| self.class(owned)),
        };
        let outer = self.map.around(address).find_map(|outer| of_range(outer.range));
        let outer = outer.unwrap_or(Class { kind: MemoryKind::Device, ..Class::default() });
        Class { alignment: 0, native: false, is_tensor: false, ..outer }
    }

    /// Makes segments of what a new block lies in, frees the blocks that it replaces, and returns its depth.
    #[inline]
    pub(super) fn make_way_for_block(&mut self, moment: Moment, site: Site, address: u64, bytes: u64) -> Depth {
        let depth = self.make_segments_around(moment.time, address, bytes).map_or(BLOCKS, |outer| outer + 1);
        self.remove_overlapping(moment, site, depth, address, bytes);
        depth
    }

    /// Turns the memory around a range into segments: the innermost block that covers it, or else every allocation that
    /// it overlaps, as with adjacent mappings. Returns their depth.
    #[inline]
    fn make_segments_around(&mut self, time: u64, address: u64, bytes: u64) -> Option<Depth> {
        let blocks =
            (BLOCKS..self.map.depth().min(MAX_DEPTH)).rev().filter_map(|depth| self.map.containing(depth, address));
        if let Some((depth, base)) =
            blocks.filter(|block| block.covers(address, bytes)).map(|block| (block.depth, block.base)).next()
        {
            self.make_segment(time, depth, base);
            return Some(depth);
        }
        let (mut left, mut found) = (bytes.max(1), None);
        while let Some(base) = (left > 0).then(|| self.map.overlapping(PROGRAM, address, left)).flatten() {
            self.make_segment(time, PROGRAM, base);
            (left, found) = (base.saturating_sub(address), Some(PROGRAM));
        }
        found
    }

    /// Turns an allocation into a segment. It leaves the totals as if it had been one from the start.
    #[inline]
    pub(super) fn make_segment(&mut self, time: u64, depth: Depth, base: u64) {
        match self.map.get_mut(depth, base) {
            Some(Range::Segment(segment)) => segment.is_provisional = false,
            Some(&mut Range::Allocation(allocation)) => {
                self.note_turn(Key::Pointer(base), allocation, Turn::BecameSegment);
                self.post(time, allocation, Change::UndoAllocate);
                self.map.remove(depth, base);
                let segment = self.new_segment(time, base, allocation, false);
                self.map.insert(depth, base, segment);
            }
            _ => {}
        }
    }

    /// Turns a provisional segment, whose bracket was abandoned, into an ordinary allocation.
    pub(super) fn make_ordinary(&mut self, time: u64, depth: Depth, base: u64) {
        let Some(range) = self.map.get_mut(depth, base) else { return };
        if let Range::Segment(segment) = range.clone()
            && segment.is_provisional
        {
            *range = Range::Allocation(segment.allocation);
            self.count_segment(time, &segment, false);
            self.count_as_live(time, Key::Pointer(base), segment.allocation, Turn::Restored);
        }
    }

    pub(super) fn new_segment(&mut self, time: u64, base: u64, allocation: Allocation, is_provisional: bool) -> Range {
        // Mapped memory already counts as reserved, under its physical handle.
        let is_counted = self.map.around(base).next().is_none() && self.class(&allocation).kind != MemoryKind::Physical;
        let segment = Segment { allocation, is_counted, is_provisional, is_pytorchs: false };
        self.has_had_segments = true;
        self.count_segment(time, &segment, true);
        Range::Segment(segment.into())
    }

    pub(super) fn count_segment(&mut self, time: u64, segment: &Segment, is_gained: bool) {
        let (device, bytes) = (self.class(&segment.allocation).device, segment.allocation.bytes);
        if segment.is_counted {
            self.reserved.count(time, device, bytes, is_gained);
        }
        if segment.is_pytorchs {
            self.tensors.count_segment(device, bytes, is_gained);
        }
    }
}

impl Ledger {
    pub(crate) fn declare_segment(
        &mut self,
        moment: Moment,
        SegmentDeclare { origin, address, bytes }: SegmentDeclare,
    ) {
        let memory = &mut self.memory;
        // The memory may come from an API that we do not see, so an unknown range becomes a segment too.
        if address != 0 && memory.make_segments_around(moment.time, address, bytes).is_none() {
            let allocation =
                memory.new_allocation(moment, self.places.site(origin), memory.class_around(address), bytes);
            let segment = memory.new_segment(moment.time, address, allocation, false);
            memory.map.insert(PROGRAM, address, segment);
        }
    }
}
