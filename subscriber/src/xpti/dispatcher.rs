//! The functions that a runtime looks up in `XPTI_FRAMEWORK_DISPATCHER`. If one is missing, the runtime silently
//! unloads us. Each function either answers from [`direct`] or passes the call to Intel's framework.

use super::abi::*;
use super::direct::{self, Tracepoint};
use super::handover::{self, Decision};
use super::neighbours;
use super::streams::{self, Stream};
use crate::guard;
use crate::locations::{self, RawLocation};
use crate::os::{self, c_bytes};
use std::ffi::{c_char, c_void};
use std::ptr::null;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

type Text = *const c_char;
type Opaque = *const c_void;

/// Whether `MODE` is `StandIn`, in a form that the fast path reads with one load.
static STANDING_IN: AtomicBool = AtomicBool::new(false);
static MODE: OnceLock<Mode> = OnceLock::new();

enum Mode {
    StandIn,
    HandOver(Box<Framework>),
    Off,
}

#[cold]
fn mode() -> &'static Mode {
    if let Some(mode) = MODE.get() {
        return mode;
    }
    // Decide outside the `OnceLock`, since deciding may load a library. Racing threads reach the same decision.
    let (mode, line) = match guard::contain(handover::decide) {
        Some(Decision::StandIn) => (Mode::StandIn, None),
        Some(Decision::HandOver(library, line)) => (Mode::HandOver(Box::new(Framework::of(library))), line),
        Some(Decision::StayOff(line)) => (Mode::Off, line),
        None => (Mode::Off, None),
    };
    MODE.get_or_init(|| {
        STANDING_IN.store(matches!(mode, Mode::StandIn), Relaxed);
        line.inspect(|line| guard::say(format_args!("{line}")));
        mode
    })
}

/// Each entry is `name(arguments) -> type = answer when tracing is off => answer in direct mode`. Without the last
/// part, direct mode gives the first answer too.
macro_rules! dispatcher {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $idle:expr $(=> $stand_in:expr)?;)*) => {
        #[allow(non_snake_case)]
        struct Framework {
            force_trace_enabled: Option<extern "C" fn(bool)>,
            $($name: Option<unsafe extern "C" fn($($type),*) -> $result>,)*
        }

        impl Framework {
            fn of(library: &'static libloading::os::unix::Library) -> Self {
                // SAFETY: the types are those of `xpti_trace_framework.h`.
                unsafe {
                    Self {
                        force_trace_enabled: os::function(library, "xptiForceSetTraceEnabled"),
                        $($name: os::function(library, stringify!($name)),)*
                    }
                }
            }
        }

        $(
            /// # Safety
            /// As `xpti_trace_framework.h` says.
            #[unsafe(no_mangle)]
            #[allow(unused_unsafe, clippy::unused_unit)]
            pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                // This is a separate function, so that the fast path needs no stack frame.
                #[cold]
                #[inline(never)]
                unsafe extern "C" fn by_mode($($argument: $type),*) -> $result {
                    // SAFETY: the arguments go on as they came, to a function of the same contract.
                    unsafe {
                        match mode() {
                            Mode::StandIn => $name($($argument),*),
                            Mode::HandOver(framework) => framework.$name.map_or($idle, |real| real($($argument),*)),
                            Mode::Off => $idle,
                        }
                    }
                }
                // SAFETY: the runtime passes what the header says, and each answer relies on no more.
                unsafe {
                    if !STANDING_IN.load(Relaxed) {
                        return by_mode($($argument),*);
                    }
                    None$(.or_else(|| guard::contain(|| $stand_in)))?.unwrap_or($idle)
                }
            }
        )*
    };
}

/// Tools may call this before the runtime is loaded, when it is too early to choose a mode. So while we are recording,
/// the call is ignored and does not reach `mode`.
#[unsafe(no_mangle)]
pub extern "C" fn xptiForceSetTraceEnabled(enabled: bool) {
    if guard::contain(|| neighbours::may_switch_tracing(enabled)) == Some(true)
        && let Mode::HandOver(framework) = mode()
    {
        framework.force_trace_enabled.inspect(|real| real(enabled));
    }
}

