//! Caches that we cannot see into: allocators that the rules know by their frames, and that report no blocks.

use crate::Inquiry;
use crate::memory::{Account, Space};
use crate::stacks::StackId;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use syclscope_proto::v1::{Cache, CacheHolding, Measure};

impl Inquiry<'_> {
    /// The index in `Rules.named_caches` of the cache that took this memory for itself.
    pub(crate) fn cache_of(&mut self, stack: StackId, account: Account) -> Option<usize> {
        let cache = self.resolver.table.cache_of(stack, account.space() == Space::Host)?;
        // A block that a cache reports has the cache's frames too, but belongs to whoever asked for it.
        if self.block_stacks.is_none() {
            let of_blocks = self.ledger.memory.holdings.without_names().filter(|holding| holding.has_blocks);
            self.block_stacks = Some(of_blocks.map(|holding| self.stack(holding.site)).collect());
        }
        (!self.block_stacks.as_ref()?.contains(&self.resolver.table.without_names(stack))).then_some(cache)
    }

    /// What each cache holds on each device and the host, the largest first.
    pub fn caches(&mut self) -> Vec<CacheHolding> {
        let (ledger, mut sums) = (self.ledger, BTreeMap::<_, [u64; 2]>::new());
        for (column, measure) in [Measure::DevicePeaks, Measure::Now].into_iter().enumerate() {
            for (id, amount) in ledger.amounts(measure) {
                let holding = ledger.memory.holdings.get(id);
                let stack = self.stack(holding.site);
                if let Some(cache) = self.cache_of(stack, holding.account).filter(|_| holding.has_held()) {
                    let sum = &mut sums.entry((cache, holding.account.space())).or_default()[column];
                    *sum = sum.saturating_add(amount.bytes);
                }
            }
        }
        let largest_first = sums.into_iter().sorted_by_key(|&(_, [peak, live])| Reverse(peak.max(live)));
        Vec::from_iter(largest_first.map(|((cache, space), [peak_bytes, live_bytes])| {
            let Cache { name, advice, uncached, .. } = self.rules.named_caches[cache].clone();
            let (device, host) = (space.device(), space == Space::Host);
            CacheHolding { name, advice, uncached, device, host, peak_bytes, live_bytes }
        }))
    }
}
