//! What a stream defines: texts, locations, modules and stacks, and their symbols.

use super::traits;
use super::tree::Tree;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use syclscope_proto::event::{self, JoinedStack, Location, Origin, PythonFrame, Symbol, library};
use syclscope_proto::frame::Frame as Captured;
use syclscope_proto::v1::Frame;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Module {
    pub path: OsString,
    pub build_id: Vec<u8>,
    #[serde(default)]
    pub(crate) owner: CodeOwner,
}

/// Whose code a module is.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum CodeOwner {
    #[default]
    Program,
    Runtime,
    LevelZero,
    /// The C and C++ libraries, through which the runtime also calls itself.
    Standard,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Definitions {
    pub texts: HashMap<u64, Box<str>>,
    pub locations: HashMap<u64, Location>,
    pub python_frames: HashMap<u64, PythonFrame>,
    pub modules: HashMap<u64, Module>,
    /// By the packed word of a native frame: its source frames, inlined ones first.
    pub symbols: HashMap<u64, Vec<Frame>>,
    /// The words of the native frames that still need their symbols.
    pub(super) unresolved: BTreeSet<u64>,
    /// Every packed frame, once. The tree holds indexes into this.
    pub(super) words: IndexSet<u64, RandomState>,
    pub(super) tree: Tree,
    /// Each stack's node, and whether the runtime made its call to Level Zero.
    stacks: HashMap<u32, (u32, bool)>,
}

const MAX_JOINED_DEPTH: usize = 512;

impl CodeOwner {
    pub fn of(path: &OsStr, library: u64) -> Self {
        match library {
            library::RUNTIME => Self::Runtime,
            library::LEVEL_ZERO => Self::LevelZero,
            _ => traits::owner_by_name(&path.to_string_lossy()),
        }
    }

    pub fn is_runtime(self) -> bool {
        matches!(self, Self::Runtime | Self::LevelZero)
    }
}

impl Definitions {
    pub fn define_text(&mut self, id: u64, bytes: &[u8]) {
        self.texts.insert(id, String::from_utf8_lossy(bytes).into());
    }

    pub fn define_module(&mut self, module: event::Module, bytes: &[u8]) {
        let (build_id, path) = bytes.split_at_checked(module.build_id_bytes as usize).unwrap_or_default();
        let path = OsStr::from_bytes(path);
        let owner = CodeOwner::of(path, module.library);
        self.modules.insert(module.id, Module { path: path.into(), build_id: build_id.into(), owner });
    }

    /// `words` are innermost first. The frames within the runtime are dropped: they are never shown, and as the
    /// innermost frames they could not be shared in the tree.
    pub fn define_stack(&mut self, id: u64, words: &[u64]) {
        let owners =
            || words.iter().map(|&word| self.native(word).map_or(CodeOwner::Program, |(module, _)| module.owner));
        let is_runtimes_call = owners().find(|&owner| owner != CodeOwner::LevelZero) == Some(CodeOwner::Runtime);
        let foreign = owners().take_while(|&owner| owner != CodeOwner::Program).enumerate();
        let first = foreign.filter(|(_, owner)| owner.is_runtime()).last().map_or(0, |(last, _)| last + 1);
        let numbers = Vec::from_iter(words[first..].iter().map(|&word| self.number_of(word)));
        self.stacks.insert(id as u32, (self.tree.insert(&numbers), is_runtimes_call));
    }

    /// Defines a stack that continues another thread's, as a backward pass does. The frames that started the inner
    /// thread are dropped.
    pub fn join_stacks(&mut self, JoinedStack { id, inner, outer }: JoinedStack) {
        let [(inner, is_runtimes_call), (outer, _)] =
            [inner, outer].map(|id| self.stacks.get(&(id as u32)).copied().unwrap_or_default());
        let mut numbers = Vec::from_iter(self.tree.values(inner));
        while numbers
            .pop_if(|&mut number| self.module_of(number).is_some_and(|it| it.owner == CodeOwner::Standard))
            .is_some()
        {}
        numbers.extend(self.tree.values(outer));
        // Joins of joins would otherwise double a stack each time.
        numbers.truncate(MAX_JOINED_DEPTH);
        self.stacks.insert(id as u32, (self.tree.insert(&numbers), is_runtimes_call));
    }

    pub(super) fn module_of(&self, number: u32) -> Option<&Module> {
        self.native(self.words[number as usize]).map(|(module, _)| module)
    }

    fn number_of(&mut self, word: u64) -> u32 {
        let (number, is_new) = self.words.insert_full(word);
        // The debug files of the runtime and of the C library are large, and their frames are seldom shown.
        let is_wanted = || self.native(word).is_some_and(|(module, _)| module.owner == CodeOwner::Program);
        if is_new && is_wanted() && !self.symbols.contains_key(&word) {
            self.unresolved.insert(word);
        }
        number as u32
    }

    pub fn define_symbol(&mut self, symbol: Symbol, bytes: &[u8]) {
        let (function, file) = bytes.split_at_checked(symbol.function_bytes as usize).unwrap_or_default();
        let [function, file] = [function, file].map(|text| String::from_utf8_lossy(text).into_owned());
        let frames = self.symbols.entry(symbol.frame).or_default();
        if frames.len() as u64 == symbol.depth {
            frames.reserve_exact(1);
            frames.push(Frame { function, file, line: symbol.line as u32, ..Frame::default() });
        }
        self.unresolved.remove(&symbol.frame);
    }

    pub fn text(&self, id: u64) -> &str {
        self.texts.get(&id).map_or("", |text| text)
    }

    pub(super) fn native(&self, word: u64) -> Option<(&Module, u64)> {
        let Captured::Native { module, offset } = Captured::from_word(word) else { return None };
        Some((self.modules.get(&module.into())?, offset))
    }

    /// The node of an origin's stack, and whether the runtime made its call to Level Zero.
    pub(super) fn stack(&self, origin: u64) -> (u32, bool) {
        self.stacks.get(&Origin::from(origin).stack).copied().unwrap_or_default()
    }
}