dispatcher! {
    xptiInitialize(stream: Text, major: u32, minor: u32, version: Text) -> i32 = SUCCESS
        => { streams::started(Stream::named(c_bytes(stream)), true); SUCCESS };
    xptiFinalize(stream: Text) -> () = () => streams::finished(Stream::named(c_bytes(stream)));
    xptiRegisterStream(name: Text) -> u8 = Stream::Other as u8 => Stream::named(c_bytes(name)) as u8;
    xptiTraceEnabled() -> bool = false => direct::trace_enabled();
    xptiCheckTraceEnabled(stream: u8, trace_type: u16) -> bool = false => direct::is_listening(stream, trace_type);
    xptiNotifySubscribers(stream: u8, trace_type: u16, parent: Opaque, event: Opaque, instance: u64, data: Opaque) -> i32 = SUCCESS
        => { direct::notify(stream, trace_type, data); SUCCESS };

    // 2026.2 announces locations with these.
    xptiCreateTracepoint(function: Text, file: Text, line: u32, column: u32, code: Opaque) -> *const Tracepoint = direct::tracepoint()
        => { direct::remember(RawLocation::new(function, file, line)); direct::tracepoint() };
    xptiRegisterTracepointScope(function: Text, file: Text, line: u32, column: u32, code: Opaque) -> *const Tracepoint = null()
        => direct::scope_at(RawLocation::new(function, file, line));
    xptiUnsetTracepointScopeData() -> () = () => locations::leave();

    // 2025.3 announces them with these. A scope ends by setting the id to 0.
    xptiMakeEvent(name: Text, payload: *const Payload, event_type: u16, activity: u32, instance: *mut u64) -> *const TraceEvent = null()
        => {
            if matches!(event_type, MEMORY_OBJECT_EVENT | ACCESSOR_EVENT) {
                direct::remember(Payload::location(payload));
            }
            if !instance.is_null() {
                instance.write(1);
            }
            direct::event()
        };
    xptiRegisterPayload(payload: *const Payload) -> u64 = 0 => { locations::enter(Payload::location(payload)); 1 };
    xptiSetUniversalId(id: u64) -> () = () => if id == 0 { locations::leave() };

    // In direct mode the remaining functions do nothing, since nobody would read what they store.
    xptiFrameworkInitialize() -> () = ();
    xptiFrameworkFinalize() -> () = ();
    xptiGetUniversalId() -> u64 = 0;
    xptiGetUniqueId() -> u64 = 1;
    xptiGetStashedTuple(key: Opaque, value: Opaque) -> i32 = NOT_FOUND;
    xptiStashTuple(key: Text, value: u64) -> i32 = SUCCESS;
    xptiUnstashTuple() -> () = ();
    xptiRegisterString(text: Text, kept: Opaque) -> u32 = u32::MAX;
    xptiLookupString(id: u32) -> Text = null();
    xptiRegisterObject(data: Text, size: usize, kind: u8) -> i32 = 0;
    xptiLookupObject(id: i32) -> ObjectData = ObjectData { size: 0, data: null(), kind: 0 };
    xptiUnregisterStream(name: Text) -> i32 = SUCCESS;
    xptiRegisterUserDefinedTracePoint(tool: Text, number: u8) -> u16 = u16::MAX;
    xptiRegisterUserDefinedEventType(tool: Text, number: u8) -> u16 = u16::MAX;
    xptiFindEvent(id: u64) -> Opaque = null();
    xptiQueryPayload(event: Opaque) -> Opaque = null();
    xptiQueryPayloadByUID(id: u64) -> Opaque = null();
    xptiLookupPayload(id: u64) -> Opaque = null();
    xptiLookupEvent(id: u64) -> Opaque = null();
    xptiDeleteTracepoint(tracepoint: Opaque) -> i32 = SUCCESS;
    xptiRegisterCallback(stream: u8, trace_type: u16, callback: Opaque) -> i32 = NOT_FOUND;
    xptiUnregisterCallback(stream: u8, trace_type: u16, callback: Opaque) -> i32 = NOT_FOUND;
    xptiAddMetadata(event: Opaque, key: Text, value: i32) -> i32 = SUCCESS;
    xptiQueryMetadata(event: Opaque) -> Opaque = null();
    xptiGetTracepointScopeData() -> Opaque = null();
    xptiSetTracepointScopeData(tracepoint: Opaque) -> i32 = SUCCESS;
    xptiGetDefaultStreamID() -> u8 = Stream::Other as u8;
    xptiSetDefaultStreamID(stream: u8) -> i32 = SUCCESS;
    xptiGetDefaultEventType() -> u16 = 0;
    xptiSetDefaultEventType(event_type: u16) -> i32 = SUCCESS;
    xptiGetDefaultTraceType() -> u16 = 0;
    xptiSetDefaultTraceType(trace_type: u16) -> i32 = SUCCESS;
    xptiEnableTracepointScopeNotification(enabled: bool) -> () = ();
    xptiCheckTracepointScopeNotification() -> bool = false;
    xptiReleaseEvent(event: Opaque) -> () = ();
    // 2 is "normal", the framework's default. At that level the runtime asks for the name of a new queue's device.
    xptiGetEffectiveStreamDetailLevel(stream: u8) -> u8 = 2;
}
