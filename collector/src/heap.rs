//! Keeps glibc from holding on to memory that has been freed.

/// Above the buffers that each batch of events needs, which must stay cheap.
const LARGE_BYTES: libc::c_int = 2 << 20;

/// Has large blocks go back to the system when they are freed. Call it before any thread starts.
///
/// By itself, glibc stops doing so for blocks of up to 32 MiB once it has seen one. The tables of a ledger then leave
/// a hole each time they grow, in a heap that only their own thread can use again.
pub fn return_large_blocks() {
    // SAFETY: they only set two thresholds.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES);
        // The first would leave this one at 128 KiB.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE_BYTES);
    }
}

/// Gives back the free pages of every thread's heap, since the next query may run on another.
pub fn trim() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };
}
