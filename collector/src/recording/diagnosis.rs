//! A ledger's verdicts and holders, ranked, put into words, and cut to the size of an answer.

use itertools::Itertools;
use prost::Message;
use syclscope_ledger::findings::Verdict;
use syclscope_ledger::memory::{Amount, Selection};
use syclscope_ledger::stacks::Detail;
use syclscope_ledger::{Inquiry, Ledger};
use syclscope_proto::v1::{Finding, Focus, Identity, Measure, OmittedFindings, Process, Rules};
use syclscope_rules::with_built_in;
use syclscope_wording::{findings, holders, transfers};

pub const HOLDERS: Detail = Detail { lines: 10, parts: true };
const FINDINGS_OF_A_KIND: usize = 100;
/// The budgets for findings and for holders' stacks. Together they stay under gRPC's default limit of 4 MiB.
const FINDING_BYTES: usize = 3 << 19;
pub const HOLDER_STACK_BYTES: usize = 3 << 19;

/// All verdicts, the most serious first and the suppressed ones last.
pub fn verdicts(inquiry: &mut Inquiry) -> Vec<Verdict> {
    let mut verdicts = inquiry.verdicts(findings::is_invalidated_by);
    verdicts.sort_by_key(|verdict| (verdict.is_suppressed, findings::kind(verdict.kind()).rank));
    verdicts
}

/// Turns a verdict into a finding. Its advice may refer to the more serious findings that `process` already has.
pub fn finding(inquiry: &mut Inquiry, verdict: &Verdict, process: &Process) -> Finding {
    let mut finding = inquiry.finding(verdict, HOLDERS);
    findings::explain(&mut finding, process);
    finding
}

/// What `GetProcess` gives.
pub fn of(ledger: &Ledger, identity: &Identity, rules: &Rules) -> Process {
    narrowed(ledger, identity, rules, &Focus::default())
}

/// Like [`of`], but only for the device and the kind of memory that `focus` chooses.
pub fn narrowed(ledger: &Ledger, identity: &Identity, rules: &Rules, focus: &Focus) -> Process {
    let selection = Selection::of(focus);
    let amounts = |measure| {
        let mut amounts = ledger.amounts(measure);
        amounts.retain(|&(id, _)| selection.has(ledger.memory.holdings.get(id).account));
        amounts
    };
    let (marks, phases) = ledger.marks_and_phases(selection);
    let rules = &with_built_in(Some(rules.clone()));
    let mut inquiry = Inquiry::new(ledger, rules, HOLDER_STACK_BYTES);
    let mut process = Process {
        peaks: inquiry.peaks_of(selection, HOLDERS),
        held_now: inquiry.holders(&amounts(Measure::Now), HOLDERS),
        held_at_peak: inquiry.holders(&amounts(Measure::Unspecified), HOLDERS),
        scopes: ledger.scopes(),
        caches: inquiry.caches(),
        graphs: inquiry.graphs(),
        transfer_sites: inquiry.transfer_sites(HOLDERS),
        in_flight: inquiry.in_flight(),
        marks,
        phases,
        ..ledger.summary(identity)
    };
    let lists = process.peaks.iter_mut().map(|peak| &mut peak.holders);
    lists.chain([&mut process.held_now, &mut process.held_at_peak]).for_each(|list| holders::give_names(list));
    process.transfer_sites.iter_mut().for_each(transfers::give_name);

    let mut room = FINDING_BYTES;
    let verdicts = verdicts(&mut inquiry);
    for ((kind, suppressed), of_kind) in &verdicts.iter().chunk_by(|verdict| (verdict.kind(), verdict.is_suppressed)) {
        let (mut omitted, mut amount) = (0, Amount::default());
        for (place, verdict) in of_kind.enumerate() {
            // Always keep the first finding of each kind, so that a check for that kind cannot miss it.
            if place > 0 && (place >= FINDINGS_OF_A_KIND || room == 0) {
                let largest = amount.bytes.max(verdict.amount().bytes);
                (omitted, amount) = (omitted + 1, amount.plus(verdict.amount()));
                amount.bytes = if findings::kind(kind).adds_up { amount.bytes } else { largest };
                continue;
            }
            let finding = finding(&mut inquiry, verdict, &process);
            room = room.saturating_sub(finding.encoded_len());
            (if suppressed { &mut process.suppressed } else { &mut process.findings }).push(finding);
        }
        let Amount { bytes, count } = amount;
        process.omitted_findings.extend((omitted > 0).then_some(OmittedFindings {
            kind: kind.into(),
            suppressed,
            findings: omitted,
            count,
            bytes,
        }));
    }
    focus.narrow(&mut process);
    if let Some(fullest) = process.peaks.iter().max_by_key(|peak| peak.bytes).filter(|_| focus.chooses_memory()) {
        (process.held_at_peak, process.peak_micros) = (fullest.holders.clone(), fullest.time_micros);
    }
    process
}
