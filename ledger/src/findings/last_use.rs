//! Adds to leaks and growth when their memory was last used.

use crate::Inquiry;
use crate::memory::Account;
use crate::memory::idleness::{ByHolding, Idleness};
use crate::stacks::Site;
use syclscope_proto::v1::{self, Finding};

fn sum(all: &ByHolding, holdings: impl Iterator<Item = (Site, Account)>) -> Option<Idleness> {
    holdings.filter_map(|holding| all.get(&holding)).fold(None, |sum, more| Some(sum.unwrap_or_default().plus(more)))
}

impl Inquiry<'_> {
    /// `sites` are those of the finding's holder.
    pub(super) fn with_last_use(&mut self, finding: Finding, account: Option<Account>, sites: &[Site]) -> Finding {
        let ledger = self.ledger;
        let Some(account) = account.filter(|it| !sites.is_empty() && ledger.would_know_of_use(it.kind)) else {
            return finding;
        };
        // PyTorch computes with its tensors. If we saw no kernel, it does so where we cannot see.
        if finding.is_tensors && !ledger.work.has_had_launch {
            return finding;
        }
        let holdings = || sites.iter().map(|&site| (site, account));
        let live = sum(self.idleness.get_or_insert_with(|| ledger.memory.idleness(ledger.now)), holdings());
        let until_freed = finding.growth.as_ref().is_some_and(|growth| !growth.ongoing || live.is_none());
        let freed = sum(&ledger.memory.idleness_at_free, holdings().filter(|_| until_freed));
        let Some(all) = live.into_iter().chain(freed).reduce(|live, freed| live.plus(&freed)) else { return finding };
        let (untouched_bytes, untouched_micros) = all.longest_and_largest().unwrap_or_default();
        let last_use = all.last_use.map(|what| ledger.work_message(&mut self.resolver, what));
        let idleness = v1::Idleness {
            last_use: last_use.map(|work| v1::Submission { stack: Vec::new(), ..work }),
            unused_micros: all.last_use.map(|last| ledger.now.saturating_sub(last.time)),
            // What was freed over a long run can be more than was ever held.
            untouched_bytes: untouched_bytes.min(finding.bytes),
            untouched_micros,
            until_freed,
        };
        Finding { idleness: Some(idleness), ..finding }
    }
}
