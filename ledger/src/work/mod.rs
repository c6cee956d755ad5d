//! Work that is given to a device: its order, the memory that it uses, and graphs.

mod address_tables;
pub(crate) mod copy_causes;
pub(crate) mod graphs;
mod in_flight;
mod operands;
pub(crate) mod order;
mod pointers;
mod replays;
mod submissions;
pub(crate) mod transfer_sites;
mod transfers;
pub(crate) mod uses;
mod waits;

use foldhash::HashMap;
use order::Order;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::event::{Associate, DeviceRange, Dissociate, RecordsUses, StorageView};
use uses::Use;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Work {
    pub order: Order,
    /// Whether launches and waits are recorded. `None` in an older stream, which does not say.
    is_recorded: Option<bool>,
    /// The latest work that may have used any memory, such as a native command.
    latest_opaque: Option<Use>,
    pub has_had_launch: bool,
    at_device_loss: Option<in_flight::Snapshot>,
    /// By a sub-buffer's handle: its parent's, and its count of references.
    views: HashMap<u64, (u64, u64)>,
    /// By buffer: the handles of its storage.
    storage_of_buffers: HashMap<u64, Vec<u64>>,
    /// The Level Zero context behind each UR context.
    native_contexts: HashMap<u64, u64>,
    device_ranges: BTreeMap<u64, pointers::ReachableRange>,
}

impl Work {
    pub fn is_recorded(&self) -> bool {
        self.is_recorded == Some(true)
    }

    /// Once any uses have gone unrecorded, the answer stays false.
    pub fn note_recording(&mut self, RecordsUses { is_recorded }: RecordsUses) {
        self.is_recorded = Some(is_recorded != 0 && self.is_recorded != Some(false));
    }

    pub fn add_view(&mut self, StorageView { handle, parent }: StorageView) {
        self.views.insert(handle, (self.storage_behind(parent), 1));
    }

    pub fn retain_view(&mut self, handle: u64) {
        self.views.entry(handle).and_modify(|(_, references)| *references += 1);
    }

    pub fn release_view(&mut self, handle: u64) {
        match self.views.get_mut(&handle) {
            Some((_, references @ 2..)) => *references -= 1,
            Some(_) => _ = self.views.remove(&handle),
            None => {}
        }
    }

    #[inline]
    fn storage_behind(&self, handle: u64) -> u64 {
        self.views.get(&handle).map_or(handle, |&(parent, _)| parent)
    }

    pub fn associate(&mut self, Associate { object, handle }: Associate) {
        let handles = self.storage_of_buffers.entry(object).or_default();
        handles.extend((!handles.contains(&handle)).then_some(handle));
    }

    pub fn dissociate(&mut self, Dissociate { object, handle }: Dissociate) {
        self.storage_of_buffers.entry(object).and_modify(|handles| handles.retain(|&other| other != handle));
    }

    pub fn note_device_range(&mut self, since: u64, DeviceRange { address, bytes }: DeviceRange) {
        match bytes {
            0 => _ = self.device_ranges.remove(&address),
            _ => _ = self.device_ranges.insert(address, pointers::ReachableRange { bytes, since }),
        }
    }
}
