//! How things are called in the page.

use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Finding, FindingKind, Frame, Process};
use syclscope_wording::{file_name, size};
use syclscope_wording::{objects, printable};

pub use syclscope_wording::{counted, number, spaced};

/// A template's name can be as long as a file.
const MAX_CHARACTERS: usize = 400;

/// Text from a program, of bounded length, and unable to reorder what is around it.
pub fn tame(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}…", printable(&text[..end])),
        None => printable(text).into(),
    }
}

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

pub fn function(frame: &Frame) -> String {
    if frame.function.is_empty() { "?".into() } else { tame(&frame.function) }
}

/// A Python package's file is known by its place in the package.
pub fn place(frame: &Frame) -> String {
    let place = syclscope_wording::place(frame);
    tame(place.rsplit_once("/site-packages/").map_or(&place, |(_, within)| within))
}

/// `app.cpp:18`
pub fn short_place(frame: &Frame) -> String {
    file_name(&place(frame)).into()
}

/// `0: Intel(R) Arc(TM) A770 Graphics`
pub fn device(index: u32, name: &str) -> String {
    format!("{index}: {}", tame(name))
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

/// `killed by SIGKILL`
pub fn ending(process: &Process) -> String {
    match (process.end(), process.signal, process.exit_code) {
        (End::Running, ..) => "still running".into(),
        (_, Some(signal), _) => format!("killed by {}", syclscope_wording::signal(signal)),
        (End::Abrupt, ..) => "ended abruptly".into(),
        (End::Exited, _, Some(code @ 1..)) => format!("exited with status {code}"),
        (end, ..) => end.name(),
    }
}

/// `3 MiB leaked in 3 allocations`
pub fn claim(finding: &Finding) -> String {
    let (bytes, count) = (size(finding.bytes), |noun: &str| counted(finding.count, noun));
    let objects = objects(finding);
    match finding.kind() {
        FindingKind::Growth if finding.object_kind.is_some() => format!("{objects} piled up"),
        FindingKind::HandleLeak => format!("{objects} never destroyed"),
        FindingKind::Growth => match finding.growth.as_ref().map(|growth| growth.of.trim_end_matches("_bytes")) {
            None | Some("live") => format!("Memory grew by {bytes}"),
            Some(layer) => format!("{} memory grew by {bytes}", capitalised(layer)),
        },
        FindingKind::Leak => format!("{bytes} leaked in {}", count("allocation")),
        FindingKind::HeldAtDeath => format!("{bytes} held at death in {}", count("allocation")),
        FindingKind::Churn => format!("{bytes} freed and allocated again in {}", count("allocation")),
        FindingKind::FailedAllocation => format!("{} for {bytes} failed", count("request")),
        FindingKind::UseAfterFree => format!("Freed memory used in {}", count("call")),
        FindingKind::DoubleFree => format!("Memory freed again in {}", count("call")),
        FindingKind::OutOfBounds => format!("An allocation overrun in {}", count("call")),
        FindingKind::InvalidFree | FindingKind::Unspecified => format!("A wrong pointer freed in {}", count("call")),
    }
}
