//! Cuts a captured stack down to the program's part of it.

use syclscope_proto::v1::Frame;
use syclscope_wording::file_name;

const RUNTIME_MODULES: [&str; 8] = [
    "libsycl.so",
    "libsycl-preview.so",
    "libur_",
    "libumf.so",
    "libze_loader.so",
    "libze_tracing_layer.so",
    "libze_validation_layer.so",
    "libxptifw.so",
];

pub fn is_runtime_module(path: &str) -> bool {
    RUNTIME_MODULES.iter().any(|name| file_name(path).starts_with(name))
}

pub fn is_runtime(frame: &Frame) -> bool {
    is_runtime_module(&frame.module)
        || frame.function.starts_with("sycl::")
        || frame.file.contains("/include/sycl/")
        || file_name(&frame.file) == "syclscope.h"
        || frame.function == "syclscope_send"
}

/// The C and C++ libraries, through which the runtime also calls itself.
pub fn is_standard_library(frame: &Frame) -> bool {
    ["std::", "__gnu_cxx::"].iter().any(|prefix| frame.function.starts_with(prefix))
        || frame.file.contains("/include/c++/")
        || is_standard_module(&frame.module)
}

fn is_standard_module(path: &str) -> bool {
    ["libc.so", "libpthread.so", "libstdc++.so", "ld-linux"].iter().any(|name| file_name(path).starts_with(name))
}

/// The frames of the runtime and of the C library are nearly all cut off, and their debug files are large.
pub fn is_worth_symbols(module: &str) -> bool {
    !is_runtime_module(module) && !is_standard_module(module)
}

/// `location` is what XPTI said of the call. It stands in where debug information does not reach.
pub fn tidy(mut stack: Vec<Frame>, location: Option<Frame>) -> Vec<Frame> {
    let foreign = stack.iter().take_while(|frame| is_runtime(frame) || is_standard_library(frame)).count();
    stack.drain(..stack[..foreign].iter().rposition(is_runtime).map_or(0, |last| last + 1));
    while stack.pop_if(|frame| frame.function == "_start" || is_standard_library(frame)).is_some() {}

    let Some(location) = location.filter(|location| !is_runtime(location)) else { return stack };
    let is_there =
        |frame: &Frame| frame.line == location.line || frame.line != 0 && frame.function.ends_with(&location.function);
    if stack.iter().any(is_there) {
        return stack;
    }
    match stack.first_mut() {
        Some(first) if first.line == 0 && first.function.ends_with(&location.function) => {
            (first.file, first.line) = (location.file, location.line)
        }
        // The function was inlined with no debug information, or left by a tail call.
        _ => stack.insert(0, location),
    }
    stack
}
