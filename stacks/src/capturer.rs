//! Turns one thread's stack into an id, from the thread's caches or else by unwinding.

use std::panic::{AssertUnwindSafe, catch_unwind};

use foldhash::HashMap;

use crate::path_cache::PathCache;
use crate::python::{self, Calls, LineTables};
use crate::sites::{Owner, Sites};
use crate::stack_memory::{Base, ThreadStack};
use crate::walk::Walk;
use crate::{Definitions, MAX_DEPTH, StackId, process};

/// This many entries just fill a hash table of about 1 MiB.
const MAX_PYTHON_STACKS: usize = 7 << 13;

/// What is known of a native call path.
#[derive(Clone, Copy)]
enum Path {
    Native(StackId),
    /// The path passes through the Python interpreter, so many Python stacks share it.
    Interpreted {
        serial: u32,
    },
}

#[derive(Default)]
pub struct Capturer {
    /// The number of modules ever loaded, as it was when the caches were filled. If it changes, they are cleared.
    loads: u64,
    paths: PathCache<Path>,
    /// Stack ids, keyed by the fingerprint of a path's serial number and the Python calls.
    python_stacks: HashMap<u64, StackId>,
    last_serial: u32,
    line_tables: LineTables,
    sites: Sites,
    stack: ThreadStack,
    walk: Walk,
}

impl Capturer {
    #[inline(always)]
    pub fn capture(&mut self, base: Base, loads: u64, sink: &dyn Definitions) -> Option<StackId> {
        if loads == self.loads {
            let known = match self.paths.get(base) {
                Some(Path::Native(id)) => return Some(id),
                Some(Path::Interpreted { serial }) => self.known_python_stack(serial),
                None => None,
            };
            if known.is_some() {
                return known;
            }
        }
        self.capture_cold(base, loads, sink)
    }

    #[inline(never)]
    fn known_python_stack(&self, serial: u32) -> Option<StackId> {
        self.python_stacks.get(&python::fingerprint(serial, self.python_calls()?)).copied()
    }

    #[cold]
    #[inline(never)]
    fn capture_cold(&mut self, base: Base, loads: u64, sink: &dyn Definitions) -> Option<StackId> {
        if loads != self.loads || self.last_serial == u32::MAX {
            self.paths.clear();
            self.python_stacks.clear();
            self.sites = Sites::default();
            self.last_serial = 0;
            self.loads = loads;
        }
        // A panic in the sink must not take the program down.
        process::keeping_errno(|| catch_unwind(AssertUnwindSafe(|| self.unwind(base, sink))).ok()?)
    }

    fn unwind(&mut self, base: Base, sink: &dyn Definitions) -> Option<StackId> {
        self.walk.unwind(base, &self.stack.above(base), &mut self.sites, sink)?;
        let native = &self.walk.frames;
        if native.iter().all(|frame| frame.owner == Owner::Program) {
            let frames: Vec<_> = native.iter().map(|native| native.frame).collect();
            let id = process::registry().stack(&frames, sink)?;
            self.remember(base, Path::Native(id));
            return Some(id);
        }

        // Read the Python calls once for both the frames and the cache key. Python may begin to finalise at any time,
        // so a second reading could differ.
        let calls: Vec<_> = self.python_calls()?.collect();
        let mut frames = python::interleave(native, &calls, |call| {
            let line = call.source_line(&mut self.line_tables);
            process::registry().python_frame(&line, sink)
        })?;
        frames.truncate(MAX_DEPTH);
        let id = process::registry().stack(&frames, sink)?;
        let key = |serial| python::fingerprint(serial, calls.iter().copied());

        self.last_serial += 1;
        if let Path::Interpreted { serial } = self.remember(base, Path::Interpreted { serial: self.last_serial }) {
            if self.python_stacks.len() == MAX_PYTHON_STACKS {
                self.python_stacks.clear();
            }
            self.python_stacks.insert(key(serial), id);
        }
        Some(id)
    }

    /// This thread's Python calls. Call it only for a path that passes through the interpreter.
    fn python_calls(&self) -> Option<Calls> {
        // SAFETY: the interpreter has a frame on this stack, so it is loaded. The calls are used
        // up before this capture returns.
        Some(unsafe { self.sites.interpreter()?.calls(self.stack.limits()) })
    }

    fn remember(&mut self, base: Base, path: Path) -> Path {
        // SAFETY: `unwind` has just read these slots above `base`.
        unsafe { self.paths.insert(base, &self.walk.slots, path) }
    }
}
