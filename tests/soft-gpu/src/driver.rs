//! Initialisation, the driver's identity and extensions, and contexts.

use std::ffi::{CStr, c_char, c_void};

use level_zero_sys::*;

use crate::config::CONFIG;
use crate::ffi::*;
use crate::{dispatch, event, graph, ipc};

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeInit,
    zeInitDrivers,
    zeDriverGet,
    zeDriverGetApiVersion,
    zeDriverGetProperties,
    zeDriverGetIpcProperties,
    zeDriverGetExtensionProperties,
    zeDriverGetExtensionFunctionAddress,
    zeDriverGetLastErrorDescription,
    zeDriverGetDefaultContext,
    zeContextCreate,
    zeContextCreateEx,
    zeContextDestroy,
    zeContextGetStatus,
];

/// 1.14.37000 in Intel's encoding. The adapters choose their code paths by it.
const DRIVER_VERSION: u32 = (1 << 24) | (14 << 16) | 37_000;

/// An object with an identity and no state. The byte gives each one its own address.
#[derive(Default)]
pub struct Token(#[expect(dead_code)] u8);

static DRIVER: Token = Token(0);
static DEFAULT_CONTEXT: Token = Token(1);

pub extern "C" fn zeInit(_flags: u32) -> ze_result_t {
    match CONFIG.devices {
        0 => ZE_RESULT_ERROR_UNINITIALIZED,
        _ => ZE_RESULT_SUCCESS,
    }
}

unsafe extern "C" fn zeInitDrivers(
    count: Option<&mut u32>,
    drivers: *mut &Token,
    desc: Option<&ze_init_driver_type_desc_t>,
) -> ze_result_t {
    if pointer!(desc).flags & ZE_INIT_DRIVER_TYPE_FLAG_GPU == 0 || CONFIG.devices == 0 {
        return ZE_RESULT_ERROR_UNINITIALIZED;
    }
    // SAFETY: the same contract.
    unsafe { zeDriverGet(count, drivers) }
}

pub unsafe extern "C" fn zeDriverGet(count: Option<&mut u32>, drivers: *mut &Token) -> ze_result_t {
    // SAFETY: the API requires room for `count` handles.
    unsafe { enumerate(count, drivers, [&DRIVER].into_iter()) }
}

extern "C" fn zeDriverGetApiVersion(_driver: Unused, version: Out<u32>) -> ze_result_t {
    answer(version, DESCRIBED_API_VERSION)
}

extern "C" fn zeDriverGetProperties(_driver: Unused, out: Option<&mut ze_driver_properties_t>) -> ze_result_t {
    describe!(
        out,
        ze_driver_properties_t { uuid: ze_driver_uuid_t { id: *b"soft-gpu driver." }, driverVersion: DRIVER_VERSION }
    )
}

extern "C" fn zeDriverGetIpcProperties(_driver: Unused, out: Option<&mut ze_driver_ipc_properties_t>) -> ze_result_t {
    describe!(out, ze_driver_ipc_properties_t { flags: ZE_IPC_PROPERTY_FLAG_MEMORY })
}

unsafe extern "C" fn zeDriverGetExtensionProperties(
    _driver: Unused,
    count: Option<&mut u32>,
    out: *mut ze_driver_extension_properties_t,
) -> ze_result_t {
    let names = [
        "ZE_experimental_global_offset",
        "ZE_experimental_immediate_command_list_append",
        "ZE_experimental_module_program",
        "ZE_experimental_relaxed_allocation_limits",
        "ZE_extension_memory_free_policies",
        "ZE_extension_pci_properties",
        graph::extension_name(),
    ];
    let extensions = names
        .into_iter()
        .map(|name| ze_driver_extension_properties_t { name: c_text(name), version: make_version(1, 0) });
    // SAFETY: the API requires room for `count` structs.
    unsafe { enumerate(count, out, extensions) }
}

/// Calls through these pointers reach the driver without passing the loader or its layers.
unsafe extern "C" fn zeDriverGetExtensionFunctionAddress(
    _driver: Unused,
    name: *const c_char,
    function: Out<*const c_void>,
) -> ze_result_t {
    if name.is_null() {
        return ZE_RESULT_ERROR_INVALID_NULL_POINTER;
    }
    // SAFETY: the API requires a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let offered: &[EntryPoints] = match CONFIG.counter_events {
        true => &[graph::EXTENSION_FUNCTIONS, ipc::EXTENSION_FUNCTIONS, event::EXTENSION_FUNCTIONS],
        false => &[graph::EXTENSION_FUNCTIONS, ipc::EXTENSION_FUNCTIONS],
    };
    match dispatch::find(offered, &name) {
        Some(address) => answer(function, address),
        None => ZE_RESULT_ERROR_INVALID_ARGUMENT,
    }
}

extern "C" fn zeDriverGetLastErrorDescription(_driver: Unused, description: Out<*const c_char>) -> ze_result_t {
    answer(description, c"".as_ptr())
}

extern "C" fn zeDriverGetDefaultContext(_driver: Unused) -> &'static Token {
    &DEFAULT_CONTEXT
}

extern "C" fn zeContextCreate(_driver: Unused, _desc: Unused, out: Out<Box<Token>>) -> ze_result_t {
    create(out, Token::default())
}

extern "C" fn zeContextCreateEx(
    _driver: Unused,
    _desc: Unused,
    _device_count: u32,
    _devices: Unused,
    out: Out<Box<Token>>,
) -> ze_result_t {
    create(out, Token::default())
}

unsafe extern "C" fn zeContextDestroy(context: *mut Token) -> ze_result_t {
    if std::ptr::eq(context, &DEFAULT_CONTEXT) {
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    }
    // SAFETY: every other context came from `create`.
    destroy((!context.is_null()).then(|| unsafe { Box::from_raw(context) }))
}

extern "C" fn zeContextGetStatus(context: Option<&Token>) -> ze_result_t {
    handle!(context);
    ZE_RESULT_SUCCESS
}
