//! The queries that we make to Level Zero ourselves. With our layer in place they bypass Intel's validation and tracing
//! layers, so other tools do not see them.

use super::roles::CORE;
use crate::recorder::Recorder;
use level_zero_sys::*;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use syclscope_proto::event::{DeviceLink, GpuDevice};

/// Each core function, below the layers.
pub static DRIVER: [AtomicPtr<c_void>; CORE] = [const { AtomicPtr::new(null_mut()) }; CORE];

const MAX_MEMORY_MODULES: usize = 16;
const INTEL: u32 = 0x8086;
/// No Intel card has more tiles.
const MAX_TILES: u8 = 4;

/// # Safety
/// `F` is the type of `function`.
pub unsafe fn driver<F>(function: Function) -> Option<F> {
    let address = DRIVER[function as usize].load(Relaxed);
    // SAFETY: promised by the caller.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}

/// The id and the page size of an allocation that has just been made.
pub fn allocation_properties(context: u64, address: u64) -> (u64, u64) {
    let mut properties = ze_memory_allocation_properties_t {
        stype: ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES,
        ..Default::default()
    };
    // SAFETY: the context has just been used with success, and the outputs are ours.
    unsafe {
        if let Some(ask) = driver::<MemGetAllocPropertiesFn>(Function::zeMemGetAllocProperties) {
            ask(context as _, address as _, &mut properties, &mut null_mut());
        }
    }
    (properties.id, properties.pageSize)
}

/// The base and the size of the allocation that holds `address`.
pub fn address_range(context: u64, address: u64) -> (u64, u64) {
    let (mut base, mut bytes) = (address as *mut c_void, 0);
    // SAFETY: as above.
    unsafe {
        if let Some(ask) = driver::<MemGetAddressRangeFn>(Function::zeMemGetAddressRange) {
            ask(context as _, address as _, &mut base, &mut bytes);
        }
    }
    (base as u64, bytes as u64)
}

/// Records the description of `device` if it is new, and links it to `ur_device`. The driver must have just accepted
/// the handle in a call.
pub fn define_device(recorder: &Recorder, device: u64, ur_device: Option<u64>) {
    if device != 0 && !recorder.has_stated::<GpuDevice>(device) {
        let (description, uuid_and_name) = describe(device);
        recorder.state(description, &uuid_and_name);
    }
    if let Some(ur_device) =
        ur_device.filter(|&ur_device| ur_device != device && !recorder.has_stated::<DeviceLink>(ur_device))
    {
        recorder.state(DeviceLink { device: ur_device, gpu: device }, &[]);
    }
}

fn describe(device: u64) -> (GpuDevice, Vec<u8>) {
    let mut properties = ze_device_properties_t { stype: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..Default::default() };
    let mut pci = ze_pci_ext_properties_t { stype: ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES, ..Default::default() };
    let mut modules =
        [ze_device_memory_properties_t { stype: ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES, ..Default::default() };
            MAX_MEMORY_MODULES];
    // SAFETY: the device is valid, and the outputs are ours. A call that fails leaves its output as zeros.
    let has_pci = unsafe {
        if let Some(ask) = driver::<DeviceGetPropertiesFn>(Function::zeDeviceGetProperties) {
            ask(device as _, &mut properties);
        }
        if let Some(ask) = driver::<DeviceGetMemoryPropertiesFn>(Function::zeDeviceGetMemoryProperties) {
            ask(device as _, &mut (MAX_MEMORY_MODULES as u32), modules.as_mut_ptr());
        }
        driver::<DevicePciGetPropertiesExtFn>(Function::zeDevicePciGetPropertiesExt)
            .is_some_and(|ask| ask(device as _, &mut pci) == 0)
    };
    let address = [pci.address.domain, pci.address.bus, pci.address.device, pci.address.function];
    let description = GpuDevice {
        device,
        pci: if has_pci { 1 + address.iter().fold(0, |packed, &part| packed << 8 | u64::from(part)) } else { 0 },
        tile: tile_of(&properties).map_or(0, |tile| 1 + u64::from(tile)),
        integrated: (properties.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED != 0).into(),
        memory_bytes: modules.iter().map(|module| module.totalSize).sum(),
        max_allocation_bytes: properties.maxMemAllocSize,
        ignores_probes: tile_of(&properties).is_some().into(),
        lacks_system_memory: lacks_system_memory(device).into(),
    };
    let name = properties.name.iter().map(|&character| character as u8).take_while(|&byte| byte != 0);
    (description, properties.uuid.id.into_iter().chain(name).collect())
}

/// Whether the device cannot access ordinary host memory. False if the driver does not answer.
fn lacks_system_memory(device: u64) -> bool {
    let mut access = ze_device_memory_access_properties_t {
        stype: ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES,
        ..Default::default()
    };
    // SAFETY: the device is valid, and the output is ours.
    let has_answered = unsafe {
        driver::<DeviceGetMemoryAccessPropertiesFn>(Function::zeDeviceGetMemoryAccessProperties)
            .is_some_and(|ask| ask(device as _, &mut access) == 0)
    };
    has_answered && access.sharedSystemAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_RW == 0
}

/// The number of the tile, or `None` for a whole card. In the flat hierarchy, which is the default, a tile lacks the
/// subdevice flag. Its `subdeviceId` is no help, being 0 for a card, for tile 0, and for the only tile that
/// `ZE_AFFINITY_MASK` selects. So the number comes from the last byte of the UUID, which Intel sets to the number plus
/// 1.
fn tile_of(properties: &ze_device_properties_t) -> Option<u32> {
    let is_intel_gpu = properties.vendorId == INTEL && properties.r#type == ZE_DEVICE_TYPE_GPU;
    let is_flagged = properties.flags & ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE != 0;
    match properties.uuid.id {
        [.., last @ 1..=MAX_TILES] if is_intel_gpu && !is_flagged => Some(u32::from(last) - 1),
        _ => is_flagged.then_some(properties.subdeviceId),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tile_that_a_mask_leaves_alone_keeps_its_number() {
        let tile = |vendor, last| {
            let mut properties =
                ze_device_properties_t { r#type: ZE_DEVICE_TYPE_GPU, vendorId: vendor, ..Default::default() };
            properties.uuid.id[15] = last;
            tile_of(&properties)
        };
        assert_eq!([tile(INTEL, 2), tile(INTEL, 0), tile(INTEL, 0xa7), tile(1, 2)], [Some(1), None, None, None]);
    }
}
