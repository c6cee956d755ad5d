//! When each live allocation was last used, and which unfinished work still uses it.

use super::address_tables::Table;
use super::order::{Order, Ticket};
use crate::Ledger;
use crate::memory::address_map::{Depth, PROGRAM};
use crate::memory::{Allocation, Key};
use crate::stacks::Site;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use syclscope_proto::v1::{LossClass, MemoryKind, WorkKind};

/// How many uses in flight are kept for one allocation, where none is ordered after another. The oldest are dropped.
pub(crate) const MAX_UNFINISHED: usize = 32;

/// One use of memory, or the work that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Use {
    pub time: u64,
    pub site: Site,
    /// The id of the text with the kernel's name, or 0 if it is no kernel. See [`Ledger::kernel_name`].
    pub kernel: u32,
    pub kind: WorkKind,
}

/// How work was given some memory, from the most certain to the least.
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

/// One use, as a replay of the ledger collects it.
#[derive(Clone, Copy)]
pub struct Used {
    pub key: Key,
    /// The innermost allocation or segment that contains the address.
    pub allocation: Allocation,
    /// The address is in a pool's segment, but in no block.
    pub is_segment: bool,
    pub what: Use,
    pub via: Via,
}

/// Identifies memory that work can use. A segment and its first block have the same address, so a range has its depth
/// too.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum MemoryId {
    Range(Depth, u64),
    Storage(u64),
    /// The program's `device_global` variables, which any kernel may read.
    DeviceGlobals,
}

/// A use, with the ticket that tells whether its work has ended.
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
    /// The earlier uses that may be in flight and are certain enough for a finding, oldest first.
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

    /// Whether a finding may rest on it. Handles do not count, since SYCL waits for a buffer's work before it frees it.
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
        // The runtime may still refuse the new work. So only the previous use replaces the older ones that it implies.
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

    /// Puts back the last use of memory whose free was refused.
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

    /// The uses that a finding may rest on, newest first.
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

    /// Like [`Self::has_all_uses`], but only up to the current record.
    pub(crate) fn has_all_uses_so_far(&self) -> bool {
        self.work.is_recorded() && !self.losses.any_before(LossClass::Uses, self.next_sequence)
    }

    /// Whether "no recorded use" means "never used" for this kind of memory. It does not for mapped memory, since a
    /// kernel may run on from one mapping into the next.
    pub(crate) fn would_know_of_use(&self, kind: MemoryKind) -> bool {
        self.has_all_uses() && self.work.latest_opaque.is_none() && kind != MemoryKind::Physical
    }

    /// The latest work that may have used memory which we do not know of, such as a native command.
    pub fn latest_opaque_work(&self) -> Option<Use> {
        self.work.latest_opaque
    }

    /// The demangled name. It is empty if the use was no kernel's, or the name is not known.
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
