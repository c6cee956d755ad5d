//! Where the state of the process and of each thread lives, and what `fork` does to it.
//!
//! Threads use a pthread key rather than `thread_local!`. Registering the latter's destructor
//! takes the lock that `dlopen` holds while constructors run, and its value is gone by the time
//! that exit handlers run.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering, compiler_fence};
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::capturer::Capturer;
use crate::loader::{self, LoadCounter};
use crate::registry::Registry;

static PROCESS: OnceLock<Option<Process>> = OnceLock::new();

/// Null, or a leaked box. It is a pointer so that a forked child can abandon a registry that was locked at the fork.
static REGISTRY: AtomicPtr<Mutex<Registry>> = AtomicPtr::new(ptr::null_mut());

struct Process {
    thread_key: libc::pthread_key_t,
    loads: LoadCounter,
}

#[derive(Default)]
struct Thread {
    /// Turns away a signal handler or a sink that captures during a capture.
    busy: AtomicBool,
    capturer: UnsafeCell<Capturer>,
}

/// Does the set-up that needs the dynamic loader's lock, so that the first capture does not have to.
pub fn prepare() {
    PROCESS.get_or_init(Process::start);
}

/// Runs `work` with this thread's capturer and the number of modules loaded so far.
#[inline(always)]
pub fn with_capturer<T>(work: impl FnOnce(&mut Capturer, u64) -> Option<T>) -> Option<T> {
    let process = PROCESS.get_or_init(Process::start).as_ref()?;
    let thread = process.current_thread()?;
    if thread.busy.load(Ordering::Relaxed) {
        return None;
    }
    thread.busy.store(true, Ordering::Relaxed);
    compiler_fence(Ordering::SeqCst);
    // SAFETY: only this thread reaches its capturer, and `busy` excludes a nested borrow.
    let result = work(unsafe { &mut *thread.capturer.get() }, process.loads.read());
    thread.busy.store(false, Ordering::Release);
    result
}

/// Locks the registry. Nothing may call into the dynamic loader while it is held.
pub fn registry() -> MutexGuard<'static, Registry> {
    if REGISTRY.load(Ordering::Acquire).is_null() {
        // The loser of a race leaks one empty registry.
        let fresh = Box::into_raw(Box::default());
        let _ = REGISTRY.compare_exchange(ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
    }
    // SAFETY: the pointer was just made non-null, and registries are never freed.
    let registry = unsafe { &*REGISTRY.load(Ordering::Acquire) };
    // Poisoning is harmless, since the registry changes only after the sink has returned.
    registry.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Runs `work` and restores `errno`, which the program may be about to read.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: this function has no preconditions.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: the location is valid for as long as the thread lives.
    let saved = unsafe { errno.read() };
    let result = work();
    // SAFETY: as above.
    unsafe { errno.write(saved) };
    result
}

impl Process {
    fn start() -> Option<Self> {
        let mut thread_key = 0;
        // SAFETY: the handlers stay loaded, and the key only ever holds boxed `Thread`s.
        let started = unsafe {
            libc::pthread_key_create(&mut thread_key, Some(drop_thread)) == 0
                && libc::pthread_atfork(Some(loader::pause), Some(loader::resume), Some(start_afresh)) == 0
        };
        crate::finder::locate();
        started.then(|| Self { thread_key, loads: LoadCounter::locate() })
    }

    #[inline(always)]
    fn current_thread(&self) -> Option<&Thread> {
        // SAFETY: the key is live, and its value is null or a `Thread` that is dropped only
        // between calls, when this thread ends.
        let thread = unsafe { libc::pthread_getspecific(self.thread_key).cast::<Thread>().as_ref() };
        thread.or_else(|| self.add_thread())
    }

    /// Makes this thread's state. Another key's destructor may capture after ours has run. The state is then made
    /// again, and glibc runs our destructor once more.
    #[cold]
    fn add_thread(&self) -> Option<&Thread> {
        keeping_errno(|| {
            let thread = Box::into_raw(Box::<Thread>::default());
            // SAFETY: `thread` is a fresh box, which the key owns from here on or we free.
            unsafe {
                if libc::pthread_setspecific(self.thread_key, thread.cast()) != 0 {
                    drop_thread(thread.cast());
                    return None;
                }
                thread.as_ref()
            }
        })
    }
}

unsafe extern "C" fn drop_thread(thread: *mut c_void) {
    // SAFETY: `add_thread` boxed it, and the key no longer holds it.
    drop(unsafe { Box::from_raw(thread.cast::<Thread>()) });
}

/// A forked child cannot write to its parent's sink, and may have inherited the registry locked.
extern "C" fn start_afresh() {
    loader::reset_in_child();
    REGISTRY.store(ptr::null_mut(), Ordering::Release);
    if let Some(Some(process)) = PROCESS.get() {
        // SAFETY: the key is live. The old value is leaked, since a capture may be using it.
        unsafe { libc::pthread_setspecific(process.thread_key, ptr::null()) };
    }
}
