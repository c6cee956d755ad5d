//! Captures the running thread's call stack, native and Python, as a small id. x86-64 Linux only.
//!
//! An unwind is a pure function of the stack words that it reads and of the loaded modules. So
//! each thread remembers the words that its unwinds read (`path_cache`), and a warm capture only
//! compares them and checks that no module was loaded since (`loader`). It takes no lock, makes
//! no system call and allocates nothing. A cold capture unwinds (`walk`), adds Python frames
//! (`python`) and defines what is new (`registry`).
//!
//! A shared library that holds this crate must never be unloaded (link it with `-z nodelete`):
//! threads run a destructor from it when they end.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("stacks can be captured on x86-64 Linux only");

mod capturer;
mod finder;
mod image;
mod loader;
mod module_path;
mod path_cache;
mod process;
mod python;
mod registry;
mod rule;
mod sites;
mod stack_memory;
mod walk;

use std::arch::naked_asm;
use std::num::NonZeroU32;
use std::path::Path;

pub use loader::{loaded, program_links_to};
pub use module_path::executable;
pub use process::prepare;
pub use sites::keep_own_frames;
pub use syclscope_proto::frame::Frame;
pub use syclscope_runtime_detection::Kind;

/// Names one call stack within a process. Ids count from 1, and start again in a forked child.
pub type StackId = NonZeroU32;

/// A deeper stack keeps this many of its innermost frames.
pub const MAX_DEPTH: usize = 256;

/// Receives each module, Python frame and stack once, before anything that refers to it.
///
/// A method returns false when it could not write the definition. That capture then fails, and
/// a later one offers the definition again. Calls are made one at a time under a lock, so a
/// method must not wait for a thread that may itself be capturing.
pub trait Definitions {
    /// `build_id` is empty when the module has none. `kind` is for Intel's libraries.
    fn module(&self, id: u16, path: &Path, build_id: &[u8], kind: Option<Kind>) -> bool;
    /// `line` is 0 when the instruction has none.
    fn python_frame(&self, id: u32, function: &str, file: &str, line: u32) -> bool;
    /// `frames` are innermost first. There are none when the caller runs on a fiber or an alternate signal stack.
    fn stack(&self, id: StackId, frames: &[Frame]) -> bool;
}

/// Returns the id of the caller's stack, after giving `sink` the definitions that are new.
///
/// Every call in a process must pass a sink that writes to the same place. Returns `None` when
/// the sink refused a definition, or when this thread is already inside `capture`.
#[inline(always)]
pub fn capture(sink: &impl Definitions) -> Option<StackId> {
    push_registers(&(sink as &dyn Definitions))
}

/// Returns the id of the stack `inner` as called from `outer`. A new id is passed to `define`, which returns whether it
/// wrote the definition, as the methods of [`Definitions`] do.
pub fn join(inner: StackId, outer: StackId, define: impl FnOnce(StackId) -> bool) -> Option<StackId> {
    // `with_capturer` refuses a call from inside a capture, where this thread may already hold the registry's lock.
    process::with_capturer(|_, _| process::registry().joined_stack(inner, outer, define))
}

/// Puts `rbp` beside the return address, so that all that an unwind needs is on the stack.
#[unsafe(naked)]
extern "C" fn push_registers(sink: &&dyn Definitions) -> Option<StackId> {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_adjust_cfa_offset 8",
        "mov rsi, rsp",
        "call {capture}",
        "add rsp, 8",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        capture = sym capture_from,
    )
}

extern "C" fn capture_from(sink: &&dyn Definitions, base: stack_memory::Base) -> Option<StackId> {
    process::with_capturer(|capturer, loads| capturer.capture(base, loads, *sink))
}
