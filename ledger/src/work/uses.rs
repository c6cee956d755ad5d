//! When each live allocation was last used, and by which work. Every use goes through [`Ledger::use_memory`].

use super::order::{Order, Ticket};
use crate::Ledger;
use crate::memory::address_map::{Depth, PROGRAM, Range};
use crate::memory::{Allocation, Key, Memory};
use crate::stacks::Site;
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use syclscope_proto::event::AddressTable;
use syclscope_proto::v1::{LossClass, WorkKind};
use syclscope_proto::work::Words;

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
pub(crate) enum Place {
    Range(Depth, u64),
    Storage(u64),
    /// Any kernel may read them.
    DeviceGlobals,
}

/// A use with the work whose end ends it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub what: Use,
    pub via: Via,
    pub ticket: Ticket,
}

#[derive(Clone, Serialize, Deserialize)]
struct Usage {
    last: Claim,
    /// The earlier ones that are sure enough for a finding and may be in flight, oldest first.
    unfinished: Vec<Claim>,
}

/// The memory whose addresses were uploaded into one allocation.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Table {
    members: BTreeSet<Place>,
    /// The length at which it is next rid of what has been freed.
    tidy_at: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Uses {
    by_place: HashMap<Place, Usage>,
    tables: HashMap<Place, Table>,
}

impl Claim {
    /// Whether a finding may rest on it. Buffers see to their own lifetimes.
    fn is_sure(&self) -> bool {
        matches!(self.via, Via::Pointer | Via::LikelyPointer)
    }
}

impl Uses {
    /// Returns whether this work had not used it yet.
    #[inline]
    fn add(&mut self, order: &Order, place: Place, claim: Claim) -> bool {
        let Some(usage) = self.by_place.get_mut(&place) else {
            self.by_place.insert(place, Usage { last: claim, unfinished: Vec::new() });
            return true;
        };
        if usage.last.ticket == claim.ticket {
            usage.last = if claim.via < usage.last.via { claim } else { usage.last };
            return false;
        }
        // The new work may yet be refused, so it stands in for no earlier work until the next comes.
        let previous = std::mem::replace(&mut usage.last, claim);
        if previous.is_sure() && order.is_in_flight(previous.ticket) {
            usage.unfinished.retain(|it| !order.implies(previous.ticket, it.ticket) && order.is_in_flight(it.ticket));
            usage.unfinished.drain(..usage.unfinished.len().saturating_sub(MAX_UNFINISHED - 2));
            usage.unfinished.push(previous);
        }
        true
    }

    /// The memory is gone. Returns its last use.
    #[inline]
    pub fn remove(&mut self, place: Place) -> Option<Use> {
        if !self.tables.is_empty() {
            self.tables.remove(&place);
        }
        if self.by_place.is_empty() { None } else { self.by_place.remove(&place).map(|usage| usage.last.what) }
    }

    /// A free was refused.
    pub fn restore(&mut self, place: Place, what: Use) {
        let last = Claim { what, via: Via::Pointer, ticket: Ticket::default() };
        self.by_place.insert(place, Usage { last, unfinished: Vec::new() });
    }

    pub fn last(&self, place: Place) -> Option<Claim> {
        self.by_place.get(&place).map(|usage| usage.last)
    }

    /// Those that a finding may rest on, newest first.
    #[inline]
    pub fn sure_claims(&self, place: Place) -> impl Iterator<Item = &Claim> {
        let usage = if self.by_place.is_empty() { None } else { self.by_place.get(&place) };
        usage.into_iter().flat_map(|usage| usage.unfinished.iter().chain([&usage.last]).rev()).filter(|it| it.is_sure())
    }
}

impl Memory {
    pub(crate) fn place_of(&self, key: Key) -> Place {
        match key {
            Key::Pointer(base) => Place::Range(self.map.block_at(base).unwrap_or(PROGRAM), base),
            Key::Storage(handle) => Place::Storage(handle),
        }
    }

    /// Its key, what it is, and whether that is a segment.
    #[inline]
    fn at(&self, place: Place) -> Option<(Key, Allocation, bool)> {
        match place {
            Place::Range(depth, base) => {
                let range = self.map.get(depth, base)?;
                Some((Key::Pointer(base), *range.owned()?, matches!(range, Range::Segment(_))))
            }
            Place::Storage(handle) => Some((Key::Storage(handle), self.storage.get(&handle)?.allocation, false)),
            Place::DeviceGlobals => None,
        }
    }

    fn add_to_table(&mut self, place: Place, members: impl Iterator<Item = Place>) {
        let mut table = self.uses.tables.remove(&place).unwrap_or_default();
        table.members.extend(members);
        if table.members.len() >= table.tidy_at {
            table.members.retain(|&member| self.at(member).is_some());
            table.tidy_at = 2 * table.members.len();
        }
        if !table.members.is_empty() {
            self.uses.tables.insert(place, table);
        }
    }
}

