//! Puts Python frames where the interpreter's native frames were.
//!
//! Each run of the evaluation loop leaves an address on the C stack, so both kinds of frame can
//! be ordered by address. That needs no symbols, and holds however the loop was compiled.

use super::calls::Step;
use super::code::Call;
use crate::Frame;
use crate::sites::Owner;
use crate::walk::NativeFrame;

/// Returns `None` when `define` does.
pub fn interleave(
    native: &[NativeFrame],
    steps: &[Step],
    mut define: impl FnMut(&Call) -> Option<Frame>,
) -> Option<Vec<Frame>> {
    // If no Python code is running, as in finalisation, keep all native frames, including the interpreter's.
    if !steps.iter().any(|step| matches!(step, Step::Call(_))) {
        return Some(native.iter().map(|native| native.frame).collect());
    }

    let is_kept = |native: &&NativeFrame| native.owner != Owner::Interpreter;
    let mut native = native.iter().peekable();
    let mut frames = Vec::new();
    for run in steps.split_inclusive(|step| matches!(step, Step::EndOfRun(_))) {
        let address = match run.last() {
            Some(Step::EndOfRun(address)) => *address,
            _ => usize::MAX,
        };
        // A frame whose end is unknown is the last that was found, so the run lies beyond it.
        while let Some(inner) = native.next_if(|native| native.end.is_none_or(|end| end <= address)) {
            frames.extend(Some(inner).filter(is_kept).map(|native| native.frame));
        }
        // Drop the evaluation loop's own frame, even if the interpreter is linked into the program.
        native.next_if(|native| native.owner != Owner::Program);
        for step in run {
            if let Step::Call(call) = step {
                frames.push(define(call)?);
            }
        }
    }
    frames.extend(native.filter(is_kept).map(|native| native.frame));
    Some(frames)
}
