//! Applies fills and copies: counts them, and checks the memory that they touch.

use super::pointers::HOST_ADDRESS_LIMIT;
use super::submissions::Enqueue;
use super::transfer_sites::Moved;
use super::uses::Via;
use crate::memory::address_map::{BLOCKS, Range};
use crate::memory::misuses::{FaultyCall, MisusedMemory};
use crate::memory::ranges;
use crate::stacks::Site;
use crate::{Ledger, Moment};
use syclscope_proto::event::{Transfer, transfer};
use syclscope_proto::v1::{Direction, FindingKind, MemoryKind, Transfers, WorkKind};
use syclscope_proto::work::Words;

/// One end of a transfer.
#[derive(Clone, Copy)]
struct Side {
    address: u64,
    is_handle: bool,
    span: u64,
}

/// Adds `more`, or takes it off again if the runtime refused the call.
pub(super) fn add(total: &mut Transfers, more: Transfers, is_refusal: bool) {
    for (total, more) in [
        (&mut total.fills, more.fills),
        (&mut total.fill_bytes, more.fill_bytes),
        (&mut total.copies, more.copies),
        (&mut total.copy_bytes, more.copy_bytes),
        (&mut total.host_to_device_bytes, more.host_to_device_bytes),
        (&mut total.device_to_host_bytes, more.device_to_host_bytes),
        (&mut total.device_to_device_bytes, more.device_to_device_bytes),
        (&mut total.host_to_host_bytes, more.host_to_host_bytes),
    ] {
        *total = if is_refusal { total.saturating_sub(more) } else { total.saturating_add(more) };
    }
}

impl Ledger {
    pub(crate) fn transfer(&mut self, moment: Moment, call: Transfer, events: &[u8]) {
        let is_refusal = call.flags & transfer::REFUSAL != 0;
        let is_fill = call.flags & transfer::FILL != 0;
        let bytes = self.transfer_bytes(call);
        let side = |address, flag, span| Side {
            address,
            is_handle: call.flags & flag != 0,
            span: if span == 0 { bytes } else { span },
        };
        let to = side(call.destination, transfer::TO_HANDLE, call.destination_span);
        let from = side(call.source, transfer::FROM_HANDLE, call.source_span);
        let (to_kind, from_kind) = (self.kind_at(to), if is_fill { None } else { self.kind_at(from) });

        let site = self.places.site(call.origin);
        let sides = [(to, from_kind), (from, to_kind)].into_iter().take(if is_fill { 1 } else { 2 });
        for (side, other_kind) in sides.clone().filter(|(side, _)| !side.is_handle && bytes > 0 && !is_refusal) {
            self.check_range(moment, site, side, is_fill, other_kind.is_some());
        }
        if call.result != 0 && !is_refusal {
            return;
        }
        let cause = self.cause_of(call, site).unwrap_or(site);
        self.order_transfer(moment, call, Words::of(events), sides.clone().map(|(side, _)| side).filter(|_| bytes > 0));

        let on_device = |kind: Option<MemoryKind>| kind.is_some_and(|kind| kind != MemoryKind::Host);
        let direction = match (on_device(from_kind), on_device(to_kind)) {
            _ if is_fill => Direction::Fill,
            (false, true) => Direction::ToDevice,
            (true, false) => Direction::FromDevice,
            (true, true) => Direction::OnDevice,
            (false, false) => Direction::OnHost,
        };
        let counted = Moved::once(direction, bytes);
        match self.graphs.recording(call.target) {
            Some(contents) if is_refusal => {
                contents.count_transfer(counted, true);
                contents.nodes = contents.nodes.saturating_sub(1);
            }
            Some(contents) => {
                contents.count_transfer(counted, false);
                self.add_node(call.target, sides.filter(|(side, _)| !side.is_handle).map(|(side, _)| side.address));
            }
            None => self.count_transfer(cause, counted, is_refusal),
        }
    }

