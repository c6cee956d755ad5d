//! The source location of the SYCL call that this thread is in, which UR's calls do not carry.

use crate::definitions::{self, SourceLocation};
use crate::os::{c_bytes, c_equals};
use crate::recorder::Recorder;
use std::cell::Cell;
use std::ffi::c_char;

/// A source location in the runtime's own strings, which are read only if they are needed.
#[derive(Clone, Copy)]
pub struct RawLocation {
    function: *const c_char,
    file: *const c_char,
    line: u32,
}

thread_local!(static CURRENT: Cell<Option<RawLocation>> = const { Cell::new(None) });

impl RawLocation {
    /// # Safety
    /// The strings are null or stay valid for as long as the result is used or entered.
    #[inline]
    pub unsafe fn new(function: *const c_char, file: *const c_char, line: u32) -> Option<Self> {
        // Without a line, the name is that of a function inside the runtime.
        (line != 0 && line != u32::MAX).then_some(Self { function, file, line })
    }

    #[inline(always)]
    pub fn id(self, recorder: &Recorder) -> u32 {
        // SAFETY: promised when `self` was made.
        let is_same = |known: SourceLocation| unsafe {
            known.line == self.line && c_equals(self.function, known.function) && c_equals(self.file, known.file)
        };
        match definitions::recent_location(self.file.cast(), self.line) {
            Some((known, id)) if is_same(known) => id,
            _ => self.define(recorder),
        }
    }

    #[inline(never)]
    fn define(self, recorder: &Recorder) -> u32 {
        // SAFETY: promised when `self` was made.
        let (mut function, mut file) = unsafe { (c_bytes(self.function), c_bytes(self.file)) };
        // 2025.3 appends an address to the function that makes a buffer: `main[0x7f…]`.
        if function.ends_with(b"]") && !function.ends_with(b"[]") {
            function = &function[..function.iter().rposition(|&byte| byte == b'[').unwrap_or(0)];
        }
        // Intel's framework uses this placeholder when it was given no file.
        if file == b"<unknown-file>" {
            file = b"";
        }
        definitions::location(recorder, SourceLocation { function, file, line: self.line })
    }
}

#[inline]
pub fn enter(location: Option<RawLocation>) {
    CURRENT.set(location);
}

#[inline]
pub fn leave() {
    CURRENT.set(None);
}

/// Where the program made the call that this thread is in.
#[inline(always)]
pub fn origin(recorder: &Recorder) -> u64 {
    definitions::origin(recorder, CURRENT.get().map_or(0, |location| location.id(recorder)))
}
