//! A process's devices, numbered in the order that it first used them, and its contexts.

use super::readings::Readings;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use syclscope_proto::event::{ContextDevice, DeviceLink, GpuDevice};

#[derive(Clone, Serialize, Deserialize)]
pub struct Gpu {
    pub description: GpuDevice,
    pub uuid: [u8; 16],
    pub name: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Devices {
    /// By index: the Level Zero handle, or the UR handle of a device that has none.
    handles: Vec<u64>,
    pub readings: Vec<Readings>,
    /// The index of each device, by its Level Zero handle and by its UR handle.
    indexes: HashMap<u64, u32>,
    /// The Level Zero handle behind each UR handle.
    links: HashMap<u64, u64>,
    gpus: HashMap<u64, Gpu>,
    names: HashMap<u64, String>,
    /// Each context's device, if it has only one.
    contexts: HashMap<u64, Option<u32>>,
}

impl Gpu {
    pub fn tile(&self) -> Option<u32> {
        self.description.tile.checked_sub(1).map(|tile| tile as u32)
    }

    pub fn pci_address(&self) -> String {
        self.description.pci.checked_sub(1).map_or_else(String::new, |packed| {
            let [function, device, bus, ..] = packed.to_le_bytes();
            format!("{:04x}:{bus:02x}:{device:02x}.{function:x}", packed >> 24)
        })
    }
}

impl Devices {
    pub(crate) fn set_name(&mut self, handle: u64, name: &[u8]) {
        self.names.insert(handle, String::from_utf8_lossy(name).trim().into());
    }

    pub(crate) fn define_gpu(&mut self, description: GpuDevice, bytes: &[u8]) {
        if let Some((&uuid, name)) = bytes.split_first_chunk() {
            self.gpus.insert(
                description.device,
                Gpu { description, uuid, name: String::from_utf8_lossy(name).trim().into() },
            );
        }
    }

    pub(crate) fn link(&mut self, link: DeviceLink) {
        self.links.insert(link.device, link.gpu);
    }

    pub(crate) fn add_to_context(&mut self, member: ContextDevice) {
        let index = self.index(member.device);
        self.contexts.insert(member.context, index.filter(|_| member.count == 1));
    }

    /// Numbers the device if it is new. The null handle is no device.
    #[inline]
    pub(crate) fn index(&mut self, handle: u64) -> Option<u32> {
        (handle != 0).then(|| self.known_index(handle).unwrap_or_else(|| self.add(handle)))
    }

    /// Like [`Self::index`], for a slab's device. A new context's pools probe every tile of its cards with one byte,
    /// and free it at once. Such a probe must not give the tile a number.
    pub(crate) fn index_for_slab(&mut self, handle: u64, bytes: u64) -> Option<u32> {
        let is_probe = bytes == 1 && self.gpus.get(&handle).is_some_and(|gpu| gpu.description.ignores_probes != 0);
        if is_probe { self.known_index(handle) } else { self.index(handle) }
    }

    #[cold]
    fn add(&mut self, handle: u64) -> u32 {
        let native = self.links.get(&handle).copied().unwrap_or(handle);
        let index = *self.indexes.entry(native).or_insert_with(|| {
            self.handles.push(native);
            self.readings.push(Readings::default());
            self.handles.len() as u32 - 1
        });
        self.indexes.insert(handle, index);
        index
    }

    #[inline]
    pub fn known_index(&self, handle: u64) -> Option<u32> {
        self.indexes.get(&handle).copied()
    }

    pub fn only_device_of(&self, context: u64) -> Option<u32> {
        *self.contexts.get(&context)?
    }

    pub fn indexes(&self) -> std::ops::Range<u32> {
        0..self.handles.len() as u32
    }

    pub fn gpu(&self, index: u32) -> Option<&Gpu> {
        self.gpus.get(self.handles.get(index as usize)?)
    }

    /// This also finds a device that has no number.
    pub(crate) fn gpu_by_handle(&self, handle: u64) -> Option<&Gpu> {
        self.gpus.get(&handle)
    }

    pub fn name(&self, index: u32) -> &str {
        let overheard = || self.names.get(self.handles.get(index as usize)?);
        self.gpu(index).map(|gpu| &gpu.name).or_else(overheard).map_or("", String::as_str)
    }
}
