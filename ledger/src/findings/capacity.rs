//! `over_capacity`: the line that took a device past its size, and who held its memory then.

use super::{Candidate, Details};
use crate::Inquiry;
use crate::inquiry::add_unknown;
use crate::memory::{Account, Amount, Space};
use crate::stacks::Detail;
use syclscope_proto::v1::{Excess, Finding, FindingKind, MemoryKind};

pub(super) fn candidates(inquiry: &mut Inquiry) -> Vec<Candidate> {
    let candidates = inquiry.ledger.memory.capacity.exceeded.iter().map(|(&device, it)| Candidate {
        kind: FindingKind::OverCapacity,
        stack: inquiry.stack(it.site),
        account: Some(Account { device: Some(device), kind: MemoryKind::Device }),
        amount: Amount { bytes: it.granted_bytes.saturating_sub(it.total_bytes).max(it.spilled_bytes), count: 1 },
        since: it.since,
        details: Details::Excess(device),
    });
    candidates.collect()
}

pub(super) fn complete(inquiry: &mut Inquiry, device: u32, detail: Detail, finding: Finding) -> Finding {
    let exceeded = &inquiry.ledger.memory.capacity.exceeded[&device];
    let mut holders = inquiry.holders(&exceeded.holders, detail);
    add_unknown(&mut holders, exceeded.live_bytes, Space::Device(device));
    let excess = Excess {
        device_total_bytes: exceeded.total_bytes,
        granted_bytes: exceeded.granted_bytes,
        spilled_bytes: exceeded.spilled_bytes,
        live_bytes: exceeded.live_bytes,
        idle_bytes: exceeded.idle_bytes,
        holders,
        spilled_first: exceeded.spilled_first,
    };
    Finding { excess: Some(excess), ..finding }
}
