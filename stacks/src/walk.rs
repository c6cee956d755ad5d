//! Unwinds the native stack, and notes every word that the result depends on.

use crate::rule::{FrameEnd, Rule, SavedBp};
use crate::sites::{Owner, Sites};
use crate::stack_memory::{Base, LiveStack, Slot, WORD};
use crate::{Definitions, Frame, MAX_DEPTH};

/// Frames that are left out do not count towards the depth, and one Python call takes several.
const MAX_STEPS: usize = 8 * MAX_DEPTH;

pub struct NativeFrame {
    pub frame: Frame,
    pub owner: Owner,
    /// The address at which the frame's part of the stack ends, if it could be found.
    pub end: Option<usize>,
}

/// The latest unwind. Its buffers are reused by the next.
#[derive(Default)]
pub struct Walk {
    pub frames: Vec<NativeFrame>,
    /// The stack words that the unwind read, in order, starting with the base's return address.
    pub slots: Vec<Slot>,
}

impl Walk {
    /// Returns `None` when the sink refuses a module.
    pub fn unwind(&mut self, base: Base, stack: &LiveStack, sites: &mut Sites, sink: &dyn Definitions) -> Option<()> {
        self.frames.clear();
        self.slots.clear();
        let mut cursor = Cursor {
            stack,
            slots: &mut self.slots,
            sp: base.return_address_slot() + WORD,
            bp_address: Some(base.bp_address()),
        };
        let mut depth = 0;
        for _ in 0..MAX_STEPS {
            let Some(return_address) = cursor.return_address() else {
                break;
            };
            let site = sites.get(return_address, sink)?;
            let end = site.rule.and_then(|rule| cursor.leave_frame(rule));
            if let Some(frame) = site.frame {
                self.frames.push(NativeFrame { frame, owner: site.owner, end });
                depth += usize::from(site.owner != Owner::Interpreter);
            }
            if end.is_none() || depth == MAX_DEPTH {
                break;
            }
        }
        Some(())
    }
}

struct Cursor<'a> {
    stack: &'a LiveStack,
    slots: &'a mut Vec<Slot>,
    sp: usize,
    /// Where this frame's `rbp` is stored. It is read only when a rule needs it: without frame
    /// pointers it holds ordinary data, which would make each call look like a new path.
    bp_address: Option<usize>,
}

impl Cursor<'_> {
    fn return_address(&mut self) -> Option<usize> {
        self.read(self.sp - WORD).filter(|&address| (1..=Frame::MAX_OFFSET).contains(&(address as u64)))
    }

    /// Moves to the caller, and returns its stack pointer.
    fn leave_frame(&mut self, rule: Rule) -> Option<usize> {
        let end = match rule.end {
            FrameEnd::SpPlus(offset) => plus(self.sp, offset)?,
            FrameEnd::BpPlus(offset) => self.bp_plus(offset)?,
            FrameEnd::StoredNearBp(offset) => {
                let address = self.bp_plus(offset)?;
                self.read(address)?
            }
        };
        if end <= self.sp {
            return None;
        }
        self.bp_address = match rule.callers_bp {
            SavedBp::Unchanged => self.bp_address,
            SavedBp::AtEndPlus(offset) => plus(end, offset),
            SavedBp::AtBpPlus(offset) => self.bp_plus(offset),
            SavedBp::Lost => None,
        };
        self.sp = end;
        Some(end)
    }

    fn bp_plus(&mut self, offset: i32) -> Option<usize> {
        plus(self.read(self.bp_address?)?, offset)
    }

    fn read(&mut self, address: usize) -> Option<usize> {
        let slot = self.stack.read(address)?;
        self.slots.push(slot);
        Some(slot.value)
    }
}

fn plus(address: usize, offset: i32) -> Option<usize> {
    address.checked_add_signed(offset as isize)
}
