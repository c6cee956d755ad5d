//! How a mark is named, in the form that `--at` takes.

use syclscope_proto::v1::{Peak, Process};

/// `step#3`. A mark whose number is not known has its name alone.
pub fn numbered(name: &str, number: u64) -> String {
    if number == 0 { name.into() } else { format!("{name}#{number}") }
}

pub fn is_repeated(process: &Process, name: &str) -> bool {
    process.phases.iter().any(|phase| phase.mark == name && phase.count > 1)
}

/// ` after "step#3"`, or nothing if no mark came before it. `shorten` cuts a name down.
pub fn after(peak: &Peak, process: &Process, shorten: impl FnOnce(&str) -> String) -> String {
    if peak.after_mark.is_empty() {
        return String::new();
    }
    let number = if is_repeated(process, &peak.after_mark) { peak.after_mark_number } else { 0 };
    format!(" after {:?}", numbered(&shorten(&peak.after_mark), number))
}
