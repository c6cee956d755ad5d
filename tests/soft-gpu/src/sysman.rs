//! Sysman, as far as a device's memory state. Each tile is a memory module, and so is a card that has none.

use std::sync::atomic::Ordering::Relaxed;

use level_zero_sys::*;

use crate::accounts::used_on_tile;
use crate::config::CONFIG;
use crate::device::{DEVICES, Device, DeviceHandle};
use crate::device_properties::describe_device;
use crate::driver::{zeDriverGet as zesDriverGet, zeInit as zesInit};
use crate::ffi::*;

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zesInit,
    zesDriverGet,
    zesDriverGetDeviceByUuidExp,
    zesDeviceGet,
    zesDeviceGetProperties,
    zesDevicePciGetProperties,
    zesDeviceEnumMemoryModules,
    zesMemoryGetProperties,
    zesMemoryGetState,
];

/// Sysman lists cards in every hierarchy.
unsafe extern "C" fn zesDeviceGet(_driver: Unused, count: Option<&mut u32>, cards: *mut &Device) -> ze_result_t {
    // SAFETY: the API requires room for `count` handles.
    unsafe { enumerate(count, cards, DEVICES.iter()) }
}

extern "C" fn zesDriverGetDeviceByUuidExp(
    _driver: Unused,
    uuid: zes_uuid_t,
    card: Out<&Device>,
    on_tile: Out<bool>,
    tile: Out<u32>,
) -> ze_result_t {
    let mut devices = DEVICES.iter().chain(DEVICES.iter().flat_map(|card| &card.tiles));
    let Some(device) = devices.find(|device| device.uuid() == uuid.id) else {
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    };
    pointer!(on_tile).write(device.tile.is_some());
    pointer!(tile).write(device.tile.unwrap_or(0));
    answer(card, device.card())
}

extern "C" fn zesDeviceGetProperties(device: DeviceHandle, out: Option<&mut zes_device_properties_t>) -> ze_result_t {
    let device = handle!(device);
    let mut core = ze_device_properties_t::default();
    describe_device(device, &mut core);
    describe!(
        out,
        zes_device_properties_t { core: core, numSubdevices: device.tiles.len() as u32, modelName: c_text("Soft GPU") }
    )
}

extern "C" fn zesDevicePciGetProperties(device: DeviceHandle, out: Option<&mut zes_pci_properties_t>) -> ze_result_t {
    let address = zes_pci_address_t { bus: 3 + handle!(device).index as u32, ..Default::default() };
    describe!(out, zes_pci_properties_t { address: address })
}

unsafe extern "C" fn zesDeviceEnumMemoryModules(
    device: DeviceHandle,
    count: Option<&mut u32>,
    modules: *mut &Device,
) -> ze_result_t {
    let card = handle!(device).card();
    let parts = if card.tiles.is_empty() { std::slice::from_ref(card) } else { &card.tiles };
    // SAFETY: the API requires room for `count` handles.
    unsafe { enumerate(count, modules, parts.iter()) }
}

extern "C" fn zesMemoryGetProperties(module: DeviceHandle, out: Option<&mut zes_mem_properties_t>) -> ze_result_t {
    let module = handle!(module);
    describe!(
        out,
        zes_mem_properties_t {
            location: if CONFIG.integrated { ZES_MEM_LOC_SYSTEM } else { ZES_MEM_LOC_DEVICE },
            onSubdevice: module.tile.is_some().into(),
            subdeviceId: module.tile.unwrap_or(0),
            physicalSize: module.total_bytes() as u64,
            busWidth: -1,
            numChannels: -1,
        }
    )
}

extern "C" fn zesMemoryGetState(module: DeviceHandle, out: Option<&mut zes_mem_state_t>) -> ze_result_t {
    let module = handle!(module);
    let used = match module.tile {
        Some(tile) => used_on_tile(module.index, tile as usize).load(Relaxed),
        None => CONFIG.memory - module.free_bytes(),
    };
    let size = module.total_bytes();
    let free = size.saturating_sub(used * CONFIG.used_percent / 100);
    describe!(out, zes_mem_state_t { health: ZES_MEM_HEALTH_OK, free: free as u64, size: size as u64 })
}
