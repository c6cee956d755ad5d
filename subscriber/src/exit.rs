//! Ends the recording when the program exits.

use crate::{blind_spots, guard, recorder};
use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

/// The recording must end after other libraries' destructors, which run after this one. An exit handler that is
/// registered now runs after all of them.
extern "C" fn at_exit() {
    extern "C" fn last(_: c_int, _: *mut c_void) {
        guard::with_recorder(recorder::Recorder::finish);
    }
    guard::contain(blind_spots::check_at_exit);
    if recorder::get().is_some() {
        // SAFETY: the library is never unloaded.
        unsafe { on_exit(last, std::ptr::null_mut()) };
    }
}
