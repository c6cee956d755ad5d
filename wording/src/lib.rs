//! What the terminal, the report and the exports say alike.

mod escape;
pub mod frames;
pub mod losses;
mod units;

pub use escape::{printable, printable_json};
pub use units::{file_name, parse_duration, signal_name, size, time};

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Finding, Frame, Layer, Process};

/// `1,024`
pub fn number(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

/// `2 buffers`, `3 processes`
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { plural })
}

/// `held at death`
pub fn spaced(value: impl Named) -> String {
    value.name().replace('_', " ")
}

/// `SIGKILL`, `signal 34`
pub fn signal(number: u32) -> String {
    signal_name(number).map_or_else(|| format!("signal {number}"), String::from)
}

/// `2 Level Zero command lists`, of a finding about handles.
pub fn objects(finding: &Finding) -> String {
    let layer = if finding.layer() == Layer::Runtime { "" } else { "Level Zero " };
    counted(finding.count, &format!("{layer}{}", spaced(finding.object_kind())))
}

/// `src/app.cpp:18`, from the working directory if it is under that. It is not yet [`printable`].
pub fn place(frame: &Frame) -> String {
    static HERE: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());
    let file = Path::new(&frame.file).strip_prefix(&*HERE).map_or(frame.file.as_str().into(), Path::to_string_lossy);
    match (file.is_empty(), frame.line) {
        (false, line) => format!("{file}:{line}"),
        (true, 0) => format!("{}+{:#x}", file_name(&frame.module), frame.offset),
        (true, line) => format!("line {line}"),
    }
}

/// Sorts the worst first: by the weightiest finding, the number of findings, a gap, and then the peak.
pub fn weight(process: &Process) -> impl Ord + use<> {
    let weightiest = process.findings.iter().map(|finding| finding.kind).min().unwrap_or(i32::MAX);
    (weightiest, Reverse((process.findings.len(), process.incomplete, process.totals.unwrap_or_default().peak_bytes)))
}
