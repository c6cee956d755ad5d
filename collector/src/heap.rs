//! Keeps glibc from holding on to memory that has been freed.

/// Larger than the buffers for a batch of events, so that allocating those buffers needs no `mmap`.
const LARGE_BYTES: libc::c_int = 2 << 20;
/// By default glibc makes up to eight heaps for each core. Each recorded process may have a thread, and each heap keeps
/// a few MiB that no other can use.
const HEAPS: libc::c_int = 4;

/// Makes glibc share a few heaps, and return large blocks when they are freed. Call this before any thread starts.
///
/// By default, glibc raises its `mmap` threshold, up to 32 MiB, whenever a large block is freed. A ledger's tables then
/// leave a hole each time they grow, in a heap that other threads cannot reuse.
pub fn limit_idle_heap() {
    // SAFETY: the calls only set limits.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, HEAPS);
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES);
        // Setting the `mmap` threshold also freezes the trim threshold, which would stay at 128 KiB.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE_BYTES);
    }
}

/// Returns the free pages of every thread's heap to the system, since the next work may run on another thread.
pub fn trim() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };
}
