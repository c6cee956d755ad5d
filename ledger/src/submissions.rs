//! Applies fills, copies and replays: counts them, and checks the memory that they touch.

use super::graphs::Reference;
use super::incidents::Misuse;
use super::places::Site;
use super::{Ledger, Moment, ranges};
use syclscope_proto::event::{Replay, Transfer, transfer};
use syclscope_proto::v1::{FindingKind, MemoryKind, Transfers};

/// No host pointer lies above this.
const HOST_ADDRESS_LIMIT: u64 = 1 << 56;

/// One end of a transfer.
#[derive(Clone, Copy)]
struct Side {
    address: u64,
    is_handle: bool,
    span: u64,
}

/// `is_refusal` takes them off again.
fn add(total: &mut Transfers, more: Transfers, is_refusal: bool) {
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
    pub(super) fn transfer(&mut self, moment: Moment, call: Transfer) {
        let is_fill = call.flags & transfer::FILL != 0;
        let is_refusal = call.flags & transfer::REFUSAL != 0;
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
            self.check(moment, site, side, is_fill, other_kind.is_some());
        }
        if call.result != 0 && !is_refusal {
            return;
        }

        let mut counted = if is_fill {
            Transfers { fills: 1, fill_bytes: bytes, ..Transfers::default() }
        } else {
            Transfers { copies: 1, copy_bytes: bytes, ..Transfers::default() }
        };
        let on_device = |kind: Option<MemoryKind>| kind.is_some_and(|kind| kind != MemoryKind::Host);
        *match (on_device(from_kind), on_device(to_kind)) {
            (false, true) => &mut counted.host_to_device_bytes,
            (true, false) => &mut counted.device_to_host_bytes,
            (true, true) => &mut counted.device_to_device_bytes,
            (false, false) => &mut counted.host_to_host_bytes,
        } = counted.copy_bytes;
        match self.graphs.recording(call.target) {
            Some(contents) if is_refusal => {
                add(&mut contents.transfers, counted, true);
                contents.nodes = contents.nodes.saturating_sub(1);
            }
            Some(contents) => {
                add(&mut contents.transfers, counted, false);
                self.add_node(call.target, sides.filter(|(side, _)| !side.is_handle).map(|(side, _)| side.address));
            }
            None => add(&mut self.transfers, counted, is_refusal),
        }
    }

    /// An image's transfers are given in pixels.
    pub(super) fn transfer_bytes(&self, call: Transfer) -> u64 {
        let handle = if call.flags & transfer::TO_HANDLE != 0 { call.destination } else { call.source };
        let is_storage = call.flags & (transfer::TO_HANDLE | transfer::FROM_HANDLE) != 0;
        let storage = is_storage.then(|| self.memory.storage(handle)).flatten();
        call.bytes.saturating_mul(storage.map_or(1, |storage| storage.pixel_bytes.max(1)))
    }

    /// `None` for memory that the runtime did not allocate.
    fn kind_at(&self, side: Side) -> Option<MemoryKind> {
        if side.is_handle {
            return Some(MemoryKind::Buffer);
        }
        (self.memory.containing(side.address).map(|(_, allocation)| self.memory.class(allocation).kind))
            .or_else(|| self.slabs.segment_containing(side.address).map(|segment| segment.class.kind))
            .or_else(|| self.slabs.containing(side.address).map(|slab| slab.kind()))
            .or_else(|| self.sharing.import_containing(side.address).map(|_| MemoryKind::Device))
            .or_else(|| self.mappings.contains(side.address).then_some(MemoryKind::Physical))
    }

    fn check(
        &mut self,
        moment: Moment,
        site: Site,
        Side { address, span, .. }: Side,
        is_fill: bool,
        other_is_usm: bool,
    ) {
        let verb = if is_fill { "fill" } else { "copy" };
        if let Some((base, &allocation)) = self.memory.containing(address) {
            let (offset, size) = (address - base, allocation.bytes);
            // Mappings that follow each other are meant to be used as one.
            if span > size - offset.min(size) && !self.mappings.contains(address.saturating_add(span - 1)) {
                let misuse =
                    Misuse { kind: FindingKind::OutOfBounds, site, allocated: Some(allocation.site), freed: None };
                self.incidents.misuse(moment.time, misuse, span, || {
                    format!("a {verb} of {span} bytes at offset {offset} of an allocation of {size}")
                });
            }
        } else if let Some(freed) = self.memory.freed.pointer_at(address).filter(|_| !self.is_otherwise_in_use(address))
        {
            // Where the host's heap may have taken the address since, a copy can be innocent. Only
            // one that lies within the freed allocation and would make no sense between host pointers counts.
            let never_host = address >= HOST_ADDRESS_LIMIT
                || self.slabs.containing(address).is_some()
                || self.slabs.segment_containing(address).is_some();
            if never_host
                || is_fill
                || !other_is_usm
                    && ranges::contains(freed.address, freed.allocation.bytes, address.saturating_add(span - 1))
            {
                let misuse = Misuse {
                    kind: FindingKind::UseAfterFree,
                    site,
                    allocated: Some(freed.allocation.site),
                    freed: Some(freed.site),
                };
                self.incidents.misuse(moment.time, misuse, span, || {
                    format!("a {verb} of {span} bytes in a freed allocation of {}", freed.allocation.bytes)
                });
            }
        }
    }

    /// Whether an address that is in no live pointer allocation is valid all the same.
    pub(super) fn is_otherwise_in_use(&self, address: u64) -> bool {
        let in_storage = || {
            self.memory
                .all_storage()
                .any(|(_, storage)| ranges::contains(storage.native_pointer, storage.allocation.bytes, address))
        };
        self.sharing.import_containing(address).is_some()
            || self.mappings.contains(address)
            || self.slabs.containing(address).is_some() && in_storage()
    }

    pub(super) fn add_other_node(&mut self, moment: Moment, target: u64) {
        let mut pointers = self.graphs.take_pending_pointers(moment.thread);
        // The end of one argument's range may be where a neighbour begins, which the kernel does not use.
        let ends: Vec<_> = pointers
            .iter()
            .filter_map(|&pointer| self.memory.containing(pointer))
            .map(|(base, live)| base.saturating_add(live.bytes))
            .collect();
        pointers.retain(|pointer| !ends.contains(pointer));
        self.add_node(target, pointers.into_iter());
    }

    fn add_node(&mut self, target: u64, pointers: impl Iterator<Item = u64>) {
        let Some(contents) = self.graphs.recording(target) else { return };
        contents.nodes += 1;
        for address in pointers {
            let (base, reference) = self
                .memory
                .containing(address)
                .map_or((address, Reference::Unknown), |(base, live)| (base, Reference::Borrowed(live.bytes)));
            contents.references.entry(base).or_insert(reference);
        }
    }

    /// An asynchronous allocation or free that is recorded is the graph's to repeat.
    pub(super) fn note_owned(&mut self, queue: u64, address: u64, bytes: u64) {
        if let Some(contents) = self.graphs.recording(queue) {
            contents.nodes += 1;
            contents.references.insert(address, Reference::Owned(bytes));
        }
    }

    pub(super) fn replay(&mut self, moment: Moment, replay: Replay) {
        let site = self.places.site(replay.origin);
        let Some(graph) = self.graphs.executables.get_mut(&replay.graph) else { return };
        add(&mut self.transfers, graph.contents.transfers, replay.result != 0);
        if replay.result != 0 {
            graph.replays = graph.replays.saturating_sub(1);
            return;
        }
        graph.replays += 1;
        let frees = Some(self.memory.accounts.total.frees);
        if std::mem::replace(&mut graph.sound_at, frees) == frees {
            return;
        }
        let references = &mut graph.contents.references;
        if graph.replays == 1 {
            let settled = |(address, reference)| match (reference, self.memory.containing(address)) {
                // The call that finalises a graph maps the memory of its allocation nodes.
                (Reference::Unknown | Reference::Borrowed(_), Some((base, live)))
                    if self.memory.class(live).kind == MemoryKind::Physical
                        && self.places.stack(live.site) == self.places.stack(graph.site) =>
                {
                    Some((base, Reference::Owned(live.bytes)))
                }
                (Reference::Unknown, _) => None,
                _ => Some((address, reference)),
            };
            *references = std::mem::take(references).into_iter().filter_map(settled).collect();
        }
        for (&address, &reference) in &*references {
            let (Reference::Borrowed(bytes), None) = (reference, self.memory.containing(address)) else { continue };
            graph.sound_at = None;
            let freed = self.memory.freed.pointer_at(address);
            let misuse = Misuse {
                kind: FindingKind::UseAfterFree,
                site,
                allocated: freed.map(|freed| freed.allocation.site),
                freed: freed.map(|freed| freed.site),
            };
            self.incidents.misuse(moment.time, misuse, bytes, || {
                format!("a replay of graph {}, which uses a freed allocation of {bytes} bytes", graph.id)
            });
        }
    }
}
