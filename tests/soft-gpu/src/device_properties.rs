//! What a device says about itself.

use level_zero_sys::*;

use crate::config::CONFIG;
use crate::device::{Device, DeviceHandle};
use crate::ffi::*;

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeDeviceGetProperties,
    zeDeviceGetComputeProperties,
    zeDeviceGetModuleProperties,
    zeDeviceGetCommandQueueGroupProperties,
    zeDeviceGetMemoryProperties,
    zeDeviceGetMemoryAccessProperties,
    zeDeviceGetCacheProperties,
    zeDeviceGetImageProperties,
    zeDeviceGetP2PProperties,
    zeDevicePciGetPropertiesExt,
];

pub const MAX_GROUP_SIZE: u32 = 1024;
pub const SUBGROUP_SIZE: u32 = 32;

/// The adapters ignore other vendors.
const INTEL: u32 = 0x8086;
/// No product has this id, so no workaround for one is switched on.
const DEVICE_ID: u32 = 0x50f7;
/// The experimental graph extension's structure type, which no public header has.
const RECORD_REPLAY_GRAPH_EXP_PROPERTIES: u32 = 0x30029;

pub fn describe_device(device: &Device, out: &mut ze_device_properties_t) -> ze_result_t {
    let flag = |set: bool, flag: u32| if set { flag } else { 0 };
    // One tick is a nanosecond. Version 1.2 of the struct gives ticks per second instead.
    let timer_resolution = match out.stype {
        ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 => 1_000_000_000,
        _ => 1,
    };
    describe!(
        Some(out),
        ze_device_properties_t {
            r#type: ZE_DEVICE_TYPE_GPU,
            vendorId: INTEL,
            deviceId: DEVICE_ID,
            flags: flag(CONFIG.integrated, ZE_DEVICE_PROPERTY_FLAG_INTEGRATED)
                | flag(device.is_sub_device(), ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE),
            subdeviceId: device.tile.unwrap_or(0),
            coreClockRate: 1000,
            maxMemAllocSize: CONFIG.max_alloc as u64,
            maxHardwareContexts: 1024,
            numThreadsPerEU: 8,
            physicalEUSimdWidth: 8,
            numEUsPerSubslice: 8,
            numSubslicesPerSlice: 4,
            numSlices: 1,
            timerResolution: timer_resolution,
            timestampValidBits: 64,
            kernelTimestampValidBits: 64,
            uuid: ze_device_uuid_t { id: device.uuid() },
            name: c_text(&format!("Soft GPU {}", device.index)),
        }
    )
}

unsafe extern "C" fn zeDeviceGetProperties(
    device: DeviceHandle,
    out: Option<&mut ze_device_properties_t>,
) -> ze_result_t {
    let out = pointer!(out);
    let graph_types = [RECORD_REPLAY_GRAPH_EXP_PROPERTIES, ZE_STRUCTURE_TYPE_RECORD_REPLAY_GRAPH_EXT_PROPERTIES];
    // SAFETY: the API requires a valid chain, and both types name structs of this layout.
    unsafe {
        let graphs = find_extension::<ze_record_replay_graph_ext_properties_t>(out.pNext, &graph_types);
        if let Some(graphs) = graphs {
            (*graphs).graphFlags = ZE_RECORD_REPLAY_GRAPH_EXT_FLAG_IMMUTABLE_GRAPH;
        }
    }
    describe_device(handle!(device), out)
}

extern "C" fn zeDeviceGetComputeProperties(
    _device: Unused,
    out: Option<&mut ze_device_compute_properties_t>,
) -> ze_result_t {
    describe!(
        out,
        ze_device_compute_properties_t {
            maxTotalGroupSize: MAX_GROUP_SIZE,
            maxGroupSizeX: MAX_GROUP_SIZE,
            maxGroupSizeY: MAX_GROUP_SIZE,
            maxGroupSizeZ: MAX_GROUP_SIZE,
            maxGroupCountX: u32::MAX,
            maxGroupCountY: u32::MAX,
            maxGroupCountZ: u32::MAX,
            maxSharedLocalMemory: 64 << 10,
            numSubGroupSizes: 3,
            subGroupSizes: [8, 16, SUBGROUP_SIZE, 0, 0, 0, 0, 0],
        }
    )
}

