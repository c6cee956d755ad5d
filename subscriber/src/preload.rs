//! What the library does by being in `LD_PRELOAD`, and at exit. It starts nothing when it is loaded.

use crate::level_zero::layer;
use crate::{guard, recorder};
use std::ffi::{CStr, c_char, c_int, c_void};

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *const c_char;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Tells the Level Zero loader to load its layer, which by then is ours. A real variable would reach children that do not
/// load us, and give them Intel's layer.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: promised by the caller.
    if unsafe { CStr::from_ptr(name) } == layer::SWITCH && guard::contain(layer::take_slot) == Some(true) {
        return c"1".as_ptr();
    }
    // SAFETY: the same. It differs from `getenv` only in set-user-ID programs, which preload nothing.
    unsafe { secure_getenv(name) }
}

/// Whether a variable really is `1`.
pub fn is_set(name: &CStr) -> bool {
    // SAFETY: it takes a C string, and gives null or one.
    unsafe { crate::os::c_bytes(secure_getenv(name.as_ptr())) == b"1" }
}

/// AddressSanitizer would otherwise stop a program that has any library preloaded.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

/// Other libraries' destructors come after ours, but a handler that is added now comes after theirs.
extern "C" fn at_exit() {
    extern "C" fn last(_: c_int, _: *mut c_void) {
        guard::with_recorder(recorder::Recorder::finish);
    }
    if recorder::get().is_some() {
        // SAFETY: the library is never unloaded.
        unsafe { on_exit(last, std::ptr::null_mut()) };
    }
}
