//! Notices when the program uses SYCL or Level Zero and we cannot see all of it. Such a recording must not pass a gate
//! such as `--fail-on`.
//!
//! A process whose calls never reached us has no recording to mark as incomplete. So a recording is started as it
//! exits. Otherwise a gate would judge only the other processes of the run, and pass.

use crate::guard::Notice;
use crate::recorder::{self, Recorder};
use crate::{guard, identity, level_zero, os, ur, xpti};
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use syclscope_proto::event::RecordsUses;
use syclscope_proto::v1::LossCause;
use syclscope_runtime_detection::variable::{LAYERS, TRACING_LAYER};
use syclscope_runtime_detection::{Kind, Release};

/// UR reads this variable as it loads its adapters, and nothing else does.
const READ_BY_UR: &CStr = c"UR_ADAPTERS_FORCE_LOAD";
const LEVEL_ZERO_ALLOCATORS: [&str; 6] = [
    "zeMemAllocDevice",
    "zeMemAllocShared",
    "zeMemAllocHost",
    "zePhysicalMemCreate",
    "zeImageCreate",
    "zeContextCreate",
];

const XPTI_SILENT: &str = "SYCL ran without telling syclscope, so its allocations were not recorded; leave the XPTI_* \
                           variables as `syclscope env` sets them, and see `syclscope doctor -- PROGRAM`.";
const NO_LAYER: &str = "The program calls Level Zero itself, and without syclscope's layer its leaks there cannot be \
                        found; keep the library in LD_PRELOAD, unset SYCLSCOPE_LEVEL_ZERO, and see `syclscope doctor`.";
const NO_HOOK: &str = "Level Zero took neither syclscope's layer nor its tracer, so memory from it was not recorded \
                       unless SYCL asked for it; keep the library in LD_PRELOAD, and see `syclscope doctor`.";
const TWO_RELEASES: &str = "two releases of the SYCL runtime are loaded, and their calls cannot be told apart; build \
                            all of the program's parts against one";

static UR_STARTED: AtomicBool = AtomicBool::new(false);
/// The PID of the process that started Level Zero. A forked child skips the check for a missing hook at exit, since it
/// may have inherited the dynamic loader's lock in the locked state.
static LEVEL_ZERO_STARTED_BY: AtomicU32 = AtomicU32::new(0);

/// Sees each `getenv` call. The variables that UR and Level Zero read show that they are starting, even if none of
/// their calls reach us.
#[inline]
pub fn overhear(variable: &CStr) {
    if variable == READ_BY_UR {
        UR_STARTED.store(true, Relaxed);
    } else if variable == level_zero::layer::SWITCH {
        LEVEL_ZERO_STARTED_BY.store(std::process::id(), Relaxed);
    }
}

#[inline]
fn is_xpti_silent() -> bool {
    UR_STARTED.load(Relaxed) && !recorder::expects_teardown()
}

/// Marks the recording as incomplete if UR has started but XPTI has not. Call it for a Level Zero allocation that is
/// outside any UR call.
#[inline]
pub fn check_xpti(recorder: &Recorder) {
    if is_xpti_silent() {
        recorder.admit_blindness(LossCause::Unheard, XPTI_SILENT);
    }
}

/// Marks the recording as incomplete if no UR call has reached us. Call it once the program has a context, since making
/// one takes UR calls.
pub fn check_ur_calls(recorder: &Recorder) {
    static DEAF: Notice = Notice::new();
    if !ur::is_heard() {
        let remedy = format_args!(
            "since UR's tracing layer is off; use DPC++ 2025.0 or later, and keep {TRACING_LAYER} in {LAYERS}"
        );
        recorder.admit_blindness(LossCause::Unheard, &format!("SYCL's allocations were not recorded, {remedy}."));
        DEAF.say(format_args!("allocations are not being recorded, {remedy}"));
    }
}

pub fn check_release(recorder: &Recorder) {
    if identity::release().is_none() {
        recorder.state(RecordsUses { is_recorded: 0 }, &[]);
        recorder.doubt(&format!(
            "On this runtime release, UR's handles, launches, transfers, graphs and asynchronous allocations are not \
             recorded; use DPC++ {}, or a newer syclscope.",
            Release::span()
        ));
    }
}

/// Reading one release's arguments by another's layout could crash the program.
pub fn stop_if_releases_are_mixed() {
    if recorder::get().is_some() && identity::has_several_releases() {
        guard::say(format_args!("recording stopped: {TWO_RELEASES}"));
        recorder::stop(&format!("Recording stopped: {TWO_RELEASES}."));
    }
}

/// Warns of what is missed when our Level Zero layer is not in place. A program that uses Level Zero only through SYCL
/// loses no finding, as long as the tracer works.
pub fn check_without_layer(recorder: &Recorder, has_failed_to_trace: bool) {
    if is_level_zero_used_directly() {
        recorder.doubt(NO_LAYER);
    } else if has_failed_to_trace && has_driver() {
        recorder.doubt(NO_HOOK);
    }
}

/// The tracer has seen the program allocate, perhaps through a function that it looked up by name.
pub fn note_traced_allocation(recorder: &Recorder) {
    recorder.doubt(NO_LAYER);
}

fn has_driver() -> bool {
    os::loaded_library_path(Kind::LevelZeroDriver).is_some()
}

fn is_level_zero_used_directly() -> bool {
    has_driver() && syclscope_stacks::program_links_to(&LEVEL_ZERO_ALLOCATORS)
}

/// Marks the recording as incomplete if calls were missed. Normally this only reads flags, and so takes none of the
/// dynamic loader's locks.
pub fn check_at_exit() {
    let lacks_hook = LEVEL_ZERO_STARTED_BY.load(Relaxed) == std::process::id() && !level_zero::is_hooked();
    if !(is_xpti_silent() || lacks_hook) || !xpti::is_switched_on() {
        return;
    }
    let misses_level_zero = lacks_hook && is_level_zero_used_directly();
    if is_xpti_silent() || misses_level_zero {
        recorder::start(xpti::would_stand_in());
    }
    if let Some(recorder) = recorder::get() {
        check_xpti(recorder);
        if misses_level_zero {
            recorder.doubt(NO_LAYER);
        }
    }
}
