//! Where in the program things happened: a small number for each origin, with the definitions that explain it.

use super::definitions::{CodeOwner, Definitions, Module};
use crate::names::Names;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;

/// A small number for one [`Origin`]. They count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site(pub(crate) u32);

impl Site {
    /// A site without a stack.
    pub(crate) const UNKNOWN: Self = Self(u32::MAX);
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Places {
    pub(crate) definitions: Arc<Definitions>,
    /// The definitions were borrowed from a ledger that has applied more records, so a replay need not add any.
    #[serde(skip)]
    is_borrowed: bool,
    pub(crate) names: Arc<Names>,
    /// That ledger's names. `names` is a prefix of them.
    #[serde(skip)]
    later_names: Option<Arc<Names>>,
    origins: IndexSet<u64, RandomState>,
    /// A small cache in front of `origins`, indexed by a few bits of the origin. Nearly every record looks up a site.
    #[serde(skip)]
    recent: [Site; RECENT_SITES],
}

const RECENT_SITES: usize = 32;

impl Places {
    pub(crate) fn define(&mut self, define: impl FnOnce(&mut Definitions)) {
        if !self.is_borrowed {
            define(Arc::make_mut(&mut self.definitions));
        }
    }

    /// Makes a replay share the definitions of the full ledger. That saves memory, and gives it the symbols that come
    /// later in the log.
    pub fn borrow_definitions(&mut self, further_on: &Self) {
        (self.definitions, self.is_borrowed) = (further_on.definitions.clone(), true);
        self.later_names = Some(further_on.names.clone());
    }

    /// The names, including those that a replay has not reached yet.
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

    /// How many of the sites exist only for names and scopes. Those have a bound of their own.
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
        let caller = all.tree.values(all.stack(origin).0).next().and_then(|number| all.module_of(number));
        caller.is_some_and(|module| Path::new(&module.path).file_name() == Some(library.as_ref()))
    }

    /// False for a thread of the runtime's.
    pub(crate) fn has_program_frame(&self, site: Site) -> bool {
        let all = &self.definitions;
        let mut words = all.tree.values(all.stack(self.origin(site)).0).map(|number| all.words[number as usize]);
        words.any(|word| all.native(word).is_none_or(|(module, _)| module.owner == CodeOwner::Program))
    }

    /// Whether both lie within one call from the program to the runtime.
    pub(crate) fn are_one_call(&self, sites: [Site; 2]) -> bool {
        let [first, second] = sites.map(|site| self.definitions.stack(self.origin(site)).0);
        first == second
    }
}
