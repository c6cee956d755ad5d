//! The ledger's state, as Query's messages.

use super::{Allocation, Key, Ledger};
use syclscope_proto::v1::{self, Device, Identity, MemoryTotals, Process};

impl Ledger {
    /// Everything but the findings, in time that does not depend on how much is live.
    pub fn summary(&self, identity: &Identity) -> Process {
        let accounts = &self.memory.accounts;
        let device =
            |(index, name): (u32, &str)| Device { index, name: name.into(), totals: Some(accounts.of_device(index)) };
        let mut memory: Vec<_> = accounts
            .by_kind
            .iter()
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
            dropped_events: self.dropped.saturating_add(self.lost),
            incomplete: self.has_gap(),
            totals: Some(accounts.total),
            peak_micros: accounts.peak_time,
            buffers: Some(self.buffers.buffer_counts),
            images: Some(self.buffers.image_counts),
            devices: (0..).zip(self.devices.names()).map(device).collect(),
            memory,
            findings: Vec::new(),
        }
    }

    pub fn allocation(&self, key: Key, allocation: &Allocation) -> v1::Allocation {
        let class = self.memory.accounts.class(allocation.class);
        let (address, handle, buffer_id) = match key {
            Key::Pointer(address) => (address, 0, None),
            Key::Storage(handle) => self
                .memory
                .storage(handle)
                .map_or((0, handle, None), |storage| (storage.native_pointer, handle, storage.buffer_id)),
        };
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
