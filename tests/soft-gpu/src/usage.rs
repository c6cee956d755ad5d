//! Where the counts of used device memory live: in this process, or in a file that several processes map.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::{io, ptr, slice};

use crate::config::CONFIG;

/// One count per card, and after those one per tile.
pub static USED_BYTES: LazyLock<&[AtomicUsize]> = LazyLock::new(|| match &CONFIG.shared_state {
    Some(path) => map_counts(path).unwrap_or_else(|error| panic!("cannot map {}: {error}", path.display())),
    None => Vec::from_iter((0..how_many()).map(|_| AtomicUsize::new(0))).leak(),
});

fn how_many() -> usize {
    CONFIG.devices * (1 + CONFIG.tiles)
}

fn map_counts(path: &Path) -> io::Result<&'static [AtomicUsize]> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    let length = how_many() * size_of::<AtomicUsize>();
    // Unlike `set_len`, this never shrinks the file under a process that has more devices.
    // SAFETY: the descriptor is open.
    let error = unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, length as libc::off_t) };
    if error != 0 {
        return Err(io::Error::from_raw_os_error(error));
    }
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks an address that nothing else uses.
    let counts = unsafe { libc::mmap(ptr::null_mut(), length, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
    if counts == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping is page-aligned, long enough and never unmapped, and every process accesses it atomically.
    Ok(unsafe { slice::from_raw_parts(counts.cast(), how_many()) })
}
