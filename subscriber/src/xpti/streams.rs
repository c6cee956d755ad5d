//! Turns the notifications of XPTI's streams into records.

use super::abi::*;
use super::neighbours;
use crate::recorder::{self, Recorder};
use crate::ur::{NativeHandle, UrCall};
use crate::{blind_spots, definitions, identity, os};
use std::ffi::c_void;
use syclscope_proto::event::{Accessor, Associate, BufferConstruct, Destruct, Dissociate, ImageConstruct, Origin};
use syclscope_runtime_detection::variable::{LAYERS, TRACING_LAYER};

/// The streams that we know. In direct mode the numbers are their ids.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Stream {
    Other = 1,
    Sycl,
    Buffer,
    Image,
    MemAlloc,
    UrCall,
    UrDebug,
}

impl Stream {
    #[inline]
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"sycl" => Self::Sycl,
            b"sycl.experimental.buffer" => Self::Buffer,
            b"sycl.experimental.image" => Self::Image,
            b"sycl.experimental.mem_alloc" => Self::MemAlloc,
            b"ur.call" => Self::UrCall,
            b"ur.call.debug" => Self::UrDebug,
            _ => Self::Other,
        }
    }

    /// The trace types that we listen to.
    pub const fn trace_types(self) -> &'static [u16] {
        match self {
            // Queue creation is not recorded, but listening makes 2026.2 ask UR for the device's name, which we record.
            // Only direct mode listens, since Intel's framework would then build an event for every command.
            Self::Sycl => &[QUEUE_CREATE],
            Self::Buffer => &[CONSTRUCT, DESTRUCT, ASSOCIATE, RELEASE, ACCESSOR],
            Self::Image => &[CONSTRUCT, DESTRUCT, ACCESSOR],
            Self::UrCall => &[CALL_BEGIN, CALL_END],
            Self::MemAlloc | Self::UrDebug | Self::Other => &[],
        }
    }
}

pub fn started(stream: Stream, direct: bool) {
    if stream != Stream::Other {
        enable_ur_tracing();
        recorder::start(direct);
        recorder::expect_teardown();
        recorder::get().inspect(|recorder| neighbours::note_losses(recorder));
    }
    if stream == Stream::Sycl {
        blind_spots::stop_if_releases_are_mixed();
    }
}

/// The recorder for a notification. In a forked child, the first notification that makes memory, a handle, a buffer or
/// an image starts the recording.
///
/// # Safety
/// `data` is what the runtime passed with `trace_type` on `stream`.
#[inline(always)]
pub unsafe fn recorder_for(stream: u8, trace_type: u16, data: *const c_void) -> Option<&'static Recorder> {
    #[cold]
    #[inline(never)]
    unsafe fn in_child(stream: u8, trace_type: u16, data: *const c_void) -> Option<&'static Recorder> {
        recorder::start_in_child(|| match trace_type {
            // SAFETY: as in `ur_call`.
            CALL_BEGIN if stream == Stream::UrCall as u8 => unsafe {
                let call = &*data.cast::<Call>();
                UrCall::new(call.function_id, call.arguments).takes_something()
            },
            _ => trace_type == CONSTRUCT,
        })
    }
    // SAFETY: promised by the caller.
    recorder::get().or_else(|| unsafe { in_child(stream, trace_type, data) })
}

pub fn finished(stream: Stream) {
    if let (Stream::Sycl, Some(recorder)) = (stream, recorder::get()) {
        recorder.note_teardown();
    }
}

/// Adds the tracing layer to `UR_ENABLE_LAYERS`. The first stream starts just before UR reads that variable.
///
/// The 2025 releases split it at `;`, and with a `,` switch no layer on. Later ones split it at `,`,
/// and hang on a `;`. `run` and `env` cannot know which the program has, so it is mended here.
fn enable_ur_tracing() {
    let listed = std::env::var(LAYERS).unwrap_or_default();
    let mut layers: Vec<_> = listed.split([',', ';']).filter(|layer| !layer.is_empty()).collect();
    if !layers.contains(&TRACING_LAYER) {
        layers.push(TRACING_LAYER);
    }
    let wanted = layers.join(if identity::version().starts_with("2025.") { ";" } else { "," });
    if wanted != listed {
        os::set_variable(LAYERS, wanted.as_ref());
    }
}

