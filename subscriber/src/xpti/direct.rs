//! Direct mode: the least that the runtime needs from an XPTI framework.
//!
//! Intel's framework builds and keeps an event for every operation. We hand out the same few
//! objects every time, and keep the source location in the calling thread.

use super::abi::*;
use super::streams::{self, Stream};
use crate::locations::{self, RawLocation};
use crate::ur::{NativeHandle, shortcuts};
use crate::{blind_spots, recorder};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

thread_local! {
    /// The location of the event that was made last, for the notification that follows it.
    static EVENT_LOCATION: Cell<u32> = const { Cell::new(0) };
}

/// The one-time answer that tracing is off. See [`trace_enabled`].
pub mod answer_off {
    use super::*;

    thread_local!(static PENDING: Cell<bool> = const { Cell::new(false) });
    /// Whether [`once`] was ever called. This lets programs with one device per context skip the thread-local look-up.
    static EVER: AtomicBool = AtomicBool::new(false);

    pub fn once() {
        EVER.store(true, Relaxed);
        PENDING.set(true);
    }

    #[inline]
    pub fn is_in_use() -> bool {
        EVER.load(Relaxed)
    }

    #[inline]
    pub fn take() -> bool {
        is_in_use() && PENDING.replace(false)
    }
}

/// Room for a `trace_event_data_t`. The runtime writes into it, and nobody reads it.
static EVENT: [AtomicU64; EVENT_WORDS] = [const { AtomicU64::new(0) }; EVENT_WORDS];

/// An `xpti_tracepoint_t`, in the Itanium C++ ABI.
#[repr(C)]
pub struct Tracepoint {
    /// Two destructors, `payload`, `metadata`, `event`, `uid64`, `instance`, `event_ref`, `payload_ref`.
    methods: &'static [extern "C" fn(&Tracepoint) -> usize; 9],
    has_event: bool,
}

static METHODS: [extern "C" fn(&Tracepoint) -> usize; 9] = [null, null, null, null, null, one, one, event_ref, null];

extern "C" fn null(_: &Tracepoint) -> usize {
    0
}

extern "C" fn one(_: &Tracepoint) -> usize {
    1
}

extern "C" fn event_ref(tracepoint: &Tracepoint) -> usize {
    if tracepoint.has_event { EVENT.as_ptr() as usize } else { 0 }
}

static TRACEPOINT: Tracepoint = Tracepoint { methods: &METHODS, has_event: true };
/// A scope with no event makes the runtime skip its metadata, as it does when tracing is off.
static SCOPE: Tracepoint = Tracepoint { methods: &METHODS, has_event: false };

pub fn event() -> *const TraceEvent {
    EVENT.as_ptr().cast()
}

pub fn tracepoint() -> *const Tracepoint {
    &TRACEPOINT
}

#[inline]
pub fn scope_at(location: Option<RawLocation>) -> *const Tracepoint {
    locations::enter(location);
    ptr::from_ref(&SCOPE)
}

/// Keeps the location's id for the next notification. The id is looked up now, since the strings may be gone by then.
#[inline]
pub fn remember(location: Option<RawLocation>) {
    EVENT_LOCATION.set(location.zip(recorder::get()).map_or(0, |(location, recorder)| location.id(recorder)));
}

/// The answer to `xptiTraceEnabled`. While tracing is on, SYCL asks for the native handle of storage that it has just
/// made or is about to release, which allocates the storage on the context's first device. So if the context has
/// several devices, we answer once that tracing is off. The program then allocates only what it would without tracing.
#[inline]
pub fn trace_enabled() -> bool {
    !answer_off::take()
}

#[inline]
pub fn is_listening(stream: u8, trace_type: u16) -> bool {
    const fn mask(stream: Stream) -> u64 {
        let (types, mut index) = (stream.trace_types(), 0);
        // Type 0 asks about the whole stream. On the `sycl` stream, a yes would switch on costly work in the runtime.
        let mut mask = matches!(stream, Stream::UrCall) as u64;
        while index < types.len() {
            mask |= 1 << types[index];
            index += 1;
        }
        mask
    }
    const MASKS: [u64; 8] = {
        let mut masks = [0; 8];
        masks[Stream::Sycl as usize] = mask(Stream::Sycl);
        masks[Stream::Buffer as usize] = mask(Stream::Buffer);
        masks[Stream::Image as usize] = mask(Stream::Image);
        masks[Stream::UrCall as usize] = mask(Stream::UrCall);
        masks
    };
    // SYCL asks for no native handle when it releases host storage, so clear the one-time answer.
    if stream == Stream::Sycl as u8 {
        answer_off::take();
    }
    trace_type < 64 && MASKS[usize::from(stream) % MASKS.len()] >> trace_type & 1 != 0
}

/// # Safety
/// `data` is what the runtime passed with `trace_type` on `stream`.
#[inline]
pub unsafe fn notify(stream: u8, trace_type: u16, data: *const c_void) {
    // SAFETY: promised by the caller.
    unsafe {
        if stream == Stream::UrCall as u8 {
            let call = &*data.cast::<Call>();
            shortcuts::install_at_first_context(call.function_id, call.function_name as usize);
        }
        let Some(recorder) = streams::recorder_for(stream, trace_type, data) else { return };
        if stream == Stream::UrCall as u8 {
            if streams::ur_call(recorder, trace_type, data) == NativeHandle::Allocates {
                answer_off::once();
            }
        } else if stream == Stream::Buffer as u8 {
            streams::memory_object(recorder, Stream::Buffer, trace_type, data, || EVENT_LOCATION.get());
            // SYCL asks for the native handle next. Prevent that: any pointer that the buffer has is known by now.
            if trace_type == RELEASE && answer_off::is_in_use() {
                answer_off::once();
            }
        } else if stream == Stream::Image as u8 {
            streams::memory_object(recorder, Stream::Image, trace_type, data, || EVENT_LOCATION.get());
        } else if stream == Stream::Sycl as u8 && trace_type == QUEUE_CREATE {
            blind_spots::check_ur_calls(recorder);
        }
    }
}
