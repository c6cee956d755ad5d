//! Stacks as a person reads them. Several return addresses, as in an unrolled loop, can be one line.

use super::definitions::CodeOwner;
use super::patterns::Patterns;
use super::traits::{Traits, is_library, owner_by_name};
use super::tree::Tree;
use crate::names::pattern_of;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use syclscope_proto::v1::{Frame, FrameKind, Rules};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameId(pub u32);

/// The tree node of a stack's innermost frame. Stacks that read the same have the same id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(pub u32);

/// What is worked out once for each frame.
#[derive(Clone, Copy)]
pub(crate) struct FrameFacts {
    pub traits: Traits,
    /// A number for its line. It is the same whichever module the function was compiled into.
    pub line: u32,
    /// A number for its function, the same for all instances of a template. A name has the number of its pattern.
    pub function: u32,
    /// The first offset in its module at which this frame was seen.
    offset: u64,
}

#[derive(Default)]
pub struct StackTable {
    patterns: Patterns,
    /// A frame that has a line is kept without its offset.
    frames: IndexSet<Frame, RandomState>,
    facts: Vec<FrameFacts>,
    has_labels: bool,
    /// The keys whose indexes are the numbers in [`FrameFacts`].
    names: IndexSet<String, RandomState>,
    tree: Tree,
    /// For each stack that has a name or a scope: the same stack without them.
    plain_stacks: HashMap<StackId, StackId>,
    /// The patterns of the names and scopes that are a series.
    series: HashSet<u32>,
    has_names: bool,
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
    pub fn new(rules: &Rules) -> Self {
        Self { patterns: Patterns::new(rules), ..Self::default() }
    }

    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        let owner = owner_by_name(&frame.module);
        self.add_frame_of(frame, owner)
    }

    pub(super) fn add_frame_of(&mut self, frame: Frame, owner: CodeOwner) -> FrameId {
        let offset = frame.offset;
        let (number, is_new) =
            self.frames.insert_full(Frame { offset: if frame.line == 0 { offset } else { 0 }, ..frame });
        if is_new {
            let frame = &self.frames[number];
            let Frame { function, file, line, module, .. } = frame;
            let mut numbered = |name| self.names.insert_full(name).0 as u32;
            let line = numbered(if !frame.is_code() {
                format!("{}\0{function}", frame.kind)
            } else if *line == 0 {
                format!("{module}+{offset} {function}")
            } else {
                format!("{file}:{line} {function}")
            });
            let function = if function.is_empty() {
                line
            } else if !frame.is_code() {
                numbered(format!("{}\0{}", frame.kind, pattern_of(function)))
            } else {
                numbered(format!("{file} {}", without_template_arguments(function)))
            };
            let traits = Traits::of(frame, owner, &self.patterns);
            self.has_labels |= traits.label.is_some();
            self.has_names |= traits.is_name;
            self.series.extend((!frame.series.is_empty()).then_some(function));
            self.facts.push(FrameFacts { traits, line, function, offset });
        }
        FrameId(number as u32)
    }

    /// `frames` are innermost first.
    pub fn add_stack(&mut self, frames: &[FrameId]) -> StackId {
        let Self { tree, facts, .. } = self;
        let stack = StackId(frames.iter().rfold(0, |caller, frame| tree.child(caller, frame.0)));
        let is_code = |frame: &&FrameId| !facts[frame.0 as usize].traits.is_name;
        if self.has_names && !frames.iter().all(|frame| is_code(&frame)) {
            let plain = frames.iter().filter(is_code).rfold(0, |caller, frame| tree.child(caller, frame.0));
            self.plain_stacks.insert(stack, StackId(plain));
        }
        stack
    }

    /// `stack` with a name before its code and scopes after it. `names` are innermost first.
    pub(crate) fn with_names(&mut self, stack: StackId, names: &[FrameId]) -> StackId {
        let (name, scopes) = names.split_at(names.partition_point(|&frame| self.peek(frame).kind() == FrameKind::Name));
        self.add_stack(&[name, &Vec::from_iter(self.frame_ids(stack)), scopes].concat())
    }

    pub(crate) fn without_names(&self, stack: StackId) -> StackId {
        self.plain_stacks.get(&stack).copied().unwrap_or(stack)
    }

    pub(super) fn has_names(&self) -> bool {
        self.has_names
    }

    /// The frames of its name and its scopes, innermost first.
    pub(super) fn names_of(&self, stack: StackId) -> impl Iterator<Item = FrameId> {
        let is_named = self.plain_stacks.contains_key(&stack);
        self.frame_ids(stack).take_while(move |_| is_named).filter(|&frame| self.facts(frame).traits.is_name)
    }

    /// The number of the name that the program gave the memory, as [`Self::series_or_name`] has it.
    pub(crate) fn name_of(&self, stack: StackId) -> Option<u32> {
        let innermost = self.names_of(stack).next();
        innermost.filter(|&frame| self.peek(frame).kind() == FrameKind::Name).map(|frame| self.series_or_name(frame))
    }

    /// A number that all names of one series share. Any other name has its own.
    pub(super) fn series_or_name(&self, frame: FrameId) -> u32 {
        let FrameFacts { line, function, .. } = self.facts(frame);
        if self.series.contains(&function) { function } else { line }
    }

    /// Innermost first.
    pub fn frame_ids(&self, stack: StackId) -> impl Iterator<Item = FrameId> + Clone {
        self.tree.values(stack.0).map(FrameId)
    }

    /// One more than the highest number in [`FrameFacts`].
    pub(crate) fn name_count(&self) -> usize {
        self.names.len()
    }

    /// The frame without a copy. Unlike [`Self::frame`], it lacks the offset if it has a line.
    pub(crate) fn peek(&self, frame: FrameId) -> &Frame {
        &self.frames[frame.0 as usize]
    }

    #[inline]
    pub(crate) fn facts(&self, frame: FrameId) -> FrameFacts {
        self.facts[frame.0 as usize]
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
        own.or_else(|| candidates.next()).or_else(|| self.frame_ids(stack).find(|&frame| !traits(frame).is_name))
    }

    /// The innermost frame that has a label, and the label's number.
    pub(crate) fn label_of(&self, stack: StackId) -> Option<(FrameId, u32)> {
        self.frame_ids(stack)
            .take_while(|_| self.has_labels)
            .find_map(|frame| Some((frame, self.facts(frame).traits.label?)))
    }

    /// Whether PyTorch's allocator gave out a block here.
    pub(crate) fn is_tensor(&self, stack: StackId) -> bool {
        let mut traits = self.frame_ids(stack).map(|frame| self.facts(frame).traits);
        traits.find(|traits| !traits.is_name).is_some_and(|innermost| innermost.is_tensor)
    }

    /// For a tensor, the number of the innermost role.
    pub(crate) fn role_of(&self, stack: StackId) -> Option<u32> {
        self.is_tensor(stack).then(|| self.frame_ids(stack).find_map(|frame| self.facts(frame).traits.role))?
    }

    pub(crate) fn label_name(&self, label: u32) -> &str {
        self.patterns.label_name(label)
    }

    /// The index in `Rules.named_caches` of the first cache that fits.
    pub(crate) fn cache_of(&self, stack: StackId, is_host: bool) -> Option<usize> {
        let in_caches = self.frame_ids(stack).filter(|&frame| self.facts(frame).traits.is_cache);
        in_caches.filter_map(|frame| self.patterns.cache(self.peek(frame), is_host)).min()
    }

    /// The frame in machine code that called the runtime.
    pub(crate) fn runtime_caller(&self, stack: StackId) -> Option<FrameId> {
        self.frame_ids(stack)
            .find(|&frame| !self.peek(frame).module.is_empty() && !self.facts(frame).traits.is_standard)
    }

    /// The frame's module, if that is an installed library.
    pub(crate) fn installed_library(&self, frame: FrameId) -> Option<&str> {
        Some(self.peek(frame).module.as_str())
            .filter(|module| self.facts(frame).traits.is_installed && is_library(module))
    }

    /// The installed library that asked for the memory, if no code of the user's or of Python's did.
    pub(crate) fn allocating_library(&self, stack: StackId) -> Option<&str> {
        // Skip frames that only XPTI reported. They have no module, and lie in that of the next frame.
        let is_known = |&frame: &FrameId| self.facts(frame).traits.is_python || !self.peek(frame).module.is_empty();
        self.installed_library(
            self.frame_ids(stack).filter(is_known).find(|&frame| !self.facts(frame).traits.is_wrapper)?,
        )
    }

    /// A number for the stack's line. Stacks whose call sites read the same have the same number.
    pub fn line_of(&self, stack: StackId) -> Option<u32> {
        self.call_site(stack).map(|frame| self.facts(frame).line)
    }
}
