//! Keeps our own faults away from the program.

use crate::os;
use crate::recorder::{self, Recorder};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

/// Runs `work`. A panic stops the recording, and gives `None`.
#[inline(always)]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| recorder::abandon()).ok()
}

/// Runs `work` under [`contain`], if this process is being recorded.
#[inline(always)]
pub fn with_recorder(work: impl FnOnce(&Recorder)) {
    contain(|| recorder::get().map(work));
}

/// Makes a panic print a single line. The hook belongs to this library's copy of `std`, so a program written in Rust
/// keeps its own.
pub fn quieten_panics() {
    panic::set_hook(Box::new(|panic| {
        let fault = panic.to_string().replace('\n', " ");
        say(format_args!("recording stopped and the program goes on; please report this: {fault}"));
    }));
}

pub fn say(message: fmt::Arguments) {
    // One write keeps the line whole. It takes no lock, which a forked child could inherit.
    let _ = os::without_signals(|| nix::unistd::write(io::stderr(), format!("syclscope: {message}\n").as_bytes()));
}

/// A message that is printed only once.
pub struct Notice(AtomicBool);

impl Notice {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    pub fn say(&self, message: fmt::Arguments) {
        if !self.0.load(Relaxed) && !self.0.swap(true, Relaxed) {
            say(message);
        }
    }
}
