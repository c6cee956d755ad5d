//! What only the events tell: buffers, failed allocations and gaps.

use super::ROWS;
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::Arc;
use syclscope_endpoint::QueryClient;
use syclscope_ledger::digest::Largest;
use syclscope_proto::v1::{Buffer, Event, Focus, Frame, Process, StreamEventsRequest};

const BUFFER_KINDS: [&str; 5] = ["buffer_create", "image_create", "view_create", "associate", "destroy"];
/// Of one buffer.
const VIEWS_AND_HANDLES: usize = 16;

/// A call site, or nothing.
type Site = Arc<[Frame]>;

#[derive(Default)]
pub struct Events {
    /// Both are largest first.
    pub live_buffers: Vec<BufferStory>,
    pub destroyed_buffers: Vec<BufferStory>,
    /// The first ones.
    pub failures: Vec<Event>,
    pub gaps: Vec<Event>,
}

#[derive(Default)]
pub struct BufferStory {
    pub buffer: Buffer,
    pub stack: Site,
    pub since_micros: u64,
    pub destroyed_micros: Option<u64>,
    pub view_count: u64,
    pub views: Vec<(Buffer, Site)>,
    /// Each with its native pointer, where that is known, and whether it is storage of the buffer's own.
    pub handles: Vec<(u64, Option<u64>, bool)>,
}

impl BufferStory {
    pub fn bytes(&self) -> u64 {
        self.buffer
            .range
            .iter()
            .fold(self.buffer.element_size.into(), |bytes: u64, &extent| bytes.saturating_mul(extent))
    }
}

pub async fn of(mut client: QueryClient, process: &Process, focus: &Focus) -> Result<Events> {
    let has_buffers = [process.buffers, process.images].into_iter().flatten().any(|counts| counts.created > 0);
    let has_failures = process.totals.unwrap_or_default().failed_allocations > 0;
    let mut events = Events::default();
    if !has_buffers && !has_failures && !process.incomplete {
        return Ok(events);
    }
    let kinds = BUFFER_KINDS.into_iter().chain(["alloc_failed", "gap"]).map(String::from).collect();
    let request = StreamEventsRequest { process: process.selector(), kinds, number_stacks: true, ..Default::default() };
    let mut messages = client.stream_events(request).await?.into_inner();
    let mut buffers = Buffers { live: BTreeMap::new(), destroyed: Largest::new(ROWS) };
    while let Some(message) = messages.message().await? {
        let stacks: Vec<Site> = message.stacks.into_iter().map(|stack| stack.frames.into()).collect();
        for event in message.events {
            let list = match event.kind.as_str() {
                "alloc_failed" if !is_in_focus(&event, process, focus) => continue,
                "alloc_failed" => &mut events.failures,
                "gap" => &mut events.gaps,
                _ => {
                    let site = stacks.get(event.stack_number() as usize).cloned().unwrap_or_default();
                    buffers.note(event, site);
                    continue;
                }
            };
            list.extend((list.len() < ROWS).then_some(event));
        }
    }
    let mut live = Largest::new(ROWS);
    buffers.live.into_values().for_each(|story| live.offer(story.bytes(), || story));
    Ok(Events { live_buffers: live.largest_first(), destroyed_buffers: buffers.destroyed.largest_first(), ..events })
}

/// A failure that names no memory may be of any.
fn is_in_focus(failure: &Event, process: &Process, focus: &Focus) -> bool {
    let (since, at) = process.held.as_ref().map_or((None, None), |held| (held.since_micros, held.at_micros));
    (since.unwrap_or(0)..=at.unwrap_or(u64::MAX)).contains(&failure.time_micros)
        && (failure.memory_kind.is_none() || focus.has(failure.device, failure.memory_kind()))
}

struct Buffers {
    live: BTreeMap<u64, BufferStory>,
    destroyed: Largest<BufferStory>,
}

impl Buffers {
    fn note(&mut self, event: Event, stack: Site) {
        let id = event.buffer_id();
        match (event.kind.as_str(), event.buffer, self.live.get_mut(&id)) {
            ("view_create", Some(view), Some(parent)) => {
                parent.view_count += 1;
                parent.views.extend((parent.views.len() < VIEWS_AND_HANDLES).then_some((view, stack)));
            }
            ("buffer_create" | "image_create", Some(buffer), _) => {
                let story = BufferStory { buffer, stack, since_micros: event.time_micros, ..Default::default() };
                self.live.insert(id, story);
            }
            ("associate", _, Some(story)) => {
                let handle = (event.handle.unwrap_or(0), event.address, event.bytes.is_some());
                if story.handles.len() < VIEWS_AND_HANDLES && !story.handles.contains(&handle) {
                    story.handles.push(handle);
                }
            }
            ("destroy", ..) => {
                if let Some(story) = self.live.remove(&id) {
                    self.destroyed
                        .offer(story.bytes(), || BufferStory { destroyed_micros: Some(event.time_micros), ..story });
                }
            }
            _ => {}
        }
    }
}
