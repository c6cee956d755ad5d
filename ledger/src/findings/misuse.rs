//! `use_after_free`, `double_free`, `out_of_bounds` and `invalid_free`, which the ledger caught in the act.

use super::{Case, Diagnosis, Tally};
use syclscope_proto::v1::{Finding, FindingKind};

pub struct Misuse;

impl Diagnosis for Misuse {
    fn diagnose(case @ Case { ledger, .. }: &Case) -> Vec<Finding> {
        let stack = |site: Option<_>| site.map(|site| ledger.places.stack(site)).unwrap_or_default();
        let findings = ledger.incidents.misuses.iter().map(|(misuse, cases)| {
            let advice = match misuse.kind {
                FindingKind::UseAfterFree => "Free this memory only after its last use, and after the last replay of any graph that refers to it.",
                FindingKind::DoubleFree => "Free this memory once: give it one owner, or clear the pointer at the first free.",
                FindingKind::OutOfBounds => "Make the size fit the allocation. A count of elements may have been taken for a count of bytes.",
                _ => "Free the pointer that the allocation returned, in the context that it was made in.",
            };
            let tally = Tally { count: cases.count, bytes: cases.bytes, since: cases.since };
            Finding { evidence: cases.first.clone(), allocated_at: stack(misuse.allocated), freed_at: stack(misuse.freed), ..case.finding(misuse.kind, Some(misuse.site), tally, advice) }
        });
        findings.collect()
    }
}
