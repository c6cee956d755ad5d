//! Records uses of memory, such as launches and copies. The code is shared by the UR and Level Zero paths.
//!
//! Of a kernel's by-value arguments and of uploaded memory, only the words that are addresses in [`KnownMemory`] reach
//! the journal. The rest is the program's data.

mod arguments;
mod kernel_names;
mod known_memory;
pub mod polls;
pub mod submissions;
pub mod uploads;

pub use arguments::{Arguments, List};
pub use kernel_names::KernelNames;
pub use known_memory::KnownMemory;

use syclscope_proto::event::MAX_BYTES;

/// A handle or an address, as a record's bytes hold it.
pub type Word = [u8; 8];

/// The most words that one record's bytes can hold.
const MAX_WORDS: usize = MAX_BYTES / size_of::<Word>();

/// An array of handles that a call in progress was given.
///
/// # Safety
/// `first` is null, or points to `count` handles for `'a`.
#[inline]
pub unsafe fn handles<'a>(first: u64, count: u32) -> &'a [Word] {
    // SAFETY: promised by the caller.
    if first == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first as *const Word, count as usize) } }
}

/// Spreads handles over a table of `1 << bits` slots.
#[inline]
pub fn slot_of(handle: u64, bits: u32) -> usize {
    (handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - bits)) as usize
}
