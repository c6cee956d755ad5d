//! The names that a program gives its allocations, and the scopes that it makes them in.
//!
//! An allocation with a name or a scope gets a site of its own. The origin of that site has a made-up location id,
//! which stands for the real location together with a [`Naming`]. When the stack is read, the name and each scope
//! become frames, so every view shows them.
//!
//! Invariants:
//! - Every table is bounded, since a program can make up any number of names. Past a bound, `step 5000` is kept as its
//!   pattern, `step #`.
//! - Nothing is ever removed, so a replay gives each name the number that it had.

mod texts;

pub(crate) use texts::{TextId, Texts, pattern_of};

use crate::stacks::Site;
use crate::{Ledger, Moment};
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use syclscope_proto::event::{MAX_SCOPE_DEPTH, Name, Origin};

/// Marks a made-up location id. A program's own ids never reach this bit.
const NAMED: u32 = 1 << 31;
/// Past this many named sites, new ones have patterns in place of the names of a series.
const MAX_EXACT_SITES: usize = 1 << 15;
const MAX_NAMED_SITES: usize = 1 << 17;
/// Bounds [`OpenScopes`], in which threads that end with a scope open would pile up.
const MAX_THREADS: usize = 1 << 14;

/// Nested scopes, the outermost first.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ScopePath([Option<TextId>; MAX_SCOPE_DEPTH]);

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Naming {
    pub scopes: ScopePath,
    pub name: Option<TextId>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Names {
    pub texts: Texts,
    locations: IndexSet<(u32, Naming), RandomState>,
    pub site_count: usize,
}

/// By thread: its open scopes, and the thread that it works for or 0. It is inside that thread's scopes too.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct OpenScopes(IndexMap<u32, (ScopePath, u32), RandomState>);

impl ScopePath {
    pub fn iter(self) -> impl DoubleEndedIterator<Item = TextId> + Clone {
        self.0.into_iter().flatten()
    }

    /// Its outermost scope, the two outermost, and so on up to itself.
    pub fn prefixes(self) -> impl Iterator<Item = Self> {
        (1..=self.iter().count()).map(move |depth| self.iter().take(depth).collect())
    }
}

impl FromIterator<TextId> for ScopePath {
    fn from_iter<I: IntoIterator<Item = TextId>>(texts: I) -> Self {
        let mut texts = texts.into_iter().fuse();
        Self(std::array::from_fn(|_| texts.next()))
    }
}

impl Names {
    /// Splits an origin into the one that the program sent, and the naming that was added to it.
    pub fn split(&self, origin: u64) -> (u64, Naming) {
        let Origin { location, stack } = origin.into();
        let named = (location & NAMED != 0).then(|| self.locations.get_index((location & !NAMED) as usize)).flatten();
        named.map_or((origin, Naming::default()), |&(location, naming)| (Origin { location, stack }.into(), naming))
    }

    fn join(&self, plain: u64, naming: Naming) -> Option<u64> {
        let Origin { location, stack } = plain.into();
        let index = self.locations.get_index_of(&(location, naming))?;
        Some(Origin { location: NAMED | index as u32, stack }.into())
    }

    /// Whether some allocations have had to go without their names or scopes.
    pub fn is_full(&self) -> bool {
        self.site_count >= MAX_NAMED_SITES || self.texts.is_full()
    }
}

impl Ledger {
    pub(crate) fn set_scopes(&mut self, moment: Moment, for_thread: u32, bytes: &[u8]) {
        let path = bytes.split(|&byte| byte == 0).filter_map(|text| self.text_id(text)).collect();
        let threads = &mut self.open_scopes.0;
        if path == ScopePath::default() && for_thread == 0 {
            threads.swap_remove(&moment.thread);
        } else if threads.insert(moment.thread, (path, for_thread)).is_none() && threads.len() > MAX_THREADS {
            threads.drain(..MAX_THREADS / 2);
        }
    }

    /// `origin` with the thread's open scopes added, for an allocation or a failure that happens now.
    #[inline]
    pub(crate) fn in_scope(&mut self, moment: Moment, origin: u64) -> u64 {
        if self.open_scopes.0.is_empty() { origin } else { self.add_scopes(moment, origin) }
    }

    #[inline(never)]
    fn add_scopes(&mut self, moment: Moment, origin: u64) -> u64 {
        let Some(&(own, for_thread)) = self.open_scopes.0.get(&moment.thread) else { return origin };
        let outer = self.open_scopes.0.get(&for_thread).filter(|_| for_thread != 0);
        let scopes: ScopePath = outer.map_or(own, |(outer, _)| outer.iter().chain(own.iter()).collect());
        let fold = |texts: &Texts| Naming { scopes: scopes.iter().map(|id| texts.folded(id)).collect(), name: None };
        self.named_site(origin, Naming { scopes, name: None }, fold).map_or(origin, |site| self.places.origin(site))
    }

    pub(crate) fn name_allocation(&mut self, moment: Moment, Name { address, bytes }: Name, text: &[u8]) {
        let Some((target, site)) = self.memory.find_to_name(address, bytes) else { return };
        let (name, (plain, Naming { scopes, .. })) =
            (self.text_id(text), self.places.names.split(self.places.origin(site)));
        let fold = |texts: &Texts| Naming { scopes, name: name.map(|id| texts.folded(id)) };
        if let Some(named) = self.named_site(plain, Naming { scopes, name }, fold).filter(|&named| named != site) {
            self.memory.move_to_site(moment.time, target, named);
        }
    }

    /// `None` for an empty text.
    fn text_id(&mut self, bytes: &[u8]) -> Option<TextId> {
        let (text, names) = (texts::cut(bytes), &mut self.places.names);
        // A running query may share the table, so look before `make_mut`, which would copy it.
        (!text.is_empty()).then(|| names.texts.find(&text).unwrap_or_else(|| Arc::make_mut(names).texts.add(&text)))
    }

    /// The site for an origin with a naming, or `None` if the table is full. When room is short, `fold` gives the
    /// naming with patterns that is used instead.
    fn named_site(&mut self, plain: u64, exact: Naming, fold: impl FnOnce(&Texts) -> Naming) -> Option<Site> {
        if exact == Naming::default() {
            return Some(self.places.site(plain));
        }
        let (places, names) = (&self.places, &self.places.names);
        let find = |naming| places.known_site(names.join(plain, naming)?);
        if let Some(site) = find(exact) {
            return Some(site);
        }
        let naming = if names.site_count < MAX_EXACT_SITES { exact } else { fold(&names.texts) };
        if let found @ Some(_) = find(naming) {
            return found;
        }
        if names.site_count >= MAX_NAMED_SITES {
            return None;
        }
        let names = Arc::make_mut(&mut self.places.names);
        names.locations.insert((Origin::from(plain).location, naming));
        names.site_count += 1;
        let origin = names.join(plain, naming)?;
        let (plain, site) = (self.places.site(plain), self.places.site(origin));
        self.memory.holdings.add_named_site(site, plain);
        self.memory.scope_peaks.add_site(site, naming.scopes, &self.places.names.texts);
        Some(site)
    }
}
