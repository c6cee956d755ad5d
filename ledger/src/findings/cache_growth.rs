//! `growth` of a cache that reports no blocks. Any line may be the one that makes it grow, so all its stacks are
//! summed.

use super::suppress::Suppressor;
use super::{Candidate, growth};
use crate::Inquiry;
use crate::trends::History;
use foldhash::HashSet;
use std::collections::BTreeMap;
use syclscope_proto::v1::FindingKind;

/// Adds a candidate for each cache that rises, and removes the candidates of its single stacks.
pub(super) fn add(inquiry: &mut Inquiry, suppressor: &mut Suppressor, candidates: &mut Vec<Candidate>) {
    let (ledger, mut caches) = (inquiry.ledger, BTreeMap::<_, Vec<_>>::new());
    for holding in ledger.memory.holdings.without_names().filter(|holding| holding.has_held()) {
        let stack = inquiry.stack(holding.site);
        if let Some(cache) = inquiry.cache_of(stack, holding.account)
            && !suppressor.has_rule_for(&inquiry.resolver.table, FindingKind::Growth, stack, holding.most)
        {
            caches.entry((cache, holding.account)).or_default().push((stack, holding));
        }
    }
    for ((_, account), members) in caches {
        let holdings = || members.iter().map(|&(_, holding)| holding);
        if let Some(rise) = History::sum(holdings().map(|holding| &holding.history)).rise_of_cache(ledger.now())
            && let Some(&(stack, largest)) = members.iter().max_by_key(|(_, holding)| holding.most.bytes)
        {
            let stacks = HashSet::from_iter(members.iter().map(|&(stack, _)| stack));
            candidates.retain(|candidate| candidate.account != Some(account) || !stacks.contains(&candidate.stack));
            let count = holdings().map(|holding| holding.most.count).sum();
            candidates.push(growth::live(stack, largest, count, stacks.len() as u64, rise));
        }
    }
}
