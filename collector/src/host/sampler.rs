//! Reads what the kernel driver and sysman say of the devices that running processes use.

use crate::host::local_process;
use crate::recording::{Recording, Stream};
use anyhow::Result;
use foldhash::HashMap;
use std::cell::LazyCell;
use std::path::Path;
use std::sync::Arc;
use syclscope_host_probes::{Sysman, charged};
use syclscope_proto::event::{DeviceSample, DriverSample};
use syclscope_proto::v1::End;

pub struct Sampler {
    /// Started only once some process uses a Level Zero device.
    sysman: LazyCell<Option<Sysman>>,
    /// By stream id and peer: whether its PID means the same process here as it does there.
    is_local: HashMap<(String, Option<u32>), bool>,
}

impl Default for Sampler {
    fn default() -> Self {
        Self { sysman: LazyCell::new(Sysman::open), is_local: HashMap::default() }
    }
}

impl Sampler {
    /// Notes each reading that has changed.
    pub fn sample(&mut self, recording: &Recording, streams: &[Arc<Stream>]) -> Result<()> {
        let gpus_of = |stream: &Stream| {
            let ledger = stream.ledger();
            let indexes = ledger.devices.indexes().filter(|_| ledger.end() == End::Running);
            indexes.filter_map(|index| Some((index, ledger.devices.gpu(index)?.clone()))).collect::<Vec<_>>()
        };
        let users: Vec<_> =
            streams.iter().map(|stream| (stream, gpus_of(stream))).filter(|(_, gpus)| !gpus.is_empty()).collect();
        self.is_local.retain(|(id, _), _| users.iter().any(|(stream, _)| stream.identity.stream_id == *id));

        // By PCI address: what the recorded processes account for.
        let mut explained = HashMap::<String, u64>::default();
        for (stream, gpus) in &users {
            let pid = stream.local().and_then(|local| local.credentials.pid);
            let directory = local_process::directory_of(pid.unwrap_or(stream.identity.pid));
            let id = &stream.identity.stream_id;
            let known = self.is_local.entry((id.clone(), pid));
            let is_local = *known.or_insert_with(|| maps_journal(&directory, id));
            let charges = if is_local { charged(&directory.join("fdinfo")) } else { Vec::new() };
            for (index, gpu) in gpus {
                let reserved = stream
                    .ledger()
                    .memory
                    .reserved
                    .on_device(Some(*index))
                    .filter(|_| !charges.iter().any(|charge| charge.pci_address == gpu.pci_address()));
                *explained.entry(gpu.pci_address()).or_default() += reserved.unwrap_or(0);
            }
            for charge in charges {
                // The driver knows cards, so a card's figure stands at the first of its tiles.
                let Some(&(index, _)) = gpus.iter().find(|(_, gpu)| gpu.pci_address() == charge.pci_address) else {
                    continue;
                };
                let sample = DriverSample {
                    device: index.into(),
                    device_bytes: charge.device_bytes,
                    system_bytes: charge.system_bytes,
                };
                if stream.ledger().devices.readings[index as usize].driver != Some(sample) {
                    recording.note(stream, sample)?;
                }
                *explained.entry(charge.pci_address).or_default() += charge.device_bytes;
            }
        }
        let mut usages = HashMap::default();
        for (stream, gpus) in &users {
            for (index, gpu) in gpus {
                let Some(usage) = usages.entry(gpu.uuid).or_insert_with(|| self.sysman.as_ref()?.memory(gpu.uuid))
                else {
                    continue;
                };
                let unexplained_bytes = usage.used_bytes.saturating_sub(explained[&gpu.pci_address()]);
                let sample = DeviceSample {
                    device: (*index).into(),
                    used_bytes: usage.used_bytes,
                    total_bytes: usage.total_bytes,
                    unexplained_bytes,
                };
                if stream.ledger().devices.readings[*index as usize].state != Some(sample) {
                    recording.note(stream, sample)?;
                }
            }
        }
        Ok(())
    }
}

/// A PID from another namespace or host may name somebody else here, who must not be charged.
fn maps_journal(process: &Path, stream_id: &str) -> bool {
    std::fs::read(process.join("maps")).is_ok_and(|maps| String::from_utf8_lossy(&maps).contains(stream_id))
}
