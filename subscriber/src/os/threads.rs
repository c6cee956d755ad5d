//! Threads, and their signals.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use std::cell::Cell;
use std::{io, thread};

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

/// Starts a thread that takes none of the program's signals.
///
/// A second thread is started only to join the first. If `main` leaves by `pthread_exit`, the last thread to end runs
/// the exit handlers. That must not be the worker, which no longer has the program's descriptors.
pub fn spawn_without_signals(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let builder = || thread::Builder::new().name(name.into());
    let spawned = builder().spawn(work).and_then(|worker| builder().spawn(|| drop(worker.join())));
    mask.thread_set_mask()?;
    spawned.map(drop)
}

/// Whether `main` has left by `pthread_exit`, and only the two threads of [`spawn_without_signals`] remain.
pub fn are_we_alone() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t3\n")
}
