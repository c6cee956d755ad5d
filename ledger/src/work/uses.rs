//! When each live allocation was last used, and by which work. Every use goes through [`Ledger::use_memory`].

use super::address_tables::Table;
use super::order::{Order, Ticket};
use crate::Ledger;
use crate::memory::address_map::{Depth, PROGRAM};
use crate::memory::{Allocation, Key};
use crate::stacks::Site;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use syclscope_proto::v1::{LossClass, MemoryKind, WorkKind};

/// Of an allocation's unordered uses that are in flight together, the newest so many are followed.
pub(crate) const MAX_UNFINISHED: usize = 32;

/// One use of memory, or the work that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Use {
    pub time: u64,
    pub site: Site,
    /// A text, for [`Ledger::kernel_name`]. 0 for what is no kernel.
    pub kernel: u32,
    pub kind: WorkKind,
}

/// How work came by some memory, from the surest to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Via {
    Pointer,
    /// A buffer's or an image's handle.
    Handle,
    /// An aligned word in a small by-value argument.
    LikelyPointer,
    /// Any other word in a by-value argument.
    PossiblePointer,
    /// Its address was uploaded into memory that the work uses.
    Table,
}

/// A use, as a replay sees it.
#[derive(Clone, Copy)]
pub struct Used {
    pub key: Key,
    /// The innermost that has the address.
    pub allocation: Allocation,
    /// The address is in a pool's segment, but in no block.
    pub is_segment: bool,
    pub what: Use,
    pub via: Via,
}

/// What can be used. A segment and its first block have one address, so a range has its depth too.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum MemoryId {
    Range(Depth, u64),
    Storage(u64),
    /// Any kernel may read them.
    DeviceGlobals,
}

/// A use with the work whose end ends it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct QueuedUse {
    pub what: Use,
    pub via: Via,
    pub ticket: Ticket,
    /// A kernel was given only the memory's first address, which may also be the end of an array just before it.
    pub is_start_only: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct UseHistory {
    /// The work that used it first.
    first: Ticket,
    last: QueuedUse,
    /// The earlier ones that are sure enough for a finding and may be in flight, oldest first.
    unfinished: Vec<QueuedUse>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Uses {
    by_memory: HashMap<MemoryId, UseHistory>,
    pub(super) tables: HashMap<MemoryId, Table>,
}

impl QueuedUse {
    #[inline]
    pub fn new(what: Use, via: Via, ticket: Ticket) -> Self {
        Self { what, via, ticket, is_start_only: false }
    }

    /// For the use of `operand` in the memory that begins at `base`.
    #[inline]
    pub fn within(self, base: u64, operand: u64) -> Self {
        Self { is_start_only: operand == base && self.is_by_kernel(), ..self }
    }

    #[inline]
    pub fn is_by_kernel(&self) -> bool {
        matches!(self.what.kind, WorkKind::Kernel | WorkKind::Replay)
    }

    /// Whether a finding may rest on it. Buffers see to their own lifetimes.
    fn is_sure(&self) -> bool {
        matches!(self.via, Via::Pointer | Via::LikelyPointer)
    }
}

impl Uses {
    /// Returns whether this work had not used it yet.
    #[inline]
    pub(super) fn add(&mut self, order: &Order, id: MemoryId, queued: QueuedUse) -> bool {
        let Some(history) = self.by_memory.get_mut(&id) else {
            self.by_memory.insert(id, UseHistory { first: queued.ticket, last: queued, unfinished: Vec::new() });
            return true;
        };
        if history.last.ticket == queued.ticket {
            if (queued.via, queued.is_start_only) < (history.last.via, history.last.is_start_only) {
                history.last = queued;
            }
            return false;
        }
        // The new work may yet be refused, so it stands in for no earlier work until the next comes.
        let previous = std::mem::replace(&mut history.last, queued);
        if previous.is_sure() && order.is_in_flight(previous.ticket) {
            history.unfinished.retain(|it| !order.implies(previous.ticket, it.ticket) && order.is_in_flight(it.ticket));
            history.unfinished.drain(..history.unfinished.len().saturating_sub(MAX_UNFINISHED - 2));
            history.unfinished.push(previous);
        }
        true
    }

    /// The memory is gone. Returns its last use.
    #[inline]
    pub fn remove(&mut self, id: MemoryId) -> Option<Use> {
        if !self.tables.is_empty() {
            self.tables.remove(&id);
        }
        if self.by_memory.is_empty() { None } else { self.by_memory.remove(&id).map(|history| history.last.what) }
    }

    /// A free was refused.
    pub fn restore(&mut self, id: MemoryId, what: Use) {
        let last = QueuedUse::new(what, Via::Pointer, Ticket::default());
        self.by_memory.insert(id, UseHistory { first: last.ticket, last, unfinished: Vec::new() });
    }

    pub fn last(&self, id: MemoryId) -> Option<Use> {
        self.by_memory.get(&id).map(|history| history.last.what)
    }

    /// Whether some use of the memory is known to be over.
    pub fn has_ended_use(&self, order: &Order, id: MemoryId) -> bool {
        self.by_memory.get(&id).is_some_and(|history| {
            let later = history.unfinished.iter().chain([&history.last]).map(|queued| queued.ticket);
            later.chain([history.first]).any(|ticket| !order.is_in_flight(ticket))
        })
    }

    /// Those that a finding may rest on, newest first.
    #[inline]
    pub fn sure_uses(&self, id: MemoryId) -> impl Iterator<Item = &QueuedUse> {
        let history = if self.by_memory.is_empty() { None } else { self.by_memory.get(&id) };
        history
            .into_iter()
            .flat_map(|history| history.unfinished.iter().chain([&history.last]).rev())
            .filter(|it| it.is_sure())
    }
}

impl Ledger {
    /// Whether launches and waits were recorded from the start, and none has been lost. Otherwise nothing may be called
    /// unused, or in flight.
    pub fn has_all_uses(&self) -> bool {
        self.work.is_recorded() && !self.losses.any_before(LossClass::Uses, u64::MAX) && !self.silent
    }

    /// The same up to this record, for what is judged as it happens.
    pub(crate) fn has_all_uses_so_far(&self) -> bool {
        self.work.is_recorded() && !self.losses.any_before(LossClass::Uses, self.next_sequence)
    }

    /// Whether an allocation that has no recorded use was never used by this process's work. A kernel may run on from one
    /// mapping into the next, so that is not known of mapped memory.
    pub(crate) fn would_know_of_use(&self, kind: MemoryKind) -> bool {
        self.has_all_uses() && self.work.latest_opaque.is_none() && kind != MemoryKind::Physical
    }

    /// The latest work that may have used memory which we do not know of, such as a native command.
    pub fn latest_opaque_work(&self) -> Option<Use> {
        self.work.latest_opaque
    }

    /// Demangled. Empty if the use was no kernel's, or the name is not known.
    pub fn kernel_name(&self, what: Use) -> String {
        crate::objects::overheads::kernel_name(self.places.definitions.text(what.kernel.into()).as_bytes())
    }

    pub fn last_use(&self, key: Key) -> Option<Use> {
        let id = match key {
            Key::Pointer(base) => MemoryId::Range(self.memory.map.block_at(base).unwrap_or(PROGRAM), base),
            Key::Storage(handle) => MemoryId::Storage(handle),
        };
        self.memory.uses.last(id)
    }
}
