//! `failed_allocation`: what was asked, and who held the device's memory at that moment.

use super::{Candidate, Details};
use crate::inquiry::add_unknown;
use crate::memory::{Account, Amount};
use crate::stacks::{Detail, Site};
use crate::{Inquiry, result_name};
use syclscope_proto::v1::{Failure, Finding, FindingKind};

pub(super) fn candidates(inquiry: &mut Inquiry) -> Vec<Candidate> {
    let candidates = inquiry.ledger.failures.by_site.iter().map(|(&(site, account), failed)| {
        let [smallest, largest] =
            [failed.sizes.keys().min(), failed.sizes.keys().max()].map(|size| size.copied().unwrap_or(0));
        Candidate {
            kind: FindingKind::FailedAllocation,
            stack: inquiry.stack(site),
            account: Some(account),
            amount: Amount { bytes: largest, count: failed.sizes.values().sum() },
            since: failed.since,
            details: Details::Failure(site, smallest),
        }
    });
    candidates.collect()
}

pub(super) fn complete(
    inquiry: &mut Inquiry,
    key: (Site, Account),
    smallest_bytes: u64,
    detail: Detail,
    finding: Finding,
) -> Finding {
    let (ledger, (_, account)) = (inquiry.ledger, key);
    let state = &ledger.failures.by_site[&key].first;
    let held = ledger.failures.snapshots.get(&state.holders).map_or(&[][..], |held| held);
    let unused = ledger.failures.unused.get(&state.holders).map_or(&[][..], |unused| unused);
    let mut holders = inquiry.holders_with_uses(held, unused, detail);
    add_unknown(&mut holders, state.live_bytes, account.space());
    let is_pytorchs_own = state.tensors.is_some_and(|tensors| tensors.over_fraction);
    let error = if is_pytorchs_own { String::new() } else { result_name(state.result) };
    // The runtimes may lift the driver's limit on one allocation, but not the device's size.
    let device_total_bytes = ledger.size_of_device(account.device);
    let failure = Failure {
        bytes: state.bytes,
        alignment: state.alignment,
        over_limit: error.ends_with("_SIZE") || device_total_bytes.is_some_and(|total| state.bytes > total),
        error,
        device: account.device,
        live_bytes: state.live_bytes,
        idle_bytes: state.idle_bytes,
        holders,
        smallest_bytes,
        call: state.call.map(|text| ledger.places.definitions.text(text).into()),
        device_total_bytes,
        device_used_bytes: state.used_bytes,
        largest_idle_bytes: state.survey.as_ref().map(|survey| survey.idle.largest_bytes),
        fragmentation: state.survey.as_ref().and_then(|survey| inquiry.fragmentation(survey, detail)),
        tensors: state.tensors,
        purposes: inquiry.purposes(held.iter().copied()),
    };
    Finding { failure: Some(failure), ..finding }
}
