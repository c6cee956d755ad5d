//! The frames, holders and stacks of a page's data, each written once and referred to by its number.

use crate::source::Sources;
use crate::text;
use indexmap::IndexSet;
use serde::Serialize;
use std::collections::HashMap;
use syclscope_proto::v1::{Frame, Part, Stack, StackTree};
use syclscope_wording::holders;

/// A frame's function and its `file:line`, as the reader sees them. Two calls on one line are one place.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Place(String, String);

impl Place {
    fn of(frame: &Frame) -> Self {
        Self(text::function(frame), text::place(frame))
    }
}

#[derive(Serialize)]
pub struct Stacks<'a> {
    /// Each with its line of source.
    frames: Vec<(Place, Option<String>)>,
    /// The call site, the label, the path that tells it from the other holders of that line, and what a rule says
    /// that the memory is for.
    holders: IndexSet<(Option<usize>, String, String, String)>,
    /// The holder, and the frames from the innermost.
    stacks: IndexSet<(usize, Vec<usize>)>,
    #[serde(skip)]
    known_frames: HashMap<&'a Frame, usize>,
    #[serde(skip)]
    known_places: HashMap<Place, usize>,
    #[serde(skip)]
    sources: &'a Sources,
}

impl<'a> Stacks<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        let (frames, holders, stacks, known_frames, known_places) = Default::default();
        Self { frames, holders, stacks, known_frames, known_places, sources }
    }

    pub fn frame(&mut self, frame: &'a Frame) -> usize {
        *self.known_frames.entry(frame).or_insert_with(|| {
            *self.known_places.entry(Place::of(frame)).or_insert_with_key(|place| {
                self.frames.push((place.clone(), self.sources.line(frame)));
                self.frames.len() - 1
            })
        })
    }

    pub fn holder(&mut self, call_site: Option<&'a Frame>, part: Option<&Part>) -> usize {
        let (label, path) = (holders::label(part).unwrap_or_default(), part.map(holders::path).unwrap_or_default());
        let purpose = text::tame(part.map_or("", |part| &part.label));
        let holder = (call_site.map(|frame| self.frame(frame)), text::tame(&label), text::tame(&path), purpose);
        self.holders.insert_full(holder).0
    }

    pub fn stack(&mut self, holder: usize, frames: impl IntoIterator<Item = &'a Frame>) -> usize {
        let frames = frames.into_iter().map(|frame| self.frame(frame)).collect();
        self.stacks.insert_full((holder, frames)).0
    }

    pub fn whole(&mut self, stack: &'a Stack) -> usize {
        let holder = self.holder(stack.call_site.as_ref(), stack.part.as_ref());
        self.stack(holder, &stack.frames)
    }

    pub fn in_tree(&mut self, tree: &'a StackTree, stack: u32) -> usize {
        let named = tree.holder_of(stack);
        let holder = self.holder(named.and_then(|it| it.call_site.as_ref()), named.and_then(|it| it.part.as_ref()));
        self.stack(holder, tree.frames_of(stack))
    }
}
