//! The types of the functions that a recorder calls itself.

use core::ffi::c_void;

use crate::structs::*;
use crate::{ze_api_version_t, ze_result_t};

/// Any `ze_*_handle_t` or `zes_*_handle_t` that is an opaque pointer.
pub type Handle = *mut c_void;

/// The type of every `ze*Get*ProcAddrTable` export. A table is an array of function pointers.
pub type GetProcAddrTableFn = unsafe extern "C" fn(version: ze_api_version_t, table: *mut *const c_void) -> ze_result_t;

c_function_types! {
    DeviceGetPropertiesFn = zeDeviceGetProperties(
        device: Handle, properties: *mut ze_device_properties_t,
    );
    DeviceGetMemoryPropertiesFn = zeDeviceGetMemoryProperties(
        device: Handle, count: *mut u32, properties: *mut ze_device_memory_properties_t,
    );
    DeviceGetMemoryAccessPropertiesFn = zeDeviceGetMemoryAccessProperties(
        device: Handle, properties: *mut ze_device_memory_access_properties_t,
    );
    DevicePciGetPropertiesExtFn = zeDevicePciGetPropertiesExt(
        device: Handle, properties: *mut ze_pci_ext_properties_t,
    );
    MemGetAllocPropertiesFn = zeMemGetAllocProperties(
        context: Handle, pointer: *const c_void,
        properties: *mut ze_memory_allocation_properties_t, device: *mut Handle,
    );
    MemGetAddressRangeFn = zeMemGetAddressRange(
        context: Handle, pointer: *const c_void, base: *mut *mut c_void, size: *mut usize,
    );
    ModuleGetNativeBinaryFn = zeModuleGetNativeBinary(module: Handle, size: *mut usize, binary: *mut u8);
    KernelGetPropertiesFn = zeKernelGetProperties(kernel: Handle, properties: *mut ze_kernel_properties_t);
    InitFn = zeInit(flags: u32);
    DriverGetFn = zeDriverGet(count: *mut u32, drivers: *mut Handle);
    DriverGetPropertiesFn = zeDriverGetProperties(driver: Handle, properties: *mut ze_driver_properties_t);
    DeviceGetFn = zeDeviceGet(driver: Handle, count: *mut u32, devices: *mut Handle);
    ContextCreateFn = zeContextCreate(driver: Handle, desc: *const ze_context_desc_t, context: *mut Handle);
    ContextDestroyFn = zeContextDestroy(context: Handle);
    CommandListCreateImmediateFn = zeCommandListCreateImmediate(
        context: Handle, device: Handle, desc: *const ze_command_queue_desc_t, list: *mut Handle,
    );
    CommandListDestroyFn = zeCommandListDestroy(list: Handle);
    CommandListAppendMemoryFillFn = zeCommandListAppendMemoryFill(
        list: Handle, pointer: *mut c_void, pattern: *const c_void, pattern_size: usize, size: usize,
        signal: Handle, wait_count: u32, waits: *mut Handle,
    );
    MemAllocDeviceFn = zeMemAllocDevice(
        context: Handle, desc: *const ze_device_mem_alloc_desc_t, size: usize, alignment: usize, device: Handle,
        pointer: *mut *mut c_void,
    );
    MemAllocSharedFn = zeMemAllocShared(
        context: Handle, device_desc: *const ze_device_mem_alloc_desc_t, host_desc: *const ze_host_mem_alloc_desc_t,
        size: usize, alignment: usize, device: Handle, pointer: *mut *mut c_void,
    );
    MemAllocHostFn = zeMemAllocHost(
        context: Handle, desc: *const ze_host_mem_alloc_desc_t, size: usize, alignment: usize,
        pointer: *mut *mut c_void,
    );
    MemFreeFn = zeMemFree(context: Handle, pointer: *mut c_void);
    SysmanInitFn = zesInit(flags: u32);
    SysmanDriverGetFn = zesDriverGet(count: *mut u32, drivers: *mut Handle);
    SysmanDeviceGetFn = zesDeviceGet(driver: Handle, count: *mut u32, devices: *mut Handle);
    SysmanDriverGetDeviceByUuidExpFn = zesDriverGetDeviceByUuidExp(
        driver: Handle, uuid: zes_uuid_t, device: *mut Handle, on_subdevice: *mut u8,
        subdevice: *mut u32,
    );
    SysmanDeviceGetPropertiesFn = zesDeviceGetProperties(
        device: Handle, properties: *mut zes_device_properties_t,
    );
    SysmanDevicePciGetPropertiesFn = zesDevicePciGetProperties(device: Handle, properties: *mut zes_pci_properties_t);
    SysmanDeviceEnumMemoryModulesFn = zesDeviceEnumMemoryModules(
        device: Handle, count: *mut u32, modules: *mut Handle,
    );
    SysmanMemoryGetPropertiesFn = zesMemoryGetProperties(
        module: Handle, properties: *mut zes_mem_properties_t,
    );
    SysmanMemoryGetStateFn = zesMemoryGetState(module: Handle, state: *mut zes_mem_state_t);
}
