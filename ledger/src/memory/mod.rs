//! A process's memory: where each piece lies, who holds it, and the totals.
//!
//! Invariants:
//! - An allocation is in the totals and in its holding exactly while it is in the address map or in `storage`.
//! - A range that has blocks in it is a segment, not an allocation. So bytes are live at the innermost level only.

pub(crate) mod accounts;
pub(crate) mod address_map;
pub(crate) mod allocating;
pub(crate) mod allocation;
pub(crate) mod brackets;
pub(crate) mod capacity;
pub(crate) mod failed_calls;
pub(crate) mod failures;
pub(crate) mod fragmentation;
pub(crate) mod freed;
pub(crate) mod freeing;
pub(crate) mod habits;
mod histogram;
pub(crate) mod holdings;
pub(crate) mod idleness;
mod locate;
pub(crate) mod mappings;
mod mirrors;
pub(crate) mod misuses;
pub(crate) mod peaks;
mod pools;
pub(crate) mod ranges;
mod renaming;
pub(crate) mod reserved;
mod scope_peaks;
pub(crate) mod segments;
mod selection;
pub(crate) mod sharing;
mod slabs;
pub(crate) mod storage;
pub(crate) mod tensors;
pub(crate) mod timeline;
mod tracks;
pub(crate) mod turnover;

pub use accounts::{Account, Space};
pub use allocation::{Allocation, Key};
pub use freed::Freed;
pub use histogram::{Histogram, Histograms};
pub use holdings::{Amount, HoldingId};
pub use selection::Selection;
pub use tracks::Level;

use crate::stacks::Site;
use crate::work::uses::{MemoryId, Used, Uses};
use crate::{Moment, StretchSummary};
use accounts::{Accounts, Change, Class};
use address_map::{AddressMap, BLOCKS, Depth, Placed, Range};
use freed::{FreedKind, RecentlyFreed};
use holdings::{Holding, Holdings};
use reserved::Reserved;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use storage::Storage;
use syclscope_proto::v1::{MemoryKind, Pool};
use turnover::Turn;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub accounts: Accounts,
    pub holdings: Holdings,
    pub reserved: Reserved,
    pub(crate) stretch: StretchSummary,
    pub(crate) scope_peaks: scope_peaks::ScopePeaks,
    pub(crate) capacity: capacity::Capacity,
    pub(crate) mirrors: mirrors::Mirrors,
    pub(crate) tensors: tensors::Tensors,
    pub(crate) map: AddressMap,
    /// Lets the processes that have no pools skip the search for segments.
    pub(crate) has_had_segments: bool,
    /// Buffers' and images' storage, by its handle.
    pub(crate) storage: BTreeMap<u64, Storage>,
    pub(crate) freed: RecentlyFreed,
    /// Blocks are returned so often that they would push everything else out of `freed`.
    pub(crate) returned_blocks: RecentlyFreed,
    pub(crate) pools: BTreeMap<u64, Pool>,
    pub(crate) uses: Uses,
    /// For how long the allocations that are already freed had gone unused.
    pub(crate) idleness_at_free: idleness::ByHolding,
    /// A replay sets this to `Some` to collect the uses of live memory, once for each piece of work.
    #[serde(skip)]
    pub used: Option<Vec<Used>>,
    /// A replay sets this to `Some` to collect every free.
    #[serde(skip)]
    pub departed: Option<Vec<Freed>>,
    /// A replay sets this to `Some` to collect every change to the set of live allocations.
    #[serde(skip)]
    pub(crate) turnover: Option<Vec<(Key, Allocation, Turn)>>,
}

pub(crate) fn kind_of(number: u64) -> MemoryKind {
    MemoryKind::try_from(number as i32).unwrap_or_default()
}

impl Memory {
    #[inline]
    pub(crate) fn new_allocation(&mut self, moment: Moment, site: Site, class: Class, bytes: u64) -> Allocation {
        Allocation::new(moment, site, self.accounts.class_id(class), bytes)
    }

