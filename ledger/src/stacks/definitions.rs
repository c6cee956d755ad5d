//! What a stream defines: texts, locations, modules and stacks, and their symbols.

use super::traits;
use super::tree::Tree;
use crate::names::Names;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use syclscope_proto::event::{self, JoinedStack, Location, Origin, PythonFrame, Symbol, library};
use syclscope_proto::frame::Frame as Captured;
use syclscope_proto::v1::Frame;

/// A small number for one [`Origin`]. They count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site(pub(crate) u32);

impl Site {
    /// It has no stack.
    pub(crate) const UNKNOWN: Self = Self(u32::MAX);
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Module {
    pub path: OsString,
    pub build_id: Vec<u8>,
    #[serde(default)]
    pub(crate) owner: Owner,
}

/// Whose code a module is.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Owner {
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
    /// The source frames of each native frame's word, inlined ones first.
    pub symbols: HashMap<u64, Vec<Frame>>,
    unresolved: BTreeSet<u64>,
    /// The packed frames that the tree refers to by their place.
    pub(super) words: IndexSet<u64, RandomState>,
    pub(super) tree: Tree,
    /// Each stack's node, and whether the runtime made its call to Level Zero.
    stacks: HashMap<u32, (u32, bool)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Places {
    pub(crate) definitions: Arc<Definitions>,
    /// The definitions are those of a ledger that is further on, so ours add nothing.
    #[serde(skip)]
    is_borrowed: bool,
    pub(crate) names: Arc<Names>,
    /// Those of the ledger that is further on, which `names` will grow into.
    #[serde(skip)]
    later_names: Option<Arc<Names>>,
    origins: IndexSet<u64, RandomState>,
    /// The sites that were last asked for, by a few bits of their origins. Every record needs one.
    #[serde(skip)]
    recent: [Site; RECENT_SITES],
}

const RECENT_SITES: usize = 32;
const MAX_JOINED_DEPTH: usize = 512;

impl Owner {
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
        let owner = Owner::of(path, module.library);
        self.modules.insert(module.id, Module { path: path.into(), build_id: build_id.into(), owner });
    }

    /// `words` are innermost first. Those within the runtime are left out: every stack has them, and no tree shares them.
    pub fn define_stack(&mut self, id: u64, words: &[u64]) {
        let owners = || words.iter().map(|&word| self.native(word).map_or(Owner::Program, |(module, _)| module.owner));
        let is_runtimes_call = owners().find(|&owner| owner != Owner::LevelZero) == Some(Owner::Runtime);
        let foreign = owners().take_while(|&owner| owner != Owner::Program).enumerate();
        let first = foreign.filter(|(_, owner)| owner.is_runtime()).last().map_or(0, |(last, _)| last + 1);
        let numbers = Vec::from_iter(words[first..].iter().map(|&word| self.number_of(word)));
        self.stacks.insert(id as u32, (self.tree.insert(&numbers), is_runtimes_call));
    }

    /// The inner stack loses the frames that started its thread.
    pub fn join_stacks(&mut self, JoinedStack { id, inner, outer }: JoinedStack) {
        let [(inner, is_runtimes_call), (outer, _)] =
            [inner, outer].map(|id| self.stacks.get(&(id as u32)).copied().unwrap_or_default());
        let mut numbers = Vec::from_iter(self.tree.values(inner));
        while numbers
            .pop_if(|&mut number| self.module_of(number).is_some_and(|it| it.owner == Owner::Standard))
            .is_some()
        {}
        numbers.extend(self.tree.values(outer));
        // Joins of joins would otherwise double a stack each time.
        numbers.truncate(MAX_JOINED_DEPTH);
        self.stacks.insert(id as u32, (self.tree.insert(&numbers), is_runtimes_call));
    }

    fn module_of(&self, number: u32) -> Option<&Module> {
        self.native(self.words[number as usize]).map(|(module, _)| module)
    }

    fn number_of(&mut self, word: u64) -> u32 {
        let (number, is_new) = self.words.insert_full(word);
        // The debug files of the runtime and of the C library are large, and their frames are seldom shown.
        let is_wanted = || self.native(word).is_some_and(|(module, _)| module.owner == Owner::Program);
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

    pub(super) fn stack(&self, origin: u64) -> (u32, bool) {
        self.stacks.get(&Origin::from(origin).stack).copied().unwrap_or_default()
    }
}

impl Places {
    pub(crate) fn define(&mut self, define: impl FnOnce(&mut Definitions)) {
        if !self.is_borrowed {
            define(Arc::make_mut(&mut self.definitions));
        }
    }

    /// For a replay: it then keeps no stacks of its own, and has the symbols that come later in the log.
    pub fn borrow_definitions(&mut self, further_on: &Self) {
        (self.definitions, self.is_borrowed) = (further_on.definitions.clone(), true);
        self.later_names = Some(further_on.names.clone());
    }

    /// They also serve for what a replay has yet to come to.
    pub(super) fn all_names(&self) -> Arc<Names> {
        self.later_names.as_ref().unwrap_or(&self.names).clone()
    }

    /// The native frames that have no symbols yet: each one's word, module and offset, by module.
    pub fn unresolved(&self) -> impl Iterator<Item = (u64, &Module, u64)> {
        let all = &self.definitions;
        all.unresolved.iter().filter_map(|&word| all.native(word).map(|(module, offset)| (word, module, offset)))
    }

    pub fn needs_symbols(&self) -> bool {
        self.unresolved().next().is_some()
    }

    pub fn site_count(&self) -> usize {
        self.origins.len()
    }

    /// How many of them there are only for names and scopes, which have a bound of their own.
    pub fn named_site_count(&self) -> usize {
        self.names.site_count
    }

    pub(crate) fn known_site(&self, origin: u64) -> Option<Site> {
        self.origins.get_index_of(&origin).map(|index| Site(index as u32))
    }

    pub(crate) fn node_count(&self) -> usize {
        self.definitions.tree.nodes().len()
    }

    #[inline]
    pub(crate) fn site(&mut self, origin: u64) -> Site {
        let recent = &mut self.recent[(origin ^ origin >> 32) as usize % RECENT_SITES];
        if self.origins.get_index(recent.0 as usize) != Some(&origin) {
            *recent = Site(self.origins.insert_full(origin).0 as u32);
        }
        *recent
    }

    pub fn origin(&self, site: Site) -> u64 {
        self.origins.get_index(site.0 as usize).copied().unwrap_or(0)
    }

    /// Whether a Level Zero call came from the runtime, which also makes some outside any UR call.
    pub(crate) fn is_runtimes_call(&self, origin: u64) -> bool {
        self.definitions.stack(origin).1
    }

    /// Whether the code that called the runtime is in a file of this name.
    pub(crate) fn is_made_by(&self, origin: u64, library: &str) -> bool {
        let all = &self.definitions;
        let maker = all.tree.values(all.stack(origin).0).next().and_then(|number| all.module_of(number));
        maker.is_some_and(|module| Path::new(&module.path).file_name() == Some(library.as_ref()))
    }

    /// False for a thread of the runtime's.
    pub(crate) fn has_program_frame(&self, site: Site) -> bool {
        let all = &self.definitions;
        let mut words = all.tree.values(all.stack(self.origin(site)).0).map(|number| all.words[number as usize]);
        words.any(|word| all.native(word).is_none_or(|(module, _)| module.owner == Owner::Program))
    }

    /// Whether both lie within one call from the program to the runtime.
    pub(crate) fn are_one_call(&self, sites: [Site; 2]) -> bool {
        let [first, second] = sites.map(|site| self.definitions.stack(self.origin(site)).0);
        first == second
    }
}
