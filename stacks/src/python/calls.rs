//! Follows a thread's chain of Python frames.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::quality::FixedState;

use super::code::Call;
use super::field;
use super::interpreter::LineOf;
use super::layout::{CFRAME_CURRENT_3_11, Chain, FIRST_ENTRY_OWNER, Layout, OWNED_BY_GENERATOR, Position};
use crate::MAX_DEPTH;

/// Besides its own frame, each call can add an entry frame and a frame that is skipped.
const MAX_STEPS: usize = 3 * MAX_DEPTH;
const INSTRUCTION_BYTES: isize = 2;
/// Since 3.14 a frame's references carry flags in their low bits.
const REFERENCE_FLAGS: usize = 0b11;

#[derive(Clone, Copy)]
pub enum Step {
    Call(Call),
    /// The calls since the last such step were made by one run of the evaluation loop, whose
    /// native frame holds this address.
    EndOfRun(usize),
}

/// A thread's Python calls, innermost first.
pub struct Calls {
    layout: &'static Layout,
    line_of: LineOf,
    frame: usize,
    cframe: usize,
    stack: Range<usize>,
    ended_run: Option<usize>,
    steps_left: usize,
}

impl Calls {
    /// # Safety
    /// `frame` and `cframe` must be null, or the running thread's innermost ones for as long as
    /// the calls are in use.
    pub(super) unsafe fn new(
        layout: &'static Layout,
        line_of: LineOf,
        frame: usize,
        cframe: usize,
        stack: Range<usize>,
    ) -> Self {
        Self { layout, line_of, frame, cframe, stack, ended_run: None, steps_left: MAX_STEPS }
    }

    /// Before 3.12: steps out of the current `CFrame` if the next frame belongs to an outer one.
    fn leave_cframe(&mut self) -> Option<usize> {
        let (Chain::CFramePerCall { cframe_previous, .. } | Chain::CFramePerRun { cframe_previous, .. }) =
            self.layout.chain
        else {
            return None;
        };
        // The root of the chain is part of the thread's state, which finalisation may free.
        let current = Some(self.cframe).filter(|cframe| self.stack.contains(cframe))?;
        // SAFETY: a `CFrame` in the chain and on the stack belongs to a function that is running.
        let outer = unsafe { field::<usize>(current, cframe_previous) };
        if matches!(self.layout.chain, Chain::CFramePerRun { .. }) {
            let outer_frame = match self.stack.contains(&outer) {
                // SAFETY: as above.
                true => unsafe { field::<usize>(outer, CFRAME_CURRENT_3_11) },
                false => 0,
            };
            if self.frame != outer_frame {
                return None;
            }
        }
        self.cframe = outer;
        Some(current)
    }

    /// Returns `None` for a frame that tracebacks leave out too.
    ///
    /// # Safety
    /// `frame` must be in the chain.
    #[inline(always)]
    unsafe fn read(&self, frame: usize) -> Option<Step> {
        // SAFETY: the frame is live and keeps its code alive. The layout is this version's.
        unsafe {
            let code = field::<usize>(frame, self.layout.frame_code) & !REFERENCE_FLAGS;
            let byte_offset = match self.layout.position {
                Position::Index { frame_index } => field::<i32>(frame, frame_index) as isize * INSTRUCTION_BYTES,
                Position::Pointer { frame_pointer, frame_owner, code_instructions, code_first_traceable } => {
                    let owner = field::<u8>(frame, frame_owner);
                    if owner >= FIRST_ENTRY_OWNER {
                        return Some(Step::EndOfRun(frame));
                    }
                    if !Call::is_code(code) {
                        return None;
                    }
                    let offset = field::<usize>(frame, frame_pointer).wrapping_sub(code + code_instructions) as isize;
                    let body = field::<i32>(code, code_first_traceable) as isize * INSTRUCTION_BYTES;
                    if offset < body && owner != OWNED_BY_GENERATOR {
                        return None;
                    }
                    offset
                }
            };
            Some(Step::Call(Call::new(self.layout, self.line_of, code, byte_offset as i32)))
        }
    }
}

impl Iterator for Calls {
    type Item = Step;

    #[inline(always)]
    fn next(&mut self) -> Option<Step> {
        if let Some(address) = self.ended_run.take() {
            return Some(Step::EndOfRun(address));
        }
        while self.frame != 0 && self.steps_left > 0 {
            self.steps_left -= 1;
            let frame = self.frame;
            // SAFETY: `frame` is in the chain, which cannot change while this thread is here.
            let step = unsafe {
                self.frame = field(frame, self.layout.frame_previous);
                self.read(frame)
            };
            self.ended_run = self.leave_cframe();
            if let Some(step) = step.or_else(|| self.ended_run.take().map(Step::EndOfRun)) {
                return Some(step);
            }
        }
        None
    }
}

/// Hashes everything that determines a stack's frames: the serial number of its native path, and its Python calls.
pub fn fingerprint(path: u32, steps: impl Iterator<Item = Step>) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write_u32(path);
    for step in steps {
        hasher.write_u64(match step {
            Step::Call(call) => call.fingerprint(),
            Step::EndOfRun(address) => address as u64,
        });
    }
    hasher.finish()
}
