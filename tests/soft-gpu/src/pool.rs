//! A pool of small device allocations. They share one file, and so one descriptor, as from Battlemage on.

use std::fs::File;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::arena::Block;
use crate::config::CONFIG;
use crate::pages::{self, DEVICE_PAGE};

const BYTES: usize = 2 << 20;

pub struct Pool {
    pub block: Block,
    pub file: File,
}

pub static POOL: LazyLock<Pool> = LazyLock::new(|| {
    let (mut block, file) = (Block::new(BYTES).unwrap(), pages::memory_file(BYTES).unwrap());
    block.share(&file, BYTES).unwrap();
    Pool { block, file }
});

/// Returns the offset of a new piece. No piece is used twice.
pub fn take(size: usize, alignment: usize) -> Option<usize> {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    let is_pooled = CONFIG.pool && size.max(alignment) <= DEVICE_PAGE;
    is_pooled.then(|| TAKEN.fetch_add(DEVICE_PAGE, Relaxed)).filter(|&offset| offset < BYTES)
}
