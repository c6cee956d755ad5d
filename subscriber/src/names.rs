//! Names for allocations, and the scopes that each thread has open. No text is kept beyond its scope.
//!
//! Opening a scope records nothing. A thread's scopes are recorded the next time that it captures a stack. So scopes
//! may be opened before the recording starts, they carry over into a forked child, and a scope in which nothing happens
//! costs no event.

use crate::guard;
use crate::pytorch::backward;
use crate::recorder::Recorder;
use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use syclscope_proto::event::{MAX_NAME_BYTES, MAX_SCOPE_DEPTH, Name, Scopes};

const PATH_BYTES: usize = 1024;

/// Lets a program that opens no scopes skip the thread-local look-up.
static HAS_SCOPES: AtomicBool = AtomicBool::new(false);

// This has no destructor, so that scopes work in exit handlers too.
thread_local!(static OPEN: RefCell<OpenScopes> = const { RefCell::new(OpenScopes::NONE) });

struct OpenScopes {
    /// The first `length` bytes hold the names, each followed by a zero, as in a [`Scopes`] record.
    path: [u8; PATH_BYTES],
    length: usize,
    depth: usize,
    /// How many of the innermost scopes are not in `path`, for lack of room.
    left_out: usize,
    /// On one of autograd's threads, the thread whose `backward()` call it is running. Otherwise 0.
    for_thread: u32,
    is_told: bool,
    /// Whether this thread's latest [`Scopes`] record listed any scope.
    was_told_any: bool,
}

impl OpenScopes {
    /// `is_told` starts as false, since an earlier thread with the same id may have ended inside a scope.
    const NONE: Self = Self {
        path: [0; PATH_BYTES],
        length: 0,
        depth: 0,
        left_out: 0,
        for_thread: 0,
        is_told: false,
        was_told_any: false,
    };

    fn push(&mut self, name: &[u8]) {
        let end = self.length + name.len();
        if self.left_out > 0 || self.depth == MAX_SCOPE_DEPTH || end >= PATH_BYTES {
            self.left_out += 1;
        } else {
            self.path[self.length..end].copy_from_slice(name);
            self.path[end] = 0;
            (self.length, self.depth, self.is_told) = (end + 1, self.depth + 1, false);
        }
    }

    fn pop(&mut self) {
        if self.left_out > 0 {
            self.left_out -= 1;
        } else if self.depth > 0 {
            self.length = self.path[..self.length - 1].iter().rposition(|&byte| byte == 0).map_or(0, |end| end + 1);
            (self.depth, self.is_told) = (self.depth - 1, false);
        }
    }

    fn tell(&mut self, recorder: &Recorder) {
        if !self.is_told
            && recorder.record_with(Scopes { for_thread: self.for_thread.into() }, &self.path[..self.length])
        {
            (self.is_told, self.was_told_any) = (true, self.depth > 0);
        }
    }
}

/// Does nothing in a signal handler that has interrupted another such call.
fn with_open_scopes(work: impl FnOnce(&mut OpenScopes)) {
    guard::contain(|| OPEN.with(|open| open.try_borrow_mut().map(|mut open| work(&mut open))));
}

/// Shortens `text` to at most [`MAX_NAME_BYTES`], without splitting a UTF-8 character.
fn cut(text: &[u8]) -> &[u8] {
    let is_boundary = |&end: &usize| text.get(end).is_none_or(|byte| byte & 0xc0 != 0x80);
    &text[..(MAX_NAME_BYTES - 3..=MAX_NAME_BYTES).rfind(is_boundary).unwrap_or(MAX_NAME_BYTES).min(text.len())]
}

/// `bytes` is the size of the program's object, or 0.
pub fn name(address: u64, bytes: u64, text: &[u8]) {
    if address != 0 {
        guard::with_recorder(|recorder| _ = recorder.record_with(Name { address, bytes }, cut(text)));
    }
}

/// `name` must not contain a zero byte, which separates the names.
pub fn begin_scope(name: &[u8]) {
    // Every allocation reads this flag, so avoid writing to its cache line again.
    if !HAS_SCOPES.load(Relaxed) {
        HAS_SCOPES.store(true, Relaxed);
    }
    with_open_scopes(|open| open.push(cut(name)));
}

pub fn end_scope() {
    with_open_scopes(|open| {
        open.pop();
        // Record the end of the outermost scope at once, so that the collector can forget a thread that may be about to
        // end.
        if open.depth == 0 && open.was_told_any {
            guard::with_recorder(|recorder| open.tell(recorder));
        }
    });
}

#[inline(always)]
pub fn tell_scopes(recorder: &Recorder) {
    #[cold]
    #[inline(never)]
    fn tell(recorder: &Recorder) {
        let for_thread = backward::calling_thread(recorder);
        with_open_scopes(|open| {
            open.is_told &= std::mem::replace(&mut open.for_thread, for_thread) == for_thread;
            open.tell(recorder);
        });
    }
    if HAS_SCOPES.load(Relaxed) {
        tell(recorder);
    }
}

/// Makes a forked child record its open scopes again, in its own stream.
pub fn forget_what_was_told() {
    with_open_scopes(|open| (open.is_told, open.was_told_any) = (false, false));
}
