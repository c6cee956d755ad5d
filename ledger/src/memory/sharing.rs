//! Memory that the process has lent to others, or has open from them, through IPC.

use super::ranges::{self, Extent};
use crate::trends::History;
use crate::window;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use syclscope_proto::event::{Export, Import, Pinned};
use syclscope_proto::v1::Pin;

const FREED_EXPORTS_WINDOW: usize = 4096;

impl Extent for Export {
    fn bytes(&self) -> u64 {
        self.bytes
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sharing {
    pub exports: BTreeMap<u64, Export>,
    pub freed_exports: VecDeque<Export>,
    pub imports: BTreeMap<u64, Import>,
    /// The sizes of freed exports that other processes still have open, by address and by the PID of such a process.
    pub pins: BTreeMap<(u64, u32), u64>,
    pinned_bytes: u64,
    pub pinned_history: History,
}

impl Sharing {
    /// Ends the export around a freed address. An exported slab may hold several allocations, so `is_in_use` is asked
    /// whether its range still has one.
    #[inline]
    pub(crate) fn note_free(&mut self, address: u64, is_in_use: impl FnOnce(u64, u64) -> bool) {
        if let Some((base, &export)) = ranges::containing(&self.exports, address)
            && !is_in_use(base, export.bytes)
        {
            self.exports.remove(&base);
            window::push(&mut self.freed_exports, FREED_EXPORTS_WINDOW, export);
        }
    }

    pub(crate) fn pin(&mut self, time: u64, pinned: Pinned) {
        let Pinned { address, pid, bytes } = pinned;
        // Each piece counts once, however many keep it.
        let size = |pins: &BTreeMap<_, u64>| {
            pins.range((address, 0)..=(address, u32::MAX)).next().map_or(0, |(_, &bytes)| bytes)
        };
        let before = size(&self.pins);
        let _ = if bytes == 0 {
            self.pins.remove(&(address, pid as u32))
        } else {
            self.pins.insert((address, pid as u32), bytes)
        };
        self.pinned_bytes = self.pinned_bytes.wrapping_sub(before).wrapping_add(size(&self.pins));
        self.pinned_history.record(time, self.pinned_bytes);
    }

    pub fn pinned(&self) -> Vec<Pin> {
        self.pins.iter().map(|(&(address, by_pid), &bytes)| Pin { address, bytes, by_pid }).collect()
    }

    /// Each imported file descriptor counts once, in full: an import from one of the driver's pools opens the whole
    /// pool.
    pub fn imported_bytes(&self) -> u64 {
        let what = |it: &&Import| (it.file, if it.file == 0 { it.address.wrapping_sub(it.leading_bytes) } else { 0 });
        let opened = self.imports.values().unique_by(what);
        opened.flat_map(|import| [import.leading_bytes, import.bytes]).fold(0, u64::saturating_add)
    }
}
