//! The ledger's state, as Query's messages.

use super::graphs::{self, Reference};
use super::{Allocation, Key, Ledger, call_site};
use syclscope_proto::v1::{self, Device, Graph, Hook, Identity, Job, MemoryTotals, Process};

impl Ledger {
    /// Everything but the findings, holders, graphs and marks, in time that does not depend on how much is live.
    pub fn summary(&self, identity: &Identity) -> Process {
        let accounts = &self.memory.accounts;
        let used = accounts.by_kind.iter().filter(|(_, _, totals)| totals.allocations + totals.failed_allocations > 0);
        let mut memory: Vec<_> = used
            .map(|&(device, kind, totals)| MemoryTotals { device, kind: kind.into(), totals: Some(totals) })
            .collect();
        memory.sort_by_key(|row| (row.device.is_none(), row.device, row.kind));
        Process {
            id: identity.stream_id.clone(),
            pid: identity.pid,
            parent_pid: identity.parent_pid,
            executable: identity.executable.clone(),
            host: identity.host.clone(),
            runtime: identity.runtime.clone(),
            mode: if identity.direct { "direct" } else { "plain" }.into(),
            start_unix_micros: identity.start_unix_micros,
            duration_micros: self.now,
            end: self.end().into(),
            signal: self.signal,
            events: self.events,
            dropped_events: self.losses.list(self.silent).iter().map(|loss| loss.events).fold(0, u64::saturating_add),
            losses: self.losses.list(self.silent),
            doubts: self.doubts.clone(),
            incomplete: self.has_gap(),
            totals: Some(accounts.total),
            peak_micros: accounts.peak_time,
            buffers: Some(self.buffers.buffer_counts),
            images: Some(self.buffers.image_counts),
            devices: self.devices.indexes().map(|index| self.device(index)).collect(),
            memory,
            level_zero_hook: self.hook.into(),
            reserved_bytes: self.slabs.bytes,
            peak_reserved_bytes: self.slabs.peak_bytes,
            imported_bytes: self.sharing.imported_bytes(),
            pinned: self.sharing.pinned(),
            handles: self.objects.counts(),
            pools: self.memory.pools.values().copied().collect(),
            transfers: Some(self.transfers),
            notes: self.notes(identity),
            uid: identity.uid,
            job: Job::of(identity),
            exit_code: self.exit_code,
            ..Process::default()
        }
    }

    fn notes(&self, identity: &Identity) -> Vec<String> {
        let has_gpu = self.devices.indexes().any(|index| self.devices.gpu(index).is_some());
        let notes = [
            (
                !identity.direct && self.pending.had_unplaced && has_gpu,
                "Under Intel's XPTI framework the runtime also allocates each buffer on its context's first device, which it would not do untraced. Direct mode avoids that.",
            ),
            (
                self.hook == Hook::Tracer && has_gpu,
                "Level Zero was seen through its tracing API, which misses the start and the teardown: reserved bytes may be off, and no Level Zero leak is claimed.",
            ),
        ];
        notes
            .into_iter()
            .filter(|&(applies, _)| applies)
            .map(|(_, note)| note.into())
            .chain(self.caveats.iter().cloned())
            .collect()
    }

    pub fn device(&self, index: u32) -> Device {
        let readings = &self.devices.readings[index as usize];
        let gpu = self.devices.gpu(index);
        let size = gpu.map(|gpu| gpu.description.memory_bytes).filter(|&bytes| bytes > 0);
        Device {
            index,
            name: self.devices.name(index).into(),
            totals: Some(self.memory.accounts.of_device(index)),
            uuid: gpu.map_or_else(String::new, |gpu| uuid::Uuid::from_bytes(gpu.uuid).to_string()),
            pci_address: gpu.map_or_else(String::new, |gpu| gpu.pci_address()),
            tile: gpu.and_then(|gpu| gpu.description.tile.checked_sub(1)).map(|tile| tile as u32),
            integrated: gpu.is_some_and(|gpu| gpu.description.integrated != 0),
            reserved_bytes: self.slabs.on_device(Some(index)).or(gpu.map(|_| 0)),
            driver_device_bytes: readings.driver.map(|driver| driver.device_bytes),
            driver_system_bytes: readings.driver.map(|driver| driver.system_bytes),
            unexplained_bytes: readings.unexplained_bytes,
            device_used_bytes: readings.state.map(|state| state.used_bytes),
            device_total_bytes: readings.state.map(|state| state.total_bytes).or(size),
            device_unexplained_bytes: readings.state.map(|state| state.unexplained_bytes),
        }
    }

    pub fn graphs(&self) -> Vec<Graph> {
        let message = |graph: &graphs::Graph, destroyed| {
            let mut message = Graph {
                id: graph.id,
                native: graph.native,
                destroyed,
                nodes: graph.contents.nodes,
                per_replay: Some(graph.contents.transfers),
                replays: graph.replays,
                call_site: call_site(&self.places.stack(graph.site), &[]),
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
        let live = self.graphs.executables.values().map(|graph| message(graph, false));
        let mut graphs: Vec<_> = live.chain(self.graphs.destroyed.iter().map(|graph| message(graph, true))).collect();
        graphs.sort_by_key(|graph| graph.id);
        graphs
    }

    pub fn allocation(&self, key: Key) -> Option<v1::Allocation> {
        match key {
            Key::Pointer(address) => {
                self.memory.pointer(address).map(|live| self.allocation_message(address, None, live))
            }
            Key::Storage(handle) => self.memory.storage(handle).map(|live| {
                self.allocation_message(live.native_pointer, Some((handle, live.buffer_id)), &live.allocation)
            }),
        }
    }

    pub(super) fn allocation_message(
        &self,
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
            stack: self.places.stack(allocation.site),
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
