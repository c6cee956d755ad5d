//! `leak` and `held_at_death`: what was still allocated when the process ended.

use super::{Candidate, Details};
use crate::Inquiry;
use crate::memory::Amount;
use syclscope_proto::v1::{End, FindingKind, Hook};

pub(super) fn candidates(inquiry: &mut Inquiry) -> Vec<Candidate> {
    let (ledger, memory) = (inquiry.ledger, &inquiry.ledger.memory);
    if ledger.end() == End::Running {
        return Vec::new();
    }
    let kind = if ledger.has_exited_cleanly() { FindingKind::Leak } else { FindingKind::HeldAtDeath };
    // The tracer does not see what the program frees through Level Zero while it exits.
    let sees_all = ledger.hook != Hook::Tracer || ledger.end() != End::Exited;
    let mut by_holding = vec![(Amount::default(), u64::MAX); memory.holdings.iter().len()];
    for (_, live) in memory.live(None) {
        let class = memory.class(live);
        if let Some(id) = memory.holdings.find(live.site, class.account()).filter(|_| sees_all || !class.native) {
            let (amount, since) = &mut by_holding[id.index()];
            (*amount, *since) = (amount.plus(Amount { bytes: live.bytes, count: 1 }), live.since.min(*since));
        }
    }
    let held = memory.holdings.iter().zip(by_holding).filter(|(_, (amount, _))| amount.count > 0);
    let candidates = held.map(|((_, holding), (amount, since))| Candidate {
        kind,
        stack: inquiry.stack(holding.site),
        account: Some(holding.account),
        amount,
        since,
        details: Details::Held(vec![holding.site]),
    });
    candidates.collect()
}
