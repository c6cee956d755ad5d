//! The system calls behind device memory.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};

use level_zero_sys::*;
use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, c_int};

pub const HOST_PAGE: usize = 4 << 10;
pub const DEVICE_PAGE: usize = 64 << 10;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

const UNTOUCHED: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
const NO_MEMORY: ze_result_t = ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;

fn mapped(address: *mut libc::c_void) -> Result<usize, ze_result_t> {
    if address == MAP_FAILED { Err(NO_MEMORY) } else { Ok(address as usize) }
}

/// Takes new address space, for good. Its pages cost nothing until they are touched.
pub fn reserve(size: usize, alignment: usize, protection: c_int) -> Result<usize, ze_result_t> {
    let padded = size.checked_add(alignment).ok_or(NO_MEMORY)?;
    // SAFETY: a mapping at an address that the kernel picks disturbs nothing.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), padded, protection, UNTOUCHED, -1, 0) };
    Ok(mapped(start)?.next_multiple_of(alignment))
}

/// Replaces a range with untouched private pages.
///
/// # Safety
/// The range came from [`reserve`], and its owner is done with its contents.
pub unsafe fn clear(address: usize, size: usize, protection: c_int) {
    // SAFETY: the caller's promise.
    let start = unsafe { libc::mmap(address as _, size, protection, UNTOUCHED | MAP_FIXED, -1, 0) };
    mapped(start).expect("a mapped range can be mapped again");
}

/// Replaces a range with a view of `file`.
///
/// # Safety
/// As for [`clear`].
pub unsafe fn share(address: usize, size: usize, file: &File, offset: usize) -> Result<(), ze_result_t> {
    let (flags, fd) = (MAP_SHARED | MAP_FIXED, file.as_raw_fd());
    // SAFETY: the caller's promise.
    mapped(unsafe { libc::mmap(address as _, size, READ_WRITE, flags, fd, offset as _) }).map(drop)
}

/// Memory that can be mapped more than once, and by other processes.
pub fn memory_file(size: usize) -> Result<File, ze_result_t> {
    // SAFETY: the name is a C string.
    let fd = unsafe { libc::memfd_create(c"soft-gpu".as_ptr(), libc::MFD_CLOEXEC) };
    if fd < 0 {
        return Err(NO_MEMORY);
    }
    // SAFETY: nothing else owns the new descriptor.
    let file = unsafe { File::from_raw_fd(fd) };
    file.set_len(size as u64).map_err(|_| NO_MEMORY)?;
    Ok(file)
}
