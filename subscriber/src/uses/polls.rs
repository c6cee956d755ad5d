//! Leaves out a poll that says nothing new. A program that spins on ended work would otherwise fill the journal.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SLOT_BITS: u32 = 4;

/// Changes when work has been submitted since the latest poll. A submission makes the number odd, and the next poll
/// makes it even again. So a run of submissions writes to it only once.
static ERA: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The handles that this thread has recorded as ended, each with its era.
    static RECORDED: [Cell<(u64, u64)>; 1 << SLOT_BITS] = const { [const { Cell::new((0, 0)) }; _] };
}

/// Lets every poll be recorded again. Call it after work is submitted, since any handle may now stand for that work.
#[inline]
pub fn forget_answers() {
    if ERA.load(Relaxed).is_multiple_of(2) {
        ERA.fetch_or(1, Relaxed);
    }
}

/// Calls `record` for a poll that has found `handle` ended, unless this thread has recorded the same since the latest
/// submission. If `record` returns false, the next such poll calls it again.
#[inline]
pub fn unless_repeated(handle: u64, record: impl FnOnce() -> bool) {
    let era = ERA.fetch_update(Relaxed, Relaxed, |era| (!era.is_multiple_of(2)).then_some(era + 1));
    let answer = (handle, era.map_or_else(|even| even, |odd| odd + 1));
    RECORDED.with(|recorded| {
        let slot = &recorded[super::slot_of(handle, SLOT_BITS)];
        if slot.get() != answer && record() {
            slot.set(answer);
        }
    });
}
