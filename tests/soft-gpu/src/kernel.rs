//! Modules and kernels. A launch runs nothing and signals its event.

use std::ffi::{CStr, c_char};

use level_zero_sys::*;

use crate::backing;
use crate::command_list::{CommandList, append_signal};
use crate::config::CONFIG;
use crate::device_properties::{MAX_GROUP_SIZE, SUBGROUP_SIZE};
use crate::driver::Token;
use crate::event::Event;
use crate::ffi::*;
use crate::spirv::{self, Kernel};

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeModuleCreate,
    zeModuleDestroy,
    zeModuleDynamicLink,
    zeModuleGetProperties,
    zeModuleGetKernelNames,
    zeModuleGetNativeBinary,
    zeModuleBuildLogGetString,
    zeModuleBuildLogDestroy,
    zeKernelCreate,
    zeKernelDestroy,
    zeKernelGetName,
    zeKernelGetProperties,
    zeKernelSuggestGroupSize,
    zeKernelSetArgumentValue,
    zeKernelSetCacheConfig,
    zeKernelSetGlobalOffsetExp,
    zeKernelSetGroupSize,
    zeKernelSetIndirectAccess,
    zeCommandListAppendLaunchKernel,
    zeCommandListAppendLaunchCooperativeKernel,
    zeCommandListAppendLaunchKernelWithArguments,
];

struct Module {
    /// The input, which also serves as this device's native binary.
    binary: Vec<u8>,
    kernels: Vec<Kernel>,
}

/// # Safety
/// `desc` is valid, with all that it points to.
unsafe fn module_input(desc: &ze_module_desc_t) -> Vec<u8> {
    let several = [ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC];
    // SAFETY: the caller's promise.
    unsafe {
        let Some(program) = find_extension::<ze_module_program_exp_desc_t>(desc.pNext, &several) else {
            return array(desc.pInputModule, desc.inputSize).to_vec();
        };
        let count = (*program).count as usize;
        let sizes = array((*program).inputSizes, count);
        let inputs = array((*program).pInputModules, count).iter().zip(sizes);
        inputs.flat_map(|(&input, &size)| array(input, size)).copied().collect()
    }
}

unsafe extern "C" fn zeModuleCreate(
    _context: Unused,
    _device: Unused,
    desc: Option<&ze_module_desc_t>,
    out: Out<Box<Module>>,
    build_log: Out<Box<Token>>,
) -> ze_result_t {
    let desc = pointer!(desc);
    // SAFETY: the API requires a valid descriptor.
    let binary = unsafe { module_input(desc) };
    answer_if_asked(build_log, Box::default());
    let kernels = check!(spirv::kernels(&binary).ok_or(ZE_RESULT_ERROR_MODULE_BUILD_FAILURE));
    create(out, Module { binary, kernels })
}

extern "C" fn zeModuleDestroy(module: Option<Box<Module>>) -> ze_result_t {
    destroy(module)
}

extern "C" fn zeModuleDynamicLink(_count: u32, _modules: Unused, log: Out<Box<Token>>) -> ze_result_t {
    answer_if_asked(log, Box::default());
    ZE_RESULT_SUCCESS
}

extern "C" fn zeModuleGetProperties(_module: Unused, out: Option<&mut ze_module_properties_t>) -> ze_result_t {
    describe!(out, ze_module_properties_t {})
}

unsafe extern "C" fn zeModuleGetKernelNames(
    module: Option<&Module>,
    count: Option<&mut u32>,
    out: *mut *const c_char,
) -> ze_result_t {
    let names = handle!(module).kernels.iter().map(|kernel| kernel.name.as_ptr());
    // SAFETY: the API requires room for `count` names.
    unsafe { enumerate(count, out, names) }
}

unsafe extern "C" fn zeModuleGetNativeBinary(
    module: Option<&Module>,
    size: Option<&mut usize>,
    out: *mut u8,
) -> ze_result_t {
    let module = handle!(module);
    // SAFETY: the API requires room for `size` bytes.
    unsafe { answer_bytes(size, out, &module.binary) }
}

