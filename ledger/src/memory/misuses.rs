//! Wrong uses and wrong frees of memory. They are recorded as they happen, and summed by the sites involved.

use super::address_map::Range;
use super::allocation::Allocation;
use super::freed::Freed;
use crate::Ledger;
use crate::objects::overheads::kernel_name;
use crate::stacks::Site;
use crate::work::uses::{QueuedUse, Via};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{FindingKind, LossClass, Misuse};

pub type Misuses = BTreeMap<MisuseKey, Occurrences>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MisuseKey {
    pub kind: FindingKind,
    pub site: Site,
    pub allocated: Option<Site>,
    pub freed: Option<Site>,
    /// A bit for each [`LossClass`] of which events had been lost by then.
    #[serde(default)]
    pub after_losses: u8,
    /// For `freed_in_flight`: where the unfinished work was submitted.
    #[serde(default)]
    pub launched: Option<Site>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Occurrences {
    pub count: u64,
    pub bytes: u64,
    pub since: u64,
    pub first: Option<Misuse>,
    /// Set only from a checkpoint of version 1, which stored the first case as text and has no `first`.
    pub evidence: String,
}

/// The call in which the program misused memory.
#[derive(Default)]
pub struct FaultyCall {
    pub name: String,
    /// `None` for a free, which concerns the whole allocation.
    pub bytes: Option<u64>,
    pub offset: u64,
    pub error: String,
    pub graph: u64,
    /// The id of the text with the kernel's name, or 0.
    pub kernel: u32,
    pub address: u64,
    pub is_by_value: bool,
    pub launched: Option<Site>,
}

/// The allocation or segment that was misused.
#[derive(Clone, Copy)]
pub struct MisusedMemory {
    allocation: Allocation,
    is_segment: bool,
    freed_at: Option<Site>,
}

impl FaultyCall {
    pub fn free(offset: u64) -> Self {
        Self { name: "free".into(), offset, ..Self::default() }
    }

    pub(crate) fn by(QueuedUse { what, via, .. }: QueuedUse) -> Self {
        Self { name: what.kind.name(), kernel: what.kernel, is_by_value: via == Via::LikelyPointer, ..Self::default() }
    }
}

impl MisusedMemory {
    pub fn of(allocation: Allocation, is_segment: bool) -> Self {
        Self { allocation, is_segment, freed_at: None }
    }

    pub fn live(range: &Range) -> Option<Self> {
        Some(Self::of(*range.owned()?, matches!(range, Range::Segment(_))))
    }

    pub fn freed(freed: Freed) -> Self {
        Self { allocation: freed.allocation, is_segment: freed.is_segment, freed_at: Some(freed.site) }
    }
}

impl MisuseKey {
    pub fn came_after(&self, class: LossClass) -> bool {
        self.after_losses >> class as u8 & 1 != 0
    }
}

impl Ledger {
    #[cold]
    pub(crate) fn note_misuse(
        &mut self,
        time: u64,
        kind: FindingKind,
        site: Site,
        call: FaultyCall,
        misused: Option<MisusedMemory>,
    ) {
        let (allocated, freed) = (misused.map(|it| it.allocation.site), misused.and_then(|it| it.freed_at));
        let after_losses = self.losses_before(self.next_sequence);
        let key = MisuseKey { kind, site, allocated, freed, after_losses, launched: call.launched };
        let allocation_bytes = misused.map(|it| it.allocation.bytes);
        let bytes = call.bytes.or(allocation_bytes).unwrap_or(0);
        let all = self.misuses.entry(key).or_insert_with(|| {
            let FaultyCall { name, offset: start, error, graph, address, is_by_value: by_value, .. } = call;
            let kernel = kernel_name(self.places.definitions.text(call.kernel.into()).as_bytes());
            let segment = misused.is_some_and(|it| it.is_segment);
            let first =
                Misuse { call: name, bytes, start, allocation_bytes, segment, error, graph, kernel, address, by_value };
            Occurrences { since: time, first: Some(first), ..Occurrences::default() }
        });
        (all.count, all.bytes) = (all.count + 1, all.bytes.saturating_add(bytes));
    }

    /// The classes of events that were lost before this record, as the bits of [`MisuseKey::after_losses`].
    pub(crate) fn losses_before(&self, sequence: u64) -> u8 {
        let lost = [LossClass::Lifetimes, LossClass::Uses]
            .into_iter()
            .filter(|&class| self.losses.any_before(class, sequence));
        lost.map(|class| 1 << class as u8).sum()
    }
}
