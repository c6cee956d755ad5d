//! The definitions of a stream: texts, locations, modules and stacks, and their symbols.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use std::sync::Arc;
use syclscope_proto::event::{self, Location, Origin, PythonFrame, Symbol};
use syclscope_proto::frame::Frame as Captured;
use syclscope_proto::v1::Frame;
use syclscope_wording::file_name;

use super::frames;

/// A small number for one [`Origin`]. They count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site(pub(super) u32);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Module {
    pub path: OsString,
    pub build_id: Vec<u8>,
}

/// The source frames of each native frame's word, inlined ones first.
pub type Symbols = Arc<HashMap<u64, Vec<Frame>>>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Places {
    texts: HashMap<u64, Box<str>>,
    locations: HashMap<u64, Location>,
    python_frames: HashMap<u64, PythonFrame>,
    modules: HashMap<u64, Module>,
    stacks: HashMap<u64, Box<[u64]>>,
    /// Shared, so that a replay can have the symbols that come later in the log.
    pub symbols: Symbols,
    unresolved: BTreeSet<u64>,
    sites: HashMap<u64, Site>,
    origins: Vec<u64>,
}

impl Places {
    pub(super) fn define_text(&mut self, id: u64, bytes: &[u8]) {
        self.texts.insert(id, String::from_utf8_lossy(bytes).into());
    }

    pub(super) fn define_location(&mut self, location: Location) {
        self.locations.insert(location.id, location);
    }

    pub(super) fn define_python_frame(&mut self, frame: PythonFrame) {
        self.python_frames.insert(frame.id, frame);
    }

    pub(super) fn define_module(&mut self, module: event::Module, bytes: &[u8]) {
        let (build_id, path) = bytes.split_at_checked(module.build_id_bytes as usize).unwrap_or_default();
        self.modules.insert(module.id, Module { path: OsStr::from_bytes(path).into(), build_id: build_id.into() });
    }

    pub(super) fn define_stack(&mut self, id: u64, bytes: &[u8]) {
        let words: Box<[u64]> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        for &word in &words {
            let wanted =
                self.native(word).is_some_and(|(module, _)| frames::is_worth_symbols(&module.path.to_string_lossy()));
            if wanted && !self.symbols.contains_key(&word) {
                self.unresolved.insert(word);
            }
        }
        self.stacks.insert(id, words);
    }

    pub(super) fn define_symbol(&mut self, symbol: Symbol, bytes: &[u8]) {
        let (function, file) = bytes.split_at_checked(symbol.function_bytes as usize).unwrap_or_default();
        let [function, file] = [function, file].map(|text| String::from_utf8_lossy(text).into_owned());
        let frames = Arc::make_mut(&mut self.symbols).entry(symbol.frame).or_default();
        if frames.len() as u64 == symbol.depth {
            frames.push(Frame { function, file, line: symbol.line as u32, ..Frame::default() });
        }
        self.unresolved.remove(&symbol.frame);
    }

    /// The native frames that have no symbols yet: each one's word, module and offset, by module.
    pub fn unresolved(&self) -> impl Iterator<Item = (u64, &Module, u64)> {
        self.unresolved.iter().filter_map(|&word| self.native(word).map(|(module, offset)| (word, module, offset)))
    }

    pub fn needs_symbols(&self) -> bool {
        self.unresolved().next().is_some()
    }

    pub fn site_count(&self) -> usize {
        self.origins.len()
    }

    fn native(&self, word: u64) -> Option<(&Module, u64)> {
        let Captured::Native { module, offset } = Captured::from_word(word) else { return None };
        Some((self.modules.get(&module.into())?, offset))
    }

    #[inline]
    pub(super) fn site(&mut self, origin: u64) -> Site {
        *self.sites.entry(origin).or_insert_with(|| {
            self.origins.push(origin);
            Site(self.origins.len() as u32 - 1)
        })
    }

    /// Whether a Level Zero call came from the runtime, which also makes some outside any UR call.
    pub(super) fn is_runtimes_call(&self, origin: u64) -> bool {
        let words = self.stacks.get(&Origin::from(origin).stack.into()).into_iter().flatten();
        let mut modules =
            words.map(|&word| self.native(word).map(|(module, _)| module.path.to_string_lossy()).unwrap_or_default());
        modules
            .find(|module| !file_name(module).starts_with("libze_"))
            .is_some_and(|caller| frames::is_runtime_module(&caller))
    }

    pub fn text(&self, id: u64) -> &str {
        self.texts.get(&id).map_or("", |text| text)
    }

    pub fn stack(&self, site: Site) -> Vec<Frame> {
        self.stack_of(self.origins[site.0 as usize])
    }

    pub fn stack_of(&self, origin: u64) -> Vec<Frame> {
        let Origin { location, stack } = origin.into();
        let words = self.stacks.get(&stack.into()).map_or(&[][..], |words| words);
        let location = self.locations.get(&location.into()).map(|at| self.frame(at.function, at.file, at.line));
        frames::tidy(words.iter().flat_map(|&word| self.frames_of(word)).collect(), location)
    }

    fn frame(&self, function: u64, file: u64, line: u64) -> Frame {
        Frame {
            function: self.text(function).into(),
            file: self.text(file).into(),
            line: line as u32,
            ..Frame::default()
        }
    }

    fn frames_of(&self, word: u64) -> Vec<Frame> {
        match Captured::from_word(word) {
            Captured::Python { id } => self
                .python_frames
                .get(&id.into())
                .map(|at| self.frame(at.function, at.file, at.line))
                .into_iter()
                .collect(),
            Captured::Native { offset, .. } => {
                let module =
                    self.native(word).map_or_else(String::new, |(module, _)| module.path.to_string_lossy().into());
                let symbols = self
                    .symbols
                    .get(&word)
                    .filter(|frames| !frames.is_empty())
                    .cloned()
                    .unwrap_or_else(|| vec![Frame::default()]);
                symbols.into_iter().map(|frame| Frame { module: module.clone(), offset, ..frame }).collect()
            }
        }
    }
}
