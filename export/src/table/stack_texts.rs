//! What a format has prepared of each stack, for the many allocations that share it.

use std::collections::HashMap;
use std::rc::Rc;

/// The text of all stacks can be far larger than their tree, so it is forgotten when it reaches this size.
const MAX_BYTES: usize = 8 << 20;

pub struct StackTexts<T> {
    by_stack: HashMap<u32, Rc<T>, foldhash::fast::RandomState>,
    bytes: usize,
}

impl<T> StackTexts<T> {
    pub fn new() -> Self {
        Self { by_stack: HashMap::default(), bytes: 0 }
    }

    /// `prepare` also says how many bytes it has taken.
    #[inline]
    pub fn get(&mut self, stack: u32, prepare: impl FnOnce() -> (T, usize)) -> Rc<T> {
        if self.bytes > MAX_BYTES {
            *self = Self::new();
        }
        let add = || {
            let (prepared, bytes) = prepare();
            self.bytes += bytes + size_of::<T>();
            prepared.into()
        };
        self.by_stack.entry(stack).or_insert_with(add).clone()
    }
}
