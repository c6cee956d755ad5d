//! The process's ids. An id is remembered only after the sink has taken its definition.

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU32;
use std::os::unix::ffi::OsStrExt;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::python::SourceLine;
use crate::{Definitions, Frame, Kind, StackId, module_path};

/// When the registry holds this many stacks it forgets them all, and defines them under new ids when they come again.
/// An id never changes its meaning. This many entries just fill a hash table of 8.5 MiB.
const MAX_STACKS: usize = 7 << 16;
const MAX_PYTHON_FRAMES: usize = 1 << 16;

/// Identifies a module without its load address, so that a library that is loaded again keeps its stacks' ids.
#[derive(PartialEq, Eq, Hash)]
pub struct ModuleName {
    pub loader_name: Vec<u8>,
    pub build_id: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Module {
    pub id: u16,
    pub is_named_python: bool,
}

#[derive(Default)]
pub struct Registry {
    modules: HashMap<ModuleName, Module>,
    python_frames: Ids<SourceLine, MAX_PYTHON_FRAMES>,
    /// Keyed by a hash of the frames, since the frames themselves would take hundreds of bytes for each stack.
    stacks: Ids<[u32; 3], MAX_STACKS>,
}

impl Registry {
    pub fn known_module(&self, name: &ModuleName) -> Option<Module> {
        self.modules.get(name).copied()
    }

    /// `address` is any address in the module.
    pub fn module(
        &mut self,
        name: ModuleName,
        address: usize,
        kind: Option<Kind>,
        sink: &dyn Definitions,
    ) -> Option<Module> {
        if let Some(module) = self.known_module(&name) {
            return Some(module);
        }
        if self.modules.len() == usize::from(Frame::MAX_MODULE) {
            return Some(Module { id: Frame::UNKNOWN_MODULE, is_named_python: false });
        }
        let path = module_path::absolute(&name.loader_name, address);
        let file = path.file_name().unwrap_or_default().as_bytes();
        let module = Module {
            id: self.modules.len() as u16 + 1,
            is_named_python: file.starts_with(b"python") || file.starts_with(b"libpython"),
        };
        sink.module(module.id, &path, &name.build_id, kind).then(|| {
            self.modules.insert(name, module);
            module
        })
    }

    pub fn python_frame(&mut self, line: &SourceLine, sink: &dyn Definitions) -> Option<Frame> {
        let define = |id: NonZeroU32| sink.python_frame(id.get(), &line.function, &line.file, line.line);
        let id = self.python_frames.get(line, define)?;
        Some(Frame::Python { id: id.get() })
    }

    pub fn stack(&mut self, frames: &[Frame], sink: &dyn Definitions) -> Option<StackId> {
        let [first, second] = [1, 2].map(|seed| FixedState::with_seed(seed).hash_one(frames));
        self.stacks.get(&[first as u32, (first >> 32) as u32, second as u32], |id| sink.stack(id, frames))
    }

    pub fn joined_stack(
        &mut self,
        inner: StackId,
        outer: StackId,
        define: impl FnOnce(StackId) -> bool,
    ) -> Option<StackId> {
        self.stacks.get(&[inner.get(), outer.get(), 0], define)
    }
}

struct Ids<K, const MOST: usize> {
    known: HashMap<K, NonZeroU32>,
    issued: u32,
}

impl<K, const MOST: usize> Default for Ids<K, MOST> {
    fn default() -> Self {
        Self { known: HashMap::default(), issued: 0 }
    }
}

impl<K: Hash + Eq + Clone, const MOST: usize> Ids<K, MOST> {
    fn get(&mut self, key: &K, define: impl FnOnce(NonZeroU32) -> bool) -> Option<NonZeroU32> {
        if let Some(id) = self.known.get(key) {
            return Some(*id);
        }
        let id = NonZeroU32::MIN.checked_add(self.issued)?;
        if !define(id) {
            return None;
        }
        if self.known.len() == MOST {
            self.known.clear();
        }
        self.known.insert(key.clone(), id);
        self.issued = id.get();
        Some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_forgets_but_never_reuses_an_id() {
        let mut ids = Ids::<usize, 100>::default();
        for key in 0..=100 {
            assert_eq!(ids.get(&key, |_| true).unwrap().get() as usize, key + 1);
        }
        assert_eq!(ids.known.len(), 1);
        assert_eq!(ids.get(&0, |_| true).unwrap().get() as usize, 102);
    }
}
