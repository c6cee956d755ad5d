//! The event handles of uses that were dropped.
//!
//! Nearly every launch, fill or copy makes an event. The events' records would fill the room that dropping the uses is
//! meant to save, so they are dropped too. If a handle is overwritten in the table, its release is recorded, and the
//! ledger ignores that release.

use crate::recorder::Recorder;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

const SLOT_BITS: u32 = 13;

/// Lets a program that has dropped nothing skip the table.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);
static HANDLES: [AtomicU64; 1 << SLOT_BITS] = [const { AtomicU64::new(0) }; 1 << SLOT_BITS];

fn slot(handle: u64) -> &'static AtomicU64 {
    &HANDLES[crate::uses::slot_of(handle, SLOT_BITS)]
}

#[cold]
pub fn add(recorder: &Recorder, handle: u64) {
    IS_IN_USE.store(true, Relaxed);
    slot(handle).store(handle, Relaxed);
    recorder.count_dropped_use();
}

/// Removes a handle that has been reused for an object that is recorded.
#[inline]
pub fn forget(handle: u64) {
    if IS_IN_USE.load(Relaxed) {
        let _ = slot(handle).compare_exchange(handle, 0, Relaxed, Relaxed);
    }
}

/// Whether a retain or a release of this handle is left out. If so, it is counted as a dropped use.
#[inline]
pub fn skips(recorder: &Recorder, handle: u64) -> bool {
    let skips = IS_IN_USE.load(Relaxed) && slot(handle).load(Relaxed) == handle;
    if skips {
        recorder.count_dropped_use();
    }
    skips
}
