//! Records work before its call, which may crash, and takes it back if the call fails.

use super::{Word, tables};
use crate::recorder::Recorder;
use std::cell::Cell;
use syclscope_proto::event::{Command, Refused, Replay, Transfer, transfer};

/// The thread's latest work.
#[derive(Clone, Copy)]
pub struct Submission {
    /// 0 if its record has none.
    pub origin: u64,
    pub is_kept: bool,
}

thread_local!(static LATEST: Cell<Submission> = const { Cell::new(Submission { origin: 0, is_kept: false }) });

#[inline]
pub fn latest() -> Submission {
    LATEST.get()
}

#[inline]
pub(super) fn note(origin: u64, is_kept: bool) {
    LATEST.set(Submission { origin, is_kept });
}

#[inline(always)]
pub fn transfer(recorder: &Recorder, transfer: Transfer, events: &[Word]) {
    let is_kept = recorder.record_use_with(transfer, events.as_flattened());
    note(transfer.origin, is_kept);
    if is_kept {
        tables::scan_transfer(recorder, transfer);
    }
}

pub fn replay(recorder: &Recorder, replay: Replay, events: &[Word]) {
    note(replay.origin, recorder.record_use_with(replay, events.as_flattened()));
}

pub fn command(recorder: &Recorder, command: Command, events: &[Word]) {
    note(command.origin, recorder.record_use_with(command, events.as_flattened()));
}

/// What a call that has failed was to do.
pub enum Refusal {
    Transfer(Transfer),
    Replay(Replay),
    /// A launch or a command.
    Other {
        queue: u64,
    },
}

/// Not as a use: if this record were dropped, the refused call would stay in the totals.
#[cold]
pub fn take_back(recorder: &Recorder, refusal: Refusal, result: u64) {
    let Submission { origin, is_kept: true } = latest() else { return };
    match refusal {
        Refusal::Transfer(refused) => {
            recorder.record(Transfer { origin, result, flags: refused.flags | transfer::REFUSAL, ..refused })
        }
        Refusal::Replay(refused) => recorder.record(Replay { origin, result, ..refused }),
        Refusal::Other { queue } => recorder.record(Refused { queue, result }),
    }
}
