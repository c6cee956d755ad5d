//! What `include/syclscope.h` calls: marks, names, scopes, and the program's own pools.

use crate::guard::{self, with_recorder};
use crate::{definitions, names, os, recorder, xpti};
use std::ffi::c_char;
use syclscope_proto::event::{Alloc, Free, Mark, SegmentBegin, SegmentDeclare, SegmentEnd, role};

// The values of `enum syclscope_note`. They are compiled into programs, so they never change.
const MARK: u32 = 1;
const SEGMENT_BEGIN: u32 = 2;
const SEGMENT_END: u32 = 3;
const BLOCK_TAKEN: u32 = 4;
const BLOCK_RETURNED: u32 = 5;
const SEGMENT: u32 = 6;
const NAME: u32 = 7;
const SCOPE_BEGIN: u32 = 8;
const SCOPE_END: u32 = 9;

/// `struct syclscope_named`
#[repr(C)]
struct Named {
    address: u64,
    bytes: u64,
    name: *const c_char,
}

/// # Safety
/// `pointer` is null, or else a C string for a mark or a scope. For `NAME` it points to a [`Named`], whose `name` is
/// null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclscope_note_v1(note: u32, pointer: *const c_char, bytes: u64) {
    match note {
        // SAFETY: promised by the caller.
        SCOPE_BEGIN => return names::begin_scope(unsafe { os::c_bytes(pointer) }),
        SCOPE_END => return names::end_scope(),
        NAME if !pointer.is_null() => {
            // SAFETY: promised by the caller.
            let Named { address, bytes, name } = unsafe { pointer.cast::<Named>().read() };
            // SAFETY: as above.
            return names::name(address, bytes, unsafe { os::c_bytes(name) });
        }
        _ => {}
    }
    if recorder::get().is_none() && !recorder::has_stopped() {
        guard::contain(|| start_for(note));
    }
    let address = pointer as u64;
    with_recorder(|recorder| match note {
        // SAFETY: promised by the caller.
        MARK => _ = recorder.record_with(Mark {}, unsafe { os::c_bytes(pointer) }),
        SEGMENT_BEGIN => recorder.record(SegmentBegin {}),
        SEGMENT_END => recorder.record(SegmentEnd {}),
        _ if address == 0 => {}
        SEGMENT => recorder.record(SegmentDeclare { origin: definitions::origin(recorder, 0), address, bytes }),
        BLOCK_TAKEN => recorder.record(Alloc {
            origin: definitions::origin(recorder, 0),
            address,
            bytes,
            role: role::BLOCK,
            ..Alloc::default()
        }),
        BLOCK_RETURNED => recorder.record(Free {
            origin: definitions::origin(recorder, 0),
            address,
            role: role::BLOCK,
            ..Free::default()
        }),
        _ => {}
    });
}

/// Starts the recording if `note` needs one. A forked child starts at its first mark, segment or block. Any other
/// process starts at a mark or a `SEGMENT_BEGIN`, since both may come before the program starts SYCL.
#[cold]
fn start_for(note: u32) {
    let in_child = recorder::start_in_child(|| matches!(note, MARK | SEGMENT_BEGIN | SEGMENT | BLOCK_TAKEN));
    if in_child.is_none() && matches!(note, MARK | SEGMENT_BEGIN) && xpti::is_switched_on() {
        recorder::start(xpti::would_stand_in());
    }
}
