//! Verdicts on a ledger. Each diagnosis has a file, and `docs/findings.md` explains it to users.

mod churn;
mod failure;
mod growth;
mod handles;
mod held;
mod misuse;
mod suppress;

use crate::{Amount, Ledger, Site, call_site, is_in_caching_allocator};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use syclscope_proto::v1::{Finding, FindingKind, Frame, Holder, Rules};

/// One way of looking at a process.
trait Diagnosis {
    fn diagnose(case: &Case) -> Vec<Finding>;
}

/// A process under diagnosis.
pub struct Case<'a> {
    pub ledger: &'a Ledger,
    pub rules: &'a Rules,
}

/// Some cases at one site.
#[derive(Clone, Copy)]
struct Tally {
    count: u64,
    bytes: u64,
    since: u64,
}

impl Tally {
    fn add(&mut self, more: Self) {
        (self.count, self.bytes) = (self.count + more.count, self.bytes.saturating_add(more.bytes));
        self.since = self.since.min(more.since);
    }
}

impl Case<'_> {
    /// The findings, weightiest first, and then those that a rule hides.
    pub fn diagnose(&self) -> (Vec<Finding>, Vec<Finding>) {
        // A failure is a fact. All else could be explained by the events that are missing.
        let mut findings = failure::FailedAllocation::diagnose(self);
        if !self.ledger.has_gap() {
            let diagnoses = [
                misuse::Misuse::diagnose,
                growth::Growing::diagnose,
                held::Held::diagnose,
                handles::HandleLeak::diagnose,
                churn::Churn::diagnose,
            ];
            findings.extend(diagnoses.into_iter().flat_map(|diagnose| diagnose(self)));
        }
        let mut findings = merge(
            findings,
            |finding| {
                // Growth with no stack is of one layer on one device, and is nothing to add up.
                let alone = finding.growth.clone().filter(|_| finding.stack.is_empty());
                (finding.kind, finding.object_kind, finding.layer, alone, as_read(&finding.stack))
            },
            |kept, more| {
                (kept.count, kept.bytes) = (kept.count + more.count, kept.bytes.saturating_add(more.bytes));
                kept.since_micros = kept.since_micros.min(more.since_micros);
            },
        );
        findings.sort_by_key(|finding| {
            (finding.kind, Reverse(finding.bytes), Reverse(finding.count), finding.since_micros)
        });
        findings.into_iter().partition(|finding| !suppress::hides(&self.rules.suppress, finding))
    }

    /// Largest first.
    pub fn holders(&self, amounts: impl Iterator<Item = (Site, Amount)>, most: usize) -> Vec<Holder> {
        let mut amounts: Vec<_> = amounts.collect();
        amounts.sort_by_key(|&(_, amount)| Reverse(amount.bytes));
        // Some may merge, but resolving every stack for a few lines would be slow.
        let holders = amounts.into_iter().take(most.saturating_mul(8)).map(|(site, Amount { bytes, count })| {
            let stack = self.ledger.places.stack(site);
            Holder { bytes, count, call_site: call_site(&stack, &self.rules.wrappers), stack }
        });
        let mut holders = merge(
            holders,
            |holder| as_read(&holder.stack),
            |kept, more| {
                (kept.count, kept.bytes) = (kept.count + more.count, kept.bytes.saturating_add(more.bytes));
            },
        );
        holders.sort_by_key(|holder| Reverse(holder.bytes));
        holders.truncate(most);
        holders
    }

    /// Joins what was found at sites that are one line to a person, before its figures are put into words.
    fn by_line<T>(&self, found: impl Iterator<Item = (Site, T)>, join: impl Fn(&mut T, T)) -> Vec<(Site, T)> {
        merge(found, |&(site, _)| as_read(&self.ledger.places.stack(site)), |(_, kept), (_, more)| join(kept, more))
    }

    fn finding(&self, kind: FindingKind, site: Option<Site>, tally: Tally, advice: &str) -> Finding {
        let stack = site.map(|site| self.ledger.places.stack(site)).unwrap_or_default();
        let in_cache = is_in_caching_allocator(&stack)
            && matches!(kind, FindingKind::Growth | FindingKind::HeldAtDeath | FindingKind::Leak);
        let cache_advice = "This is a caching allocator's cache. The stack is where it had to grow; what holds its blocks may be elsewhere.";
        Finding {
            kind: kind.into(),
            count: tally.count,
            bytes: tally.bytes,
            since_micros: tally.since,
            advice: if in_cache { cache_advice } else { advice }.into(),
            call_site: call_site(&stack, &self.rules.wrappers),
            stack,
            ..Finding::default()
        }
    }
}

fn tally_by<K: Ord>(cases: impl Iterator<Item = (K, Tally)>) -> BTreeMap<K, Tally> {
    let mut tallies = BTreeMap::<K, Tally>::new();
    for (key, case) in cases {
        tallies.entry(key).and_modify(|tally| tally.add(case)).or_insert(case);
    }
    tallies
}

/// A stack as a person reads it. Several return addresses, as in an unrolled loop, can be one line.
pub fn as_read(stack: &[Frame]) -> Vec<Frame> {
    stack
        .iter()
        .map(|frame| Frame { offset: if frame.line == 0 { frame.offset } else { 0 }, ..frame.clone() })
        .collect()
}

/// Joins the items that have one key, and keeps their order.
fn merge<T, K: std::hash::Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
    join: impl Fn(&mut T, T),
) -> Vec<T> {
    let (mut merged, mut places) = (Vec::new(), HashMap::default());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(kept) => join(kept, item),
            None => merged.push(item),
        }
    }
    merged
}