    /// Puts an allocation into the totals and its holding.
    #[inline]
    fn count_as_live(&mut self, time: u64, key: Key, allocation: Allocation, turn: Turn) -> &mut Holding {
        self.note_turn(key, allocation, turn);
        self.post(time, allocation, Change::Allocate)
    }

    /// Applies one change to every total that counts the allocation. It is always inlined, so that the compiler removes
    /// the branches on `change`.
    #[inline(always)]
    fn post(&mut self, time: u64, allocation: Allocation, change: Change) -> &mut Holding {
        let class = self.accounts.class(allocation.class);
        let peaks = self.accounts.post(time, allocation, change);
        if self.scope_peaks.is_in_use() {
            self.scope_peaks.post(time, allocation, change, &self.accounts);
        }
        if class.pool != 0 {
            let pool = self.pools.entry(class.pool).or_insert(Pool { handle: class.pool, ..Pool::default() });
            pool.allocations = pool.allocations.wrapping_add_signed(change.allocations());
            pool.live_bytes = change.applied_to(pool.live_bytes, allocation.bytes);
        }
        if class.is_tensor {
            self.tensors.count_tensor(class.device, allocation.bytes, change);
        }
        self.holdings.change(time, allocation.site, class.account(), allocation.bytes, change, peaks)
    }

    /// Takes what was freed out of the totals, and remembers it.
    #[inline]
    fn count_as_freed(&mut self, freed: Freed) {
        if !freed.is_segment {
            self.note_turn(freed.key(), freed.allocation, Turn::Freed(freed.site));
            self.post(freed.moment.time, freed.allocation, Change::Free).habits.freed(freed.allocation.bytes);
            self.note_idleness_at_free(&freed);
        }
        self.stretch.note_free(&freed);
        if let Some(departed) = &mut self.departed {
            departed.push(freed);
        }
        match freed.what {
            FreedKind::Block { .. } => self.returned_blocks.push(freed),
            FreedKind::Pointer | FreedKind::Storage { .. } => self.freed.push(freed),
        }
    }

    /// Adds a range to the map. Anything that is still at that address was freed without our seeing it, and is removed.
    #[inline]
    fn place(&mut self, moment: Moment, site: Site, depth: Depth, base: u64, range: Range) {
        let bytes = range.bytes();
        if let Some(range) = self.map.insert(depth, base, range) {
            self.discard(moment, site, &Placed { depth, base, range }, &mut Vec::new());
        }
        self.discard_within(moment, site, depth, base, bytes, &mut Vec::new());
    }

    /// Frees the range at `base`, and adds the blocks that go with it to `blocks`.
    #[inline]
    fn remove(
        &mut self,
        moment: Moment,
        site: Site,
        depth: Depth,
        base: u64,
        blocks: &mut Vec<Placed>,
    ) -> Option<Placed> {
        let placed = Placed { depth, base, range: self.map.remove(depth, base)? };
        self.discard(moment, site, &placed, blocks);
        Some(placed)
    }

    fn remove_overlapping(&mut self, moment: Moment, site: Site, depth: Depth, base: u64, bytes: u64) {
        while let Some(stale) = self.map.overlapping(depth, base, bytes) {
            self.remove(moment, site, depth, stale, &mut Vec::new());
        }
    }

    /// Updates the totals for a range that has left the map, and frees the blocks in it.
    #[inline]
    fn discard(&mut self, moment: Moment, site: Site, placed: &Placed, blocks: &mut Vec<Placed>) {
        if let Range::Segment(segment) = &placed.range {
            self.discard_within(moment, site, placed.depth, placed.base, segment.allocation.bytes, blocks);
        }
        self.count_removed(moment, site, placed, false);
    }

