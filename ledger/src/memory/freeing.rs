//! Applies the records that end the life of memory. A free is recorded before its call, which may then refuse it.

use super::address_map::{BLOCKS, Depth, PROGRAM, Placed, Range};
use super::freed::FreedKind;
use super::misuses::{FaultyCall, MisusedMemory};
use super::reserved::HeldSlab;
use crate::results::is_device_lost;
use crate::stacks::Site;
use crate::{Ledger, Moment, result_name};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use syclscope_proto::event::{Free, FreeFailed, role};
use syclscope_proto::v1::FindingKind;

/// Each thread leaves one pending free behind. It matters only while its call lasts, so the older half is dropped at
/// this size.
const MAX_PENDING_FREES: usize = 8192;

/// A thread's latest free, which the runtime may yet refuse.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingFree {
    pub time: u64,
    pub address: u64,
    pub removed: Option<Placed>,
    /// If a segment was freed: the blocks that were still in it, the innermost first.
    pub blocks: Vec<Placed>,
    /// The free has been reported as wrong, so a refusal by the runtime adds nothing.
    pub is_reported: bool,
}

/// What waits for a later record of the same thread.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pending {
    pub frees: HashMap<u32, PendingFree>,
    /// The slab that each thread destroyed last, which Level Zero may yet refuse.
    pub slabs: HashMap<u32, HeldSlab>,
    /// The thread and the handle of new storage whose device is not known yet.
    pub unplaced: Vec<(u32, u64)>,
    pub had_unplaced: bool,
}

impl Ledger {
    /// The allocation, segment or block that this would free, with its depth.
    #[inline]
    pub(crate) fn target_of(&self, free: Free) -> Option<(Depth, &Range)> {
        let map = &self.memory.map;
        let depth = if free.role == role::BLOCK { map.block_at(free.address)? } else { PROGRAM };
        map.get(depth, free.address).filter(|range| range.owned().is_some()).map(|range| (depth, range))
    }

    #[inline]
    pub(crate) fn free(&mut self, moment: Moment, free @ Free { origin, address, role, queue, is_after_work }: Free) {
        let (site, target) = (self.places.site(origin), self.target_of(free));
        let depth = target.map(|(depth, _)| depth);
        // Within a bracket a pool may well free a segment, to make room for the new one.
        let is_pools = |range: &Range| matches!(range, Range::Segment(segment) if !segment.is_provisional);
        if self.brackets.makes_segments(moment.thread) && target.is_some_and(|(_, range)| !is_pools(range)) {
            self.abandon_brackets_of(moment.thread);
        }
        // The other frees are safe: an asynchronous one waits its turn in a queue, and a pool reuses a block only for
        // later work.
        if depth == Some(PROGRAM) && queue == 0 && is_after_work == 0 {
            self.check_for_work_in_flight(moment.time, site, address);
        }
        let mut blocks = Vec::new();
        let removed = depth.and_then(|depth| self.memory.remove(moment, site, depth, address, &mut blocks));
        let is_reported = removed.is_none() && self.judge_free(moment, site, address, role == role::BLOCK);
        if role == role::BLOCK {
            return;
        }
        if let Some(removed) = removed.as_ref().filter(|_| queue != 0) {
            self.note_graphs_own_memory(queue, address, removed.range.bytes());
        }
        self.sharing.note_free(address, |base, bytes| self.memory.map.overlapping(PROGRAM, base, bytes).is_some());
        let frees = &mut self.pending.frees;
        let pending = PendingFree { time: moment.time, address, removed, blocks, is_reported };
        if let Some(earlier) = frees.get_mut(&moment.thread) {
            *earlier = pending;
            return;
        }
        frees.insert(moment.thread, pending);
        if frees.len() > MAX_PENDING_FREES {
            let mut ages: Vec<_> = frees.iter().map(|(&thread, free)| (free.time, thread)).collect();
            let median = *ages.select_nth_unstable(MAX_PENDING_FREES / 2).1;
            frees.retain(|&thread, free| (free.time, thread) >= median);
            self.pending.slabs.retain(|thread, _| frees.contains_key(thread));
        }
    }

    /// Checks a free of an address at which no live allocation begins, which a pool may accept silently. Returns
    /// whether it is a finding.
    #[cold]
    fn judge_free(&mut self, moment: Moment, site: Site, address: u64, is_block: bool) -> bool {
        let memory = &mut self.memory;
        // A block is compared with blocks only, and any other pointer with what the runtime allocated.
        let around = memory.map.around(address).find(|around| (around.depth >= BLOCKS) == is_block);
        // A pointer into an inner pool's segment may be a block that was already returned, so it is no free at an
        // offset.
        let around = around.filter(|around| !is_block || matches!(around.range, Range::Allocation(_)));
        if let Some((base, live)) =
            around.as_ref().and_then(|around| Some((around.base, MisusedMemory::live(around.range)?)))
        {
            self.note_misuse(moment.time, FindingKind::InvalidFree, site, FaultyCall::free(address - base), Some(live));
            return true;
        }
        let is_in_use = around.is_some_and(|around| !matches!(around.range, Range::Slab(_)));
        let history = if is_block { &mut memory.returned_blocks } else { &mut memory.freed };
        // A pool may free a segment first, and say that its blocks are back afterwards.
        let freed = history.pointer_at(address).filter(|freed| freed.what != FreedKind::Block { with_segment: true });
        let Some(freed) = freed.filter(|freed| freed.address == address && !is_in_use) else { return false };
        self.note_misuse(
            moment.time,
            FindingKind::DoubleFree,
            site,
            FaultyCall::free(0),
            Some(MisusedMemory::freed(freed)),
        );
        true
    }

    /// The runtime refused the thread's latest free, so the memory is live after all.
    pub(crate) fn refuse_free(&mut self, moment: Moment, FreeFailed { origin, address, result }: FreeFailed) {
        self.memory.accounts.count_failed_free();
        let mut misused = None;
        if let Some(free) = self.pending.frees.remove(&moment.thread).filter(|free| free.address == address) {
            misused = free.removed.as_ref().and_then(|removed| MisusedMemory::live(&removed.range));
            if free.removed.is_some_and(|removed| self.memory.restore(moment.time, removed)) {
                free.blocks.into_iter().rev().for_each(|block| _ = self.memory.restore(moment.time, block));
            }
            // A lost device refuses the right pointer too.
            if free.is_reported || is_device_lost(result) {
                return;
            }
        }
        let (site, call) =
            (self.places.site(origin), FaultyCall { error: result_name(result as u32), ..FaultyCall::free(0) });
        self.note_misuse(moment.time, FindingKind::InvalidFree, site, call, misused);
    }

    pub(crate) fn note_free_cost(&mut self, moment: Moment, nanos: u64) {
        let removed = self.pending.frees.get(&moment.thread).and_then(|free| free.removed.as_ref());
        if let Some(Placed { range: Range::Allocation(allocation), .. }) = removed {
            let account = self.memory.class(allocation).account();
            if let Some(reuse) = &mut self.memory.holdings.of(allocation.site, account).habits.reuse {
                reuse.free_cost.add(nanos);
            }
        }
    }
}
