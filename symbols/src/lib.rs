//! Turns return addresses in ELF modules into functions, files and lines.
//!
//! The files belong to other people, who may rebuild or truncate them at any time. So they are
//! read and never mapped, which rules out `SIGBUS`, and an answer counts only if its files were
//! unchanged afterwards. Only the pages that a look-up needs are read.

mod debug_files;
mod debug_info;
mod elf_file;
mod module;
mod reader;
mod scopes;
mod shorten;
mod source_file;
mod symbol_table;
mod units;
mod view;

use std::path::{Path, PathBuf};

use lru::LruCache;

use module::Module;
pub use shorten::shorten;
use source_file::{SourceFile, Stamp};
pub use view::View;

/// How many modules are cached. Each holds up to four open files.
const MAX_MODULES: usize = 32;
/// The most file contents that the cache keeps. The module in use is kept even if it alone is larger.
const MAX_LOADED_BYTES: usize = 256 << 20;

/// One function that was running at an address. At least one of its fields is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// As [`shorten`] gives it.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// A module as the program recorded it.
#[derive(Clone, Copy, Debug)]
pub struct ModuleRef<'a> {
    /// Split debug files are looked for beside it.
    pub path: &'a Path,
    /// Empty if the module had none. A file with any other id is not used.
    pub build_id: &'a [u8],
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity {
    BuildId(Vec<u8>),
    File(Stamp),
}

/// Resolves addresses, and keeps the modules that it used last. Its calls block on file I/O.
pub struct Symbolizer {
    search: debug_files::Search,
    modules: LruCache<(PathBuf, Identity), Module>,
}

impl Symbolizer {
    /// The symbolizer opens files only through `view`.
    pub fn new(view: View) -> Self {
        Self::with_debug_roots(view, vec!["/usr/lib/debug".into()])
    }

    /// `roots` are directories laid out like `/usr/lib/debug`.
    pub fn with_debug_roots(view: View, roots: Vec<PathBuf>) -> Self {
        Self { search: debug_files::Search { view, roots }, modules: LruCache::unbounded() }
    }

    /// Gives the frames for each return address, innermost inlined function first.
    ///
    /// `offsets` are ELF virtual addresses. One about which nothing is known gets no frames.
    pub fn resolve(&mut self, module: ModuleRef, offsets: &[u64]) -> Vec<Vec<SourceFrame>> {
        // A first failure may only mean that the cached files have been rewritten.
        self.try_resolve(module, offsets)
            .or_else(|| self.try_resolve(module, offsets))
            .unwrap_or_else(|| vec![Vec::new(); offsets.len()])
    }

    fn try_resolve(&mut self, wanted: ModuleRef, offsets: &[u64]) -> Option<Vec<Vec<SourceFrame>>> {
        let open = || SourceFile::new(self.search.view.open(wanted.path)?.0);
        let identity = match wanted.build_id {
            [] => Identity::File(open()?.stamp()),
            id => Identity::BuildId(id.to_vec()),
        };
        let key = (wanted.path.to_owned(), identity);
        let cached = self.modules.pop(&key);
        // A parser that panics on a damaged file costs that module its names, and no more.
        let (module, frames) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let module = cached.or_else(|| Module::open(open(), wanted, &self.search))?;
            // The call is the instruction before the return address.
            let frames = offsets
                .iter()
                .map(|offset| offset.checked_sub(1).map_or_else(Vec::new, |call| module.frames_at(call)))
                .collect();
            module.is_unchanged().then_some((module, frames))
        }))
        .ok()??;
        self.modules.put(key, module);
        self.evict();
        Some(frames)
    }

    fn evict(&mut self) {
        while self.modules.len() > MAX_MODULES || (self.modules.len() > 1 && self.loaded_bytes() > MAX_LOADED_BYTES) {
            self.modules.pop_lru();
        }
    }

    fn loaded_bytes(&self) -> usize {
        self.modules.iter().map(|(_, module)| module.loaded_bytes()).sum()
    }
}