impl Ledger {
    /// The innermost owner of an address.
    #[inline]
    fn place_at(&self, address: u64) -> Option<Place> {
        let around = self.memory.map.around(address).next()?;
        match around.range {
            Range::Allocation(_) | Range::Segment(_) => Some(Place::Range(around.depth, around.base)),
            &Range::Storage { handle, .. } => Some(Place::Storage(handle)),
            Range::Alias { .. } => Some(Place::Range(PROGRAM, self.mappings.counted_for(around.base)?)),
            Range::Slab(_) | Range::Import { .. } => None,
        }
    }

    /// What a pointer or a handle stands for.
    #[inline]
    fn resolve(&self, operand: u64, via: Via) -> Option<Place> {
        if via == Via::Handle {
            Some(Place::Storage(self.work.storage_behind(operand)))
        } else {
            self.place_at(operand)
        }
    }

    /// `claim.via` says whether `operand` is an address or a handle. Returns false for an address that no allocation has.
    #[inline]
    pub(super) fn use_memory(&mut self, operand: u64, mut claim: Claim) -> bool {
        let Some(place) = self.resolve(operand, claim.via) else {
            // It may be the end of an array, or may be what was freed after that array.
            let before = self.place_at(operand.wrapping_sub(1)).filter(|_| claim.what.kernel != 0);
            before.inspect(|&before| _ = self.use_place(before, Claim { via: Via::PossiblePointer, ..claim }));
            return false;
        };
        if let Place::Range(depth, base) = place {
            let segment = (depth > PROGRAM).then(|| self.memory.map.containing(PROGRAM, base)).flatten();
            // A pool's addresses are handed out again at once, so padding may well hold one.
            let is_pools = || depth > PROGRAM || matches!(self.memory.map.get(depth, base), Some(Range::Segment(_)));
            if claim.via == Via::LikelyPointer && is_pools() {
                claim.via = Via::PossiblePointer;
            }
            // A pool may take its block back at any time, but must not free the segment.
            if let Some(segment) = segment {
                self.memory.uses.add(&self.work.order, Place::Range(PROGRAM, segment.base), claim);
            }
        }
        if self.use_place(place, claim) {
            self.use_members_of(place, claim);
        }
        true
    }

    /// Returns whether it is live, and this work had not used it yet.
    #[inline]
    fn use_place(&mut self, place: Place, claim: Claim) -> bool {
        let memory = &mut self.memory;
        let Some((key, allocation, is_segment)) = memory.at(place) else { return false };
        if !memory.uses.add(&self.work.order, place, claim) {
            return false;
        }
        if !is_segment {
            let account = memory.class(&allocation).account();
            memory.holdings.of(allocation.site, account).last_used = Some(claim.what.time);
        }
        if let Some(used) = &mut memory.used {
            used.push(Used { key, allocation, is_segment, what: claim.what, via: claim.via });
        }
        true
    }

    /// A table may hold the addresses of other tables.
    #[inline]
    pub(super) fn use_members_of(&mut self, table: Place, claim: Claim) {
        if self.memory.uses.tables.is_empty() {
            return;
        }
        let (mut next, mut left) = (Some(table), Vec::new());
        while let Some(table) = next {
            left.extend(self.memory.uses.tables.get(&table).into_iter().flat_map(|table| &table.members));
            next = std::iter::from_fn(|| left.pop())
                .find(|&member| self.use_place(member, Claim { via: Via::Table, ..claim }));
        }
    }

    pub(crate) fn note_address_table(&mut self, AddressTable { destination, is_handle }: AddressTable, words: &[u8]) {
        let table = match destination {
            0 => Some(Place::DeviceGlobals),
            _ => self.resolve(destination, if is_handle != 0 { Via::Handle } else { Via::Pointer }),
        };
        let Some(table) = table.filter(|&table| table == Place::DeviceGlobals || self.memory.at(table).is_some())
        else {
            return;
        };
        let members = Vec::from_iter(Words::of(words).iter().filter_map(|word| self.resolve(word, Via::Table)));
        self.memory.add_to_table(table, members.into_iter());
    }

    /// A copy of a table is a table. `sides` are the destination and the source.
    #[inline]
    pub(super) fn copy_table(&mut self, sides: impl Iterator<Item = (u64, Via)>) {
        if !self.memory.uses.tables.is_empty()
            && let Some((Some(to), Some(from))) = sides.map(|(side, via)| self.resolve(side, via)).collect_tuple()
            && let Some(table) = self.memory.uses.tables.get(&from)
            && self.memory.at(to).is_some()
        {
            self.memory.add_to_table(to, table.members.clone().into_iter());
        }
    }

    /// Whether launches and waits were recorded from the start, and none has been lost. Otherwise nothing may be called
    /// unused, or in flight.
    pub fn has_all_uses(&self) -> bool {
        self.work.is_recorded() && !self.losses.any_before(LossClass::Uses, u64::MAX) && !self.silent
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
        self.memory.uses.last(self.memory.place_of(key)).map(|claim| claim.what)
    }

    /// Whether no use of a live allocation is known to be in flight. It is worth something only if [`Self::has_all_uses`].
    pub fn have_uses_ended(&self, key: Key) -> bool {
        let (uses, place) = (&self.memory.uses, self.memory.place_of(key));
        !uses.sure_claims(place).copied().chain(uses.last(place)).any(|it| self.work.order.is_in_flight(it.ticket))
    }
}
