//! Asks the dynamic loader what is loaded.
//!
//! Only `dl_iterate_phdr` is used here. `dlsym` and `dladdr` wait for the constructors of any
//! `dlopen` in progress, and such a constructor may be waiting for the thread that captures.

use std::ffi::{OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::{Duration, Instant};

use syclscope_runtime_detection::Kind;

use crate::image::Image;

static VISITORS: AtomicUsize = AtomicUsize::new(0);
static FORKS_IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);

/// Returns the first answer that `visit` gives. No module is unloaded while it runs.
pub fn find_image<T>(mut visit: impl FnMut(&Image) -> Option<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(&Image) -> bool;

    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: `step` is the one passed below, and the loader holds its lock during this call.
        let (step, image) = unsafe { (&mut *step.cast::<Step>(), Image::new(&*info)) };
        step(&image).into()
    }

    let mut answer = None;
    let mut step: Step = &mut |image| {
        answer = visit(image);
        answer.is_some()
    };
    enter();
    // SAFETY: `call` gets the type that it expects, and `step` outlives the iteration.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut step).cast()) };
    VISITORS.fetch_sub(1, SeqCst);
    answer
}

/// The paths, as they were loaded, of the libraries of one kind.
pub fn loaded(kind: Kind) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    find_image(|image| {
        paths.extend((image.kind() == Some(kind)).then(|| OsStr::from_bytes(image.name()).into()));
        None::<()>
    });
    paths
}

/// Whether the program, or a library that is not one of Intel's, is linked to one of these functions.
pub fn program_links_to(functions: &[&str]) -> bool {
    let imports = |image: &Image| functions.iter().any(|name| image.names_symbol(name));
    find_image(|image| (image.kind().is_none() && imports(image)).then_some(())).is_some()
}

fn enter() {
    VISITORS.fetch_add(1, SeqCst);
    if FORKS_IN_PROGRESS.load(SeqCst) != 0 {
        VISITORS.fetch_sub(1, SeqCst);
        wait_briefly_for_zero(&FORKS_IN_PROGRESS);
        VISITORS.fetch_add(1, SeqCst);
    }
}

/// Runs before a `fork`, and waits until no thread is in [`find_image`]. Otherwise the child would inherit the loader's
/// lock in the locked state, and hang in its first `dlopen`.
pub extern "C" fn pause() {
    FORKS_IN_PROGRESS.fetch_add(1, SeqCst);
    wait_briefly_for_zero(&VISITORS);
}

pub extern "C" fn resume() {
    FORKS_IN_PROGRESS.fetch_sub(1, SeqCst);
}

pub fn reset_in_child() {
    FORKS_IN_PROGRESS.store(0, SeqCst);
    VISITORS.store(0, SeqCst);
}

/// The wait has a limit, because the thread that we wait for may need a lock that this thread holds.
fn wait_briefly_for_zero(count: &AtomicUsize) {
    let deadline = Instant::now() + Duration::from_millis(500);
    while count.load(SeqCst) != 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// The number of modules ever loaded. While it is unchanged, no address can have passed to another module.
pub enum LoadCounter {
    /// glibc's own variable, which costs one load.
    Direct(&'static AtomicU64),
    /// The same number through `dl_iterate_phdr`, which takes a lock.
    Locked,
}

impl LoadCounter {
    pub fn locate() -> Self {
        find_image(find_glibc_counter).map_or(Self::Locked, Self::Direct)
    }

    #[inline(always)]
    pub fn read(&self) -> u64 {
        match self {
            Self::Direct(counter) => counter.load(Relaxed),
            Self::Locked => find_image(|image| Some(image.loads_so_far())).unwrap_or(0),
        }
    }
}

/// Finds `_dl_load_adds` in `_rtld_global`. The layout is private, so nothing is assumed that is
/// not checked: the counter equals `dlpi_adds`, and follows the mutex that this thread holds
/// right now, directly or (since glibc 2.35) after one more mutex.
fn find_glibc_counter(image: &Image) -> Option<&'static AtomicU64> {
    const MUTEX_WORDS: usize = size_of::<libc::pthread_mutex_t>() / 8;
    const OWNER_WORD: usize = 1;

    let global = image.export("_rtld_global").filter(|global| global.start % 8 == 0)?;
    // SAFETY: the range is mapped and aligned, and the dynamic loader is never unloaded.
    let words = unsafe { std::slice::from_raw_parts(global.start as *const AtomicU64, global.len() / 8) };
    // SAFETY: `gettid` takes no arguments. Its wrapper would need glibc 2.30.
    let this_thread = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    let mut counters = words
        .windows(2 * MUTEX_WORDS + 1)
        .filter(|window| window[OWNER_WORD].load(Relaxed) as u32 == this_thread)
        .flat_map(|window| [&window[MUTEX_WORDS], &window[2 * MUTEX_WORDS]])
        .filter(|word| word.load(Relaxed) == image.loads_so_far());
    // Inside `dlopen` the thread holds a second mutex, which leads to the same word.
    let counter = counters.next()?;
    counters.all(|other| std::ptr::eq(other, counter)).then_some(counter)
}

#[cfg(test)]
mod tests {
    use super::LoadCounter;

    #[test]
    fn the_direct_counter_is_found_and_follows_dlopen() {
        let counter = LoadCounter::locate();
        assert!(matches!(counter, LoadCounter::Direct(_)));
        let before = counter.read();
        // SAFETY: the library is part of glibc, and harmless to load.
        assert!(!unsafe { libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW) }.is_null());
        assert!(counter.read() > before);
        assert_eq!(counter.read(), LoadCounter::Locked.read());
    }
}
