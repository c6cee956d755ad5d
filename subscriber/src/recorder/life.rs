//! When a process's recording starts and stops, and what `fork` does to it.
//!
//! A forked child has no journal, and what it inherited is its parent's to account for. It gets a recording of its own
//! when it first takes memory or a SYCL handle, so a child that only execs or exits costs nothing.

use super::Recorder;
use crate::{definitions, guard, identity, os};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, Ordering::*};
use std::time::Duration;
use syclscope_proto::v1::LossCause;

const IDLE: u8 = 0;
/// Idle, in a child of a process that was being recorded.
const FORKED: u8 = 1;
const STARTING: u8 = 2;
const RECORDING: u8 = 3;
/// Recording has ended permanently, after a fault or because no journal could be made.
const STOPPED: u8 = 4;

static STATE: AtomicU8 = AtomicU8::new(IDLE);
/// Null unless recording. The kernel clears it in a child, also in one that is cloned without the fork handlers.
static CURRENT: os::Page<AtomicPtr<Recorder>> = os::Page(AtomicPtr::new(null_mut()));
/// This process's recorder, or else its nearest ancestor's.
static LATEST: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());

#[inline(always)]
fn load(recorder: &AtomicPtr<Recorder>) -> Option<&'static Recorder> {
    // SAFETY: only leaked recorders are stored.
    unsafe { recorder.load(Acquire).as_ref() }
}

#[inline(always)]
pub fn get() -> Option<&'static Recorder> {
    load(&CURRENT.0)
}

/// Starts recording, unless that has been tried before.
pub fn start(direct: bool) {
    static PREPARED: AtomicBool = AtomicBool::new(false);
    if STATE.load(Acquire) > STARTING {
        return;
    }
    // These take the dynamic loader's lock, so do them before the state is `STARTING`. A thread that waits for the
    // start to finish may hold that lock.
    let identity = identity::of_this_process(direct);
    syclscope_stacks::prepare();
    if !PREPARED.swap(true, Relaxed) {
        guard::quieten_panics();
        os::after_fork_in_child(detach);
        CURRENT.clear_in_children();
    }
    if STATE.fetch_update(AcqRel, Acquire, |state| (state < STARTING).then_some(STARTING)).is_ok() {
        let made = Recorder::new(identity, load(&LATEST));
        let recorder = made.inspect_err(|error| guard::say(format_args!("not recording: {error}"))).ok();
        let recorder = recorder.map_or(null_mut(), |recorder| ptr::from_mut(Box::leak(Box::new(recorder))));
        LATEST.store(recorder, Release);
        CURRENT.0.store(recorder, Release);
        STATE.store(if recorder.is_null() { STOPPED } else { RECORDING }, Release);
    }
    while STATE.load(Acquire) == STARTING {
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Starts a forked child's recording if `takes` says that the call in progress takes memory or a handle, and returns
/// the recorder.
#[cold]
pub fn start_in_child(takes: impl FnOnce() -> bool) -> Option<&'static Recorder> {
    let parent = load(&LATEST).filter(|_| matches!(STATE.load(Acquire), FORKED | STARTING) && takes())?;
    start(parent.is_direct);
    get()
}

extern "C" fn detach() {
    CURRENT.0.store(null_mut(), Release);
    if STATE.load(Acquire) != STOPPED {
        STATE.store(FORKED, Release);
    }
    os::forget_thread_id();
    definitions::forget_this_threads();
    crate::names::forget_what_was_told();
}

pub fn has_stopped() -> bool {
    STATE.load(Acquire) == STOPPED
}

/// Stops the recording after a panic.
#[cold]
pub fn abandon() {
    stop(
        "Recording stopped at a fault in syclscope's library, and the program went on; please report the line that it printed.",
    );
}

/// Stops for good, and leaves the recording marked as incomplete. The sentence says why, and what to do.
pub fn stop(sentence: &str) {
    let recorder = get();
    CURRENT.0.store(null_mut(), Release);
    STATE.store(STOPPED, Release);
    // This may follow a panic, and nothing is left to catch another.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        recorder.map(|recorder| recorder.admit_blindness(LossCause::Stopped, sentence))
    }));
}

#[cfg(test)]
mod tests {
    use super::*;
    use syclscope_proto::event::{Caveat, Dropped, Event};

    /// The only test that starts this process's recorder.
    #[test]
    fn a_panic_stops_the_recording_and_leaves_a_gap_and_a_doubt() {
        let directory = tempfile::tempdir().unwrap();
        let endpoint = syclscope_endpoint::Endpoint::socket_in(directory.path()).to_string();
        os::set_variable(syclscope_endpoint::ENDPOINT_VARIABLE, endpoint.as_ref());
        start(true);
        let journal = get().unwrap().journal;
        assert_eq!(guard::contain(|| panic!("a fault")), None::<()>);
        assert!(get().is_none() && has_stopped());

        let mut events = Vec::new();
        journal.next_batch(&mut journal.acknowledged(), false, |record| events.push(record.event()));
        let gap = Dropped { total: 0, uses: 0, blindness: LossCause::Stopped as u64 };
        assert_eq!(events[1..], [Event::Dropped(gap), Event::Caveat(Caveat { is_doubt: 1 })]);
    }
}
