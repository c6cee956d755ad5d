//! Records work before its call, since the call may crash. If the call fails, a second record cancels the first.

use super::{Word, uploads};
use crate::recorder::Recorder;
use std::cell::Cell;
use syclscope_journal::Urgency;
use syclscope_proto::event::{Command, Fact, Refused, Replay, Transfer, transfer};

/// The thread's latest work.
#[derive(Clone, Copy)]
pub struct Submission {
    /// The origin in the work's record, or 0 if it has none.
    pub origin: u64,
    pub micros: u64,
    pub is_kept: bool,
}

thread_local!(static LATEST: Cell<Submission> = const { Cell::new(Submission { origin: 0, micros: 0, is_kept: false }) });

#[inline]
pub fn latest() -> Submission {
    LATEST.get()
}

/// Returns whether the record was kept.
#[inline(always)]
pub(super) fn record(recorder: &Recorder, origin: u64, work: impl Fact, words: &[Word]) -> bool {
    let micros = recorder.micros();
    let is_kept = recorder.record_at(micros, work, words.as_flattened(), Urgency::Use);
    LATEST.set(Submission { origin, micros, is_kept });
    is_kept
}

#[inline(always)]
pub fn transfer(recorder: &Recorder, transfer: Transfer, events: &[Word]) {
    if record(recorder, transfer.origin, transfer, events) {
        uploads::scan_transfer(recorder, transfer);
    }
}

pub fn replay(recorder: &Recorder, replay: Replay, events: &[Word]) {
    record(recorder, replay.origin, replay, events);
}

pub fn command(recorder: &Recorder, command: Command, events: &[Word]) {
    record(recorder, command.origin, command, events);
}

/// The work that a failed call tried to submit.
pub enum RefusedWork {
    Transfer(Transfer),
    Replay(Replay),
    /// A launch or a command.
    Other {
        queue: u64,
    },
}

/// Records that the thread's latest work was refused. This record has ordinary urgency: if it were dropped as uses are,
/// the refused work would stay in the totals.
#[cold]
pub fn take_back(recorder: &Recorder, refusal: RefusedWork, result: u64) {
    let Submission { origin, is_kept: true, .. } = latest() else { return };
    match refusal {
        RefusedWork::Transfer(refused) => {
            recorder.record(Transfer { origin, result, flags: refused.flags | transfer::REFUSAL, ..refused })
        }
        RefusedWork::Replay(refused) => recorder.record(Replay { origin, result, ..refused }),
        RefusedWork::Other { queue } => recorder.record(Refused { queue, result }),
    }
}
