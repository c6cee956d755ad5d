//! Frames as text. It is not yet [`printable`](crate::printable).

use crate::file_name;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use syclscope_proto::v1::{Frame, FrameKind};

/// How much of a file's path is given.
#[derive(Clone, Copy)]
pub enum Paths {
    /// For a file that may be read anywhere.
    Whole,
    /// From the working directory, if it is under that.
    FromHere,
    FileName,
}

/// Never empty: a frame without a symbol is named by its place.
pub fn function(frame: &Frame) -> String {
    match frame.kind() {
        FrameKind::Name => return format!("named \"{}\"", frame.function),
        FrameKind::Scope => return format!("in scope \"{}\"", frame.function),
        FrameKind::Unspecified => {}
    }
    match (frame.function.is_empty(), frame.module.is_empty()) {
        (false, _) => frame.function.clone(),
        (true, false) => in_module(frame),
        (true, true) => "?".into(),
    }
}

fn in_module(frame: &Frame) -> String {
    format!("{}+{:#x}", file_name(&frame.module), frame.offset)
}

/// `src/app.cpp:18`, or `libsolver.so+0x1a2b`. A name or a scope has none.
pub fn place(frame: &Frame, paths: Paths) -> String {
    static HERE: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());
    let file = match paths {
        Paths::Whole => &frame.file,
        Paths::FromHere => {
            Path::new(&frame.file).strip_prefix(&*HERE).ok().and_then(Path::to_str).unwrap_or(&frame.file)
        }
        Paths::FileName => file_name(&frame.file),
    };
    match (file.is_empty(), frame.line) {
        (false, line) => format!("{file}:{line}"),
        (true, 0) if !frame.is_code() => String::new(),
        (true, 0) => in_module(frame),
        (true, line) if frame.module.is_empty() => format!("line {line}"),
        (true, line) => format!("line {line} in {}", file_name(&frame.module)),
    }
}

/// `load at src/app.cpp:18`, or `load in libsolver.so+0x1a2b`
pub fn located(frame: &Frame, paths: Paths) -> String {
    if !frame.is_code() {
        return function(frame);
    }
    let function = if frame.function.is_empty() { "?" } else { &frame.function };
    let link = if frame.file.is_empty() && frame.line == 0 { "in" } else { "at" };
    format!("{function} {link} {}", place(frame, paths))
}

/// `load at /src/app.cpp:18`, or just the function where its file is unknown.
pub fn with_place(frame: &Frame) -> String {
    if frame.file.is_empty() { function(frame) } else { located(frame, Paths::Whole) }
}

/// Innermost first.
pub fn stack<'a>(frames: impl IntoIterator<Item = &'a Frame>, separator: &str) -> String {
    frames.into_iter().map(with_place).collect::<Vec<_>>().join(separator)
}
