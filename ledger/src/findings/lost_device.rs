//! `device_lost`: the first call that found a device lost. On a nearly full device that is a failed allocation instead.

use super::{Candidate, Details};
use crate::memory::{Account, Amount};
use crate::{Inquiry, Ledger, result_name};
use syclscope_proto::v1::{DeviceLoss, Finding, FindingKind};

pub(super) fn candidates(inquiry: &mut Inquiry) -> Vec<Candidate> {
    let lost = inquiry.ledger.failures.lost.iter().filter(|(_, lost)| !lost.was_nearly_full);
    let candidates = lost.map(|(&device, lost)| Candidate {
        kind: FindingKind::DeviceLost,
        stack: inquiry.stack(lost.site),
        account: Some(Account { device, ..Account::default() }),
        amount: Amount { bytes: 0, count: 1 },
        since: lost.since,
        details: Details::LostDevice(device),
    });
    candidates.collect()
}

pub(super) fn complete(ledger: &Ledger, device: Option<u32>, finding: Finding) -> Finding {
    let lost = &ledger.failures.lost[&device];
    let loss = DeviceLoss {
        error: result_name(lost.result),
        call: ledger.places.definitions.text(lost.function).into(),
        live_bytes: lost.live_bytes,
        device_total_bytes: ledger.size_of_device(device),
    };
    Finding { device_loss: Some(loss), ..finding }
}
