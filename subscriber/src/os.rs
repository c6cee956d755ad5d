//! What we ask of the C library and the kernel.

mod descriptors;
mod memory;
mod symbols;

pub use descriptors::OwnDescriptors;
pub use memory::{is_readable, read_memory};
pub use symbols::for_each_symbol;

use libloading::os::unix::{Library, RTLD_NOW};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::{io, thread};
use syclscope_runtime_detection::Kind;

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

thread_local!(static THREAD_ID: Cell<u32> = const { Cell::new(0) });

pub fn forget_thread_id() {
    THREAD_ID.set(0);
}

#[inline]
pub fn thread_id() -> u32 {
    THREAD_ID.with(|id| {
        if id.get() == 0 {
            id.set(nix::unistd::gettid().as_raw() as u32);
        }
        id.get()
    })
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

/// Runs `write` with `SIGPIPE` and `SIGXFSZ` blocked. A write to a broken pipe or past `ulimit -f` would otherwise kill
/// the program.
pub fn without_signals<T>(write: impl FnOnce() -> T) -> T {
    let raised = Signal::SIGPIPE | Signal::SIGXFSZ;
    let mask = raised.thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let written = write();
    if let Ok(mask) = mask {
        // Discard the signal that the write may have raised. A signal that the program itself blocks stays pending,
        // since it may be the program's own.
        let ours = SigSet::from_iter(raised.iter().filter(|&signal| !mask.contains(signal)));
        // SAFETY: the set and the time are valid, and the details may be left out.
        unsafe { libc::sigtimedwait(ours.as_ref(), std::ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) };
        let _ = mask.thread_set_mask();
    }
    written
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

/// Starts a thread that takes none of the program's signals.
///
/// A second thread is started only to join the first. If `main` leaves by `pthread_exit`, the last thread to end runs
/// the exit handlers. That must not be the worker, which no longer has the program's descriptors.
pub fn spawn_deaf(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let builder = || thread::Builder::new().name(name.into());
    let spawned = builder().spawn(work).and_then(|worker| builder().spawn(|| drop(worker.join())));
    mask.thread_set_mask()?;
    spawned.map(drop)
}

/// Whether `main` has left by `pthread_exit`, and only the two threads of [`spawn_deaf`] remain.
pub fn are_we_alone() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t3\n")
}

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

/// The inode of one of this thread's descriptors.
pub fn inode_of(descriptor: c_int) -> Option<u64> {
    // SAFETY: `stat` is plain data, and `fstat` takes any number.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::fstat(descriptor, &mut status) == 0).then_some(status.st_ino)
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
