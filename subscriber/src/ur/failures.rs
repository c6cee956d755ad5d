//! Records the UR calls, other than allocations, that fail for lack of memory or on a lost device.

use super::abi::Call;
use super::memory;
use super::plan::{Planned, Role, Slot};
use crate::recorder::Recorder;
use std::cell::Cell;
use syclscope_proto::event::{Alloc, CallFailed};

/// The results that are recorded. `OUT_OF_RESOURCES` is left out, since OpenCL also returns it for a work-group that is
/// too large.
const RESULTS: [(u32, &str); 4] = [
    (20, "DEVICE_LOST"),
    (35, "MEM_OBJECT_ALLOCATION_FAILURE"),
    (38, "OUT_OF_HOST_MEMORY"),
    (39, "OUT_OF_DEVICE_MEMORY"),
];

/// A Level Zero call that failed inside a UR call. It is recorded only if the UR call fails too, since the adapter may
/// recover.
#[derive(Clone, Copy)]
pub enum Refusal {
    /// A failed allocation. A buffer gets its memory late, so this can happen inside any call that uses the buffer.
    Alloc(Alloc),
    Call(CallFailed),
}

thread_local!(pub(super) static LATEST: Cell<Option<Refusal>> = const { Cell::new(None) });

/// Records a failed UR call. If `was_refused`, a Level Zero call failed inside it. That failure is recorded instead,
/// since it says more than UR's `result`.
#[cold]
#[inline(never)]
pub fn record(recorder: &Recorder, call: Call, planned: Option<Planned>, result: u32, was_refused: bool) {
    if memory::is_allocation(call) || planned.is_some_and(|planned| matches!(planned.role(), Role::Alloc(_))) {
        return;
    }
    let origin = || crate::locations::origin(recorder);
    let failed = match LATEST.take().filter(|_| was_refused) {
        Some(Refusal::Alloc(alloc)) => return recorder.record(Alloc { origin: origin(), ..alloc }),
        Some(Refusal::Call(failed)) => failed,
        None if RESULTS.iter().any(|&(code, _)| code == result) => {
            CallFailed { result: result.into(), ..CallFailed::default() }
        }
        None => return,
    };
    let target = planned.map_or(0, |planned| planned.word(Slot::Target));
    recorder.record(CallFailed { origin: origin(), target, ..failed });
}

#[cfg(test)]
pub fn conditions() -> Vec<String> {
    RESULTS.map(|(code, name)| format!("UR_RESULT_ERROR_{name} == {code}")).into()
}
