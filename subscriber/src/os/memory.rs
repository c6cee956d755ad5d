//! Reads this process's memory at addresses that may be wrong, without a fault.

use std::io::IoSliceMut;
use std::sync::LazyLock;

pub const PAGE_BYTES: u64 = 4096;

/// Copies from any address, and returns how many bytes could be read. The kernel makes the copy, and does not read
/// memory that is mapped from a device.
pub fn read_memory(address: u64, into: &mut [u8]) -> usize {
    let from = nix::sys::uio::RemoteIoVec { base: address as usize, len: into.len() };
    let this_thread = nix::unistd::Pid::from_raw(super::thread_id() as i32);
    nix::sys::uio::process_vm_readv(this_thread, &mut [IoSliceMut::new(into)], &[from]).unwrap_or(0)
}

/// Whether all these bytes can be read at this moment. For a few pages it is ten times cheaper than [`read_memory`].
#[inline]
pub fn is_readable(address: u64, bytes: u64) -> bool {
    // A sandbox that emulates the kernel may check the operation first, and every address would then seem readable. So
    // test the probe once on an address that is never mapped.
    static IS_PROBE_SOUND: LazyLock<bool> = LazyLock::new(|| !is_under_valgrind() && !probe(size_of::<u64>() as u64));
    let Some(last) = address.checked_add(bytes.saturating_sub(1)) else { return false };
    let mut pages = address / PAGE_BYTES..=last / PAGE_BYTES;
    *IS_PROBE_SOUND && address >= PAGE_BYTES && pages.all(|page| probe(page * PAGE_BYTES))
}

/// Valgrind reports each probe as an error of the program.
fn is_under_valgrind() -> bool {
    super::values_of(b"LD_PRELOAD").any(|libraries| String::from_utf8_lossy(libraries).contains("/vgpreload_"))
}

/// Whether the word at `address` is readable. Linux reads the signal set of `rt_sigprocmask` before it checks the
/// operation. So an invalid operation gives `EINVAL` if the address is readable, and `EFAULT` if not.
#[inline]
fn probe(address: u64) -> bool {
    let result: i64;
    // SAFETY: the operation is invalid, so the call changes nothing. A raw system call also leaves `errno` alone.
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") libc::SYS_rt_sigprocmask => result,
            in("rdi") -1i64,
            in("rsi") address,
            in("rdx") 0,
            in("r10") size_of::<u64>(),
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result == -i64::from(libc::EINVAL)
}

#[test]
fn memory_is_readable_up_to_a_page_that_is_not() {
    let page = PAGE_BYTES as usize;
    // SAFETY: the mapping is new, and only its address is used.
    let start = unsafe {
        let start =
            libc::mmap(std::ptr::null_mut(), 3 * page, libc::PROT_READ, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0);
        assert_eq!(libc::mprotect(start.add(2 * page), page, libc::PROT_NONE), 0);
        start as u64
    };
    assert!(is_readable(start + 1, 2 * PAGE_BYTES - 1));
    for (address, bytes) in [(start + 1, 2 * PAGE_BYTES), (0, 8), (16, 8), (1 << 55, 8), (u64::MAX - 3, 8)] {
        assert!(!is_readable(address, bytes), "{address:#x}");
    }
}
