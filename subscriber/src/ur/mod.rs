//! Turns the Unified Runtime's calls into records.
//!
//! A call that releases memory or a handle is recorded before it runs, and one that acquires either is recorded after.
//! So an address that another thread gets at once never seems to be allocated twice. A use is recorded before the call
//! too, since the call may not return.

mod abi;
mod failures;
mod housekeeping;
mod launches;
mod memory;
mod plan;
pub mod shortcuts;
mod table;
mod unrecorded_events;
mod waits;
mod work;

pub use failures::Refusal;
pub use housekeeping::Housekeeping;
pub use memory::NativeHandle;

use crate::recorder::Recorder;
use abi::Call;
use plan::{Plan, Planned};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HEARD: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
struct Inside {
    depth: u32,
    /// The device of a `urDeviceGetInfo` call, or else 0.
    device: u64,
    /// The function's id.
    id: u16,
    /// One of the adapter's Level Zero calls has failed during this call.
    was_refused: bool,
}

const OUTSIDE: Inside = Inside { depth: 0, device: 0, id: 0, was_refused: false };
/// `urUSMDeviceAlloc`
const DEVICE_ALLOC: u16 = 108;

thread_local!(static INSIDE: Cell<Inside> = const { Cell::new(OUTSIDE) });

thread_local!(static NATIVE_CONTEXT: Cell<u64> = const { Cell::new(0) });

/// Notes a Level Zero context that this thread has made or allocated in. An adapter does one or the other while it
/// makes a UR context, which lets us link the two contexts.
pub fn note_native_context(context: u64) {
    NATIVE_CONTEXT.set(context);
}

pub fn note_refusal(refusal: Refusal) {
    failures::LATEST.set(Some(refusal));
    INSIDE.set(Inside { was_refused: true, ..INSIDE.get() });
}

/// Whether UR's calls reach us.
pub fn is_heard() -> bool {
    HEARD.load(Relaxed)
}

pub fn set_heard() {
    HEARD.store(true, Relaxed);
}

/// Whether this thread is in a UR call, so that what it asks of Level Zero is the adapter's doing.
#[inline]
pub fn is_inside() -> bool {
    INSIDE.get().depth > 0
}

/// Whether this thread is allocating device USM, so that a record with its stack will follow.
pub fn is_allocating() -> bool {
    INSIDE.get().id == DEVICE_ALLOC
}

/// The device of the `urDeviceGetInfo` call that this thread is in. It is returned only once for each call.
pub fn take_device_in_question() -> Option<u64> {
    let inside = INSIDE.get();
    INSIDE.set(Inside { device: 0, ..inside });
    (inside.device != 0).then_some(inside.device)
}

/// Which modules handle a UR function, and whether before or after the call. Most calls are queries, such as whether an
/// event is done, and must cost next to nothing.
#[derive(Clone, Copy)]
struct Interest {
    memory: bool,
    work_before: bool,
    work_after: bool,
}

#[inline(always)]
fn interest_in(id: u32) -> Interest {
    const NONE: Interest = Interest { memory: false, work_before: false, work_after: false };
    static BY_ID: [Interest; plan::IDS] = {
        let (mut all, mut index) = ([NONE; plan::IDS], 0);
        while index < table::ROWS.len() {
            let plan::Row { id, role, .. } = table::ROWS[index];
            (all[id].work_before, all[id].work_after) = work::moments_of(role);
            index += 1;
        }
        index = 0;
        while index < abi::DECLARED.len() {
            all[abi::DECLARED[index]].memory = true;
            index += 1;
        }
        all
    };
    BY_ID.get(id as usize).copied().unwrap_or(NONE)
}

/// A call to UR that is in progress.
#[derive(Clone, Copy)]
pub struct UrCall {
    id: u32,
    plan: Option<&'static Plan>,
    arguments: *const c_void,
}

impl UrCall {
    /// # Safety
    /// `arguments` is the parameter struct of the function `id`, for as long as the result is used.
    #[inline(always)]
    pub unsafe fn new(id: u32, arguments: *const c_void) -> Self {
        Self { id, plan: Plan::loaded(id), arguments }
    }

    #[inline(always)]
    fn as_memory_call(&self) -> Call<'_> {
        // SAFETY: promised when `self` was made.
        unsafe { Call::new(self.id, self.arguments) }
    }

    #[inline(always)]
    fn planned(self) -> Option<Planned> {
        // SAFETY: promised when `self` was made.
        self.plan.map(|plan| unsafe { Planned::new(plan, self.arguments) })
    }

    /// Whether the call acquires memory or a handle, which starts the recording in a forked child.
    pub fn takes_something(self) -> bool {
        use plan::Role::*;
        memory::is_allocation(self.as_memory_call())
            || self.planned().is_some_and(|planned| matches!(planned.role(), Create(_) | Alloc(_) | Map))
    }

    /// Records what must be recorded before the call. This is inlined, so that each [shortcut](shortcuts) compiles to
    /// only the code for its own function.
    #[inline(always)]
    pub fn began(self, recorder: &Recorder) {
        let device = if let Call::DeviceGetInfo(call) = self.as_memory_call() { call.device.get() } else { 0 };
        INSIDE.set(Inside { depth: INSIDE.get().depth + 1, device, id: self.id as u16, was_refused: false });
        let interest = interest_in(self.id);
        if interest.memory {
            memory::began(recorder, self.as_memory_call());
        }
        if let Some(planned) = self.planned().filter(|_| interest.work_before) {
            work::began(recorder, planned);
        }
    }

    /// Records what must be recorded after the call has returned `result`.
    #[inline(always)]
    pub fn ended(self, recorder: &Recorder, result: u32) -> NativeHandle {
        let left = INSIDE.replace(Inside { depth: INSIDE.get().depth.saturating_sub(1), ..OUTSIDE });
        let interest = interest_in(self.id);
        if result != 0 {
            failures::record(recorder, self.as_memory_call(), self.planned(), result, left.was_refused);
        }
        if let Some(planned) = self.planned().filter(|_| interest.work_after) {
            work::ended(recorder, planned, result);
        }
        if interest.memory { memory::ended(recorder, self.as_memory_call(), result) } else { NativeHandle::Harmless }
    }
}

#[cfg(test)]
pub fn conditions(release: syclscope_runtime_detection::Release) -> Vec<String> {
    let own = vec![format!("UR_FUNCTION_USM_DEVICE_ALLOC == {DEVICE_ALLOC}")];
    let by_release = [plan::conditions(release), shortcuts::conditions(release)].concat();
    [own, abi::conditions(), abi::call_conditions(), failures::conditions(), by_release].concat()
}
