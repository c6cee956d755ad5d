//! Recognises a call path that this thread has unwound before, without unwinding.
//!
//! Which word an unwind reads next depends only on where it began and on the words that it has
//! read. So all unwinds form a tree. Each run in it is a list of words to compare, and the first
//! word that differs picks the next run. A hit compares every word once, and makes one look-up
//! for each place where its path parted from an earlier one, however many paths there are.

use foldhash::HashMap;

use crate::stack_memory::{Base, Slot};

/// 1 MiB of slots for each thread, at most.
const MAX_SLOTS: usize = 1 << 16;

/// The key of a run. For a root it is a base and its return address. For a branch it is the index of the slot that
/// differed, and the value found there. Indices are smaller than any stack address, so the two kinds cannot clash.
type Fork = (usize, usize);

struct Run<T> {
    start: u32,
    end: u32,
    answer: T,
}

/// Where a search left the tree.
struct Miss {
    fork: Fork,
    slots_passed: usize,
}

/// A cache must stay on one thread, since it holds addresses in that thread's stack.
pub struct PathCache<T> {
    runs: HashMap<Fork, Run<T>>,
    slots: Vec<Slot>,
}

impl<T> Default for PathCache<T> {
    fn default() -> Self {
        Self { runs: HashMap::default(), slots: Vec::new() }
    }
}

impl<T: Copy> PathCache<T> {
    #[inline(always)]
    pub fn get(&self, base: Base) -> Option<T> {
        self.search(base).ok()
    }

    /// Stores `answer` for the path at `base`, unless the path already has one. Returns the answer that is stored.
    ///
    /// # Safety
    /// This thread must have read `slots` from the stack above `base`.
    pub unsafe fn insert(&mut self, base: Base, slots: &[Slot], answer: T) -> T {
        if self.slots.len() + self.runs.len() + slots.len() > MAX_SLOTS {
            self.clear();
        }
        self.search(base).unwrap_or_else(|miss| {
            let start = self.slots.len() as u32;
            self.slots.extend(slots.iter().skip(miss.slots_passed));
            let end = self.slots.len() as u32;
            self.runs.insert(miss.fork, Run { start, end, answer });
            answer
        })
    }

    pub fn clear(&mut self) {
        self.runs.clear();
        self.slots.clear();
    }

    #[inline(always)]
    fn search(&self, base: Base) -> Result<T, Miss> {
        let mut fork = (base.bp_address(), base.return_address());
        let mut slots_passed = 1;
        'runs: while let Some(run) = self.runs.get(&fork) {
            let start = run.start as usize;
            for (index, slot) in self.slots[start..run.end as usize].iter().enumerate() {
                // SAFETY: every run below a root was inserted with that root's base.
                let value = unsafe { slot.present_value() };
                if value != slot.value {
                    fork = (start + index, value);
                    slots_passed += index + 1;
                    continue 'runs;
                }
            }
            return Ok(run.answer);
        }
        Err(Miss { fork, slots_passed })
    }
}
