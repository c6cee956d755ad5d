//! The ledger's state, as Query's messages.

use crate::Ledger;
use crate::memory::accounts::Row;
use crate::memory::{Allocation, Key, Selection};
use crate::stacks::Resolver;
use crate::work::graphs::{self, Reference};
use itertools::Itertools;
use syclscope_proto::v1::{self, Device, End, Graph, Hook, Identity, Job, Layer, MemoryTotals, Peak, Process};

const TRACER_NOTE: &str = "Level Zero was seen through its tracing API, which misses the start and the teardown: \
                           reserved bytes may be off, and no Level Zero leak is claimed.";

impl Ledger {
    /// Everything but the findings, holders, graphs and marks, in time that does not depend on how much is live.
    pub fn summary(&self, identity: &Identity) -> Process {
        let accounts = &self.memory.accounts;
        let row = |Row { account, gauge, .. }: &Row| {
            gauge.is_used().then(|| MemoryTotals {
                device: account.device,
                kind: account.kind.into(),
                totals: Some(gauge.totals()),
            })
        };
        let mut memory = Vec::from_iter(accounts.rows.iter().filter_map(row));
        let (losses, doubts) = (self.losses.list(self.silent), self.doubts());
        memory.sort_by_key(|row| (row.device.is_none(), row.device, row.kind));
        Process {
            id: identity.stream_id.clone(),
            pid: identity.pid,
            parent_pid: identity.parent_pid,
            executable: identity.executable.clone(),
            host: identity.host.clone(),
            node: identity.node_or_host().into(),
            runtime: identity.runtime.clone(),
            mode: if identity.direct { "direct" } else { "plain" }.into(),
            start_unix_micros: identity.start_unix_micros,
            duration_micros: self.now,
            end: self.end().into(),
            signal: self.signal,
            events: self.events,
            dropped_events: losses.iter().map(|loss| loss.events).fold(0, u64::saturating_add),
            losses,
            peaks: self.peaks(),
            incomplete: self.has_gap(),
            totals: Some(accounts.total.totals()),
            peak_micros: accounts.total.peaked().time,
            buffers: Some(self.buffers.buffer_counts),
            images: Some(self.buffers.image_counts),
            devices: self.devices.indexes().map(|index| self.device(index)).collect(),
            memory,
            level_zero_hook: self.hook.into(),
            reserved_bytes: self.memory.reserved.bytes,
            peak_reserved_bytes: self.memory.reserved.peak_bytes,
            imported_bytes: self.sharing.imported_bytes(),
            pinned: self.sharing.pinned(),
            handles: self.objects.counts(),
            pools: self.memory.pools.values().copied().collect(),
            transfers: Some(self.transfers),
            notes: self.notes(identity, &doubts),
            doubts,
            uid: identity.uid,
            job: Job::of(identity),
            exit_code: self.exit_code,
            ..Process::default()
        }
    }

    /// The peak of each device and of the host, without holders.
    pub fn peaks(&self) -> Vec<Peak> {
        self.peaks_of(Selection::ALL)
    }

    fn doubts(&self) -> Vec<String> {
        // The tracer misses the teardown, so what the program still has from Level Zero may be leaked, or may have been
        // freed unseen.
        let has_unjudged = || {
            self.memory.live(None).any(|(_, live)| self.memory.class(live).native)
                || self.objects.live().any(|(_, object)| object.layer == Layer::LevelZero)
        };
        let is_in_doubt = self.hook == Hook::Tracer && self.end() == End::Exited && has_unjudged();
        self.doubts.iter().cloned().chain(is_in_doubt.then(|| TRACER_NOTE.into())).collect()
    }

    fn notes(&self, identity: &Identity, doubts: &[String]) -> Vec<String> {
        let has_gpu = self.devices.indexes().any(|index| self.devices.gpu(index).is_some());
        let notes = [
            (
                !identity.direct && self.pending.had_unplaced && has_gpu,
                "Under Intel's XPTI framework the runtime also allocates each buffer on its context's first device, which it would not do untraced. Direct mode avoids that.",
            ),
            (self.hook == Hook::Tracer && has_gpu, TRACER_NOTE),
            (
                self.places.names.is_full(),
                "The program used more names and scopes than are kept, so later allocations may lack theirs, and scopes' figures may be too low. Names that differ only in their numbers take little room.",
            ),
        ];
        notes
            .into_iter()
            .filter(|&(applies, _)| applies)
            .map(|(_, note)| note.into())
            .chain(self.caveats.iter().chain(doubts).chain(&self.memory.tensors.disagreement).cloned())
            .unique()
            .collect()
    }