extern "C" fn zeDeviceGetModuleProperties(
    _device: Unused,
    out: Option<&mut ze_device_module_properties_t>,
) -> ze_result_t {
    let ieee = ZE_DEVICE_FP_FLAG_DENORM
        | ZE_DEVICE_FP_FLAG_INF_NAN
        | ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST
        | ZE_DEVICE_FP_FLAG_FMA;
    describe!(
        out,
        ze_device_module_properties_t {
            spirvVersionSupported: make_version(1, 4),
            flags: ZE_DEVICE_MODULE_FLAG_FP16 | ZE_DEVICE_MODULE_FLAG_FP64 | ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS,
            fp16flags: ieee,
            fp32flags: ieee,
            fp64flags: ieee,
            maxArgumentsSize: 2048,
            printfBufferSize: 4 << 20,
        }
    )
}

/// Answers a list of one struct, which is filled in place to keep the caller's `pNext`.
fn only_item<T>(
    count: Option<&mut u32>,
    out: Option<&mut T>,
    fill: impl FnOnce(Option<&mut T>) -> ze_result_t,
) -> ze_result_t {
    let room = std::mem::replace(pointer!(count), 1);
    if room == 0 || out.is_none() { ZE_RESULT_SUCCESS } else { fill(out) }
}

extern "C" fn zeDeviceGetCommandQueueGroupProperties(
    _device: Unused,
    count: Option<&mut u32>,
    out: Option<&mut ze_command_queue_group_properties_t>,
) -> ze_result_t {
    only_item(count, out, |out| {
        describe!(
            out,
            ze_command_queue_group_properties_t {
                flags: ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY,
                maxMemoryFillPatternSize: 128,
                numQueues: 1,
            }
        )
    })
}

extern "C" fn zeDeviceGetMemoryProperties(
    device: DeviceHandle,
    count: Option<&mut u32>,
    out: Option<&mut ze_device_memory_properties_t>,
) -> ze_result_t {
    let device = handle!(device);
    only_item(count, out, |out| {
        describe!(
            out,
            ze_device_memory_properties_t {
                maxClockRate: 1000,
                maxBusWidth: 64,
                totalSize: device.total_bytes() as u64,
                name: c_text("DDR"),
            }
        )
    })
}

extern "C" fn zeDeviceGetCacheProperties(
    _device: Unused,
    count: Option<&mut u32>,
    out: Option<&mut ze_device_cache_properties_t>,
) -> ze_result_t {
    only_item(count, out, |out| describe!(out, ze_device_cache_properties_t { cacheSize: 1 << 20 }))
}

extern "C" fn zeDeviceGetMemoryAccessProperties(
    _device: Unused,
    out: Option<&mut ze_device_memory_access_properties_t>,
) -> ze_result_t {
    let access = ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC | ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT;
    describe!(
        out,
        ze_device_memory_access_properties_t {
            hostAllocCapabilities: access,
            deviceAllocCapabilities: access,
            sharedSingleDeviceAllocCapabilities: access,
            sharedCrossDeviceAllocCapabilities: access,
        }
    )
}

extern "C" fn zeDeviceGetImageProperties(
    _device: Unused,
    out: Option<&mut ze_device_image_properties_t>,
) -> ze_result_t {
    describe!(
        out,
        ze_device_image_properties_t {
            maxImageDims1D: 16384,
            maxImageDims2D: 16384,
            maxImageDims3D: 2048,
            maxImageBufferSize: 1 << 27,
            maxImageArraySlices: 2048,
            maxSamplers: 16,
            maxReadImageArgs: 128,
            maxWriteImageArgs: 128,
        }
    )
}

extern "C" fn zeDeviceGetP2PProperties(
    _device: Unused,
    _peer: Unused,
    out: Option<&mut ze_device_p2p_properties_t>,
) -> ze_result_t {
    describe!(out, ze_device_p2p_properties_t { flags: ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS })
}

extern "C" fn zeDevicePciGetPropertiesExt(
    device: DeviceHandle,
    out: Option<&mut ze_pci_ext_properties_t>,
) -> ze_result_t {
    let bus = 3 + handle!(device).index as u32;
    describe!(
        out,
        ze_pci_ext_properties_t {
            address: ze_pci_address_ext_t { domain: 0, bus, device: 0, function: 0 },
            maxSpeed: ze_pci_speed_ext_t { genVersion: -1, width: -1, maxBandwidth: -1 },
        }
    )
}
