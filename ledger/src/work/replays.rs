//! Notes the memory that a graph's nodes refer to, and checks it at each replay.

use super::graphs::Reference;
use super::submissions::Enqueue;
use super::transfers::add;
use super::uses::{MemoryId, QueuedUse, Use, Via};
use crate::memory::misuses::{FaultyCall, MisusedMemory};
use crate::{Ledger, Moment};
use syclscope_proto::event::Replay;
use syclscope_proto::v1::{FindingKind, MemoryKind, WorkKind};
use syclscope_proto::work::{LEVEL_ZERO, Operands, Words};

impl Ledger {
    pub(crate) fn add_other_node(&mut self, moment: Moment, target: u64) {
        let pointers = self.graphs.take_pending_pointers(moment.thread);
        self.add_kernel_node(target, pointers);
    }

    pub(super) fn add_launch_node(&mut self, target: u64, operands: Operands) {
        self.add_kernel_node(target, operands.pointers.iter().collect());
    }

    fn add_kernel_node(&mut self, target: u64, mut pointers: Vec<u64>) {
        // The end of one argument's range may be where a neighbour begins, which the kernel does not use.
        let ends: Vec<_> = pointers
            .iter()
            .filter_map(|&pointer| self.memory.map.owned_around(pointer))
            .map(|(base, live)| base.saturating_add(live.bytes))
            .collect();
        pointers.retain(|pointer| !ends.contains(pointer));
        self.add_node(target, pointers.into_iter());
    }

    pub(super) fn add_node(&mut self, target: u64, pointers: impl Iterator<Item = u64>) {
        let Some(contents) = self.graphs.recording(target) else { return };
        contents.nodes += 1;
        for address in pointers {
            let (base, reference) = self
                .memory
                .map
                .owned_around(address)
                .map_or((address, Reference::Unknown), |(base, live)| (base, Reference::Borrowed(live.bytes)));
            contents.references.entry(base).or_insert(reference);
        }
    }

    /// If the queue is recording a graph, this asynchronous allocation or free is a node that each replay repeats.
    pub(crate) fn note_graphs_own_memory(&mut self, queue: u64, address: u64, bytes: u64) {
        if let Some(contents) = self.graphs.recording(queue) {
            contents.nodes += 1;
            contents.references.insert(address, Reference::Owned(bytes));
        }
    }

    pub(crate) fn replay(&mut self, moment: Moment, replay: Replay, events: &[u8]) {
        if replay.result != 0 {
            self.work.order.refuse((replay.queue, replay.flags & LEVEL_ZERO != 0), moment.thread);
        } else {
            self.run_graph(moment, replay, Words::of(events));
        }
        self.count_and_check(moment, replay);
    }

    /// A replay is one piece of work, which uses all that the nodes do.
    fn run_graph(&mut self, moment: Moment, Replay { origin, graph, queue, flags, signal, .. }: Replay, events: Words) {
        let what = self.describe_work(moment, origin, WorkKind::Replay);
        let known = self.graphs.executables.get_mut(&graph).map(|graph| std::mem::take(&mut graph.contents));
        let (is_opaque, contents) = (known.as_ref().is_none_or(|it| it.is_opaque), known.unwrap_or_default());
        let call = Enqueue { target: queue, flags, events, signal, what };
        let ticket = self.submit(moment, call, events.iter().chain(contents.awaited.iter().copied()));
        contents.signalled.iter().for_each(|&event| self.work.order.add_signal(ticket, event));
        let mut reported = Vec::new();
        for (&(operand, via), &kernel) in &contents.operands {
            let queued = QueuedUse::new(Use { kernel: kernel.unwrap_or(0), ..what }, via, ticket);
            match kernel.is_some() && !contents.refers_to(operand) {
                true => self.use_in_kernel(operand, queued, &mut reported),
                false => _ = self.use_memory(operand, queued),
            }
        }
        self.use_members_of(MemoryId::DeviceGlobals, QueuedUse::new(what, Via::Table, ticket));
        if is_opaque {
            self.work.latest_opaque = Some(what);
        }
        if let Some(graph) = self.graphs.executables.get_mut(&graph) {
            graph.contents = contents;
        }
    }

    /// Counts a replay with its transfers, and reports the memory that the graph refers to but that has been freed.
    fn count_and_check(&mut self, moment: Moment, replay: Replay) {
        let (site, map) = (self.places.site(replay.origin), &self.memory.map);
        let Some(graph) = self.graphs.executables.get_mut(&replay.graph) else { return };
        add(&mut self.transfers, graph.contents.transfers, replay.result != 0);
        self.transfer_sites.add(site, graph.contents.moved, replay.result != 0);
        if replay.result != 0 {
            graph.replays = graph.replays.saturating_sub(1);
            return;
        }
        graph.replays += 1;
        if graph.sound_at == Some(map.removals) {
            return;
        }
        let references = &mut graph.contents.references;
        if graph.replays == 1 {
            let settled = |(address, reference)| match (reference, map.owned_around(address)) {
                // The call that finalises a graph maps the memory of its allocation nodes.
                (Reference::Unknown | Reference::Borrowed(_), Some((base, live)))
                    if self.memory.class(live).kind == MemoryKind::Physical
                        && self.places.are_one_call([live.site, graph.site]) =>
                {
                    Some((base, Reference::Owned(live.bytes)))
                }
                (Reference::Unknown, _) => None,
                _ => Some((address, reference)),
            };
            *references = std::mem::take(references).into_iter().filter_map(settled).collect();
        }
        let gone = Vec::from_iter(references.iter().filter_map(|(&address, &reference)| match reference {
            Reference::Borrowed(bytes) => map.owned_around(address).is_none().then_some((address, bytes)),
            Reference::Owned(_) | Reference::Unknown => None,
        }));
        graph.sound_at = gone.is_empty().then_some(map.removals);
        let gone =
            Vec::from_iter(gone.into_iter().map(|(base, bytes)| (base, bytes, graph.contents.kernel_in(base, bytes))));
        let graph = graph.id;
        for (address, bytes, kernel) in gone {
            let freed = self.memory.freed.pointer_at(address).map(MisusedMemory::freed);
            let call = FaultyCall { name: "replay".into(), bytes: Some(bytes), graph, kernel, ..FaultyCall::default() };
            self.note_misuse(moment.time, FindingKind::UseAfterFree, site, call, freed);
        }
    }
}
