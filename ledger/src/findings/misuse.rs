//! Wrong uses and wrong frees, which were recorded as they happened.

use super::suppress::Suppressor;
use super::{Candidate, Details};
use crate::Inquiry;
use crate::memory::Amount;
use crate::memory::misuses::MisuseKey;
use crate::stacks::Site;
use syclscope_proto::v1::{Finding, FindingKind};

pub(super) fn candidates(inquiry: &mut Inquiry) -> Vec<Candidate> {
    let candidates = inquiry.ledger.misuses.iter().map(|(&key, all)| Candidate {
        kind: key.kind,
        stack: inquiry.stack(key.site),
        account: None,
        amount: Amount { bytes: all.bytes, count: all.count },
        since: all.since,
        details: Details::Misuse(key.into()),
    });
    candidates.collect()
}

/// The runtime may hold a kernel back behind a host task. A free that came too early for it then shows as the kernel's
/// `use_after_free`, so the rule for that free hides it too.
pub(super) fn follows_a_hidden_free(inquiry: &mut Inquiry, suppressor: &mut Suppressor, candidate: &Candidate) -> bool {
    let Details::Misuse(key) = &candidate.details else { return false };
    let is_kernels = inquiry.ledger.misuses[key].first.as_ref().is_some_and(|first| first.call == "kernel");
    key.freed.filter(|_| is_kernels).is_some_and(|freed| {
        let stack = inquiry.stack(freed);
        suppressor.has_rule_for(&inquiry.resolver.table, FindingKind::FreedInFlight, stack, candidate.amount)
    })
}

pub(super) fn complete(inquiry: &mut Inquiry, key: &MisuseKey, finding: Finding) -> Finding {
    let (ledger, all) = (inquiry.ledger, &inquiry.ledger.misuses[key]);
    let stack =
        |site: Option<Site>| site.map(|site| inquiry.resolver.frames(ledger.places.origin(site))).unwrap_or_default();
    let [allocated_at, freed_at, launched_at] = [key.allocated, key.freed, key.launched].map(stack);
    let launch_site = key.launched.and_then(|site| inquiry.resolver.call_site(ledger.places.origin(site)));
    Finding {
        launch_site,
        misuse: all.first.clone(),
        evidence: all.evidence.clone(),
        allocated_at,
        freed_at,
        launched_at,
        ..finding
    }
}
