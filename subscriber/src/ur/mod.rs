//! Turns the Unified Runtime's calls into records.
//!
//! What gives memory or a handle up is recorded before the call, and what takes one after. So an
//! address that another thread is handed at once is never seen allocated twice. A use is recorded before
//! the call too, since it may not return.

mod abi;
mod failures;
mod housekeeping;
mod launches;
mod memory;
mod plan;
mod table;
mod unrecorded_events;
mod waits;
mod work;

pub use failures::Refusal;
pub use housekeeping::Housekeeping;
pub use memory::NativeHandle;

use crate::recorder::Recorder;
use abi::Call;
use plan::Planned;
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HEARD: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
struct Inside {
    depth: u32,
    /// The device that the call asks about, if it is such a call.
    device: u64,
    /// The function's id.
    id: u16,
    /// Level Zero has refused the adapter something in this call.
    was_refused: bool,
}

const OUTSIDE: Inside = Inside { depth: 0, device: 0, id: 0, was_refused: false };
/// `urUSMDeviceAlloc`
const DEVICE_ALLOC: u16 = 108;

thread_local!(static INSIDE: Cell<Inside> = const { Cell::new(OUTSIDE) });

thread_local!(static NATIVE_CONTEXT: Cell<u64> = const { Cell::new(0) });

/// An adapter has made a Level Zero context, or allocated in one. It does either as it makes a context of its own.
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

/// The UR device that this thread is asking about. Only the first to ask is told.
pub fn take_device_in_question() -> Option<u64> {
    let inside = INSIDE.get();
    INSIDE.set(Inside { device: 0, ..inside });
    (inside.device != 0).then_some(inside.device)
}

/// Which module looks at a call, and when. Most calls are questions, such as whether an event is done, and must cost next
/// to nothing.
#[derive(Clone, Copy)]
struct Interest {
    memory: bool,
    work_before: bool,
    work_after: bool,
}

#[inline(always)]
fn interest_in(id: u32) -> Interest {
    const NONE: Interest = Interest { memory: false, work_before: false, work_after: false };
    static BY_ID: [Interest; 512] = {
        let (mut all, mut index) = ([NONE; 512], 0);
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

/// Whether the call takes memory or a handle.
///
/// # Safety
/// As for [`began`].
pub unsafe fn takes(id: u32, arguments: *const c_void) -> bool {
    use plan::Role::*;
    // SAFETY: promised by the caller.
    let (call, planned) = unsafe { (Call::new(id, arguments), Planned::new(id, arguments)) };
    memory::is_allocation(call) || planned.is_some_and(|planned| matches!(planned.role(), Create(_) | Alloc(_) | Map))
}

/// # Safety
/// `arguments` is the parameter struct of the function `id`, which is about to be called.
#[inline(always)]
pub unsafe fn began(recorder: &Recorder, id: u32, arguments: *const c_void) {
    // SAFETY: promised by the caller.
    let device =
        if let Call::DeviceGetInfo(call) = unsafe { Call::new(id, arguments) } { call.device.get() } else { 0 };
    INSIDE
        .with(|inside| inside.set(Inside { depth: inside.get().depth + 1, device, id: id as u16, was_refused: false }));
    let interest = interest_in(id);
    // SAFETY: the same.
    unsafe {
        if interest.memory {
            memory::began(recorder, Call::new(id, arguments));
        }
        if interest.work_before {
            Planned::new(id, arguments).inspect(|&planned| work::began(recorder, planned));
        }
    }
}

/// # Safety
/// `arguments` is the parameter struct of the function `id`, which has just returned `result`.
#[inline(always)]
pub unsafe fn ended(recorder: &Recorder, id: u32, arguments: *const c_void, result: u32) -> NativeHandle {
    let left = INSIDE.with(|inside| inside.replace(Inside { depth: inside.get().depth.saturating_sub(1), ..OUTSIDE }));
    let interest = interest_in(id);
    // SAFETY: promised by the caller.
    unsafe {
        if result != 0 {
            failures::record(recorder, Call::new(id, arguments), Planned::new(id, arguments), result, left.was_refused);
        }
        if interest.work_after {
            Planned::new(id, arguments).inspect(|&planned| work::ended(recorder, planned, result));
        }
        if interest.memory { memory::ended(recorder, Call::new(id, arguments), result) } else { NativeHandle::Harmless }
    }
}

#[cfg(test)]
pub fn conditions(release: syclscope_runtime_detection::Release) -> Vec<String> {
    let own = vec![format!("UR_FUNCTION_USM_DEVICE_ALLOC == {DEVICE_ALLOC}")];
    [own, abi::conditions(), abi::call_conditions(), failures::conditions(), plan::conditions(release)].concat()
}
