//! Sysman, as far as a device's memory state. A card is also its own only memory module.

use level_zero_sys::*;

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

unsafe extern "C" fn zesDeviceEnumMemoryModules(
    device: DeviceHandle,
    count: Option<&mut u32>,
    modules: *mut &Device,
) -> ze_result_t {
    let card = handle!(device).card();
    // SAFETY: the API requires room for `count` handles.
    unsafe { enumerate(count, modules, [card].into_iter()) }
}

extern "C" fn zesMemoryGetProperties(_module: Unused, out: Option<&mut zes_mem_properties_t>) -> ze_result_t {
    describe!(
        out,
        zes_mem_properties_t {
            location: if CONFIG.integrated { ZES_MEM_LOC_SYSTEM } else { ZES_MEM_LOC_DEVICE },
            physicalSize: CONFIG.memory as u64,
            busWidth: -1,
            numChannels: -1,
        }
    )
}

extern "C" fn zesMemoryGetState(module: DeviceHandle, out: Option<&mut zes_mem_state_t>) -> ze_result_t {
    let free = handle!(module).free_bytes();
    describe!(out, zes_mem_state_t { health: ZES_MEM_HEALTH_OK, free: free as u64, size: CONFIG.memory as u64 })
}
