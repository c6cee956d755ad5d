//! The few calls of Level Zero that the self-test makes, through the loader that a program would get.

use anyhow::{Result, anyhow, ensure};
use level_zero_sys::*;
use libloading::Library;
use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::null_mut;

/// Finds a function by name, calls it, and turns a failure into an error that names it.
macro_rules! call {
    ($level_zero:expr, $name:ident as $type:ty, $($argument:expr),*) => {
        $level_zero.function::<$type>(stringify!($name)).and_then(|it| check(stringify!($name), it($($argument),*)))
    };
}

#[derive(Clone, Copy)]
pub struct LevelZero(&'static Library);

/// The GPUs of one driver, and the memory that has been allocated for them.
pub struct Context {
    level_zero: LevelZero,
    handle: Handle,
    pub driver_version: u32,
    pub gpus: Vec<Gpu>,
    memory: RefCell<Vec<*mut c_void>>,
}

pub struct Gpu {
    handle: Handle,
    /// Runs each command before it returns.
    list: Handle,
    pub name: String,
    pub uuid: [u8; 16],
}

impl LevelZero {
    pub fn open() -> Result<Self> {
        // SAFETY: the loader's initialisers have no preconditions.
        let loader = unsafe { Library::new("libze_loader.so.1") }.map_err(|error| {
            anyhow!("there is no Level Zero loader ({error}); install it, or put its directory on LD_LIBRARY_PATH")
        })?;
        // Drivers leave threads and exit handlers behind, so the loader is never unloaded.
        let level_zero = Self(Box::leak(Box::new(loader)));
        // SAFETY: `zeInit` may be called at any time.
        let result = unsafe { level_zero.function::<InitFn>("zeInit")?(ZE_INIT_FLAG_GPU_ONLY) };
        ensure!(
            result == ZE_RESULT_SUCCESS,
            "Level Zero finds no GPU (zeInit gave {}); install Intel's GPU driver, and check that you may open \
             /dev/dri/renderD*",
            name_of(result)
        );
        Ok(level_zero)
    }

    /// # Safety
    /// `F` is the function's type.
    unsafe fn function<F: Copy>(self, name: &str) -> Result<F> {
        // SAFETY: promised by the caller. The library is never unloaded.
        let function = unsafe { self.0.get::<F>(name.as_bytes()) };
        function
            .map(|function| *function)
            .map_err(|_| anyhow!("the Level Zero loader lacks {name}; install a newer one"))
    }

    pub fn contexts(self) -> Result<Vec<Context>> {
        // SAFETY: `enumerate` passes a count, and null or room for that many handles.
        let drivers = enumerate(|count, handles| unsafe { call!(self, zeDriverGet as DriverGetFn, count, handles) })?;
        drivers.into_iter().map(|driver| self.context_of(driver)).collect()
    }

    fn context_of(self, driver: Handle) -> Result<Context> {
        let desc = ze_context_desc_t { stype: ZE_STRUCTURE_TYPE_CONTEXT_DESC, ..Default::default() };
        let mut about = ze_driver_properties_t { stype: ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES, ..Default::default() };
        let mut handle = null_mut();
        // SAFETY: the driver came from the loader, the structs are tagged with their types, and the outputs are ours.
        let devices = unsafe {
            call!(self, zeDriverGetProperties as DriverGetPropertiesFn, driver, &mut about)?;
            call!(self, zeContextCreate as ContextCreateFn, driver, &desc, &mut handle)?;
            enumerate(|count, handles| call!(self, zeDeviceGet as DeviceGetFn, driver, count, handles))?
        };
        let gpus = devices.into_iter().filter_map(|device| self.gpu(handle, device).transpose());
        let (gpus, driver_version) = (gpus.collect::<Result<_>>()?, about.driverVersion);
        Ok(Context { level_zero: self, handle, driver_version, gpus, memory: RefCell::default() })
    }

    /// `None` for another kind of device.
    fn gpu(self, context: Handle, handle: Handle) -> Result<Option<Gpu>> {
        let mut about = ze_device_properties_t { stype: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..Default::default() };
        // SAFETY: the device came from the driver, and the struct is tagged with its type.
        unsafe { call!(self, zeDeviceGetProperties as DeviceGetPropertiesFn, handle, &mut about) }?;
        if about.r#type != ZE_DEVICE_TYPE_GPU {
            return Ok(None);
        }
        let (stype, mode) = (ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
        let (desc, mut list) = (ze_command_queue_desc_t { stype, mode, ..Default::default() }, null_mut());
        // SAFETY: the context is of the device's driver, the struct is tagged with its type, and the output is ours.
        unsafe {
            call!(self, zeCommandListCreateImmediate as CommandListCreateImmediateFn, context, handle, &desc, &mut list)
        }?;
        let name = Vec::from_iter(about.name.iter().map(|&character| character as u8).take_while(|&byte| byte != 0));
        Ok(Some(Gpu { handle, list, name: String::from_utf8_lossy(&name).trim().into(), uuid: about.uuid.id }))
    }
}

const DEVICE_DESC: ze_device_mem_alloc_desc_t = ze_device_mem_alloc_desc_t {
    stype: ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
    pNext: null_mut(),
    flags: 0,
    ordinal: 0,
};
const HOST_DESC: ze_host_mem_alloc_desc_t =
    ze_host_mem_alloc_desc_t { stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, pNext: null_mut(), flags: 0 };

impl Context {
    /// Allocates and writes, since Battlemage and later back memory only at its first use. `gpu` is one of `gpus`.
    pub fn fill_device_memory(&self, gpu: &Gpu, bytes: u64) -> Result<()> {
        let (ze, context, bytes, pattern) = (self.level_zero, self.handle, bytes as usize, 0x5a5a_5a5a_u32);
        // SAFETY: the handles are live, and `keep` gives room for the pointer.
        let memory = self.keep(|out| unsafe {
            call!(ze, zeMemAllocDevice as MemAllocDeviceFn, context, &DEVICE_DESC, bytes, 0, gpu.handle, out)
        })?;
        let (pattern, width, no_event) = ((&raw const pattern).cast(), size_of_val(&pattern), null_mut());
        // SAFETY: the range is the new allocation, and the list has read the pattern by the time that it returns.
        unsafe {
            call!(
                ze,
                zeCommandListAppendMemoryFill as CommandListAppendMemoryFillFn,
                gpu.list,
                memory,
                pattern,
                width,
                bytes,
                no_event,
                0,
                null_mut()
            )
        }
    }

    pub fn allocate_shared(&self, gpu: &Gpu, bytes: u64) -> Result<()> {
        let (ze, context, bytes, device) = (self.level_zero, self.handle, bytes as usize, gpu.handle);
        // SAFETY: the handles are live, and `keep` gives room for the pointer.
        self.keep(|out| unsafe {
            call!(ze, zeMemAllocShared as MemAllocSharedFn, context, &DEVICE_DESC, &HOST_DESC, bytes, 0, device, out)
        })
        .map(drop)
    }

    pub fn allocate_host(&self, bytes: u64) -> Result<()> {
        let (ze, context, bytes) = (self.level_zero, self.handle, bytes as usize);
        // SAFETY: the context is live, and `keep` gives room for the pointer.
        self.keep(|out| unsafe { call!(ze, zeMemAllocHost as MemAllocHostFn, context, &HOST_DESC, bytes, 0, out) })
            .map(drop)
    }

    fn keep(&self, allocate: impl FnOnce(*mut *mut c_void) -> Result<()>) -> Result<*mut c_void> {
        let mut pointer = null_mut();
        allocate(&mut pointer)?;
        self.memory.borrow_mut().push(pointer);
        Ok(pointer)
    }

    pub fn destroy(self) -> Result<()> {
        let ze = self.level_zero;
        // SAFETY: each handle and pointer is ours, and is released once. No work is in flight.
        unsafe {
            for gpu in self.gpus {
                call!(ze, zeCommandListDestroy as CommandListDestroyFn, gpu.list)?;
            }
            for pointer in self.memory.take() {
                call!(ze, zeMemFree as MemFreeFn, self.handle, pointer)?;
            }
            call!(ze, zeContextDestroy as ContextDestroyFn, self.handle)
        }
    }
}

fn check(function: &str, result: ze_result_t) -> Result<()> {
    let remedy = match result {
        ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY => "the test needs about 200 MiB free on each GPU",
        _ => "check that other Level Zero programs run here",
    };
    ensure!(result == ZE_RESULT_SUCCESS, "{function} gave {}; {remedy}", name_of(result));
    Ok(())
}

pub fn name_of(result: ze_result_t) -> String {
    result_name(result).map_or_else(|| format!("{result:#x}"), String::from)
}

/// Level Zero lists handles in two calls: one for the count, one for the handles.
fn enumerate(list: impl Fn(*mut u32, *mut Handle) -> Result<()>) -> Result<Vec<Handle>> {
    let mut count = 0;
    list(&mut count, null_mut())?;
    let mut handles = vec![null_mut(); count as usize];
    if count > 0 {
        list(&mut count, handles.as_mut_ptr())?;
    }
    handles.truncate(count as usize);
    Ok(handles)
}
