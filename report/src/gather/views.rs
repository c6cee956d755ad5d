//! The parts of a process's memory that a reader can choose between: each device, the host, and each kind there.

use super::{Allocations, Profile, allocations, is_short};
use anyhow::Result;
use syclscope_endpoint::QueryClient;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{
    Focus, GetStackTimelineRequest, GetStackTimelineResponse, GetTimelineRequest, Measure, MemoryKind, Process, Rules,
    When,
};
use syclscope_wording::processes;

/// Each takes a replay. Those beyond are for `report --device`.
const MOST_VIEWS: usize = 8;
/// A busy run's timeline is asked for in this many stretches, each in full detail, so that zooming shows more.
const STRETCHES: u64 = 8;
/// With fewer points than this, the timeline of the whole has room for every change that a reader could tell apart.
const BUSY_POINTS: usize = 128;

#[derive(Default)]
pub struct View {
    pub label: String,
    pub device: Option<u32>,
    /// Unspecified for every kind.
    pub kind: MemoryKind,
    /// One after the other.
    pub timelines: Vec<GetStackTimelineResponse>,
    /// At the peak, at the end, and allocated in all.
    pub profiles: [Profile; 3],
    /// Its own largest, which those of another view would crowd out.
    pub allocations: Allocations,
}

/// The fullest device first. They are still empty.
fn choices(process: &Process) -> Vec<View> {
    let view = |label, device, kind| View { label, device, kind, ..View::default() };
    let mut peaks = Vec::from_iter(&process.peaks);
    peaks.sort_by_key(|peak| (peak.host, std::cmp::Reverse(peak.bytes)));
    let wholes = peaks.iter().map(|peak| match peak.device {
        None if peak.host => view("pinned host memory".into(), None, MemoryKind::Host),
        // Memory whose device is unknown cannot be asked for by itself.
        None => view("all memory together".into(), None, MemoryKind::Unspecified),
        device => view(processes::space_in_full(process, device, false), device, MemoryKind::Unspecified),
    });
    let has_several_kinds = |device| process.memory.iter().filter(|row| row.device == device).count() > 1;
    let kinds = process.memory.iter().filter(|row| row.device.is_some() && has_several_kinds(row.device)).map(|row| {
        view(format!("{}, {} memory", processes::space(row.device, false), row.kind().name()), row.device, row.kind())
    });
    let views = Vec::from_iter(wholes.chain(kinds).take(MOST_VIEWS));
    if views.is_empty() { vec![view("all memory".into(), None, MemoryKind::Unspecified)] } else { views }
}

fn narrowed(focus: &Focus, view: &View) -> Focus {
    let kind = if view.kind == MemoryKind::Unspecified { focus.kind } else { view.kind.into() };
    Focus { device: view.device.or(focus.device), kind, ..focus.clone() }
}

/// That of the first view.
pub fn first_focus(process: &Process, focus: &Focus) -> Focus {
    narrowed(focus, &choices(process)[0])
}

pub async fn of(
    client: &QueryClient,
    process: &Process,
    rules: &Rules,
    focus: &Focus,
    advance: &dyn Fn(usize),
) -> Result<Vec<View>> {
    let mut views = choices(process);
    for (place, view) in views.iter_mut().enumerate() {
        let (is_zoomable, focus) = (place == 0 && is_short(process, focus), &narrowed(focus, view));
        (view.timelines, view.allocations) = tokio::try_join!(
            timelines(client.clone(), process, rules, focus, is_zoomable),
            allocations::of(client.clone(), process, rules, focus, advance),
        )?;
    }
    // Profiles have every stack, so they come once the replays have given their memory back.
    for view in &mut views {
        // The page calls these the peak and the end, so they are the whole run's.
        let memory = &Focus { at: None, since: None, ..narrowed(focus, view) };
        let profile = |measure| Profile::of(client.clone(), process, rules, memory, measure);
        view.profiles =
            tokio::try_join!(profile(Measure::Unspecified), profile(Measure::Now), profile(Measure::Allocated))?.into();
    }
    Ok(views)
}

async fn timelines(
    mut client: QueryClient,
    process: &Process,
    rules: &Rules,
    focus: &Focus,
    is_zoomable: bool,
) -> Result<Vec<GetStackTimelineResponse>> {
    let mut bounds = vec![focus.since.clone()];
    if is_zoomable {
        let request = GetTimelineRequest { process: process.selector(), focus: focus.if_any() };
        let whole = client.get_timeline(request).await?.into_inner();
        let stored = whole.points.iter().map(|point| point.start_micros);
        let stored = Vec::from_iter(stored.filter(|&start| start >= process.history_from_micros));
        if let [first, .., last] = stored[..]
            && stored.len() > BUSY_POINTS
            && whole.interval_micros > 1
        {
            bounds.extend((1..STRETCHES).map(|part| Some(When::micros(first + (last - first) / STRETCHES * part))));
        }
    }
    bounds.push(focus.at.clone());
    let mut timelines = Vec::new();
    for ends in bounds.windows(2) {
        let focus = Focus { since: ends[0].clone(), at: ends[1].clone(), ..*focus }.if_any();
        let request = GetStackTimelineRequest { process: process.selector(), rules: Some(rules.clone()), focus };
        timelines.push(client.get_stack_timeline(request).await?.into_inner());
    }
    Ok(timelines)
}
