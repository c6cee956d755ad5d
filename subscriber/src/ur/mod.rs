//! Turns the Unified Runtime's calls into records.
//!
//! What gives memory up is recorded before the call, and what takes it after. So an address that
//! another thread is handed at once is never seen allocated twice.

mod abi;

use crate::recorder::Recorder;
use crate::xpti::origin;
use abi::{Argument, Call, Pointer, UsmDescription};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use syclscope_proto::event::*;
use syclscope_proto::v1::MemoryKind;

/// What it would do if SYCL now asked for the native handle of what a call has made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NativeHandle {
    Harmless,
    /// It would be allocated on a device that the program may never use it on.
    Allocates,
}

static HEARD: AtomicBool = AtomicBool::new(false);
static CONTEXTS_WITH_SEVERAL_DEVICES: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Whether UR's calls reach us.
pub fn is_heard() -> bool {
    HEARD.load(Relaxed)
}

pub fn set_heard() {
    HEARD.store(true, Relaxed);
}

/// # Safety
/// `arguments` is the parameter struct of the function `id`, which is about to be called.
#[inline(always)]
pub unsafe fn began(recorder: &Recorder, id: u32, arguments: *const c_void) {
    // SAFETY: promised by the caller.
    match unsafe { Call::new(id, arguments) } {
        Call::UsmFree(call) => recorder.record(Free { origin: origin(recorder), address: call.address.get() }),
        Call::MemRelease(call) => {
            recorder.record(StorageRelease { origin: origin(recorder), handle: call.handle.get() })
        }
        _ => {}
    }
}

/// # Safety
/// `arguments` is the parameter struct of the function `id`, which has just returned `result`.
#[inline(always)]
pub unsafe fn ended(recorder: &Recorder, id: u32, arguments: *const c_void, result: u32) -> NativeHandle {
    let returned = Returned { recorder, result };
    // SAFETY: promised by the caller.
    match unsafe { Call::new(id, arguments) } {
        Call::DeviceAlloc(call) => returned.alloc(
            MemoryKind::Device,
            call.context.get(),
            call.device.get(),
            &call.description,
            call.size.get(),
            &call.address,
        ),
        Call::SharedAlloc(call) => returned.alloc(
            MemoryKind::Shared,
            call.context.get(),
            call.device.get(),
            &call.description,
            call.size.get(),
            &call.address,
        ),
        Call::HostAlloc(call) => {
            returned.alloc(MemoryKind::Host, call.context.get(), 0, &call.description, call.size.get(), &call.address)
        }
        Call::UsmFree(call) if result != 0 => {
            recorder.record(FreeFailed {
                origin: origin(recorder),
                address: call.address.get(),
                result: result.into(),
            });
        }
        Call::BufferCreate(call) => {
            returned.storage(MemoryKind::Buffer, call.context.get(), call.size.get(), &call.handle);
            if result == 0 && contexts_with_several_devices().contains(&call.context.get()) {
                return NativeHandle::Allocates;
            }
        }
        Call::ImageCreate(call) => {
            let bytes =
                call.description.read().zip(call.format.read()).map_or(0, |(image, format)| image.bytes(format));
            returned.storage(MemoryKind::Image, call.context.get(), bytes, &call.handle);
        }
        _ if result != 0 => {}
        Call::MemRetain(call) => recorder.record(StorageRetain { handle: call.handle.get() }),
        Call::MemGetNativeHandle(call) => {
            recorder.record(StorageNative { handle: call.handle.get(), pointer: returned.output(&call.native) })
        }
        Call::ContextCreate(call) => returned.context(&call.context, call.devices.items(call.count.get() as usize)),
        Call::ContextAdopt(call) => returned.context(&call.context, call.devices.items(call.count.get() as usize)),
        // Overheard, since 2026.2 exports no UR function that we could ask.
        Call::DeviceGetInfo(call) if call.property.get() == abi::DEVICE_NAME => {
            name_device(recorder, call.device.get(), call.value.items(call.size.get()));
        }
        _ => {}
    }
    NativeHandle::Harmless
}

/// A call that has returned.
struct Returned<'a> {
    recorder: &'a Recorder,
    result: u32,
}

impl Returned<'_> {
    #[inline]
    fn output(&self, output: &Argument<Pointer<u64>>) -> u64 {
        if self.result == 0 { output.read().unwrap_or(0) } else { 0 }
    }

    #[inline(never)]
    fn alloc(
        &self,
        kind: MemoryKind,
        context: u64,
        device: u64,
        description: &Argument<Pointer<UsmDescription>>,
        bytes: u64,
        address: &Argument<Pointer<u64>>,
    ) {
        self.recorder.record(Alloc {
            origin: origin(self.recorder),
            address: self.output(address),
            bytes,
            kind: kind as u64,
            context,
            device,
            alignment: description.read().map_or(0, |description| description.alignment.into()),
            result: self.result.into(),
        });
    }

    fn storage(&self, kind: MemoryKind, context: u64, bytes: u64, handle: &Argument<Pointer<u64>>) {
        let (origin, handle) = (origin(self.recorder), self.output(handle));
        self.recorder.record(StorageCreate {
            origin,
            handle,
            bytes,
            kind: kind as u64,
            context,
            result: self.result.into(),
        });
    }

    fn context(&self, context: &Argument<Pointer<u64>>, devices: &[u64]) {
        set_heard();
        let context = self.output(context);
        for (index, &device) in (0..).zip(devices) {
            self.recorder.record(ContextDevice { context, device, index, count: devices.len() as u64 });
        }
        let mut several = contexts_with_several_devices();
        several.retain(|&reused| reused != context);
        several.extend((devices.len() > 1).then_some(context));
    }
}

fn contexts_with_several_devices() -> MutexGuard<'static, Vec<u64>> {
    CONTEXTS_WITH_SEVERAL_DEVICES.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cold]
fn name_device(recorder: &Recorder, device: u64, value: &[u8]) {
    static NAMED: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    let Ok(name) = std::ffi::CStr::from_bytes_until_nul(value) else { return };
    let mut named = NAMED.lock().unwrap_or_else(PoisonError::into_inner);
    if !named.contains(&device) && recorder.record_with(DeviceName { device }, name.to_bytes()) {
        named.push(device);
    }
}

#[cfg(test)]
pub fn conditions(release: &str) -> Vec<String> {
    [abi::conditions(), abi::call_conditions(release)].concat()
}
