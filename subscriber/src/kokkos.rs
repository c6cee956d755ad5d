//! The library as a Kokkos tool: a View's label names its allocation, and regions are scopes.
//!
//! The declarations are those of Kokkos's `Kokkos_Profiling_C_Interface.h`. None of these calls starts a recording.

use crate::{names, os};
use std::ffi::{OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use syclscope_runtime_detection::variable::{KOKKOS_OLD_TOOLS, KOKKOS_TOOLS};

/// What Kokkos passes where the program gave no label.
const NO_LABELS: [&[u8]; 3] = [b"", b"[unlabeled]", b"no-label"];

/// The name of a memory space.
#[repr(C)]
pub struct SpaceHandle([c_char; 64]);

/// Turns off global fencing. Kokkos would otherwise wait for all devices at each region's begin and end.
///
/// # Safety
/// `settings` is null or a `Kokkos_Tools_ToolSettings`, whose first field is `requires_global_fencing`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_request_tool_settings(count: u32, settings: *mut bool) {
    if count > 0 && !settings.is_null() {
        // SAFETY: promised by the caller.
        unsafe { settings.write(false) };
    }
}

/// For a View, `pointer` is that of Kokkos's header before the data, and `bytes` leaves the header out.
///
/// # Safety
/// `label` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_allocate_data(
    _: SpaceHandle,
    label: *const c_char,
    pointer: *const c_void,
    bytes: u64,
) {
    // SAFETY: promised by the caller.
    let label = unsafe { os::c_bytes(label) };
    if !NO_LABELS.contains(&label) {
        names::name(pointer as u64, bytes.max(1), label);
    }
}

/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: promised by the caller.
    names::begin_scope(unsafe { os::c_bytes(name) });
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_pop_profile_region() {
    names::end_scope();
}

/// The value to give Kokkos for `KOKKOS_TOOLS_LIBS`, so that the user's own tool is loaded instead of this library. It
/// is the tools listed after ours, or null if the user chose a tool in another way. `None` keeps the real value.
pub fn users_tools() -> Option<*const c_char> {
    let mut tools = os::values_of(KOKKOS_TOOLS.as_bytes()).next()?.splitn(2, |&byte| byte == b';');
    if Path::new(OsStr::from_bytes(tools.next()?)).file_name() != os::own_path().file_name() {
        return None;
    }
    match tools.next() {
        // This slice is the tail of the variable's C string, so it ends in a zero.
        Some(appended @ [_, ..]) => Some(appended.as_ptr().cast()),
        _ => (os::values_of(KOKKOS_OLD_TOOLS.as_bytes()).next().is_some() || has_callbacks()).then(std::ptr::null),
    }
}

/// Whether the program has set Kokkos callbacks of its own, which loading a tool would replace. This can be detected
/// only if Kokkos is a shared library.
fn has_callbacks() -> bool {
    // SAFETY: the symbol is `bool Kokkos::Tools::profileLibraryLoaded()`, which only reads Kokkos's own state.
    unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, c"_ZN6Kokkos5Tools20profileLibraryLoadedEv".as_ptr());
        // Clear the error, so that the program's next `dlerror` does not return it.
        libc::dlerror();
        std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> bool>>(function)
            .is_some_and(|is_loaded| is_loaded())
    }
}
