//! The rare events that a report lists individually, and counts of the events of buffers made before the stretch.

use crate::Ledger;
use crate::events::{Kind, Outline};
use prost::Message;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::event::Record;
use syclscope_proto::v1::Event;

const MAX_EVENTS: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct SeldomEvents {
    /// Each event encoded as protobuf, with its origin. `None` once there are too many.
    listed: Option<Vec<(Vec<u8>, u64)>>,
    first_buffer_id: u64,
    older_buffers: BTreeMap<u64, BufferEvents>,
}

/// How many events one buffer had.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct BufferEvents {
    pub accessors_and_views: u64,
    pub others: u64,
    pub is_destroyed: bool,
}

impl SeldomEvents {
    pub const KINDS: [Kind; 6] =
        [Kind::AllocFailed, Kind::BufferCreate, Kind::ImageCreate, Kind::ViewCreate, Kind::Associate, Kind::Destroy];

    pub(super) fn new(ledger: &Ledger) -> Self {
        Self { listed: Some(Vec::new()), first_buffer_id: ledger.buffers.next_id(), older_buffers: BTreeMap::new() }
    }

    /// Lists or counts the event of `record`. Call this before `record` is applied.
    pub(super) fn note(&mut self, ledger: &Ledger, record: Record, outline: Outline) {
        if let Some(listed) = self.listed.as_mut().filter(|_| Self::KINDS.contains(&outline.kind)) {
            let (event, origin) = ledger.describe(0, record, outline);
            listed.push((event.encode_to_vec(), origin));
            self.listed.take_if(|listed| listed.len() > MAX_EVENTS);
        }
        if let Some(id) = outline.buffer_id.filter(|&id| id < self.first_buffer_id) {
            let events = self.older_buffers.entry(id).or_default();
            match outline.kind {
                Kind::Accessor | Kind::ViewCreate => events.accessors_and_views += 1,
                Kind::Destroy => events.is_destroyed = true,
                _ => events.others += 1,
            }
        }
    }

    /// All events of [`Self::KINDS`] with their origins, unless there were too many.
    pub fn listed(&self, pid: u32) -> Option<Vec<(Event, u64)>> {
        let decoded =
            |(bytes, origin): &(Vec<u8>, u64)| Some((Event { pid, ..Event::decode(&bytes[..]).ok()? }, *origin));
        self.listed.as_ref()?.iter().map(decoded).collect()
    }

    /// `None` for a buffer that was made in the stretch.
    pub fn of_buffer(&self, id: u64) -> Option<BufferEvents> {
        (id < self.first_buffer_id).then(|| self.older_buffers.get(&id).copied().unwrap_or_default())
    }
}
