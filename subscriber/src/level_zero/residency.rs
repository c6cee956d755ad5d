//! Records on which devices memory is made resident. The adapters make each new slab resident on its own device, and
//! that call is left out because it adds nothing.

use crate::recorder::Recorder;
use std::cell::Cell;
use syclscope_proto::event::Residency;

// The address and the device of the thread's latest allocation.
thread_local!(static NEWEST: Cell<(u64, u64)> = const { Cell::new((0, 0)) });

pub fn note_allocation(address: u64, device: u64) {
    NEWEST.set((address, device));
}

pub fn record(recorder: &Recorder, change: Residency, by_program: bool) {
    let is_newest = NEWEST.get() == (change.address, change.device);
    if change.result != 0 {
        // A retry that succeeds must be recorded.
        NEWEST.take();
        if is_newest && !by_program {
            recorder.record(Residency { is_resident: 0, ..change });
        }
    } else if !is_newest {
        super::ask::define_device(recorder, change.device, None);
        recorder.record(change);
    }
}
