//! Stacks as a person reads them. Several return addresses, as in an unrolled loop, can be one line.

use super::definitions::Owner;
use super::libraries::{Traits, owner_by_name};
use super::tree::Tree;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use syclscope_proto::v1::Frame;
use wildmatch::WildMatch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameId(pub u32);

/// The node of a stack's innermost frame. Stacks that read the same have the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(pub u32);

#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub traits: Traits,
    /// The same for one line of one function, whichever module it is compiled into.
    pub line: u32,
    /// The same for all lines of a function, and for all instances of a template.
    pub function: u32,
    /// The first that was seen.
    offset: u64,
}

#[derive(Default)]
pub struct StackTable {
    wrappers: Vec<WildMatch>,
    /// A frame that has a line is kept without its offset.
    frames: IndexMap<Frame, Facts, RandomState>,
    /// The names that [`Facts`] numbers.
    names: IndexSet<String, RandomState>,
    tree: Tree,
}

/// `Grid::fill` for `Grid<float>::fill<3>`.
fn without_template_arguments(function: &str) -> String {
    // Python's `<module>` has none.
    if function.starts_with('<') {
        return function.into();
    }
    let mut depth = 0usize;
    let is_outside = |&c: &char| {
        let before = depth;
        depth = (depth + usize::from(c == '<')).saturating_sub(usize::from(c == '>'));
        before == 0 && depth == 0
    };
    function.chars().filter(is_outside).collect()
}

impl StackTable {
    /// `wrappers` are patterns for functions that allocate for their callers.
    pub fn new(wrappers: &[String]) -> Self {
        Self { wrappers: wrappers.iter().map(|pattern| WildMatch::new(pattern)).collect(), ..Self::default() }
    }

    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        let owner = owner_by_name(&frame.module);
        self.add_frame_of(frame, owner)
    }

    pub(super) fn add_frame_of(&mut self, frame: Frame, owner: Owner) -> FrameId {
        let offset = frame.offset;
        let entry = self.frames.entry(Frame { offset: if frame.line == 0 { offset } else { 0 }, ..frame });
        let id = FrameId(entry.index() as u32);
        entry.or_insert_with_key(|frame| {
            let Frame { function, file, line, module, .. } = frame;
            let mut number = |name| self.names.insert_full(name).0 as u32;
            let line = number(if *line == 0 {
                format!("{module}+{offset} {function}")
            } else {
                format!("{file}:{line} {function}")
            });
            let function = if function.is_empty() {
                line
            } else {
                number(format!("{file} {}", without_template_arguments(function)))
            };
            Facts { traits: Traits::of(frame, owner, &self.wrappers), line, function, offset }
        });
        id
    }

    /// `frames` are innermost first.
    pub fn add_stack(&mut self, frames: &[FrameId]) -> StackId {
        StackId(frames.iter().rfold(0, |caller, frame| self.tree.child(caller, frame.0)))
    }

    /// Innermost first.
    pub fn frame_ids(&self, stack: StackId) -> impl Iterator<Item = FrameId> + Clone {
        self.tree.values(stack.0).map(FrameId)
    }

    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    /// The frame and the caller of nodes 1, 2 and so on.
    pub fn nodes(&self) -> &[(u32, u32)] {
        self.tree.nodes()
    }

    /// Its offset is not set if it has a line.
    pub(crate) fn peek(&self, frame: FrameId) -> &Frame {
        self.frames.get_index(frame.0 as usize).expect("the id is from this table").0
    }

    pub(crate) fn facts(&self, frame: FrameId) -> Facts {
        self.frames[frame.0 as usize]
    }

    pub fn frame(&self, frame: FrameId) -> Frame {
        Frame { offset: self.facts(frame).offset, ..self.peek(frame).clone() }
    }

    pub fn frames(&self, stack: StackId) -> Vec<Frame> {
        self.frame_ids(stack).map(|frame| self.frame(frame)).collect()
    }

    pub(crate) fn has(&self, stack: StackId, is_so: impl Fn(Traits) -> bool) -> bool {
        self.frame_ids(stack).any(|frame| is_so(self.facts(frame).traits))
    }

    /// The frame to look at first: the first that is no allocator wrapper, and the user's own where the stack has one.
    pub fn call_site(&self, stack: StackId) -> Option<FrameId> {
        let traits = |frame| self.facts(frame).traits;
        let mut candidates = self.frame_ids(stack).filter(|&frame| !traits(frame).is_wrapper);
        // In a Python program, what XPTI places in C++ is the inside of some package.
        let is_in_a_package = |frame| {
            self.peek(frame).module.is_empty() && !traits(frame).is_python && self.has(stack, |other| other.is_python)
        };
        let own = candidates.clone().find(|&frame| !traits(frame).is_installed && !is_in_a_package(frame));
        own.or_else(|| candidates.next()).or_else(|| self.frame_ids(stack).next())
    }

    /// The same for stacks whose call sites read the same.
    pub fn line_of(&self, stack: StackId) -> Option<u32> {
        self.call_site(stack).map(|frame| self.facts(frame).line)
    }
}