    pub fn device(&self, index: u32) -> Device {
        let readings = &self.devices.readings[index as usize];
        let gpu = self.devices.gpu(index);
        let (mirrored_bytes, peak_mirrored_bytes) = self.memory.mirrors.now_and_peak(index);
        let overheads = self.overheads.by_device.get(&index).cloned().unwrap_or_default();
        let totals = self.memory.accounts.of_device(index);
        // A new context's pools try each of its devices with one byte, and free it at once.
        let without_probe = |bytes| if bytes == 1 && totals.allocations == 0 { 0 } else { bytes };
        Device {
            index,
            tensors: self.memory.tensors.on(Some(index)),
            mirrored_bytes,
            peak_mirrored_bytes,
            scratch_kernels: overheads.kernels,
            module_bytes: overheads.module_bytes,
            driver_cache_bytes: overheads.cache_bytes,
            name: self.devices.name(index).into(),
            totals: Some(totals),
            uuid: gpu.map_or_else(String::new, |gpu| uuid::Uuid::from_bytes(gpu.uuid).to_string()),
            pci_address: gpu.map_or_else(String::new, |gpu| gpu.pci_address()),
            tile: gpu.and_then(|gpu| gpu.tile()),
            integrated: gpu.is_some_and(|gpu| gpu.description.integrated != 0),
            reserved_bytes: self.memory.reserved.on_device(Some(index)).or(gpu.map(|_| 0)),
            driver_device_bytes: readings.driver.map(|driver| driver.device_bytes),
            driver_system_bytes: readings.system_bytes(),
            unexplained_bytes: self.unexplained_bytes(index),
            device_used_bytes: readings.usage().map(|state| state.used_bytes),
            device_total_bytes: readings.state.map(|state| state.total_bytes).or(self.size_of_device(Some(index))),
            device_unexplained_bytes: readings.usage().map(|state| state.unexplained_bytes),
            device_used_hidden: readings.is_usage_hidden(),
            layer_peaks: gpu
                .map(|_| readings.peaks(self.memory.reserved.peak_on_device(Some(index)).map(without_probe))),
        }
    }

    pub(crate) fn graphs(&self, resolver: &mut Resolver) -> Vec<Graph> {
        let mut message = |graph: &graphs::Graph, destroyed| {
            let mut message = Graph {
                id: graph.id,
                native: graph.native,
                destroyed,
                nodes: graph.contents.nodes,
                per_replay: Some(graph.contents.transfers),
                replays: graph.replays,
                call_site: resolver.call_site(self.places.origin(graph.site)),
                ..Graph::default()
            };
            for reference in graph.contents.references.values() {
                match *reference {
                    Reference::Borrowed(bytes) => {
                        (message.referred_allocations, message.referred_bytes) =
                            (message.referred_allocations + 1, message.referred_bytes.saturating_add(bytes))
                    }
                    Reference::Owned(bytes) => message.owned_bytes = message.owned_bytes.saturating_add(bytes),
                    Reference::Unknown => {}
                }
            }
            message
        };
        let live = self.graphs.executables.values().filter(|graph| graph.id != 0).map(|graph| (graph, false));
        let all = live.chain(self.graphs.destroyed.iter().map(|graph| (graph, true)));
        let mut graphs = Vec::from_iter(all.map(|(graph, destroyed)| message(graph, destroyed)));
        graphs.sort_by_key(|graph| graph.id);
        graphs
    }

    pub fn live_allocation(&self, resolver: &mut Resolver, key: Key, allocation: &Allocation) -> v1::Allocation {
        let (address, buffer_id) = self.memory.address_and_buffer(key);
        let storage = if let Key::Storage(handle) = key { Some((handle, buffer_id)) } else { None };
        self.allocation_message(resolver, address, storage, allocation)
    }

    pub(crate) fn allocation_message(
        &self,
        resolver: &mut Resolver,
        address: u64,
        storage: Option<(u64, Option<u64>)>,
        allocation: &Allocation,
    ) -> v1::Allocation {
        let (class, (handle, buffer_id)) = (self.memory.class(allocation), storage.unwrap_or_default());
        v1::Allocation {
            address,
            bytes: allocation.bytes,
            kind: class.kind.into(),
            device: class.device,
            context: class.context,
            alignment: class.alignment,
            since_micros: allocation.since,
            thread: allocation.thread,
            stack: resolver.frames(self.places.origin(allocation.site)),
            buffer_id,
            handle,
            pool: class.pool,
        }
    }

    /// Whether a buffer with this id has been constructed, and nothing more can happen to it.
    pub fn is_done_with_buffer(&self, id: u64) -> bool {
        id < self.buffers.next_id() && !self.buffers.is_live(id)
    }

    pub fn has_had_buffer(&self, id: u64) -> bool {
        (1..self.buffers.next_id()).contains(&id)
    }
}
