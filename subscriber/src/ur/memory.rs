//! The UR calls that make and free memory, which are the same in every release.

use super::abi::{self, Argument, Call, ImageDescription, ImageFormat, Pointer, UsmDescription};
use crate::locations::origin;
use crate::recorder::Recorder;
use crate::{blind_spots, level_zero, sampling, uses};
use syclscope_proto::event::*;
use syclscope_proto::v1::MemoryKind;

/// What would happen if SYCL now asked for the native handle of the storage that a call has made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NativeHandle {
    Harmless,
    /// The storage would be allocated on a device where the program may never use it.
    Allocates,
}

#[inline(always)]
pub fn began(recorder: &Recorder, call: Call) {
    match call {
        Call::DeviceAlloc(_) | Call::SharedAlloc(_) | Call::HostAlloc(_) => sampling::start_timing(),
        Call::UsmFree(call) => free(recorder, call.address.get()),
        Call::MemRelease(call) => {
            recorder.record(StorageRelease { origin: origin(recorder), handle: call.handle.get() })
        }
        Call::BindlessFree(call) => {
            recorder.record(StorageRelease { origin: origin(recorder), handle: call.handle.get() })
        }
        // By now the adapters have started Level Zero, if they are going to.
        Call::ContextCreate(_) | Call::ContextAdopt(_) => {
            level_zero::tracer::start_unless_hooked(recorder);
            super::note_native_context(0);
        }
        _ => {}
    }
}

/// Whether the call allocates. Its own record then holds the result, so a failure needs no second record.
pub fn is_allocation(call: Call) -> bool {
    use Call::*;
    matches!(
        call,
        DeviceAlloc(_)
            | SharedAlloc(_)
            | HostAlloc(_)
            | PitchedAlloc(_)
            | BufferCreate(_)
            | ImageCreate(_)
            | BindlessAlloc(_)
    )
}

#[inline(always)]
fn free(recorder: &Recorder, address: u64) {
    let is_after_work = super::waits::is_acting_on_poll(recorder).into();
    recorder.record(Free { origin: origin(recorder), address, is_after_work, ..Free::default() });
    sampling::start_timing();
}

#[inline(always)]
pub fn ended(recorder: &Recorder, call: Call, result: u32) -> NativeHandle {
    let returned = Returned { recorder, result };
    macro_rules! usm {
        ($call:ident, $kind:ident, $device:expr, $bytes:expr) => {{
            let asked = Alloc {
                kind: MemoryKind::$kind as u64,
                context: $call.context.get(),
                device: $device,
                bytes: $bytes,
                pool: $call.pool.get(),
                ..Alloc::default()
            };
            returned.alloc(asked, &$call.description, &$call.address)
        }};
    }
    match call {
        Call::DeviceAlloc(call) => usm!(call, Device, call.device.get(), call.size.get()),
        Call::SharedAlloc(call) => usm!(call, Shared, call.device.get(), call.size.get()),
        Call::HostAlloc(call) => usm!(call, Host, 0, call.size.get()),
        Call::PitchedAlloc(call) => usm!(
            call,
            Device,
            call.device.get(),
            call.width.get().max(returned.output(&call.pitch)).saturating_mul(call.height.get())
        ),
        Call::UsmFree(call) => match sampling::nanos() {
            _ if result != 0 => recorder.record(FreeFailed {
                origin: origin(recorder),
                address: call.address.get(),
                result: result.into(),
            }),
            0 => {}
            nanos => recorder.record(FreeCost { nanos }),
        },
        Call::BufferCreate(call) => {
            let (context, bytes) = (call.context.get(), call.size.get());
            returned.storage(
                StorageCreate { kind: MemoryKind::Buffer as u64, context, bytes, ..StorageCreate::default() },
                &call.handle,
            );
            if let Some(host) = call.properties.read().map(|given| given.host).filter(|&host| host != 0 && result == 0)
            {
                let table = AddressTable { destination: returned.output(&call.handle), is_handle: 1 };
                uses::uploads::scan(recorder, table, host, bytes);
            }
            if result == 0 && recorder.has_several_devices(context) {
                return NativeHandle::Allocates;
            }
        }
        Call::ImageCreate(call) => {
            returned.storage(image(call.context.get(), 0, &call.format, &call.description), &call.handle)
        }
        Call::BindlessAlloc(call) => returned
            .storage(image(call.context.get(), call.device.get(), &call.format, &call.description), &call.handle),
        _ if result != 0 => {}
        Call::MemRetain(call) => recorder.record(StorageRetain { handle: call.handle.get() }),
        Call::MemGetNativeHandle(call) => {
            recorder.record(StorageNative { handle: call.handle.get(), pointer: returned.output(&call.native) })
        }
        Call::ContextCreate(call) => returned.context(&call.context, call.devices.items(call.count.get() as usize)),
        Call::ContextAdopt(call) => returned.context(&call.context, call.devices.items(call.count.get() as usize)),
        // Take the name from the runtime's own query, since 2026.2 exports no UR function that we could call.
        Call::DeviceGetInfo(call) if call.property.get() == abi::DEVICE_NAME => {
            name_device(recorder, call.device.get(), call.value.items(call.size.get()));
        }
        _ => {}
    }
    NativeHandle::Harmless
}

fn image(
    context: u64,
    device: u64,
    format: &Argument<Pointer<ImageFormat>>,
    description: &Argument<Pointer<ImageDescription>>,
) -> StorageCreate {
    let pixel_bytes = format.read().map_or(0, ImageFormat::pixel_bytes);
    let bytes = description.read().map_or(0, |image| image.pixels().saturating_mul(pixel_bytes));
    StorageCreate { kind: MemoryKind::Image as u64, context, device, bytes, pixel_bytes, ..StorageCreate::default() }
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

    #[inline(always)]
    fn alloc(&self, asked: Alloc, description: &Argument<Pointer<UsmDescription>>, address: &Argument<Pointer<u64>>) {
        self.recorder.record(Alloc {
            nanos: sampling::nanos(),
            origin: origin(self.recorder),
            address: self.output(address),
            alignment: description.read().map_or(0, |description| description.alignment.into()),
            result: self.result.into(),
            role: role::USM,
            ..asked
        });
    }

    fn storage(&self, asked: StorageCreate, handle: &Argument<Pointer<u64>>) {
        self.recorder.record(StorageCreate {
            origin: origin(self.recorder),
            handle: self.output(handle),
            result: self.result.into(),
            ..asked
        });
    }

    fn context(&self, context: &Argument<Pointer<u64>>, devices: &[u64]) {
        super::set_heard();
        blind_spots::check_release(self.recorder);
        self.recorder.add_context(self.output(context), devices);
    }
}

#[cold]
fn name_device(recorder: &Recorder, device: u64, value: &[u8]) {
    if let Ok(name) = std::ffi::CStr::from_bytes_until_nul(value)
        && !recorder.has_stated::<DeviceName>(device)
    {
        recorder.state(DeviceName { device }, name.to_bytes());
    }
}
