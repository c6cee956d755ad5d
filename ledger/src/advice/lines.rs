//! Lines of the user's source, each with the calls that led to it.

use crate::stacks::{FrameId, Places, Resolver, Site, StackId};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use syclscope_proto::v1::{Rules, UsePlace};

/// A call site and its callers. What it calls in turn makes no difference, since the user cannot change that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line(u32);

impl Line {
    /// It has no stack.
    pub const UNKNOWN: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
struct Example {
    stack: StackId,
    /// The function that it begins in. `None` if we have no stack, but at most a location, as of an accessor.
    root: Option<u32>,
}

pub struct Lines {
    pub resolver: Resolver,
    /// By [`Line`]: the numbers of its frames' lines, outermost first, and one of its stacks.
    paths: IndexMap<Box<[u32]>, Example, RandomState>,
    by_site: Vec<Option<Line>>,
    result_sites: HashMap<Site, bool>,
}

impl Lines {
    pub fn new(places: &Places, rules: &Rules) -> Self {
        let paths = IndexMap::from_iter([(Box::default(), Example::default())]);
        Self { resolver: Resolver::new(places, rules), paths, by_site: Vec::new(), result_sites: HashMap::default() }
    }

    #[inline]
    pub fn of(&mut self, places: &Places, site: Site) -> Line {
        match self.by_site.get(site.0 as usize) {
            Some(&Some(line)) => line,
            _ if site == Site::UNKNOWN => Line::UNKNOWN,
            _ => self.add(places, site),
        }
    }

    #[cold]
    fn add(&mut self, places: &Places, site: Site) -> Line {
        let stack = self.resolver.stack(places.origin(site));
        let (table, frames) = (&self.resolver.table, self.frames_of(stack));
        let is_captured = |&&root: &&FrameId| table.facts(root).traits.is_python || !table.peek(root).module.is_empty();
        let root = frames.first().filter(is_captured).map(|&root| table.facts(root).function);
        let entry = self.paths.entry(frames.iter().map(|&frame| table.facts(frame).line).collect());
        let line = Line(entry.index() as u32);
        entry.or_insert(Example { stack, root });
        self.by_site.resize(self.by_site.len().max(site.0 as usize + 1), None);
        self.by_site[site.0 as usize] = Some(line);
        line
    }

    /// Outermost first, down to the call site.
    fn frames_of(&self, stack: StackId) -> Vec<FrameId> {
        let (table, call_site) = (&self.resolver.table, self.resolver.table.call_site(stack));
        let mut frames =
            Vec::from_iter(table.frame_ids(table.without_names(stack)).skip_while(|&frame| Some(frame) != call_site));
        frames.reverse();
        frames
    }

    pub fn frames(&self, line: Line) -> Vec<FrameId> {
        self.frames_of(self.paths[line.index()].stack)
    }

    pub fn path(&self, line: Line) -> &[u32] {
        self.paths.get_index(line.index()).map_or(&[], |(path, _)| path)
    }

    /// How many calls lead to both.
    pub fn shared_depth(&self, first: Line, second: Line) -> usize {
        self.path(first).iter().zip(self.path(second)).take_while(|(first, second)| first == second).count()
    }

    /// Whether a function of a Python package allocates here, which is not just there to allocate.
    pub fn makes_result(&mut self, places: &Places, site: Site) -> bool {
        *self.result_sites.entry(site).or_insert_with(|| {
            let (stack, table) = (self.resolver.stack(places.origin(site)), &self.resolver.table);
            let call_site = table.call_site(stack);
            let within = table.frame_ids(stack).take_while(|&frame| Some(frame) != call_site);
            let called = within.filter(|&frame| table.facts(frame).traits.is_python).last();
            called
                .map(|frame| &table.peek(frame).function)
                .is_some_and(|name| !name.contains("empty") && !name.ends_with("__init__"))
        })
    }

    pub fn is_users(&self, frame: FrameId) -> bool {
        let traits = self.resolver.table.facts(frame).traits;
        !traits.is_wrapper && !traits.is_installed
    }

    /// Whether their stacks begin in different functions, as those of different threads do.
    #[inline]
    pub fn are_apart(&self, first: Line, second: Line) -> bool {
        self.paths[first.index()].root != self.paths[second.index()].root
    }

    /// `line` uses what `maker` allocates. Its outer call is the outermost in which none of the lines `outside` runs.
    pub fn place(&self, line: Line, maker: Line, outside: &[Line]) -> UsePlace {
        let (table, frames) = (&self.resolver.table, self.frames(line));
        let Some((&call_site, callers)) = frames.split_last() else { return UsePlace::default() };
        // Another thread's line says nothing of where this thread is.
        let depth =
            |&other: &Line| if self.are_apart(line, other) { callers.len() } else { self.shared_depth(line, other) };
        let placed = outside.iter().filter(|other| self.paths[other.index()].root.is_some());
        let [outer, owner] = [placed.map(depth).max().unwrap_or(0), self.shared_depth(line, maker)]
            .map(|depth| (depth..callers.len()).find(|&depth| self.is_users(callers[depth])));
        let frame = |depth: usize| table.frame(callers[depth]);
        UsePlace {
            call_site: Some(table.frame(call_site)),
            outer_call: outer.map(frame),
            caller: owner.filter(|&owner| outer.is_none_or(|outer| owner < outer)).map(frame),
            repeats: false,
        }
    }
}
