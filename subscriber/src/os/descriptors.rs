//! Keeps the sender's descriptors apart from the program's.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Proof that this thread has a descriptor table of its own, holding only standard error.
///
/// The program can then close or reuse any descriptor, and a forked child inherits none of ours.
pub struct OwnDescriptors(());

impl OwnDescriptors {
    /// Gives this thread its own table. Fails if the kernel or a sandbox forbids both `close_range` and `unshare`.
    pub fn take() -> Option<Self> {
        // SAFETY: the flag makes the call close copies in a new table, never the program's own.
        let closed = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) } == 0;
        let mut copies = vec![0, 1];
        if !closed {
            // Linux before 5.9 has no `close_range`. Check that the descriptors can be listed before unsharing them.
            drop(std::fs::read_dir("/proc/thread-self/fd").ok()?);
            nix::sched::unshare(nix::sched::CloneFlags::CLONE_FILES).ok()?;
            let listed = std::fs::read_dir("/proc/thread-self/fd").ok()?.flatten();
            copies =
                listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|&copy| copy != 2).collect();
        }
        let own = Self(());
        copies.into_iter().for_each(|copy| own.close(copy));
        if super::inode_of(2).is_none() {
            own.silence_standard_error();
        }
        static TAKEN_BEFORE: AtomicBool = AtomicBool::new(false);
        if TAKEN_BEFORE.swap(true, Relaxed) {
            own.stand_in_for_lost_ones();
        }
        Some(own)
    }

    /// Reserves the descriptors of tokio's old signal pipe with dummies. tokio remembers that pipe by number for the
    /// whole process, but a forked child does not inherit it. No runtime could start while the number is closed.
    fn stand_in_for_lost_ones(&self) {
        const TOKIOS_FIRST: c_int = 16;
        while (0..TOKIOS_FIRST).contains(&self.open_idle()) {}
    }

    /// Lets go of standard error, so that we do not keep a pipe open that the program has closed.
    pub fn close_standard_error(self) {
        self.silence_standard_error();
    }

    /// Puts a dummy at descriptor 2. If the number were free, a socket could get it and would receive our messages.
    fn silence_standard_error(&self) {
        let idle = self.open_idle();
        if idle != 2 {
            // SAFETY: the table is this thread's alone, and nothing in it owns either descriptor.
            unsafe { libc::dup2(idle, 2) };
            self.close(idle);
        }
    }

    fn open_idle(&self) -> c_int {
        // SAFETY: the call takes numbers.
        unsafe { libc::eventfd(0, libc::EFD_NONBLOCK) }
    }

    fn close(&self, copy: c_int) {
        // SAFETY: the table is this thread's alone, and nothing in it owns this descriptor.
        unsafe { libc::close(copy) };
    }
}
