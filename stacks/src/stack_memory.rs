//! The part of the running thread's stack that is safe to read.

use std::mem::MaybeUninit;
use std::ops::Range;

pub const WORD: usize = size_of::<usize>();
const PAGE: usize = 4096;
/// Less than the 1 MiB that Linux leaves empty below the main stack, so that a probe touches no other mapping.
const PROBE_STEP: usize = 512 * 1024;

/// Where a capture starts: the address of the caller's `rbp`, with its return address above.
/// Only `push_registers` makes one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Base(usize);

impl Base {
    pub fn bp_address(self) -> usize {
        self.0
    }

    pub fn return_address_slot(self) -> usize {
        self.0 + WORD
    }

    pub fn return_address(self) -> usize {
        // SAFETY: the call of `push_registers`, which is still running, wrote this word.
        unsafe { read_word(self.return_address_slot()) }
    }
}

/// A word that an unwind read. Only [`LiveStack::read`] makes one.
#[derive(Clone, Copy)]
pub struct Slot {
    address: usize,
    pub value: usize,
}

impl Slot {
    /// # Safety
    /// The slot must have been read by this thread, in a capture with the present [`Base`].
    #[inline(always)]
    pub unsafe fn present_value(&self) -> usize {
        // SAFETY: the same thread and base give the same `LiveStack`.
        unsafe { read_word(self.address) }
    }
}

/// The frames of the callers of one capture.
pub struct LiveStack(Range<usize>);

impl LiveStack {
    pub fn read(&self, address: usize) -> Option<Slot> {
        (self.0.contains(&address) && address.is_multiple_of(WORD)).then(|| {
            // SAFETY: the range is mapped, and its ends are aligned like `address`.
            let value = unsafe { read_word(address) };
            Slot { address, value }
        })
    }
}

/// The stack that the thread was started on.
pub struct ThreadStack {
    limits: Range<usize>,
    /// All from here to the top is known to be mapped.
    mapped_from: usize,
}

impl Default for ThreadStack {
    fn default() -> Self {
        let limits = pthread_limits().unwrap_or_else(main_thread_limits);
        let top = limits.end / WORD * WORD;
        Self { limits: limits.start..top, mapped_from: top }
    }
}

impl ThreadStack {
    pub fn limits(&self) -> Range<usize> {
        self.limits.clone()
    }

    /// The readable stack from `base` up. On a fiber or an alternate signal stack, whose end is unknown, that is only
    /// the two words at `base`.
    pub fn above(&mut self, base: Base) -> LiveStack {
        let end = if self.holds(base.0) { self.limits.end } else { base.0 + 2 * WORD };
        LiveStack(base.0..end)
    }

    /// Whether `address` is on this thread's own stack. The main thread's limits only say how far its stack may grow,
    /// and under `ulimit -s unlimited` they include other mappings. So all memory from the address to the top must also
    /// be mapped.
    fn holds(&mut self, address: usize) -> bool {
        if !self.limits.contains(&address) {
            return false;
        }
        while address < self.mapped_from {
            let from = address.max(self.mapped_from.saturating_sub(PROBE_STEP)) / PAGE * PAGE;
            // SAFETY: a stack has this advice already, so the call only fails if a page is not mapped. `msync` would
            // tell the same, but Valgrind reports it as a read of undefined bytes.
            if unsafe { libc::madvise(from as *mut _, self.mapped_from - from, libc::MADV_NORMAL) } != 0 {
                return false;
            }
            self.mapped_from = from;
        }
        true
    }
}

fn pthread_limits() -> Option<Range<usize>> {
    let mut attributes = MaybeUninit::uninit();
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used and destroyed only after they were initialised.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(start as usize..start as usize + size)
}

/// The fallback for the main thread, whose limits glibc can find only with `/proc` and a free file descriptor.
fn main_thread_limits() -> Range<usize> {
    // SAFETY: this function has no preconditions. The kernel puts these bytes above `main`.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) };
    0..top as usize
}

#[inline(always)]
unsafe fn read_word(address: usize) -> usize {
    // SAFETY: the caller vouches for the address. Volatile, as the word is not Rust's.
    unsafe { (address as *const usize).read_volatile() }
}
