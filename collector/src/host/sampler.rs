//! Reads what the kernel driver and sysman say of the devices that running processes use.

use crate::host::explained::{Card, Explained};
use crate::host::local_process;
use crate::recording::{Recording, Stream};
use anyhow::Result;
use foldhash::HashMap;
use std::cell::LazyCell;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use syclscope_host_probes::{Clients, Sysman, charged};
use syclscope_ledger::objects::Gpu;
use syclscope_proto::event::{DeviceSample, DriverSample};
use syclscope_proto::v1::End;

/// Overrides the path of `/sys`, for a collector whose container mounts the host's `/sys` elsewhere.
const SYS_VARIABLE: &str = "SYCLSCOPE_SYS";

/// Held while readings are taken and stored, so that one sampler's older reading never replaces another's newer one.
static SAMPLING: Mutex<()> = Mutex::new(());

pub struct Sampler {
    /// Started only once some process uses a Level Zero device.
    sysman: LazyCell<Option<Sysman>>,
    /// By stream id and the PID of the socket's peer: whether that process is visible in the collector's `/proc`.
    is_local: HashMap<(String, Option<u32>), bool>,
    /// By stream id: its reserved bytes at the last reading.
    reserved: HashMap<String, u64>,
}

/// A running process, and its Level Zero devices with their indexes.
struct GpuProcess<'a> {
    stream: &'a Arc<Stream>,
    gpus: Vec<(u32, Gpu)>,
    reserved_bytes: u64,
}

impl Default for Sampler {
    fn default() -> Self {
        Self {
            sysman: LazyCell::new(|| Sysman::open().ok()),
            is_local: HashMap::default(),
            reserved: HashMap::default(),
        }
    }
}

impl Sampler {
    /// Brings the readings of all running processes up to date.
    pub fn sample_all(&mut self, recording: &Recording) -> Result<()> {
        self.sample(recording, &recording.open_streams())
    }

    /// Notes each reading that has changed.
    pub(crate) fn sample(&mut self, recording: &Recording, streams: &[Arc<Stream>]) -> Result<()> {
        let _sampling = SAMPLING.lock().unwrap_or_else(PoisonError::into_inner);
        let users = Vec::from_iter(streams.iter().filter_map(GpuProcess::of));
        self.is_local.retain(|(id, _), _| users.iter().any(|user| user.stream.identity.stream_id == *id));

        let (mut explained, mut clients) = (Explained::default(), HashMap::default());
        for user in &users {
            let charges = user.charges(self.directory_of(user.stream).as_deref(), &mut clients, &mut explained);
            // The ledger computes unexplained bytes only at a sample, so store one also if only reserved bytes changed.
            let has_moved = self.reserved.get(&user.stream.identity.stream_id) != Some(&user.reserved_bytes);
            for sample in charges {
                if has_moved || user.stream.ledger().devices.readings[sample.device as usize].driver != Some(sample) {
                    recording.note(user.stream, sample)?;
                }
            }
        }
        self.reserved =
            users.iter().map(|user| (user.stream.identity.stream_id.clone(), user.reserved_bytes)).collect();
        self.note_usage(recording, &users, &explained)
    }

    /// The process's directory in `/proc`, if it runs here.
    fn directory_of(&mut self, stream: &Stream) -> Option<PathBuf> {
        let pid = stream.local().and_then(|local| local.credentials.pid);
        let directory = local_process::directory_of(pid.unwrap_or(stream.identity.pid));
        let id = &stream.identity.stream_id;
        let is_local = match self.is_local.entry((id.clone(), pid)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => *unknown.insert(maps_journal(&directory, id)?),
        };
        is_local.then_some(directory)
    }

    fn note_usage(&self, recording: &Recording, users: &[GpuProcess], explained: &Explained) -> Result<()> {
        let mut usages = HashMap::default();
        for GpuProcess { stream, gpus, .. } in users {
            for (index, gpu) in gpus {
                let (card, tile) = (Card::of(gpu), gpu.tile());
                let read = || self.sysman.as_ref()?.memory(&gpu.pci_address(), tile, gpu.uuid).ok();
                let Some(usage) = usages.entry((card, tile)).or_insert_with(read) else { continue };
                let sample = DeviceSample {
                    device: (*index).into(),
                    used_bytes: usage.used_bytes,
                    total_bytes: usage.total_bytes,
                    unexplained_bytes: usage.used_bytes.saturating_sub(explained.on(card, tile, usage.tiles)),
                };
                if stream.ledger().devices.readings[*index as usize].state != Some(sample) {
                    recording.note(stream, sample)?;
                }
            }
        }
        Ok(())
    }
}

impl<'a> GpuProcess<'a> {
    fn of(stream: &'a Arc<Stream>) -> Option<Self> {
        let ledger = stream.ledger();
        let indexes = ledger.devices.indexes().filter(|_| ledger.end() == End::Running);
        let gpus = Vec::from_iter(indexes.filter_map(|index| Some((index, ledger.devices.gpu(index)?.clone()))));
        (!gpus.is_empty()).then_some(Self { stream, gpus, reserved_bytes: ledger.memory.reserved.bytes })
    }

    /// Returns a sample for each card that the kernel driver reports on, and adds this process to `explained`.
    /// `clients` caches what sysfs says, across processes.
    fn charges(
        &self,
        directory: Option<&Path>,
        clients: &mut HashMap<Card, Clients>,
        explained: &mut Explained,
    ) -> Vec<DriverSample> {
        let mut samples = Vec::new();
        let in_fdinfo = directory.map(|directory| charged(&directory.join("fdinfo"))).unwrap_or_default();
        for (index, gpu) in &self.gpus {
            let (card, address) = (Card::of(gpu), gpu.pci_address());
            let parts = Vec::from_iter(self.gpus.iter().filter(|(_, part)| Card::of(part) == card));
            // The driver gives one figure for a card, which is recorded under the first of the card's tiles.
            if parts[0].0 != *index {
                continue;
            }
            let charge = in_fdinfo.iter().find(|charge| charge.pci_address == address).cloned().or_else(|| {
                // Sysfs counts a card's own memory only, and so gives 0 for any integrated GPU.
                let directory = directory.filter(|_| gpu.description.integrated == 0 && !address.is_empty())?;
                clients.entry(card).or_insert_with(|| Clients::read(&sysfs(), &address)).charged_to(directory)
            });
            let reserved = |index| self.stream.ledger().memory.reserved.on_device(Some(index)).unwrap_or(0);
            let reserved = Vec::from_iter(parts.iter().map(|(index, part)| (part.tile(), reserved(*index))));
            explained.add(card, &reserved, charge.as_ref());

            samples.extend(charge.map(|charge| DriverSample {
                device: (*index).into(),
                device_bytes: charge.device_bytes,
                system_bytes: charge.system_bytes.unwrap_or(0),
                lacks_system: charge.system_bytes.is_none().into(),
            }));
        }
        samples
    }
}

fn sysfs() -> PathBuf {
    std::env::var_os(SYS_VARIABLE).map_or("/sys".into(), PathBuf::from)
}

/// Whether the process has the stream's journal mapped. This rules out an unrelated process that has the same PID as
/// one in another namespace or on another host. `None` if the process's mappings cannot be read.
fn maps_journal(process: &Path, stream_id: &str) -> Option<bool> {
    Some(String::from_utf8_lossy(&std::fs::read(process.join("maps")).ok()?).contains(stream_id))
}
