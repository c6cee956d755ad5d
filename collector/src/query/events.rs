//! The stream of events: history from the store, then each new entry as it is stored.

use super::replay::Replay;
use crate::findings::call_site;
use crate::ledger::{EVENT_KINDS, Happening};
use crate::recording::{Recording, Stream};
use std::sync::Arc;
use syclscope_proto::v1::{Event, StreamEventsRequest, StreamEventsResponse};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::codegen::BoxStream;
use wildmatch::WildMatch;

/// Keeps a message well under the 4 MiB that gRPC clients take by default.
const MESSAGE_BYTES: usize = 128 << 10;

pub fn stream(
    recording: Arc<Recording>,
    only: Option<Arc<Stream>>,
    request: StreamEventsRequest,
) -> Result<BoxStream<StreamEventsResponse>, Status> {
    if let Some(unknown) = request.kinds.iter().find(|kind| !EVENT_KINDS.contains(&kind.as_str())) {
        return Err(Status::invalid_argument(format!(
            "{unknown:?} is not a kind of event; the kinds are {}",
            EVENT_KINDS.join(", ")
        )));
    }
    let (responses, receiver) = mpsc::channel(2);
    let streams = only.clone().map_or_else(|| recording.streams_from(0), |stream| vec![stream]);
    let seen = only.is_none().then_some(streams.len());
    // Before the call returns, so that the caller misses nothing that it causes afterwards.
    let replays = if request.skip_history {
        streams.into_iter().filter(|stream| !stream.ledger().is_complete_to_the_end()).map(Replay::from_now).collect()
    } else {
        streams.into_iter().map(Replay::from_start).collect()
    };
    let (feed, runtime) = (Feed { recording, request, responses }, Handle::current());
    // A thread of its own, since a follower would hold one of the runtime's for ever.
    std::thread::Builder::new().spawn(move || {
        if let Err(status) = feed.run(&runtime, replays, seen) {
            let _ = feed.responses.blocking_send(Err(status));
        }
    })?;
    Ok(Box::pin(ReceiverStream::new(receiver)))
}

struct Feed {
    recording: Arc<Recording>,
    request: StreamEventsRequest,
    responses: mpsc::Sender<Result<StreamEventsResponse, Status>>,
}

impl Feed {
    /// `seen` counts the recording's streams that are in `replays`, when new ones are wanted.
    fn run(&self, runtime: &Handle, mut replays: Vec<Replay>, mut seen: Option<usize>) -> Result<(), Status> {
        let mut changes = self.recording.changes();
        loop {
            if let Some(seen) = &mut seen {
                let added = self.recording.streams_from(*seen);
                *seen += added.len();
                replays.extend(added.into_iter().map(Replay::from_start));
            }
            for mut replay in std::mem::take(&mut replays) {
                self.catch_up(&mut replay)?;
                if self.request.follow
                    && !replay.ledger.is_complete_to_the_end()
                    && (seen.is_some() || !replay.ledger.is_silent())
                {
                    replays.push(replay);
                }
            }
            if !self.request.follow || replays.is_empty() && seen.is_none() {
                return Ok(());
            }
            runtime.block_on(async {
                tokio::select! {
                    _ = changes.changed() => Ok(()),
                    () = self.responses.closed() => Err(gone()),
                }
            })?;
        }
    }

    fn catch_up(&self, replay: &mut Replay) -> Result<(), Status> {
        let pid = replay.stream.identity.pid;
        let function = (!self.request.function.is_empty()).then(|| WildMatch::new(&self.request.function));
        let mut stacks = foldhash::HashMap::default();
        for _ in 0..replay.backlog() {
            let (mut events, mut bytes) = (Vec::new(), 0);
            replay.step(&self.recording, |ledger, record, happening| {
                if self.wants(happening) && !self.responses.is_closed() {
                    let (mut event, origin) = ledger.describe(pid, record, happening);
                    if self.request.failed && event.result.is_none()
                        || function.as_ref().is_some_and(|pattern| !pattern.matches(event.function()))
                    {
                        return;
                    }
                    let shown = || {
                        let stack = ledger.places.stack_of(origin);
                        if self.request.stacks { stack } else { call_site(&stack, &[]).into_iter().collect() }
                    };
                    event.stack = Vec::clone(stacks.entry(origin).or_insert_with(shown));
                    bytes += prost::Message::encoded_len(&event);
                    events.push(event);
                    if bytes > MESSAGE_BYTES {
                        self.send(std::mem::take(&mut events));
                        bytes = 0;
                    }
                }
            })?;
            self.send(events);
            if self.responses.is_closed() {
                return Err(gone());
            }
        }
        Ok(())
    }

    fn wants(&self, happening: Happening) -> bool {
        let StreamEventsRequest { kinds, buffer_id, .. } = &self.request;
        (kinds.is_empty() || kinds.iter().any(|kind| kind == happening.kind))
            && (buffer_id.is_none() || [happening.buffer_id, happening.new_id].contains(buffer_id))
    }

    fn send(&self, events: Vec<Event>) {
        if !events.is_empty() {
            // The caller notices a closed channel.
            let _ = self.responses.blocking_send(Ok(StreamEventsResponse { events }));
        }
    }
}

fn gone() -> Status {
    Status::cancelled("the reader has gone")
}
