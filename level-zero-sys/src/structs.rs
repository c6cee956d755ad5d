//! Structs. Enumerations and flags are plain `u32`, since a driver may return any value.

use core::ffi::{c_char, c_void};

use crate::constants::*;

c_structs! {
    ze_base_properties_t { stype: u32, pNext: *mut c_void }
    ze_driver_uuid_t { id: [u8; ZE_MAX_DRIVER_UUID_SIZE] }
    ze_driver_properties_t {
        stype: u32,
        pNext: *mut c_void,
        uuid: ze_driver_uuid_t,
        driverVersion: u32,
    }
    ze_driver_ipc_properties_t { stype: u32, pNext: *mut c_void, flags: u32 }
    ze_driver_extension_properties_t { name: [c_char; ZE_MAX_EXTENSION_NAME], version: u32 }
    ze_init_driver_type_desc_t since 12 { stype: u32, pNext: *mut c_void, flags: u32 }
    ze_device_uuid_t { id: [u8; ZE_MAX_DEVICE_UUID_SIZE] }
    ze_device_properties_t {
        stype: u32,
        pNext: *mut c_void,
        r#type: u32,
        vendorId: u32,
        deviceId: u32,
        flags: u32,
        subdeviceId: u32,
        coreClockRate: u32,
        maxMemAllocSize: u64,
        maxHardwareContexts: u32,
        maxCommandQueuePriority: u32,
        numThreadsPerEU: u32,
        physicalEUSimdWidth: u32,
        numEUsPerSubslice: u32,
        numSubslicesPerSlice: u32,
        numSlices: u32,
        timerResolution: u64,
        timestampValidBits: u32,
        kernelTimestampValidBits: u32,
        uuid: ze_device_uuid_t,
        name: [c_char; ZE_MAX_DEVICE_NAME],
    }
    ze_device_compute_properties_t {
        stype: u32,
        pNext: *mut c_void,
        maxTotalGroupSize: u32,
        maxGroupSizeX: u32,
        maxGroupSizeY: u32,
        maxGroupSizeZ: u32,
        maxGroupCountX: u32,
        maxGroupCountY: u32,
        maxGroupCountZ: u32,
        maxSharedLocalMemory: u32,
        numSubGroupSizes: u32,
        subGroupSizes: [u32; ZE_SUBGROUPSIZE_COUNT],
    }
    ze_native_kernel_uuid_t { id: [u8; ZE_MAX_NATIVE_KERNEL_UUID_SIZE] }
    ze_device_module_properties_t {
        stype: u32,
        pNext: *mut c_void,
        spirvVersionSupported: u32,
        flags: u32,
        fp16flags: u32,
        fp32flags: u32,
        fp64flags: u32,
        maxArgumentsSize: u32,
        printfBufferSize: u32,
        nativeKernelSupported: ze_native_kernel_uuid_t,
    }
    ze_command_queue_group_properties_t {
        stype: u32,
        pNext: *mut c_void,
        flags: u32,
        maxMemoryFillPatternSize: usize,
        numQueues: u32,
    }
    ze_device_memory_properties_t {
        stype: u32,
        pNext: *mut c_void,
        flags: u32,
        maxClockRate: u32,
        maxBusWidth: u32,
        totalSize: u64,
        name: [c_char; ZE_MAX_DEVICE_NAME],
    }
    ze_device_memory_access_properties_t {
        stype: u32,
        pNext: *mut c_void,
        hostAllocCapabilities: u32,
        deviceAllocCapabilities: u32,
        sharedSingleDeviceAllocCapabilities: u32,
        sharedCrossDeviceAllocCapabilities: u32,
        sharedSystemAllocCapabilities: u32,
    }
    ze_device_cache_properties_t { stype: u32, pNext: *mut c_void, flags: u32, cacheSize: usize }
    ze_device_image_properties_t {
        stype: u32,
        pNext: *mut c_void,
        maxImageDims1D: u32,
        maxImageDims2D: u32,
        maxImageDims3D: u32,
        maxImageBufferSize: u64,
        maxImageArraySlices: u32,
        maxSamplers: u32,
        maxReadImageArgs: u32,
        maxWriteImageArgs: u32,
    }
    ze_device_p2p_properties_t { stype: u32, pNext: *mut c_void, flags: u32 }
    ze_record_replay_graph_ext_properties_t since 17 {
        stype: u32,
        pNext: *mut c_void,
        graphFlags: u32,
    }
    ze_pci_address_ext_t { domain: u32, bus: u32, device: u32, function: u32 }
    ze_pci_speed_ext_t { genVersion: i32, width: i32, maxBandwidth: i64 }
    ze_pci_ext_properties_t {
        stype: u32,
        pNext: *mut c_void,
        address: ze_pci_address_ext_t,
        maxSpeed: ze_pci_speed_ext_t,
    }
    ze_context_desc_t { stype: u32, pNext: *mut c_void, flags: u32 }
    ze_command_queue_desc_t {
        stype: u32,
        pNext: *mut c_void,
        ordinal: u32,
        index: u32,
        flags: u32,
        mode: u32,
        priority: u32,
    }
    ze_memory_free_ext_desc_t { stype: u32, pNext: *mut c_void, freePolicy: u32 }
    ze_device_mem_alloc_desc_t { stype: u32, pNext: *mut c_void, flags: u32, ordinal: u32 }
    ze_host_mem_alloc_desc_t { stype: u32, pNext: *mut c_void, flags: u32 }
    ze_memory_allocation_properties_t {
        stype: u32,
        pNext: *mut c_void,
        r#type: u32,
        id: u64,
        pageSize: u64,
    }
    ze_external_memory_import_fd_t { stype: u32, pNext: *mut c_void, flags: u32, fd: i32 }
    ze_ipc_mem_handle_t { data: [c_char; ZE_MAX_IPC_HANDLE_SIZE] }
    ze_physical_mem_desc_t { stype: u32, pNext: *mut c_void, flags: u32, size: usize }
    ze_copy_region_t {
        originX: u32,
        originY: u32,
        originZ: u32,
        width: u32,
        height: u32,
        depth: u32,
    }
    ze_image_format_t { layout: u32, r#type: u32, x: u32, y: u32, z: u32, w: u32 }
    ze_image_desc_t {
        stype: u32,
        pNext: *mut c_void,
        flags: u32,
        r#type: u32,
        format: ze_image_format_t,
        width: u64,
        height: u32,
        depth: u32,
        arraylevels: u32,
        miplevels: u32,
    }
    ze_image_region_t {
        originX: u32,
        originY: u32,
        originZ: u32,
        width: u32,
        height: u32,
        depth: u32,
    }
    ze_kernel_timestamp_data_t { kernelStart: u64, kernelEnd: u64 }
    ze_kernel_timestamp_result_t {
        global: ze_kernel_timestamp_data_t,
        context: ze_kernel_timestamp_data_t,
    }
    ze_module_desc_t {
        stype: u32,
        pNext: *mut c_void,
        format: u32,
        inputSize: usize,
        pInputModule: *const u8,
        pBuildFlags: *const c_char,
        pConstants: *const c_void,
    }
    ze_module_program_exp_desc_t {
        stype: u32,
        pNext: *mut c_void,
        count: u32,
        inputSizes: *const usize,
        pInputModules: *const *const u8,
        pBuildFlags: *const *const c_char,
        pConstants: *const *const c_void,
    }
    ze_module_properties_t { stype: u32, pNext: *mut c_void, flags: u32 }
    ze_kernel_desc_t { stype: u32, pNext: *mut c_void, flags: u32, pKernelName: *const c_char }
    ze_kernel_uuid_t { kid: [u8; ZE_MAX_KERNEL_UUID_SIZE], mid: [u8; ZE_MAX_MODULE_UUID_SIZE] }
    ze_kernel_properties_t {
        stype: u32,
        pNext: *mut c_void,
        numKernelArgs: u32,
        requiredGroupSizeX: u32,
        requiredGroupSizeY: u32,
        requiredGroupSizeZ: u32,
        requiredNumSubGroups: u32,
        requiredSubgroupSize: u32,
        maxSubgroupSize: u32,
        maxNumSubgroups: u32,
        localMemSize: u32,
        privateMemSize: u32,
        spillMemSize: u32,
        uuid: ze_kernel_uuid_t,
    }
    ze_group_count_t { groupCountX: u32, groupCountY: u32, groupCountZ: u32 }
    ze_group_size_t since 17 { groupSizeX: u32, groupSizeY: u32, groupSizeZ: u32 }
    zes_uuid_t since 12 { id: [u8; ZES_MAX_UUID_SIZE] }
    zes_device_properties_t {
        stype: u32,
        pNext: *mut c_void,
        core: ze_device_properties_t,
        numSubdevices: u32,
        serialNumber: [c_char; ZES_STRING_PROPERTY_SIZE],
        boardNumber: [c_char; ZES_STRING_PROPERTY_SIZE],
        brandName: [c_char; ZES_STRING_PROPERTY_SIZE],
        modelName: [c_char; ZES_STRING_PROPERTY_SIZE],
        vendorName: [c_char; ZES_STRING_PROPERTY_SIZE],
        driverVersion: [c_char; ZES_STRING_PROPERTY_SIZE],
    }
    zes_pci_address_t { domain: u32, bus: u32, device: u32, function: u32 }
    zes_pci_speed_t { r#gen: i32, width: i32, maxBandwidth: i64 }
    zes_pci_properties_t {
        stype: u32,
        pNext: *mut c_void,
        address: zes_pci_address_t,
        maxSpeed: zes_pci_speed_t,
        haveBandwidthCounters: u8,
        havePacketCounters: u8,
        haveReplayCounters: u8,
    }
    zes_mem_properties_t {
        stype: u32,
        pNext: *mut c_void,
        r#type: u32,
        onSubdevice: u8,
        subdeviceId: u32,
        location: u32,
        physicalSize: u64,
        busWidth: i32,
        numChannels: i32,
    }
    zes_mem_state_t { stype: u32, pNext: *mut c_void, health: u32, free: u64, size: u64 }
}