    /// `sides` has the destination first.
    fn order_transfer(
        &mut self,
        moment: Moment,
        call: Transfer,
        events: Words,
        sides: impl Iterator<Item = Side> + Clone,
    ) {
        let flags = call.flags & transfer::LEVEL_ZERO;
        if call.flags & transfer::REFUSAL != 0 {
            if self.graphs.recording(call.target).is_none() {
                self.work.order.refuse((call.target, flags != 0), moment.thread);
            }
            return;
        }
        let kind = if call.flags & transfer::FILL != 0 { WorkKind::Fill } else { WorkKind::Copy };
        let what = self.describe_work(moment, call.origin, kind);
        let operands = sides.map(|side| (side.address, if side.is_handle { Via::Handle } else { Via::Pointer }));
        self.enqueue(
            moment,
            Enqueue { target: call.target, flags, events, signal: call.signal, what },
            operands.clone(),
        );
        self.copy_table(operands);
    }

    /// An image's transfers are given in pixels.
    pub(crate) fn transfer_bytes(&self, call: Transfer) -> u64 {
        let handle = if call.flags & transfer::TO_HANDLE != 0 { call.destination } else { call.source };
        let is_storage = call.flags & (transfer::TO_HANDLE | transfer::FROM_HANDLE) != 0;
        let storage = is_storage.then(|| self.memory.storage.get(&handle)).flatten();
        call.bytes.saturating_mul(storage.map_or(1, |storage| storage.pixel_bytes.max(1)))
    }

    /// `None` for memory that the runtime did not allocate.
    fn kind_at(&self, side: Side) -> Option<MemoryKind> {
        if side.is_handle {
            return Some(MemoryKind::Buffer);
        }
        self.memory.map.around(side.address).find_map(|around| match around.range {
            Range::Slab(held) => Some(held.slab.kind()),
            Range::Import { .. } => Some(MemoryKind::Device),
            Range::Alias { .. } => Some(MemoryKind::Physical),
            range => range.owned().map(|owned| self.memory.class(owned).kind),
        })
    }

    /// Reports `out_of_bounds` or `use_after_free` for one end of a transfer.
    fn check_range(&mut self, moment: Moment, site: Site, side: Side, is_fill: bool, other_is_usm: bool) {
        let Side { address, span, .. } = side;
        let last = address.saturating_add(span - 1);
        let call = |base: u64| FaultyCall {
            name: if is_fill { "fill" } else { "copy" }.into(),
            bytes: Some(span),
            offset: address - base,
            ..FaultyCall::default()
        };
        // A pool may fill or copy across its blocks, as when it clears a segment. So the bounds are those of the
        // outermost range.
        let (mut is_in_slab, mut outermost) = (false, None);
        for around in self.memory.map.around(address).rev() {
            if let Range::Slab(_) = around.range {
                is_in_slab = true;
            } else {
                outermost = Some(around);
                break;
            }
        }
        if let Some(outermost) = outermost {
            // A block whose segment we never saw has no known bound. Adjacent mappings are meant to be used as one
            // range.
            if outermost.depth < BLOCKS
                && !outermost.covers(address, span)
                && !self.mappings.contains(last)
                && let Some(live) = MisusedMemory::live(outermost.range)
            {
                self.note_misuse(moment.time, FindingKind::OutOfBounds, site, call(outermost.base), Some(live));
            }
        } else if let Some(freed) = self.memory.freed.pointer_at(address) {
            // The host's heap may have reused the address, and a copy between it and USM is then correct. So such a
            // copy counts only if its other end is no USM, and it lies wholly within the freed allocation.
            let is_never_host = address >= HOST_ADDRESS_LIMIT || is_in_slab;
            if is_never_host
                || is_fill
                || !other_is_usm && ranges::contains(freed.address, freed.allocation.bytes, last)
            {
                self.note_misuse(
                    moment.time,
                    FindingKind::UseAfterFree,
                    site,
                    call(freed.address),
                    Some(MisusedMemory::freed(freed)),
                );
            }
        }
    }
}
