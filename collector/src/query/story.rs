//! The life story of one buffer.

use super::past::{Passed, Past};
use super::replay::Stop;
use crate::recording::{Recording, Stream, Stretch};
use std::sync::Arc;
use syclscope_ledger::events::Kind;
use syclscope_ledger::stacks::Resolver;
use syclscope_proto::v1::GetBufferResponse;
use tonic::Status;

/// Limits the events listed, since a buffer in a long loop gets an accessor, and perhaps a view, at each step.
const MAX_REPEATED: usize = 1000;

pub fn of_buffer(recording: &Arc<Recording>, stream: &Arc<Stream>, id: u64) -> Result<GetBufferResponse, Status> {
    if !stream.ledger().has_had_buffer(id) {
        return Err(Status::not_found(format!("the process has had no buffer {id}")));
    }
    let mut story = GetBufferResponse::default();
    let mut parent = None;
    let past = Past::new(recording, stream);
    let is_earlier = |stretch: &&Stretch| stretch.summary.as_ref().is_some_and(|it| it.next_buffer_id <= id);
    let stretches = past.stretches()?;
    let start = stretches.iter().rfind(is_earlier).map_or(stretches[0].from, |stretch| stretch.to);
    let mut replay = past.replay_towards(Stop::Sequence(start.sequence))?;
    let mut resolver = Resolver::new(&replay.ledger.places, &Default::default());
    loop {
        let more = replay.step(|ledger, record, outline| {
            if outline.buffer_id != Some(id) {
                parent = parent.or(outline.buffer_id.filter(|_| outline.new_id == Some(id)));
                return;
            }
            let is_view = outline.kind == Kind::ViewCreate;
            let omit = story.events.len() >= MAX_REPEATED
                && (is_view
                    || outline.kind == Kind::Accessor
                    || story.events.len() >= 2 * MAX_REPEATED && outline.kind != Kind::Destroy);
            story.omitted_events += u64::from(omit);
            if !omit {
                let (mut event, origin) = ledger.describe(stream.identity.pid, record, outline);
                event.stack = resolver.frames(origin);
                if is_view {
                    story.views.extend(event.buffer.clone());
                } else if event.buffer.is_some() {
                    story.buffer.clone_from(&event.buffer);
                }
                story.events.push(event);
            }
        })?;
        if let Some(parent) = parent {
            return of_buffer(recording, stream, parent);
        }
        let only_count = |stretch: &Stretch, _: &mut _| Ok(count_if_all_are_omitted(&mut story, stream, stretch, id));
        if !more || replay.ledger.is_done_with_buffer(id) || past.pass_over(&mut replay, only_count)? == Passed::All {
            return Ok(story);
        }
    }
}

/// If the story would omit all of the buffer's events in this stretch, counts them as omitted and returns true.
fn count_if_all_are_omitted(story: &mut GetBufferResponse, stream: &Stream, stretch: &Stretch, id: u64) -> bool {
    let Some(events) = stretch.seldom_events(stream).and_then(|events| events.of_buffer(id)) else { return false };
    let are_all_omitted = !events.is_destroyed
        && (events.accessors_and_views == 0 || story.events.len() >= MAX_REPEATED)
        && (events.others == 0 || story.events.len() >= 2 * MAX_REPEATED);
    story.omitted_events += if are_all_omitted { events.accessors_and_views + events.others } else { 0 };
    are_all_omitted
}
