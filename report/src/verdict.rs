//! The findings of all processes as one list: what every rank did wrong is told once.

use crate::gather::Subject;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use syclscope_proto::v1::{Finding, Frame, Process};
use syclscope_wording::findings;
use syclscope_wording::frames::{self, Paths};

/// One finding, and the processes that have it.
pub struct SharedFinding<'a> {
    /// The worst process's finding, with the count and the bytes of all.
    pub finding: Finding,
    /// The worst first.
    pub processes: Vec<&'a Process>,
}

/// In the order of the kinds, and then of the bytes, like a process's own findings.
pub fn shared_findings<'a>(subjects: &[Subject<'a>]) -> Vec<SharedFinding<'a>> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for process in subjects.iter().map(|subject| subject.process) {
        for finding in &process.findings {
            let innermost_place = |stack: &[Frame]| {
                stack.iter().find(|frame| frame.is_code()).map(|frame| frames::place(frame, Paths::Whole))
            };
            let places = (
                &finding.name,
                innermost_place(&finding.allocated_at),
                innermost_place(&finding.freed_at),
                innermost_place(&finding.launched_at),
            );
            let growing = finding.growth.as_ref().map(|growth| &growth.of);
            let key = (
                finding.kind,
                finding.object_kind,
                finding.layer,
                growing,
                (finding.device, finding.memory_kind),
                places,
            );
            alike.entry(key).or_default().push((finding, process));
        }
    }
    let mut shared: Vec<_> = alike.into_values().map(merge).collect();
    shared.sort_by_key(|shared| (weight(&shared.finding), shared.finding.since_micros));
    shared
}

fn weight(finding: &Finding) -> impl Ord + use<> {
    (findings::kind(finding.kind()).rank, Reverse(finding.bytes), Reverse(finding.count))
}

fn merge<'a>(mut alike: Vec<(&Finding, &'a Process)>) -> SharedFinding<'a> {
    // The sort is stable, so among equal findings the worst process stays first. The page opens on its charts.
    alike.sort_by_key(|(finding, _)| weight(finding));
    let sum = |of: fn(&Finding) -> u64| alike.iter().map(|(finding, _)| of(finding)).fold(0, u64::saturating_add);
    let mut finding = Finding { count: sum(|finding| finding.count), ..alike[0].0.clone() };
    if findings::kind(finding.kind()).adds_up {
        finding.bytes = sum(|finding| finding.bytes);
    }
    if let Some(failure) = &mut finding.failure {
        let smallest =
            alike.iter().filter_map(|(finding, _)| finding.failure.as_ref()).map(|failure| failure.smallest_bytes);
        failure.smallest_bytes = smallest.min().unwrap_or(0);
    }
    let mut seen = std::collections::HashSet::new();
    let processes = alike.into_iter().map(|(_, process)| process).filter(|process| seen.insert(&process.id)).collect();
    SharedFinding { finding, processes }
}
