//! Memory that threads, and through a file other processes, share as atomic words.

use memmap2::{Advice, MmapMut, MmapOptions, MmapRaw};
use std::fs::File;
use std::io::{self, Read};
use std::sync::atomic::AtomicU64;

pub struct Mapping(MmapRaw);

impl Mapping {
    /// Maps `bytes` of `file`. The caller touches only what it has reserved in the file.
    pub fn shared(file: &File, bytes: usize) -> io::Result<Self> {
        let map = MmapOptions::new().len(bytes).map_raw(file)?;
        // The mapping holds the file's lock, which a forked child must not keep alive.
        map.advise(Advice::DontFork)?;
        Ok(Self(map))
    }

    pub fn anonymous(bytes: usize) -> io::Result<Self> {
        Ok(Self(MmapMut::map_anon(bytes)?.into()))
    }

    /// Copies the file, since a mapping would fault if its owner cut it short.
    pub fn copy_of(file: &File, bytes: usize) -> io::Result<Self> {
        let mut map = MmapMut::map_anon(bytes)?;
        io::copy(&mut file.take(bytes as u64), &mut &mut map[..])?;
        Ok(Self(map.into()))
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is only used as atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}
