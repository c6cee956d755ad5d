//! Plain mode: one subscriber among others, under Intel's XPTI framework.

use super::abi::*;
use super::streams::{self, Stream};
use crate::guard::{self, Notice, with_recorder};
use crate::locations::{self, RawLocation};
use crate::{blind_spots, os, ur};
use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

/// The functions of the framework that a subscriber needs.
struct Framework {
    register_stream: unsafe extern "C" fn(*const c_char) -> u8,
    register_callback: unsafe extern "C" fn(u8, u16, Callback) -> i32,
    check_trace_enabled: unsafe extern "C" fn(u8, u16) -> bool,
}

static FRAMEWORK: OnceLock<Framework> = OnceLock::new();
static UR_DEBUG_STREAM: OnceLock<u8> = OnceLock::new();

impl Framework {
    /// The framework is loaded with local scope, so it has to be opened by name.
    fn find() -> Option<&'static Self> {
        if FRAMEWORK.get().is_none() {
            let library =
                os::open_library(std::env::var_os(syclscope_runtime_detection::variable::DISPATCHER)?).ok()?;
            // SAFETY: the types are those of `xpti_trace_framework.h`.
            let found = unsafe {
                Self {
                    register_stream: os::function(library, "xptiRegisterStream")?,
                    register_callback: os::function(library, "xptiRegisterCallback")?,
                    check_trace_enabled: os::function(library, "xptiCheckTraceEnabled")?,
                }
            };
            let _ = FRAMEWORK.set(found);
        }
        FRAMEWORK.get()
    }

    fn stream_id(&self, name: &CStr) -> u8 {
        // SAFETY: the name is a C string.
        unsafe { (self.register_stream)(name.as_ptr()) }
    }

    fn listen(&self, stream_id: u8, trace_types: &[u16], callback: Callback) {
        for &trace_type in trace_types {
            // SAFETY: the callback stays loaded. The framework ignores a repeat.
            unsafe { (self.register_callback)(stream_id, trace_type, callback) };
        }
    }

    /// A listener on `ur.call.debug` takes every event away from `ur.call`, so we follow it there.
    fn follow_ur_to_debug_stream(&self) {
        // SAFETY: the function accepts any stream id and trace type.
        if let Some(&id) = UR_DEBUG_STREAM.get().filter(|&&id| unsafe { (self.check_trace_enabled)(id, 0) }) {
            self.listen(id, Stream::UrCall.trace_types(), on_ur_call);
            ur::set_heard();
        }
    }
}

/// # Safety
/// `stream_name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xptiTraceInit(_major: u32, _minor: u32, _version: *const c_char, stream_name: *const c_char) {
    guard::contain(|| {
        let Some(framework) = Framework::find() else {
            static LOST: Notice = Notice::new();
            return LOST.say(format_args!(
                "not recording: XPTI_FRAMEWORK_DISPATCHER names no XPTI framework; use `syclscope env` to set it"
            ));
        };
        // SAFETY: promised by the caller.
        let Some(name) = (unsafe { stream_name.as_ref().map(|name| CStr::from_ptr(name)) }) else { return };
        let stream = Stream::named(name.to_bytes());
        streams::started(stream, false);
        let id = framework.stream_id(name);
        match stream {
            Stream::Buffer => framework.listen(id, stream.trace_types(), on_memory_object::<false>),
            Stream::Image => framework.listen(id, stream.trace_types(), on_memory_object::<true>),
            Stream::MemAlloc => framework.listen(id, &[ALLOC_BEGIN, ALLOC_END, FREE_BEGIN, FREE_END], on_mem_alloc),
            Stream::UrCall => framework.listen(id, stream.trace_types(), on_ur_call),
            Stream::UrDebug => drop(UR_DEBUG_STREAM.set(id)),
            Stream::Sycl | Stream::Other => {}
        }
        framework.follow_ur_to_debug_stream();
    });
}

/// # Safety
/// `stream_name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xptiTraceFinish(stream_name: *const c_char) {
    // SAFETY: promised by the caller.
    guard::contain(|| streams::finished(Stream::named(unsafe { os::c_bytes(stream_name) })));
}

/// # Safety
/// `event` is null, or the framework's. It keeps a payload's strings for as long as the event.
unsafe fn location_of(event: *const TraceEvent) -> Option<RawLocation> {
    // SAFETY: promised by the caller.
    unsafe { Payload::location(event.as_ref()?.payload) }
}

unsafe extern "C" fn on_ur_call(
    trace_type: u16,
    _: *const TraceEvent,
    _: *const TraceEvent,
    _: u64,
    data: *const c_void,
) {
    // SAFETY: this callback is registered on UR's streams only.
    guard::contain(|| unsafe {
        Some(streams::ur_call(streams::recorder_for(Stream::UrCall as u8, trace_type, data)?, trace_type, data))
    });
}

unsafe extern "C" fn on_memory_object<const IMAGE: bool>(
    trace_type: u16,
    _: *const TraceEvent,
    event: *const TraceEvent,
    _: u64,
    data: *const c_void,
) {
    let stream = if IMAGE { Stream::Image } else { Stream::Buffer };
    // SAFETY: this callback is registered on that stream only, and the event is the framework's.
    guard::contain(|| unsafe {
        let Some(recorder) = streams::recorder_for(stream as u8, trace_type, data) else { return };
        streams::memory_object(recorder, stream, trace_type, data, || {
            location_of(event).map_or(0, |location| location.id(recorder))
        });
    });
}

/// Only the location is taken from this stream. Its data is a struct for buffers and a string for
/// USM, and its end events come for failed calls too; `ur.call` has the facts.
unsafe extern "C" fn on_mem_alloc(
    trace_type: u16,
    _: *const TraceEvent,
    event: *const TraceEvent,
    _: u64,
    _: *const c_void,
) {
    // Another tool may have begun to listen on the debug stream after our last `xptiTraceInit`.
    if let Some(framework) = FRAMEWORK.get().filter(|_| !ur::is_heard()) {
        with_recorder(|recorder| {
            framework.follow_ur_to_debug_stream();
            blind_spots::check_ur_calls(recorder);
        });
    }

    match trace_type {
        // SAFETY: the event is the framework's, and lasts until the matching end.
        ALLOC_BEGIN | FREE_BEGIN => locations::enter(unsafe { location_of(event) }),
        _ => locations::leave(),
    }
}
