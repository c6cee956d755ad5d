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
    SysmanDeviceEnumMemoryModulesFn = zesDeviceEnumMemoryModules(
        device: Handle, count: *mut u32, modules: *mut Handle,
    );
    SysmanMemoryGetPropertiesFn = zesMemoryGetProperties(
        module: Handle, properties: *mut zes_mem_properties_t,
    );
    SysmanMemoryGetStateFn = zesMemoryGetState(module: Handle, state: *mut zes_mem_state_t);
}
