//! What we ask of the C library and the kernel.

mod descriptors;
mod libraries;
mod memory;
mod symbols;
mod threads;

pub use descriptors::OwnDescriptors;
pub use libraries::{function, library_at, loaded_library_path, open_library, own_path, path_of_library_at};
pub use memory::{PAGE_BYTES, is_readable, read_memory};
pub use symbols::for_each_symbol;
pub use threads::{are_we_alone, forget_thread_id, spawn_without_signals, thread_id, without_signals};

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::sync::atomic::AtomicPtr;

/// The bytes of a C string, none for null.
///
/// # Safety
/// `text` is null, or a string that stays as it is for `'a`.
pub unsafe fn c_bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: promised by the caller.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// Whether [`c_bytes`] would give `bytes`, in one pass.
///
/// # Safety
/// `text` is null or a string, and `bytes` holds no zero.
#[inline(always)]
pub unsafe fn c_equals(text: *const c_char, bytes: &[u8]) -> bool {
    if text.is_null() {
        return bytes.is_empty();
    }
    // SAFETY: the comparison stops at the string's end. If it matches, the string is at least as long as `bytes`.
    unsafe {
        (bytes.is_empty() || libc::strncmp(text, bytes.as_ptr().cast(), bytes.len()) == 0)
            && *text.add(bytes.len()) == 0
    }
}

#[inline]
pub fn monotonic_nanos() -> u64 {
    let now = nix::time::ClockId::CLOCK_MONOTONIC.now();
    now.map_or(0, |now| now.tv_sec() as u64 * 1_000_000_000 + now.tv_nsec() as u64)
}

pub fn after_fork_in_child(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// A value with a page to itself, for a static that starts as zeros.
#[repr(align(4096))]
pub struct Page<T>(pub T);

impl<T> Page<AtomicPtr<T>> {
    pub fn clear_in_children(&'static self) {
        // SAFETY: nothing else is in the page, and zeros are a null pointer.
        unsafe { libc::madvise(std::ptr::from_ref(self).cast_mut().cast(), size_of::<Self>(), libc::MADV_WIPEONFORK) };
    }
}

/// All values of an environment variable, read without our own `getenv`. The environment can hold a variable more than
/// once, and the C library uses the first.
pub fn values_of(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: the environment is null, or C strings up to a null. The C library frees none of those strings.
    let entry = |index| unsafe {
        (!environ.is_null()).then(|| *environ.add(index)).filter(|text| !text.is_null()).map(|text| c_bytes(text))
    };
    (0..).map_while(entry).filter_map(move |entry| entry.strip_prefix(name)?.strip_prefix(b"="))
}

pub fn set_variable(name: &str, value: &OsStr) {
    // SAFETY: not sound against another thread that reads the environment at this moment. It is
    // done once, as SYCL starts, and only where the value would not do as it is.
    unsafe { std::env::set_var(name, value) };
}

/// The inode of one of this thread's descriptors.
pub fn inode_of(descriptor: c_int) -> Option<u64> {
    // SAFETY: `stat` is plain data, and `fstat` takes any number.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::fstat(descriptor, &mut status) == 0).then_some(status.st_ino)
    }
}
