//! What the library does by being in `LD_PRELOAD`. It starts nothing when it is loaded.

use crate::level_zero::layer;
use crate::xpti::neighbours;
use crate::{blind_spots, guard, kokkos};
use std::ffi::{CStr, c_char};
use syclscope_runtime_detection::variable;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

/// Replaces the C library's `getenv`, to change three answers. The Level Zero loader is told to load its validation
/// layer, which by then is ours. (A real variable would also reach children that do not load us, and give them Intel's
/// layer.) XPTI gets the list of all subscribers, and Kokkos gets the user's own tool if there is one.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: promised by the caller.
    let asked = unsafe { CStr::from_ptr(name) };
    blind_spots::overhear(asked);
    if asked == layer::SWITCH && guard::contain(layer::take_slot) == Some(true) {
        return c"1".as_ptr();
    }
    if asked.to_bytes() == variable::SUBSCRIBERS.as_bytes()
        && let Some(all) = guard::contain(neighbours::all_subscribers).flatten()
    {
        return all.as_ptr();
    }
    if asked.to_bytes() == variable::KOKKOS_TOOLS.as_bytes()
        && let Some(theirs) = guard::contain(kokkos::users_tools).flatten()
    {
        return theirs;
    }
    // SAFETY: as above. `secure_getenv` differs from `getenv` only in set-user-ID programs, which preload nothing.
    unsafe { secure_getenv(name) }
}

/// AddressSanitizer would otherwise stop a program that has any library preloaded.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
