//! `use_after_free`, `double_free`, `out_of_bounds` and `invalid_free`, which the ledger caught in the act.

use super::{Facts, Suspect};
use crate::Inquiry;
use crate::memory::Amount;
use crate::memory::misuses::MisuseKey;
use crate::stacks::Site;
use syclscope_proto::v1::Finding;

pub(super) fn suspects(inquiry: &mut Inquiry) -> Vec<Suspect> {
    let suspects = inquiry.ledger.misuses.iter().map(|(&key, all)| Suspect {
        kind: key.kind,
        stack: inquiry.stack(key.site),
        account: None,
        amount: Amount { bytes: all.bytes, count: all.count },
        since: all.since,
        facts: Facts::Misuse(key.into()),
    });
    suspects.collect()
}

pub(super) fn complete(inquiry: &mut Inquiry, key: &MisuseKey, finding: Finding) -> Finding {
    let (ledger, all) = (inquiry.ledger, &inquiry.ledger.misuses[key]);
    let mut stack =
        |site: Option<Site>| site.map(|site| inquiry.resolver.frames(ledger.places.origin(site))).unwrap_or_default();
    let (allocated_at, freed_at) = (stack(key.allocated), stack(key.freed));
    Finding { misuse: all.first.clone(), evidence: all.evidence.clone(), allocated_at, freed_at, ..finding }
}
