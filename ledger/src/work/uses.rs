//! When each live allocation was last used, and by which work. Every use goes through [`Ledger::use_memory`].

use super::order::{Order, Ticket};
use crate::Ledger;
use crate::memory::address_map::{BLOCKS, Depth, PROGRAM, Placed, Range};
use crate::memory::{Allocation, Key, Memory};
use crate::stacks::Site;
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use syclscope_proto::event::AddressTable;
use syclscope_proto::v1::{LossClass, MemoryKind, WorkKind};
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

/// The live memory that an address or a handle stands for.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    place: Place,
    pub allocation: Allocation,
    pub is_segment: bool,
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

impl Owner {
    #[inline]
    fn of(Placed { depth, base, range }: Placed<&Range>) -> Option<Self> {
        let is_segment = matches!(range, Range::Segment(_));
        Some(Self { place: Place::Range(depth, base), allocation: *range.owned()?, is_segment })
    }

    /// 0 for storage.
    pub fn base(&self) -> u64 {
        if let Place::Range(_, base) = self.place { base } else { 0 }
    }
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

    #[inline]
    fn at(&self, place: Place) -> Option<Owner> {
        match place {
            Place::Range(depth, base) => Owner::of(Placed { depth, base, range: self.map.get(depth, base)? }),
            Place::Storage(handle) => {
                Some(Owner { place, allocation: self.storage.get(&handle)?.allocation, is_segment: false })
            }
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
    /// The innermost.
    #[inline]
    fn owner_of_address(&self, address: u64) -> Option<Owner> {
        let around = self.memory.map.around(address).next()?;
        match around.range {
            &Range::Storage { handle, .. } => self.memory.at(Place::Storage(handle)),
            Range::Alias { .. } => self.memory.at(Place::Range(PROGRAM, self.mappings.counted_for(around.base)?)),
            _ => Owner::of(around),
        }
    }

    #[inline]
    fn resolve(&self, operand: u64, via: Via) -> Option<Owner> {
        match via {
            Via::Handle => self.memory.at(Place::Storage(self.work.storage_behind(operand))),
            _ => self.owner_of_address(operand),
        }
    }

    /// `claim.via` says whether `operand` is an address or a handle. Returns the live memory that it stands for.
    #[inline]
    pub(super) fn use_memory(&mut self, operand: u64, mut claim: Claim) -> Option<Owner> {
        let Some(owner) = self.resolve(operand, claim.via) else {
            // A kernel may be given the end of an array. It may also be what was freed after that array.
            let is_kernels = claim.via != Via::Handle && matches!(claim.what.kind, WorkKind::Kernel | WorkKind::Replay);
            let array = is_kernels.then(|| self.owner_of_address(operand.wrapping_sub(1))).flatten();
            array.inspect(|&array| _ = self.add_use(array, Claim { via: Via::PossiblePointer, ..claim }));
            return None;
        };
        let is_block = matches!(owner.place, Place::Range(BLOCKS.., _));
        // A pool's addresses are handed out again at once, so padding may well hold one.
        if claim.via == Via::LikelyPointer && (is_block || owner.is_segment) {
            claim.via = Via::PossiblePointer;
        }
        // A pool may take its block back at any time, but must not free the segment.
        if is_block && let Some((segment, _)) = self.memory.map.owned_around(operand) {
            self.memory.uses.add(&self.work.order, Place::Range(PROGRAM, segment), claim);
        }
        if self.add_use(owner, claim) {
            self.use_members_of(owner.place, claim);
        }
        Some(owner)
    }

    /// Returns whether this work had not used it yet.
    #[inline]
    fn add_use(&mut self, owner: Owner, claim: Claim) -> bool {
        let (memory, Owner { place, allocation, is_segment }) = (&mut self.memory, owner);
        if !memory.uses.add(&self.work.order, place, claim) {
            return false;
        }
        if let Some(used) = &mut memory.used {
            let key =
                if let Place::Storage(handle) = place { Key::Storage(handle) } else { Key::Pointer(owner.base()) };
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
            next = std::iter::from_fn(|| left.pop()).find(|&member| {
                self.memory.at(member).is_some_and(|it| self.add_use(it, Claim { via: Via::Table, ..claim }))
            });
        }
    }

    pub(crate) fn note_address_table(&mut self, AddressTable { destination, is_handle }: AddressTable, words: &[u8]) {
        let place = |operand, via| self.resolve(operand, via).map(|owner| owner.place);
        let via = if is_handle != 0 { Via::Handle } else { Via::Pointer };
        if let Some(table) = if destination == 0 { Some(Place::DeviceGlobals) } else { place(destination, via) } {
            let members = Vec::from_iter(Words::of(words).iter().filter_map(|word| place(word, Via::Table)));
            self.memory.add_to_table(table, members.into_iter());
        }
    }

    /// A copy of a table is a table. `sides` are the destination and the source.
    #[inline]
    pub(super) fn copy_table(&mut self, sides: impl Iterator<Item = (u64, Via)>) {
        if !self.memory.uses.tables.is_empty()
            && let Some((Some(to), Some(from))) = sides.map(|(side, via)| self.resolve(side, via)).collect_tuple()
            && let Some(table) = self.memory.uses.tables.get(&from.place)
        {
            self.memory.add_to_table(to.place, table.members.clone().into_iter());
        }
    }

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
        self.memory.uses.last(self.memory.place_of(key)).map(|claim| claim.what)
    }

    /// Whether no use of a live allocation is known to be in flight. It is worth something only if [`Self::has_all_uses`].
    pub fn have_uses_ended(&self, key: Key) -> bool {
        let (uses, place) = (&self.memory.uses, self.memory.place_of(key));
        !uses.sure_claims(place).copied().chain(uses.last(place)).any(|it| self.work.order.is_in_flight(it.ticket))
    }
}
