//! Finds the live memory that an address or a handle stands for, and records its use.
//!
//! Every use goes through [`Ledger::use_memory`].

use super::uses::{MemoryId, QueuedUse, Used, Via};
use crate::Ledger;
use crate::memory::address_map::{BLOCKS, PROGRAM, Placed, Range};
use crate::memory::{Allocation, Key, Memory};

/// The live memory that an address or a handle stands for.
#[derive(Clone, Copy)]
pub(super) struct LiveMemory {
    pub id: MemoryId,
    pub allocation: Allocation,
    pub is_segment: bool,
}

impl LiveMemory {
    #[inline]
    fn of(Placed { depth, base, range }: Placed<&Range>) -> Option<Self> {
        let is_segment = matches!(range, Range::Segment(_));
        Some(Self { id: MemoryId::Range(depth, base), allocation: *range.owned()?, is_segment })
    }

    /// 0 for storage.
    pub fn base(&self) -> u64 {
        if let MemoryId::Range(_, base) = self.id { base } else { 0 }
    }
}

impl Memory {
    #[inline]
    pub(super) fn find_live(&self, id: MemoryId) -> Option<LiveMemory> {
        match id {
            MemoryId::Range(depth, base) => LiveMemory::of(Placed { depth, base, range: self.map.get(depth, base)? }),
            MemoryId::Storage(handle) => {
                Some(LiveMemory { id, allocation: self.storage.get(&handle)?.allocation, is_segment: false })
            }
            MemoryId::DeviceGlobals => None,
        }
    }
}

impl Ledger {
    /// The innermost live memory that contains `address`.
    #[inline]
    fn memory_at_address(&self, address: u64) -> Option<LiveMemory> {
        let around = self.memory.map.around(address).next()?;
        match around.range {
            &Range::Storage { handle, .. } => self.memory.find_live(MemoryId::Storage(handle)),
            Range::Alias { .. } => {
                self.memory.find_live(MemoryId::Range(PROGRAM, self.mappings.counted_for(around.base)?))
            }
            _ => LiveMemory::of(around),
        }
    }

    #[inline]
    pub(super) fn resolve(&self, operand: u64, via: Via) -> Option<LiveMemory> {
        match via {
            Via::Handle => self.memory.find_live(MemoryId::Storage(self.work.storage_behind(operand))),
            _ => self.memory_at_address(operand),
        }
    }

    /// `queued.via` says whether `operand` is an address or a handle. Returns the live memory that it stands for.
    #[inline]
    pub(super) fn use_memory(&mut self, operand: u64, mut queued: QueuedUse) -> Option<LiveMemory> {
        let Some(live) = self.resolve(operand, queued.via) else {
            // A kernel may be given the end of an array, so count a possible use of that array. The caller still checks
            // the address, since it may also be the start of freed memory.
            let is_kernels = queued.via != Via::Handle && queued.is_by_kernel();
            let array = is_kernels.then(|| self.memory_at_address(operand.wrapping_sub(1))).flatten();
            array.inspect(|&array| _ = self.add_use(array, QueuedUse { via: Via::PossiblePointer, ..queued }));
            return None;
        };
        let is_block = matches!(live.id, MemoryId::Range(BLOCKS.., _));
        // A pool reuses its addresses at once, so stale padding in an argument often looks like a live block.
        if queued.via == Via::LikelyPointer && (is_block || live.is_segment) {
            queued.via = Via::PossiblePointer;
        }
        // The use counts for the segment too: a pool may take a block back while work runs, but must not free the
        // segment.
        if is_block && let Some((segment, _)) = self.memory.map.owned_around(operand) {
            self.memory.uses.add(&self.work.order, MemoryId::Range(PROGRAM, segment), queued.within(segment, operand));
        }
        if self.add_use(live, queued.within(live.base(), operand)) {
            self.use_members_of(live.id, queued);
        }
        Some(live)
    }

    /// Returns whether this work had not used it yet.
    #[inline]
    pub(super) fn add_use(&mut self, live: LiveMemory, queued: QueuedUse) -> bool {
        let (memory, LiveMemory { id, allocation, is_segment }) = (&mut self.memory, live);
        if !memory.uses.add(&self.work.order, id, queued) {
            return false;
        }
        if let Some(used) = &mut memory.used {
            let key = if let MemoryId::Storage(handle) = id { Key::Storage(handle) } else { Key::Pointer(live.base()) };
            used.push(Used { key, allocation, is_segment, what: queued.what, via: queued.via });
        }
        true
    }
}
