//! Frames as text, with whole paths, since a file may be read anywhere.

use crate::file_name;
use syclscope_proto::v1::Frame;

/// Never empty: a frame without a symbol is named by its place.
pub fn function(frame: &Frame) -> String {
    match (frame.function.is_empty(), frame.module.is_empty()) {
        (false, _) => frame.function.clone(),
        (true, false) => format!("{}+{:#x}", file_name(&frame.module), frame.offset),
        (true, true) => "?".into(),
    }
}

/// `load at /src/app.cpp:18`
pub fn with_place(frame: &Frame) -> String {
    if frame.file.is_empty() {
        function(frame)
    } else {
        format!("{} at {}:{}", function(frame), frame.file, frame.line)
    }
}

/// Innermost first.
pub fn stack(frames: &[Frame], separator: &str) -> String {
    frames.iter().map(with_place).collect::<Vec<_>>().join(separator)
}
