//! Finds and opens shared libraries.

use super::c_bytes;
use libloading::os::unix::{Library, RTLD_NOW};
use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use syclscope_runtime_detection::Kind;

/// The path of the first loaded library of this kind.
pub fn loaded_library_path(kind: Kind) -> Option<PathBuf> {
    syclscope_stacks::loaded(kind).into_iter().next()
}

/// The path that this library was loaded by.
pub fn own_path() -> PathBuf {
    path_of_library_at(own_path as *const c_void as usize)
}

/// The path of the library that contains `address`, or an empty path if none does. The library must stay loaded during
/// this call.
pub fn path_of_library_at(address: usize) -> PathBuf {
    library_at(address).0
}

/// Like [`path_of_library_at`], but also returns the address that the library is loaded at.
pub fn library_at(address: usize) -> (PathBuf, u64) {
    // SAFETY: `Dl_info` is plain data, and `dladdr` leaves the name null or valid while the library is loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info);
        (OsStr::from_bytes(c_bytes(info.dli_fname)).into(), info.dli_fbase as u64)
    }
}

/// Opens one of Intel's libraries, which then stays loaded.
pub fn open_library(path: impl AsRef<OsStr>) -> Result<&'static Library, libloading::Error> {
    // SAFETY: these are libraries that the runtime would load itself, with the same initialisers.
    unsafe { Library::open(Some(path), RTLD_NOW) }.map(|library| &*Box::leak(Box::new(library)))
}

/// A function of `library`.
///
/// # Safety
/// `F` is the function's type.
pub unsafe fn function<F: Copy>(library: &'static Library, name: &str) -> Option<F> {
    // SAFETY: promised by the caller; the library is never closed.
    unsafe { library.get::<F>(name.as_bytes()) }.ok().map(|symbol| *symbol)
}