unsafe extern "C" fn zeModuleBuildLogGetString(_log: Unused, size: Option<&mut usize>, out: *mut u8) -> ze_result_t {
    // SAFETY: the API requires room for `size` bytes.
    unsafe { answer_bytes(size, out, b"\0") }
}

extern "C" fn zeModuleBuildLogDestroy(log: Option<Box<Token>>) -> ze_result_t {
    destroy(log)
}

unsafe extern "C" fn zeKernelCreate(
    module: Option<&Module>,
    desc: Option<&ze_kernel_desc_t>,
    out: Out<Box<Kernel>>,
) -> ze_result_t {
    let desc = pointer!(desc.filter(|desc| !desc.pKernelName.is_null()));
    // SAFETY: the API requires a C string.
    let name = unsafe { CStr::from_ptr(desc.pKernelName) };
    match handle!(module).kernels.iter().find(|kernel| *kernel.name == *name) {
        Some(kernel) => create(out, kernel.clone()),
        None => ZE_RESULT_ERROR_INVALID_KERNEL_NAME,
    }
}

extern "C" fn zeKernelDestroy(kernel: Option<Box<Kernel>>) -> ze_result_t {
    destroy(kernel)
}

unsafe extern "C" fn zeKernelGetName(kernel: Option<&Kernel>, size: Option<&mut usize>, out: *mut u8) -> ze_result_t {
    let name = handle!(kernel).name.as_bytes_with_nul();
    // SAFETY: the API requires room for `size` bytes.
    unsafe { answer_bytes(size, out, name) }
}

extern "C" fn zeKernelGetProperties(kernel: Option<&Kernel>, out: Option<&mut ze_kernel_properties_t>) -> ze_result_t {
    let arguments = handle!(kernel).arguments;
    describe!(
        out,
        ze_kernel_properties_t {
            numKernelArgs: arguments,
            spillMemSize: CONFIG.spill as u32,
            maxSubgroupSize: SUBGROUP_SIZE,
            maxNumSubgroups: MAX_GROUP_SIZE / SUBGROUP_SIZE,
        }
    )
}

/// A group of one divides every range.
extern "C" fn zeKernelSuggestGroupSize(
    _kernel: Unused,
    _global_x: u32,
    _global_y: u32,
    _global_z: u32,
    x: Out<u32>,
    y: Out<u32>,
    z: Out<u32>,
) -> ze_result_t {
    for size in [x, y, z] {
        pointer!(size).write(1);
    }
    ZE_RESULT_SUCCESS
}

/// Accepts a setting, which cannot matter to a kernel that never runs.
extern "C" fn accept(kernel: Option<&Kernel>) -> ze_result_t {
    handle!(kernel);
    ZE_RESULT_SUCCESS
}

use {
    accept as zeKernelSetArgumentValue, accept as zeKernelSetCacheConfig, accept as zeKernelSetGlobalOffsetExp,
    accept as zeKernelSetGroupSize, accept as zeKernelSetIndirectAccess,
    zeCommandListAppendLaunchKernel as zeCommandListAppendLaunchCooperativeKernel,
};

extern "C" fn zeCommandListAppendLaunchKernel(
    list: Option<&CommandList>,
    kernel: Option<&Kernel>,
    _groups: Unused,
    done: Option<&Event>,
) -> ze_result_t {
    handle!(kernel);
    check!(backing::prepare_launch());
    append_signal(list, done)
}

extern "C" fn zeCommandListAppendLaunchKernelWithArguments(
    list: Option<&CommandList>,
    kernel: Option<&Kernel>,
    _groups: ze_group_count_t,
    _group_size: ze_group_size_t,
    _arguments: Unused,
    _next: Unused,
    done: Option<&Event>,
) -> ze_result_t {
    handle!(kernel);
    check!(backing::prepare_launch());
    append_signal(list, done)
}
