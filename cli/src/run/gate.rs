//! `--fail-on`.

use crate::trust;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{FindingKind, Process};
use syclscope_wording::losses;

/// Why the run does not pass.
pub fn objection(kinds: &[FindingKind], processes: &[Process], is_stored: bool) -> Option<String> {
    let has = |process: &Process, kind| process.findings.iter().any(|finding| finding.kind() == kind);
    // One that failed gets no verdict on leaks, and a script or a test runner may have hidden its status.
    let is_about_leaks = kinds.iter().any(|kind| matches!(kind, FindingKind::Leak | FindingKind::HandleLeak));
    let mut unjudged = processes.iter().filter(|process| is_about_leaks && has(process, FindingKind::HeldAtDeath));
    let mut found = processes.iter().flat_map(|process| &process.findings).map(|finding| finding.kind());
    if kinds.is_empty() {
        None
    } else if let Some(kind) = found.find(|kind| kinds.contains(kind)) {
        Some(format!("found {}", kind.name()))
    } else if !is_stored {
        Some("the recording is incomplete".into())
    } else if processes.is_empty() {
        Some("nothing was recorded".into())
    } else if let Some(survivor) = processes.iter().find_map(trust::unfinished) {
        Some(survivor)
    } else if let Some(doubt) = processes.iter().find_map(trust::doubt) {
        Some(doubt)
    } else if let Some(lossy) = processes.iter().find(|process| !process.losses.is_empty()) {
        Some(format!("the recording of process {} {}", lossy.pid, losses::lost(&lossy.losses)))
    } else {
        let failure = unjudged.find_map(|process| trust::failure(process, processes))?;
        Some(format!("{failure}, so what it held may be a leak"))
    }
}
