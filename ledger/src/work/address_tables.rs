//! Device memory that holds the addresses of other memory, as the pointer array of a batched GEMM does.
//!
//! Work that uses such a table counts as using all that it points to. A table may be stale, so no finding rests on
//! this.

use super::uses::{MemoryId, QueuedUse, Via};
use crate::Ledger;
use crate::memory::Memory;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use syclscope_proto::event::AddressTable;
use syclscope_proto::work::Words;

/// The memory whose addresses were uploaded into one allocation.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Table {
    members: BTreeSet<MemoryId>,
    /// When `members` reaches this length, those that have been freed are removed.
    prune_at: usize,
}

impl Memory {
    fn add_to_table(&mut self, id: MemoryId, members: impl Iterator<Item = MemoryId>) {
        let mut table = self.uses.tables.remove(&id).unwrap_or_default();
        table.members.extend(members);
        if table.members.len() >= table.prune_at {
            table.members.retain(|&member| self.find_live(member).is_some());
            table.prune_at = 2 * table.members.len();
        }
        if !table.members.is_empty() {
            self.uses.tables.insert(id, table);
        }
    }
}

impl Ledger {
    /// Records a use of all that a table points to, including through other tables.
    #[inline]
    pub(super) fn use_members_of(&mut self, table: MemoryId, queued: QueuedUse) {
        if self.memory.uses.tables.is_empty() {
            return;
        }
        let (mut next, mut left) = (Some(table), Vec::new());
        while let Some(table) = next {
            left.extend(self.memory.uses.tables.get(&table).into_iter().flat_map(|table| &table.members));
            next = std::iter::from_fn(|| left.pop()).find(|&member| {
                self.memory
                    .find_live(member)
                    .is_some_and(|it| self.add_use(it, QueuedUse { via: Via::Table, ..queued }))
            });
        }
    }

    pub(crate) fn note_address_table(&mut self, AddressTable { destination, is_handle }: AddressTable, words: &[u8]) {
        let id = |operand, via| self.resolve(operand, via).map(|live| live.id);
        let via = if is_handle != 0 { Via::Handle } else { Via::Pointer };
        if let Some(table) = if destination == 0 { Some(MemoryId::DeviceGlobals) } else { id(destination, via) } {
            let members = Vec::from_iter(Words::of(words).iter().filter_map(|word| id(word, Via::Table)));
            self.memory.add_to_table(table, members.into_iter());
        }
    }

    /// A copy of a table is a table. `sides` are the destination and the source.
    #[inline]
    pub(super) fn copy_table(&mut self, sides: impl Iterator<Item = (u64, Via)>) {
        if !self.memory.uses.tables.is_empty()
            && let Some((Some(to), Some(from))) = sides.map(|(side, via)| self.resolve(side, via)).collect_tuple()
            && let Some(table) = self.memory.uses.tables.get(&from.id)
        {
            self.memory.add_to_table(to.id, table.members.clone().into_iter());
        }
    }
}
