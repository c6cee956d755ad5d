//! Reads the running thread's CPython frames, without the GIL.
//!
//! Only the thread itself changes its chain of frames, and it is busy here. The frames keep their
//! code objects alive, and the fields that we read from those never change.

mod calls;
mod code;
mod interleave;
mod interpreter;
mod layout;
mod line_table;

pub use calls::{Calls, fingerprint};
pub use code::SourceLine;
pub use interleave::interleave;
pub use interpreter::Interpreter;
pub use line_table::LineTables;

/// Reads a field of one of the interpreter's structures.
///
/// # Safety
/// `object` must be live, and have a `T` at `offset`.
#[inline(always)]
unsafe fn field<T: Copy>(object: usize, offset: usize) -> T {
    // SAFETY: the caller vouches for the address. Volatile, as the memory is not Rust's.
    unsafe { ((object + offset) as *const T).read_volatile() }
}