    /// Frees the blocks in a range at all levels deeper than `depth`, the innermost first, and adds them to `all`.
    #[inline]
    fn discard_within(
        &mut self,
        moment: Moment,
        site: Site,
        depth: Depth,
        base: u64,
        bytes: u64,
        all: &mut Vec<Placed>,
    ) {
        for depth in (depth + 1..self.map.depth()).rev() {
            while let Some(block) = self.map.take_overlapping(depth, base, bytes) {
                self.count_removed(moment, site, &block, true);
                all.push(block);
            }
        }
    }

    /// `with_segment` is true for a block that goes only because its segment was freed.
    #[inline]
    fn count_removed(&mut self, moment: Moment, site: Site, placed: &Placed, with_segment: bool) {
        let Some(&allocation) = placed.range.owned() else { return };
        if let Range::Segment(segment) = &placed.range {
            self.count_segment(moment.time, segment, false);
        }
        let what = if placed.depth >= BLOCKS { FreedKind::Block { with_segment } } else { FreedKind::Pointer };
        let is_segment = matches!(placed.range, Range::Segment(_));
        let last_use = self.uses.remove(MemoryId::Range(placed.depth, placed.base));
        self.count_as_freed(Freed { address: placed.base, what, is_segment, allocation, moment, site, last_use });
    }

    /// Takes back a free that the runtime refused. Returns false if the address has been given out again.
    fn restore(&mut self, time: u64, Placed { depth, base, range }: Placed) -> bool {
        if self.map.get(depth, base).is_some() {
            return false;
        }
        if let Some(departed) = &mut self.departed
            && let Some(undone) = departed.iter().rposition(|freed| freed.address == base)
        {
            departed.remove(undone);
        }
        let freed = (if depth >= BLOCKS { &mut self.returned_blocks } else { &mut self.freed }).forget(base);
        if let Some(last_use) = freed.and_then(|freed| freed.last_use) {
            self.uses.restore(MemoryId::Range(depth, base), last_use);
        }
        match &range {
            Range::Segment(segment) => self.count_segment(time, segment, true),
            &Range::Allocation(allocation) => {
                self.note_turn(Key::Pointer(base), allocation, Turn::Restored);
                self.post(time, allocation, Change::UndoFree);
            }
            _ => {}
        }
        self.map.insert(depth, base, range);
        true
    }

    pub fn class(&self, allocation: &Allocation) -> Class {
        self.accounts.class(allocation.class)
    }

    /// The address and the buffer's id of a live allocation. Storage whose address is unknown has 0.
    pub fn address_and_buffer(&self, key: Key) -> (u64, Option<u64>) {
        match key {
            Key::Pointer(address) => (address, None),
            Key::Storage(handle) => {
                self.storage.get(&handle).map_or((0, None), |storage| (storage.native_pointer, storage.buffer_id))
            }
        }
    }

    /// The live allocations that come after `after`.
    pub fn live(&self, after: Option<Key>) -> impl Iterator<Item = (Key, &Allocation)> {
        let (pointers_from, storage_from) = match after {
            None => (Unbounded, Unbounded),
            Some(Key::Pointer(address)) => (Excluded(address), Unbounded),
            Some(Key::Storage(handle)) => (Excluded(u64::MAX), Excluded(handle)),
        };
        let pointers =
            self.map.allocations(pointers_from).map(|(address, allocation)| (Key::Pointer(address), allocation));
        let storage = self.storage.range((storage_from, Unbounded));
        pointers.chain(storage.map(|(&handle, storage)| (Key::Storage(handle), &storage.allocation)))
    }

    /// Each segment with its address. Those of outer pools come first.
    pub fn live_segments(&self) -> impl Iterator<Item = (u64, &Allocation)> {
        self.map.ranges().filter_map(|Placed { base, range, .. }| match range {
            Range::Segment(segment) => Some((base, &segment.allocation)),
            _ => None,
        })
    }

    /// Whether some frees are too old to be remembered.
    pub fn has_forgotten_frees(&self) -> bool {
        self.freed.has_forgotten || self.returned_blocks.has_forgotten
    }
}
