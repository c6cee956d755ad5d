//! A process's devices, numbered in the order that it first used them, and its contexts.

use foldhash::HashMap;
use syclscope_proto::event::ContextDevice;

#[derive(Clone, Default)]
pub struct Devices {
    /// UR handles, by index.
    handles: Vec<u64>,
    indexes: HashMap<u64, u32>,
    names: HashMap<u64, String>,
    /// The device of each context that has only one.
    contexts: HashMap<u64, u32>,
}

impl Devices {
    pub fn name(&mut self, handle: u64, name: &[u8]) {
        self.names.insert(handle, String::from_utf8_lossy(name).trim().into());
    }

    pub fn add_to_context(&mut self, member: ContextDevice) {
        match self.index(member.device) {
            Some(index) if member.count == 1 => self.contexts.insert(member.context, index),
            _ => self.contexts.remove(&member.context),
        };
    }

    /// Numbers the device if it is new. The null handle is no device.
    #[inline]
    pub fn index(&mut self, handle: u64) -> Option<u32> {
        (handle != 0).then(|| {
            *self.indexes.entry(handle).or_insert_with(|| {
                self.handles.push(handle);
                self.handles.len() as u32 - 1
            })
        })
    }

    pub fn known_index(&self, handle: u64) -> Option<u32> {
        self.indexes.get(&handle).copied()
    }

    pub fn only_device_of(&self, context: u64) -> Option<u32> {
        self.contexts.get(&context).copied()
    }

    /// The names, by index.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.handles.iter().map(|handle| self.names.get(handle).map_or("", String::as_str))
    }
}
