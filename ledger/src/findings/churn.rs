//! `churn`: a stack that allocates the sizes that it has just freed, again and again.

use super::{Candidate, Details};
use crate::Inquiry;
use syclscope_proto::v1::FindingKind;

const MIN_REPEATS: u64 = 1000;

pub(super) fn candidates(inquiry: &mut Inquiry) -> Vec<Candidate> {
    let candidates = inquiry.ledger.memory.holdings.without_names().filter_map(|holding| {
        let (habits, allocations) = (&holding.habits, holding.habits.allocated.count);
        // A site that keeps much of what it allocates could not reuse one allocation instead.
        let reuse = habits.reuse.as_ref().filter(|reuse| {
            reuse.repeats.count >= MIN_REPEATS.max(allocations / 2) && holding.most.count <= allocations / 4
        })?;
        let each = reuse
            .allocation_cost
            .mean_nanos()
            .map(|nanos| nanos.saturating_add(reuse.free_cost.mean_nanos().unwrap_or(0)));
        Some(Candidate {
            kind: FindingKind::Churn,
            stack: inquiry.stack(holding.site),
            account: Some(holding.account),
            amount: reuse.repeats,
            since: habits.first_time,
            details: Details::Churn(each.map(|nanos| nanos.saturating_mul(reuse.repeats.count))),
        })
    });
    candidates.collect()
}