/// Records a call on `ur.call`, and tells whether asking for its native handle would allocate.
///
/// # Safety
/// `data` is what the runtime passed with `trace_type`.
#[inline(never)]
pub unsafe fn ur_call(recorder: &Recorder, trace_type: u16, data: *const c_void) -> NativeHandle {
    // SAFETY: this stream carries a `function_with_args_t` whose arguments fit its function id,
    // and which has a result at the end of the call.
    unsafe {
        let notified = &*data.cast::<Call>();
        let call = UrCall::new(notified.function_id, notified.arguments);
        match trace_type {
            CALL_BEGIN => call.began(recorder),
            CALL_END => return call.ended(recorder, *notified.result),
            _ => {}
        }
    }
    NativeHandle::Harmless
}

/// Records a notification of the buffer or the image stream.
///
/// # Safety
/// `data` is what the runtime passed with `trace_type` on `stream`.
#[inline(never)]
pub unsafe fn memory_object(
    recorder: &Recorder,
    stream: Stream,
    trace_type: u16,
    data: *const c_void,
    location: impl FnOnce() -> u32,
) {
    // SAFETY: each arm reads the struct that its stream and trace type carry.
    unsafe {
        match (stream, trace_type) {
            (Stream::Buffer, CONSTRUCT) => {
                let buffer = &*data.cast::<BufferData>();
                recorder.record(BufferConstruct {
                    origin: definitions::origin(recorder, location()),
                    object: buffer.object,
                    host_pointer: buffer.host_pointer,
                    element_type: definitions::text(recorder, os::c_bytes(buffer.element_type)).into(),
                    element_size: buffer.element_size.into(),
                    dimensions: buffer.dimensions.into(),
                    range0: buffer.range[0],
                    range1: buffer.range[1],
                    range2: buffer.range[2],
                });
            }
            (Stream::Image, CONSTRUCT) => {
                let image = &*data.cast::<ImageData>();
                recorder.record(ImageConstruct {
                    origin: definitions::origin(recorder, location()),
                    object: image.object,
                    host_pointer: image.host_pointer,
                    format: image.format.into(),
                    dimensions: image.dimensions.into(),
                    range0: image.range[0],
                    range1: image.range[1],
                    range2: image.range[2],
                });
            }
            (Stream::Buffer, DESTRUCT) => recorder.record(Destruct { object: (*data.cast::<BufferData>()).object }),
            (Stream::Image, DESTRUCT) => recorder.record(Destruct { object: (*data.cast::<ImageData>()).object }),
            (_, ASSOCIATE) => {
                let AssociationData { object, handle } = *data.cast();
                recorder.record(Associate { object, handle });
            }
            (_, RELEASE) => {
                let AssociationData { object, handle } = *data.cast();
                recorder.record(Dissociate { object, handle });
            }
            (Stream::Buffer, ACCESSOR) => {
                let AccessorData { object, target, mode, .. } = *data.cast();
                recorder.record_use(accessor(location(), object, target, mode));
            }
            (Stream::Image, ACCESSOR) => {
                let ImageAccessorData { object, target, mode, .. } = *data.cast();
                let target = if target.get() == Some(IMAGE_DEVICE_TARGET) { DEVICE_TARGET } else { HOST_TARGET };
                // Only a sampled image has no mode, and it can only be read.
                recorder.record_use(accessor(location(), object, target, mode.get().unwrap_or(READ_MODE)));
            }
            _ => {}
        }
    }
}

/// An accessor's record has no stack, since every submission makes accessors and stacks would cost too much.
fn accessor(location: u32, object: u64, target: u32, mode: u32) -> Accessor {
    Accessor { origin: Origin { location, stack: 0 }.into(), object, target: target.into(), mode: mode.into() }
}
