//! Devices, summed over the processes that use them.

use crate::view::printable;
use itertools::Itertools;
use std::collections::{BTreeMap, VecDeque};
use syclscope_proto::v1::{Focus, Process};

/// More than the widest sparkline takes.
const HISTORY: usize = 256;

/// The host, the card and the tile. A card is known by its PCI address or UUID, which only Level Zero gives, or else by
/// its index and name.
type Key = (String, String, Option<u32>);

#[derive(Default)]
pub struct Usage {
    pub name: String,
    pub processes: usize,
    pub live_bytes: u64,
    pub reserved_bytes: u64,
    /// By all processes, recorded or not.
    pub used_and_total_bytes: Option<(u64, u64)>,
    /// Live bytes at each tick, the latest last.
    pub history: VecDeque<u64>,
}

#[derive(Default)]
pub struct Devices {
    by_key: BTreeMap<Key, Usage>,
}

impl Devices {
    /// A device stays listed after its last process, so that the fall is seen.
    pub fn sample(&mut self, processes: &[Process], focus: &Focus) {
        for usage in self.by_key.values_mut() {
            let (name, history) = (std::mem::take(&mut usage.name), std::mem::take(&mut usage.history));
            *usage = Usage { name, history, ..Usage::default() };
        }
        let many_hosts = processes.iter().any(|process| process.host != processes[0].host);
        let all = processes.iter().flat_map(|process| std::iter::repeat(process).zip(&process.devices));
        for (process, device) in all.filter(|(_, device)| focus.reaches(Some(device.index), false)) {
            // The address first, since root and a user may see different UUIDs for one card.
            let identity = match (device.pci_address.as_str(), device.uuid.as_str()) {
                ("", "") => format!("{} {}", device.index, device.name),
                ("", known) | (known, _) => known.into(),
            };
            let usage = self.by_key.entry((process.host.clone(), identity, device.tile)).or_default();
            let tile = device.tile.map(|tile| format!("tile {tile}")).unwrap_or_default();
            let parts = [if many_hosts { &process.host } else { "" }, &device.pci_address, &tile, &device.name];
            let name = parts.into_iter().filter(|part| !part.is_empty()).join(" ");
            usage.name = if name.is_empty() { format!("device {}", device.index) } else { printable(&name).into() };
            usage.processes += 1;
            let peak = process.peaks.iter().find(|peak| peak.device == Some(device.index));
            usage.live_bytes = usage.live_bytes.saturating_add(peak.map_or(0, |peak| peak.live_bytes));
            usage.reserved_bytes = usage.reserved_bytes.saturating_add(device.reserved_bytes());
            usage.used_and_total_bytes =
                usage.used_and_total_bytes.max(device.device_used_bytes.zip(device.device_total_bytes));
        }
        for usage in self.by_key.values_mut() {
            if usage.history.len() == HISTORY {
                usage.history.pop_front();
            }
            usage.history.push_back(usage.live_bytes);
        }
    }

    pub fn all(&self) -> Vec<&Usage> {
        self.by_key.values().collect()
    }
}
