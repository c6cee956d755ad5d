//! Addresses for allocations.
//!
//! Blocks come in powers of two and are never unmapped. So a small allocation rarely needs a system
//! call, a freed address is reused at once but never by `malloc`, and a copy to freed memory does
//! not crash the program under test.

use std::fs::File;
use std::sync::Mutex;

use level_zero_sys::*;

use crate::ffi::lock;
use crate::pages::{self, READ_WRITE};

/// How much address space is taken at a time.
const CHUNK: usize = 64 << 20;
/// Larger blocks give their pages back when they are freed.
const LARGEST_KEPT: usize = 2 << 20;

/// Free addresses, by the logarithm of the block size.
static FREE: Mutex<[Vec<usize>; 64]> = Mutex::new([const { Vec::new() }; 64]);

/// Whole pages, aligned to their own size.
pub struct Block {
    pub address: usize,
    capacity: usize,
    shared: bool,
}

impl Block {
    pub fn new(size: usize) -> Result<Self, ze_result_t> {
        let capacity = size.max(pages::HOST_PAGE).checked_next_power_of_two();
        let capacity = capacity.ok_or(ZE_RESULT_ERROR_UNSUPPORTED_SIZE)?;
        let free = &mut lock(&FREE)[capacity.ilog2() as usize];
        let address = match free.pop() {
            Some(address) => address,
            None => {
                let chunk = capacity.max(CHUNK);
                let start = pages::reserve(chunk, capacity, READ_WRITE)?;
                free.extend((1..chunk / capacity).rev().map(|index| start + index * capacity));
                start
            }
        };
        Ok(Self { address, capacity, shared: false })
    }

    /// Makes the first `size` bytes a view of `file`.
    pub fn share(&mut self, file: &File, size: usize) -> Result<(), ze_result_t> {
        self.shared = true;
        // SAFETY: the range lies in this block, whose owner asks for the change.
        unsafe { pages::share(self.address, size.min(self.capacity), file, 0) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.shared || self.capacity > LARGEST_KEPT {
            // SAFETY: the block is not handed out again before this returns.
            unsafe { pages::clear(self.address, self.capacity, READ_WRITE) };
        }
        lock(&FREE)[self.capacity.ilog2() as usize].push(self.address);
    }
}
