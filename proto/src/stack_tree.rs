//! Reads the stacks of a [`StackTree`].

use crate::v1::{Frame, FrameKind, Stack, StackTree};

impl StackTree {
    /// Adds what the next message of a stream brings.
    pub fn append(&mut self, more: Self) {
        self.frames.extend(more.frames);
        self.node_frames.extend(more.node_frames);
        self.node_callers.extend(more.node_callers);
        self.stack_nodes.extend(more.stack_nodes);
        self.stack_holders.extend(more.stack_holders);
        self.holders.extend(more.holders);
    }

    /// The indexes in `frames` of a stack's frames, innermost first. The iterator stops at a number that is out of
    /// range.
    pub fn frame_numbers(&self, stack: u32) -> impl Iterator<Item = usize> + Clone {
        // A caller comes before its callees, so this cannot go round in circles.
        let caller =
            |&node: &u32| self.node_callers.get(node.checked_sub(1)? as usize).copied().filter(|&up| up < node);
        let nodes = std::iter::successors(self.stack_nodes.get(stack as usize).copied(), caller);
        nodes
            .map_while(|node| Some(*self.node_frames.get(node.checked_sub(1)? as usize)? as usize))
            .take_while(|&frame| frame < self.frames.len())
    }

    /// Innermost first.
    pub fn frames_of(&self, stack: u32) -> impl Iterator<Item = &Frame> + Clone {
        self.frame_numbers(stack).map(|frame| &self.frames[frame])
    }

    /// What the program called the memory of this stack, or an empty text, and its scopes from the outermost.
    pub fn name_and_scopes(&self, stack: u32) -> (&str, Vec<String>) {
        let of_kind = |kind| self.frames_of(stack).filter(move |frame| frame.kind() == kind);
        let mut scopes = Vec::from_iter(of_kind(FrameKind::Scope).map(|frame| frame.function.clone()));
        scopes.reverse();
        (of_kind(FrameKind::Name).next().map_or("", |frame| &frame.function), scopes)
    }

    pub fn holder_of(&self, stack: u32) -> Option<&Stack> {
        self.holders.get(*self.stack_holders.get(stack as usize)? as usize)
    }

    /// One stack with all its frames.
    pub fn stack(&self, stack: u32) -> Stack {
        Stack { frames: self.frames_of(stack).cloned().collect(), ..self.holder_of(stack).cloned().unwrap_or_default() }
    }
}

impl Frame {
    /// False for a name or a scope.
    pub fn is_code(&self) -> bool {
        self.kind == 0
    }
}
