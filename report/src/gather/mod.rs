//! Asks the Query service for all that a page shows. What is kept does not grow with the number of events.

mod advice;
mod allocations;
mod events;
mod profile;
mod views;

pub use advice::advice_for;
pub use allocations::Allocations;
pub use events::{BufferStory, Events};
pub use profile::Profile;
pub use views::View;

use anyhow::Result;
use std::cell::Cell;
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{
    Finding, Focus, GetSegmentsRequest, GetTimelineRequest, GetTimelineResponse, Process, ProcessAdvice, Rules,
    SegmentPicture,
};

/// The most that are drawn side by side.
pub const DRAWN_PROCESSES: usize = 2048;
/// Each takes several replays of its recording, and a share of the file.
pub const DETAILED_PROCESSES: usize = 16;
/// The most that a table has of live things, and the most of those that are gone.
pub const ROWS: usize = syclscope_ledger::digest::LARGEST_FREES;
/// A finer timeline, and the uses of allocations, each need one more reading of every event.
const SHORT_EVENTS: u64 = 2_000_000;

/// Whether the page is to have that detail. Who names a stretch has asked for it.
fn is_short(process: &Process, focus: &Focus) -> bool {
    process.events <= SHORT_EVENTS || focus.since.is_some()
}

pub struct Subject<'a> {
    pub process: &'a Process,
    pub curve: GetTimelineResponse,
    pub detail: Option<Detail>,
}

#[derive(Default)]
pub struct Detail {
    pub views: Vec<View>,
    pub events: Events,
    pub segments: Vec<SegmentPicture>,
    pub advice: ProcessAdvice,
}

/// The one with the most to say first.
pub async fn subjects<'a>(
    client: &QueryClient,
    processes: &'a [Process],
    rules: &Rules,
    focus: &Focus,
    progress: &dyn Fn(f64),
) -> Result<Vec<Subject<'a>>> {
    let mut processes: Vec<_> = processes.iter().collect();
    processes.sort_by_cached_key(|process| syclscope_wording::processes::weight(process));
    let expected: u64 =
        processes.iter().take(DETAILED_PROCESSES).map(|one| one.totals.unwrap_or_default().allocations).sum();
    let read = Cell::new(0);
    let advance = |allocations: usize| {
        read.set(read.get() + allocations);
        progress((read.get() as f64 / expected.max(1) as f64).min(1.));
    };
    let mut subjects = Vec::new();
    for process in processes {
        let detail = if subjects.len() < DETAILED_PROCESSES {
            Some(detail(client, process, rules, focus, &advance).await?)
        } else {
            None
        };
        let curve =
            if subjects.len() < DRAWN_PROCESSES { curve(client, process, focus).await? } else { Default::default() };
        subjects.push(Subject { process, curve, detail });
    }
    Ok(subjects)
}

/// Of the fullest device over the whole run, whichever moments `focus` names.
pub async fn curve(client: &QueryClient, process: &Process, focus: &Focus) -> Result<GetTimelineResponse> {
    let focus = Focus { at: None, since: None, ..views::first_focus(process, focus) }.if_any();
    Ok(client.clone().get_timeline(GetTimelineRequest { process: process.selector(), focus }).await?.into_inner())
}

async fn detail(
    client: &QueryClient,
    process: &Process,
    rules: &Rules,
    focus: &Focus,
    advance: &dyn Fn(usize),
) -> Result<Detail> {
    let (views, events, segments, advice) = tokio::try_join!(
        views::of(client, process, rules, focus, advance),
        events::of(client.clone(), process, focus),
        segments(client.clone(), process, rules),
        advice::of(client.clone(), process, rules, focus),
    )?;
    Ok(Detail { views, events, segments, advice })
}

async fn segments(mut client: QueryClient, process: &Process, rules: &Rules) -> Result<Vec<SegmentPicture>> {
    let has_segments = |finding: &&Finding| finding.failure.as_ref().is_some_and(|it| it.fragmentation.is_some());
    let failure_micros = process.findings.iter().filter(has_segments).map(|finding| finding.since_micros).collect();
    let request = GetSegmentsRequest { process: process.selector(), rules: Some(rules.clone()), failure_micros };
    match client.get_segments(request).await {
        // An older collector has no pictures, and the page has a use without them.
        Err(status) if status.code() == tonic::Code::Unimplemented => Ok(Vec::new()),
        answer => Ok(answer?.into_inner().pictures),
    }
}
