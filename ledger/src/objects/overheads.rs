//! What the driver charges to a process beside its allocations: modules, kernels' scratch space, and its own cache.

use crate::{Ledger, window};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use syclscope_proto::event::{KernelScratch, ModuleSize};
use syclscope_proto::v1::{self, ObjectKind};

const KERNELS: usize = 3;
/// From Battlemage on, Intel's driver keeps freed device memory for this long, up to this share of the device.
const CACHE_SECONDS: u64 = 10;
const CACHE_PERCENT: u64 = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overheads {
    /// The sizes of modules, by handle. Destroyed ones are removed only now and then.
    modules: BTreeMap<u64, ModuleSize>,
    pub by_device: BTreeMap<u32, OfDevice>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OfDevice {
    /// The kernels with the most scratch space, the largest first. That space outlives its kernel, so destroyed ones
    /// stay.
    pub kernels: Vec<v1::KernelScratch>,
    /// Pairs of a recent second and the device memory that was freed in it, which the driver may still keep.
    freed: VecDeque<(u64, u64)>,
    /// These two are as they were at the latest reading.
    pub module_bytes: u64,
    pub cache_bytes: u64,
}

/// Demangles a kernel's name. SYCL takes it from the `typeid` of the kernel's class.
pub(crate) fn kernel_name(mangled: &[u8]) -> String {
    let demangled = cpp_demangle::Symbol::new(mangled).ok().and_then(|it| it.demangle(&Default::default()).ok());
    let name = demangled.unwrap_or_else(|| String::from_utf8_lossy(mangled).into());
    name.strip_prefix("typeinfo name for ").unwrap_or(&name).into()
}

impl Overheads {
    pub(crate) fn note_free(&mut self, time: u64, device: u32, bytes: u64) {
        let (freed, now) = (&mut self.by_device.entry(device).or_default().freed, time / 1_000_000);
        match freed.back_mut().filter(|(second, _)| *second == now) {
            Some((_, sum)) => *sum = sum.saturating_add(bytes),
            None => _ = window::push(freed, CACHE_SECONDS as usize + 1, (now, bytes)),
        }
    }
}

impl Ledger {
    fn device_of_module(&self, module: u64) -> Option<u32> {
        self.objects.get((module, true)).filter(|object| object.kind == ObjectKind::Module)?.device
    }

    pub(crate) fn note_module(&mut self, size: ModuleSize) {
        if self.overheads.modules.len() > 2 * self.objects.live_count() {
            self.overheads.modules.retain(|&module, _| self.objects.get((module, true)).is_some());
        }
        self.overheads.modules.insert(size.module, size);
    }

    pub(crate) fn note_kernel(&mut self, kernel: KernelScratch, name: &[u8]) {
        let KernelScratch { module, spill_bytes, private_bytes, .. } = kernel;
        let Some(device) = self.device_of_module(module) else { return };
        let threads = self.overheads.modules.get(&module).map_or(0, |module| module.threads);
        let bytes = spill_bytes.saturating_add(private_bytes).saturating_mul(threads);
        let kernel = v1::KernelScratch { name: kernel_name(name), spill_bytes, private_bytes, bytes };
        let kernels = &mut self.overheads.by_device.entry(device).or_default().kernels;
        if !kernels.contains(&kernel) {
            kernels.push(kernel);
            kernels.sort_by_key(|kernel| Reverse(kernel.bytes));
            kernels.truncate(KERNELS);
        }
    }

    /// Works out how much of a new reading the card's modules and the driver's cache could explain.
    pub(super) fn weigh_overheads(&mut self, device: u32) {
        let tiles = Vec::from_iter(self.devices_on_card(device));
        let is_there = |size: &&ModuleSize| self.device_of_module(size.module).is_some_and(|it| tiles.contains(&it));
        let modules = self.overheads.modules.values().filter(is_there);
        let module_bytes = modules.map(|size| size.bytes).fold(0, u64::saturating_add);

        let freed = tiles.iter().filter_map(|tile| self.overheads.by_device.get(tile)).flat_map(|it| &it.freed);
        let recent = freed.filter(|(second, _)| second + CACHE_SECONDS >= self.now / 1_000_000);
        let most = self.size_of_device(Some(device)).unwrap_or(0) / 100 * CACHE_PERCENT;
        let cache_bytes = recent.map(|&(_, bytes)| bytes).fold(0, u64::saturating_add).min(most);

        let overheads = self.overheads.by_device.entry(device).or_default();
        (overheads.module_bytes, overheads.cache_bytes) = (module_bytes, cache_bytes);
    }
}
