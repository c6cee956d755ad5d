//! What we ask of the C library and the kernel.

use libloading::os::unix::{Library, RTLD_NOW};
use nix::sys::signal::{SigSet, SigmaskHow};
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{io, thread};

/// The bytes of a C string, none for null.
///
/// # Safety
/// `text` is null, or a string that stays as it is for `'a`.
pub unsafe fn c_bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: promised by the caller.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

#[inline]
pub fn monotonic_nanos() -> u64 {
    let now = nix::time::ClockId::CLOCK_MONOTONIC.now();
    now.map_or(0, |now| now.tv_sec() as u64 * 1_000_000_000 + now.tv_nsec() as u64)
}

#[inline]
pub fn thread_id() -> u32 {
    thread_local!(static ID: Cell<u32> = const { Cell::new(0) });
    ID.with(|id| {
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

pub fn set_variable(name: &str, value: &OsStr) {
    // SAFETY: not sound against another thread that reads the environment at this moment. It is
    // done once, as SYCL starts, and only where the value would not do as it is.
    unsafe { std::env::set_var(name, value) };
}

/// Starts a thread that takes none of the program's signals.
///
/// A second one only waits for it. If `main` leaves by `pthread_exit`, the last thread to end runs
/// the exit handlers, and that must be one that still has the program's descriptors.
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

/// Proof that this thread has a descriptor table of its own, holding only standard error.
///
/// The program can then close or reuse any descriptor, and a forked child inherits none of ours.
pub struct OwnDescriptors(());

impl OwnDescriptors {
    /// Fails where the kernel or a sandbox forbids both ways of doing it.
    pub fn take() -> Option<Self> {
        // SAFETY: the flag makes the call close copies in a new table, never the program's own.
        let closed = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) } == 0;
        let mut copies = vec![0, 1];
        if !closed {
            // Before Linux 5.9.
            drop(std::fs::read_dir("/proc/thread-self/fd").ok()?);
            nix::sched::unshare(nix::sched::CloneFlags::CLONE_FILES).ok()?;
            let listed = std::fs::read_dir("/proc/thread-self/fd").ok()?.flatten();
            copies =
                listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|&copy| copy != 2).collect();
        }
        let own = Self(());
        copies.into_iter().for_each(|copy| own.close(copy));
        Some(own)
    }

    /// Lets go of standard error, so that we do not keep a pipe open that the program has closed.
    pub fn close_standard_error(self) {
        self.close(2);
    }

    fn close(&self, copy: c_int) {
        // SAFETY: the table is this thread's alone, and nothing in it owns this descriptor.
        unsafe { libc::close(copy) };
    }
}

/// The path of a loaded library whose file name starts with one of `prefixes`.
pub fn loaded_library_path(prefixes: &[&str]) -> Option<PathBuf> {
    extern "C" fn collect(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry, and the pointer that we gave it below.
        let (name, paths) = unsafe { (c_bytes((*info).dlpi_name), &mut *paths.cast::<Vec<PathBuf>>()) };
        paths.push(OsStr::from_bytes(name).into());
        0
    }
    let mut paths = Vec::<PathBuf>::new();
    // SAFETY: `collect` matches the callback's type, and `paths` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut paths).cast()) };
    paths.into_iter().find(|path| {
        let name = path.file_name().unwrap_or_default().as_bytes();
        prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
    })
}

/// The path that this library was loaded by.
pub fn own_path() -> PathBuf {
    // SAFETY: `Dl_info` is plain data, and `dladdr` leaves the name null or valid while we are loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_path as *const c_void, &mut info);
        OsStr::from_bytes(c_bytes(info.dli_fname)).into()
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
