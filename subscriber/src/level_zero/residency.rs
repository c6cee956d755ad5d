//! Records where memory is made resident. The adapters do that for each new slab on its own device, which says nothing.

use crate::recorder::Recorder;
use std::cell::Cell;
use syclscope_proto::event::Residency;

// The address and the device of the thread's latest allocation.
thread_local!(static NEWEST: Cell<(u64, u64)> = const { Cell::new((0, 0)) });

pub fn note_allocation(address: u64, device: u64) {
    NEWEST.set((address, device));
}

pub fn record(recorder: &Recorder, change: Residency, result: u32) {
    if result != 0 {
        // A retry that succeeds must be recorded.
        NEWEST.take();
    } else if NEWEST.get() != (change.address, change.device) {
        super::ask::define_device(recorder, change.device, None);
        recorder.record(change);
    }
}
