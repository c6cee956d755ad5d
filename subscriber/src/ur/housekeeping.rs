//! Tells the runtime's own polls from the program's, by the functions of SYCL that are on the stack.
//!
//! Most polls count as the program's, since the runtime uses the answer on the program's behalf: it leaves out a
//! barrier on an empty queue, or a dependency that has ended. If SYCL's library has no symbols, every poll counts as
//! the program's. That can hide a finding, but cannot cause a false one.

use foldhash::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use syclscope_stacks::{Definitions, Frame, StackId};

/// The functions that poll for the runtime itself, as mangled names without the namespace and the parameters. The first
/// flushes a queue that another depends on. The others look for buffers and for reductions' scratch memory to release.
const FUNCTIONS: [&str; 4] = [
    "10event_impl13flushIfNeededE",
    "9Scheduler21checkLeavesCompletionE",
    "9Scheduler25cleanupAuxiliaryResourcesE",
    "9Scheduler25cleanupDeferredMemObjectsE",
];

#[derive(Default)]
pub struct Housekeeping(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// SYCL's module id and its file.
    library: Option<(u16, PathBuf)>,
    /// Where [`FUNCTIONS`] lie in the library. They are looked up at the first kernel or poll, so as not to delay the
    /// program's start.
    functions: Option<Vec<Range<u64>>>,
    stacks: HashSet<StackId>,
}

impl Housekeeping {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_library(&self, module: u16, path: &Path) {
        self.known().library.get_or_insert((module, path.into()));
    }

    /// Looks up [`FUNCTIONS`], once. A stack that was defined before then never counts as housekeeping.
    pub fn prepare(&self) {
        if let Known { library: Some((_, path)), functions: unread @ None, .. } = &mut *self.known() {
            *unread = Some(find_functions(path));
        }
    }

    /// Remembers a new stack if it passes through one of [`FUNCTIONS`].
    pub fn note_stack(&self, id: StackId, frames: &[Frame]) {
        let Known { library: Some((sycl, _)), functions: Some(functions), stacks } = &mut *self.known() else { return };
        let is_housekeeping = |frame: &Frame| match *frame {
            Frame::Native { module, offset } if module == *sycl => {
                functions.iter().any(|function| function.contains(&offset.wrapping_sub(1)))
            }
            _ => false,
        };
        stacks.extend(frames.iter().any(is_housekeeping).then_some(id));
    }

    /// Whether the runtime makes the call in progress for its own housekeeping.
    pub fn is_running(&self, sink: &impl Definitions) -> bool {
        self.prepare();
        syclscope_stacks::capture(sink).is_some_and(|stack| self.known().stacks.contains(&stack))
    }
}

fn find_functions(library: &Path) -> Vec<Range<u64>> {
    let mut found = Vec::new();
    crate::os::for_each_symbol(library, |name, place| {
        let name = name.strip_prefix(b"_ZN4sycl3_V16detail").unwrap_or_default();
        found.extend(FUNCTIONS.iter().any(|wanted| name.starts_with(wanted.as_bytes())).then_some(place));
    });
    found
}

#[test]
fn the_installed_runtimes_have_the_functions() {
    for runtime in syclscope_tests::Runtime::installed() {
        let library = runtime.library(if runtime.release < "2026" { "libsycl.so.8" } else { "libsycl.so.9" });
        assert!(find_functions(&library).len() >= FUNCTIONS.len(), "{}", runtime.release);
    }
}
