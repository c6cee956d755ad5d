//! Sees the calls that anybody makes to Level Zero: through a [`layer`] of our own, or else through
//! the loader's [`tracer`]. Both end in [`calls`].

mod actions;
mod ask;
mod calls;
mod code_sizes;
mod ipc;
mod kernels;
pub mod layer;
mod residency;
mod roles;
mod shim;
pub mod tracer;
mod work;
mod wrappers;

pub use kernels::NativeKernels;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use syclscope_endpoint::HOOK_VARIABLE;

/// The most words that any call takes.
const WORDS: usize = 14;
/// A call's arguments, as the registers and then the stack hold them. An IPC handle is words 6 to 13.
type Words = [u64; WORDS];

static HOOKED: AtomicBool = AtomicBool::new(false);

/// Returns false if some hook is in place already.
fn claim_hook() -> bool {
    !HOOKED.swap(true, Relaxed)
}

pub fn is_hooked() -> bool {
    HOOKED.load(Relaxed)
}

fn is_chosen(choice: &str) -> bool {
    std::env::var_os(HOOK_VARIABLE).is_some_and(|chosen| chosen == choice)
}

fn loader_path() -> Option<PathBuf> {
    crate::os::loaded_library_path(syclscope_runtime_detection::Kind::LevelZeroLoader)
}
