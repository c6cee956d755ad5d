//! Records the waits and the polls that show work to have ended, and how each queue orders its work.

use super::abi;
use super::plan::{Planned, Slot};
use crate::recorder::Recorder;
use crate::uses::polls;
use std::cell::Cell;
use syclscope_proto::event::{QueueOrder, Wait};
use syclscope_proto::work::{self, wait};

thread_local!(static HAS_POLLED_FOR_ITSELF: Cell<bool> = const { Cell::new(false) });

pub fn record_wait(recorder: &Recorder, call: Planned, scope: u64) {
    // The runtime waits for a destroyed buffer's work only after its own poll has found that the work has ended. Such a
    // wait proves no more than the poll did, so it is recorded as the runtime's poll.
    let flags = if is_acting_on_poll(recorder) { work::POLL | work::BY_RUNTIME } else { 0 };
    let record = |handle| _ = recorder.record_use(Wait { scope, handle, flags });
    match scope {
        wait::EVENT => call.dependencies().iter().copied().map(u64::from_le_bytes).for_each(record),
        _ => record(call.word(Slot::Target)),
    }
}

/// Records a query about an event or a queue, if its answer is that the work has ended.
#[inline]
pub fn record_poll(recorder: &Recorder, call: Planned, scope: u64) {
    let has_ended = match (scope, call.number(Slot::Question)) {
        (wait::EVENT, abi::EVENT_STATUS) => call.answer() == Some(abi::EVENT_COMPLETE as u8),
        (wait::QUEUE, abi::QUEUE_EMPTY) => call.answer().is_some_and(|is_empty| is_empty != 0),
        _ => false,
    };
    if has_ended {
        let handle = call.word(Slot::Target);
        polls::unless_repeated(handle, || {
            let by_runtime = recorder.housekeeping.is_running(recorder);
            HAS_POLLED_FOR_ITSELF.set(by_runtime);
            let flags = work::POLL | if by_runtime { work::BY_RUNTIME } else { 0 };
            recorder.record_use(Wait { scope, handle, flags }) && !by_runtime
        });
    }
}

/// Whether the call in progress is the runtime's own, such as a free of memory whose work it has just polled.
#[inline]
pub fn is_acting_on_poll(recorder: &Recorder) -> bool {
    if HAS_POLLED_FOR_ITSELF.get() {
        HAS_POLLED_FOR_ITSELF.set(recorder.housekeeping.is_running(recorder));
    }
    HAS_POLLED_FOR_ITSELF.get()
}

/// Records whether a new queue is in order, which it is unless its flags say otherwise.
pub fn record_queue(recorder: &Recorder, call: Planned, queue: u64) {
    let is_in_order = call.queue_flags() & abi::OUT_OF_ORDER == 0;
    recorder.record(QueueOrder { queue, flags: if is_in_order { work::IN_ORDER } else { 0 } });
}
