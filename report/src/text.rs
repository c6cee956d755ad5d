//! Makes a program's names fit for a page.

use syclscope_proto::v1::{Frame, Process};
use syclscope_wording::frames::{self, Paths};
use syclscope_wording::{file_name, printable};

pub use syclscope_wording::processes::ending;
pub use syclscope_wording::{counted, number, spaced};

/// A template's name can be as long as a file.
const MAX_CHARACTERS: usize = 400;

/// Cuts a program's text to a bounded length, and spells out the characters that could hide or reorder what is around
/// it. Markup is escaped later, by `maud`.
pub fn tame(text: &str) -> String {
    cut(text, MAX_CHARACTERS)
}

/// The same for several sentences of ours, which may have a program's names in them.
pub fn tame_prose(text: &str) -> String {
    cut(text, 4 * MAX_CHARACTERS)
}

fn cut(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", printable(&text[..end])),
        None => printable(text).into(),
    }
}

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// All names of a series, such as `step 1` and `step 2`, are shown as one. Otherwise a scope for each step would cut
/// the flame graph into slivers.
pub fn function(frame: &Frame) -> String {
    if !frame.series.is_empty() {
        return tame(&frames::function(&Frame { function: frame.series.clone(), ..frame.clone() }));
    }
    if frame.function.is_empty() { "?".into() } else { tame(&frames::function(frame)) }
}

/// The path of a file in a Python package begins at the package.
pub fn place(frame: &Frame) -> String {
    let place = frames::place(frame, Paths::FromHere);
    tame(place.rsplit_once("/site-packages/").map_or(&place, |(_, within)| within))
}

/// `app.cpp:18`
pub fn short_place(frame: &Frame) -> String {
    file_name(&place(frame)).into()
}

/// `0: Intel(R) Arc(TM) A770 Graphics`
pub fn device(index: u32, name: &str) -> String {
    if name.is_empty() { format!("device {index}") } else { format!("{index}: {}", tame(name)) }
}

/// `rank 3`, or outside a job `train`.
pub fn process_name(process: &Process) -> String {
    let rank = process.job.as_ref().and_then(|job| job.rank);
    rank.map_or_else(|| tame(&process.executable), |rank| format!("rank {rank}"))
}

/// `rank 3 (pid 4242)`
pub fn process_label(process: &Process) -> String {
    format!("{} (pid {})", process_name(process), process.pid)
}
