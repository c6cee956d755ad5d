//! Devices, their tiles, and how much of their memory is in use.

use std::process;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::Instant;

use level_zero_sys::*;

use crate::accounts::Entry;
use crate::config::{BackedAt, CONFIG};
use crate::ffi::*;
use crate::usage::USED_BYTES;

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeDeviceGet,
    zeDeviceGetSubDevices,
    zeDeviceGetRootDevice,
    zeDeviceCanAccessPeer,
    zeDeviceGetStatus,
    zeDeviceSynchronize,
    zeDeviceGetGlobalTimestamps,
];

/// A card or one of its tiles.
pub struct Device {
    /// The card's position in [`DEVICES`].
    pub index: usize,
    pub tile: Option<u32>,
    pub tiles: Vec<Device>,
}

/// A device handle as an argument.
pub type DeviceHandle = Option<&'static Device>;

pub static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let device = |index, tile, tiles| Device { index, tile, tiles };
    let tiles = |index| (0..CONFIG.tiles as u32).map(move |tile| device(index, Some(tile), vec![]));
    (0..CONFIG.devices).map(|index| device(index, None, tiles(index).collect())).collect()
});

impl Device {
    pub fn card(&self) -> &'static Device {
        &DEVICES[self.index]
    }

    /// In the flat hierarchy a tile passes for a card.
    pub fn is_sub_device(&self) -> bool {
        self.tile.is_some() && !CONFIG.flat
    }

    /// A tile has its share of the card's.
    pub fn total_bytes(&self) -> usize {
        CONFIG.memory / if self.tile.is_some() { CONFIG.tiles } else { 1 }
    }

    pub fn uuid(&self) -> [u8; 16] {
        let mut uuid = *b"soft-gpu\0\0\0\0\0\0\0\0";
        uuid[13] = CONFIG.serial;
        uuid[14] = self.index as u8;
        uuid[15] = self.tile.map_or(0, |tile| tile as u8 + 1);
        uuid
    }

    pub fn free_bytes(&self) -> usize {
        CONFIG.memory.saturating_sub(self.used().load(Relaxed))
    }

    /// Counted on the card: tiles share its memory.
    fn used(&self) -> &'static AtomicUsize {
        &USED_BYTES[self.index]
    }
}

/// Bytes counted against a device's memory until this is dropped.
pub struct Charge {
    pub device: DeviceHandle,
    pub size: usize,
    /// A forked child drops its parent's charges when it exits, and must not take them off a shared count.
    payer: u32,
    /// Set once the bytes count.
    entry: OnceLock<Entry>,
}

impl Charge {
    /// Memory with no device is host memory, which has no limit.
    pub fn new(device: DeviceHandle, size: usize) -> Result<Self, ze_result_t> {
        let charge = Self { device, size, payer: process::id(), entry: OnceLock::new() };
        if CONFIG.backed_at == BackedAt::Allocation {
            charge.pay()?;
        }
        Ok(charge)
    }

    /// For memory that is backed at once in every mode.
    pub fn paid(device: DeviceHandle, size: usize) -> Result<Self, ze_result_t> {
        Self::new(device, size).and_then(|charge| charge.pay().map(|()| charge))
    }

    /// Counts the bytes, unless that has been done. Where threads share the charge, the caller holds a lock.
    pub fn pay(&self) -> Result<(), ze_result_t> {
        if let Some(device) = self.device.filter(|_| self.entry.get().is_none()) {
            let grow = |used: usize| used.checked_add(self.size).filter(|&sum| sum <= CONFIG.memory);
            let grown = device.used().fetch_update(Relaxed, Relaxed, grow);
            grown.map_err(|_| ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)?;
            self.entry.get_or_init(|| Entry::new(device, self.size));
        }
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(device) = self.device
            && self.entry.get().is_some()
            && self.payer == process::id()
        {
            device.used().fetch_sub(self.size, Relaxed);
        }
    }
}

/// The devices' clock, in nanoseconds.
pub fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

unsafe extern "C" fn zeDeviceGet(_driver: Unused, count: Option<&mut u32>, devices: *mut &Device) -> ze_result_t {
    let listed = if CONFIG.flat && CONFIG.tiles > 0 {
        Vec::from_iter(DEVICES.iter().flat_map(|card| &card.tiles))
    } else {
        Vec::from_iter(DEVICES.iter())
    };
    // SAFETY: the API requires room for `count` handles.
    unsafe { enumerate(count, devices, listed.into_iter()) }
}

unsafe extern "C" fn zeDeviceGetSubDevices(
    device: DeviceHandle,
    count: Option<&mut u32>,
    tiles: *mut &Device,
) -> ze_result_t {
    let device = handle!(device);
    // SAFETY: the API requires room for `count` handles.
    unsafe { enumerate(count, tiles, device.tiles.iter()) }
}

extern "C" fn zeDeviceGetRootDevice(device: DeviceHandle, root: Out<DeviceHandle>) -> ze_result_t {
    let device = handle!(device);
    answer(root, device.is_sub_device().then(|| device.card()))
}

extern "C" fn zeDeviceCanAccessPeer(_device: Unused, _peer: Unused, can: Out<bool>) -> ze_result_t {
    answer(can, true)
}

extern "C" fn zeDeviceGetStatus(device: DeviceHandle) -> ze_result_t {
    handle!(device);
    ZE_RESULT_SUCCESS
}

/// Work is done by the time it has been submitted.
extern "C" fn zeDeviceSynchronize(device: DeviceHandle) -> ze_result_t {
    zeDeviceGetStatus(device)
}

extern "C" fn zeDeviceGetGlobalTimestamps(_device: Unused, host: Out<u64>, device: Out<u64>) -> ze_result_t {
    let time = now();
    pointer!(host).write(time);
    answer(device, time)
}
