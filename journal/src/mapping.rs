//! Memory that threads, and through a file other processes, share as atomic words.

use super::MAX_JOURNAL_BYTES as BYTES;
use memmap2::{Advice, MmapMut, MmapOptions, MmapRaw};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::atomic::AtomicU64;

/// The mapping is always as large as the largest journal, so that most bounds are checked at compile time.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// Maps `file`. The caller must touch only the part that it has reserved in the file, or it may get `SIGBUS`.
    pub fn shared(file: &File) -> io::Result<Self> {
        let map = MmapOptions::new().len(BYTES).map_raw(file)?;
        // The mapping holds the file's lock, which a forked child must not keep alive.
        map.advise(Advice::DontFork)?;
        Ok(Self(map))
    }

    pub fn anonymous() -> io::Result<Self> {
        Ok(Self(MmapMut::map_anon(BYTES)?.into()))
    }

    /// Copies `count` words of `file`, from word `first` on, to the same place in the mapping. Words beyond the file's
    /// end stay as they are.
    pub fn copy_from(&mut self, mut file: &File, first: u64, count: u64) -> io::Result<()> {
        // SAFETY: the mapping is that long, and nobody else has a reference into it while it is borrowed.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr(), BYTES) };
        let mut part = &mut bytes[8 * first as usize..][..8 * count as usize];
        file.seek(SeekFrom::Start(8 * first))?;
        io::copy(&mut file.take(8 * count), &mut part).map(drop)
    }

    /// Takes the page faults of these words in one go, where the kernel can.
    pub fn prepare_to_write(&self, first: u64, count: u64) {
        let _ = self.0.advise_range(Advice::PopulateWrite, 8 * first as usize, 8 * count as usize);
    }

    #[inline(always)]
    pub fn words(&self) -> &[AtomicU64; BYTES / 8] {
        // SAFETY: the mapping is that long, page-aligned, lives as long as `self`, and is only used as atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }
}

/// Prefetches the cache lines that the next records will use. The sender read them last, so without this the program's
/// next locked instruction would wait for them.
#[inline(always)]
pub fn fetch_beyond(word: &AtomicU64) {
    // SAFETY: a prefetch neither faults nor changes anything.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{0} + 192]", "prefetchw [{0} + 256]", in(reg) word, options(nostack, readonly, preserves_flags));
    }
}
