//! Verdicts on a ledger. Each diagnosis has a file, and `docs/findings.md` explains it to users.

mod held;

use crate::ledger::{Ledger, Site};
use foldhash::HashMap;
use std::cmp::Reverse;
use syclscope_proto::v1::{Finding, FindingKind};

/// The cases of one kind at one site.
#[derive(Clone, Copy)]
struct Tally {
    count: u64,
    bytes: u64,
    since: u64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        *self = Self {
            count: self.count + other.count,
            bytes: self.bytes.saturating_add(other.bytes),
            since: self.since.min(other.since),
        };
    }
}

/// Every finding, weightiest first.
pub fn diagnose(ledger: &Ledger) -> Vec<Finding> {
    let mut findings = held::diagnose(ledger);
    findings
        .sort_by_key(|finding| (finding.kind, Reverse(finding.bytes), Reverse(finding.count), finding.since_micros));
    findings
}

/// One finding for each stack among the cases. Sites that read the same are one stack.
fn by_stack(
    ledger: &Ledger,
    kind: FindingKind,
    advice: &str,
    cases: impl Iterator<Item = (Site, Tally)>,
) -> Vec<Finding> {
    let mut by_site = std::collections::BTreeMap::<Site, Tally>::new();
    for (site, case) in cases {
        by_site.entry(site).and_modify(|tally| tally.add(case)).or_insert(case);
    }
    let mut places = HashMap::default();
    let mut stacks: Vec<(_, Tally)> = Vec::new();
    for (site, tally) in by_site {
        let stack = ledger.places.stack(site);
        match *places.entry(stack.clone()).or_insert(stacks.len()) {
            place if place < stacks.len() => stacks[place].1.add(tally),
            _ => stacks.push((stack, tally)),
        }
    }
    let finding = |(stack, tally): (_, Tally)| Finding {
        kind: kind.into(),
        count: tally.count,
        bytes: tally.bytes,
        stack,
        since_micros: tally.since,
        advice: advice.into(),
    };
    stacks.into_iter().map(finding).collect()
}
