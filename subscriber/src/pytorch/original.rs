//! Finds the function that one of ours stands in for.

use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{OsStr, c_void};

/// Returns the address of the function `name`, other than `ours`. Python loads its extensions with local scope, where
/// `RTLD_NEXT` does not look. So `library` and its dependencies are searched first, and `library` then stays loaded.
pub fn find(library: &OsStr, name: &str, ours: usize) -> Option<usize> {
    // SAFETY: `RTLD_NOLOAD` runs no code, and `RTLD_NEXT` is a handle that is never closed.
    let scopes = unsafe {
        [Library::open(Some(library), RTLD_LAZY | libc::RTLD_NOLOAD).ok(), Some(Library::from_raw(libc::RTLD_NEXT))]
    };
    let scopes = scopes.map(|scope| scope.map(std::mem::ManuallyDrop::new));
    // SAFETY: only the address is taken.
    let address_in = |scope: &Library| unsafe { scope.get::<*const c_void>(name.as_bytes()) }.map(|it| *it as usize);
    scopes.iter().flatten().filter_map(|scope| address_in(scope).ok()).find(|&found| found != 0 && found != ours)
}
