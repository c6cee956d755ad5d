//! The stream of events: history from the store, then each new entry as it is stored.

use super::Call;
use super::feed::{self, Feed, MESSAGE_BYTES};
use super::focus::Focused;
use super::past::Past;
use super::replay::Replay;
use crate::Arrivals;
use crate::recording::{Recording, Stream};
use crate::serving::access::Owner;
use crate::serving::status::unreadable;
use foldhash::{HashMap, HashSet};
use prost::Message as _;
use std::sync::Arc;
use syclscope_ledger::events::{Kind, Outline};
use syclscope_ledger::stacks::Resolver;
use syclscope_proto::v1::{Event, Focus, Frame, Stack, StreamEventsRequest, StreamEventsResponse};
use tokio::runtime::Handle;
use tonic::codegen::BoxStream;
use tonic::{Code, Status};
use wildmatch::WildMatch;

pub fn stream(
    call: Call,
    only: Option<Arc<Stream>>,
    request: StreamEventsRequest,
) -> Result<BoxStream<StreamEventsResponse>, Status> {
    let known = Vec::from_iter(Kind::ALL.iter().map(|kind| kind.name()));
    if let Some(unknown) = request.kinds.iter().find(|kind| !known.contains(&kind.as_str())) {
        return Err(Status::invalid_argument(format!(
            "{unknown:?} is not a kind of event; the kinds are {}",
            known.join(", ")
        )));
    }
    if request.skip_history && request.focus.as_ref().is_some_and(Focus::names_a_moment) {
        return Err(Status::invalid_argument("`skip_history` leaves no moment to begin or end at"));
    }
    let is_of_one = only.is_some();
    // Before the call returns, so that the caller misses nothing that it causes afterwards.
    let recording = call.recording.clone();
    let (runtime, mut changes) = (Handle::current(), recording.changes());
    let mut arrivals = (only.is_none() && request.follow).then(|| recording.arrivals());
    let mut ids = only
        .map_or_else(|| call.ids(if request.skip_history { 0 } else { usize::MAX }), |stream| vec![stream.id().into()]);
    let mut listed: HashSet<_> = ids.iter().filter(|_| arrivals.is_some()).cloned().collect();
    let mut replays = Vec::new();
    if request.skip_history {
        for id in std::mem::take(&mut ids) {
            replays
                .extend(recording.stream(&id).map_err(unreadable)?.map(|stream| Replay::from_now(&recording, &stream)));
        }
    }
    let Call { caller, share, budget, .. } = call;
    let with_grant =
        move |replay: Replay| Ok::<_, Status>((budget.for_work_on(&replay.stream, request.follow)?, replay));
    let mut replays = replays.into_iter().map(&with_grant).collect::<Result<Vec<_>, _>>()?;
    feed::spawn(share, move |feed| {
        // Why a process was left out. It is the answer if all were.
        let (mut lacking, mut has_any) = (None, false);
        loop {
            let mut arrived = arrivals.as_mut().map(Arrivals::take).unwrap_or_default();
            arrived.retain(|stream| !listed.remove(stream.id()) && caller.may_read(Owner::of(&stream.identity)));
            // One at a time, so that ended processes are not all in memory at once.
            let stored = std::mem::take(&mut ids)
                .into_iter()
                .filter_map(|id| recording.stream(&id).map_err(unreadable).transpose());
            let new = stored.chain(arrived.into_iter().map(Ok)).filter_map(|stream| {
                // One that has just started has no devices yet.
                let focus =
                    request.focus.clone().map(|it| Focus { device: it.device.filter(|_| !request.follow), ..it });
                match stream.and_then(|stream| Focused::new(&recording, &stream, focus.as_ref())?.replay()) {
                    Err(status) if !is_of_one && matches!(status.code(), Code::NotFound | Code::OutOfRange) => {
                        lacking = Some(status);
                        None
                    }
                    replay => Some(replay.and_then(&with_grant)),
                }
            });
            for replay in std::mem::take(&mut replays).into_iter().map(Ok).chain(new) {
                let (grant, mut replay) = replay?;
                Filter { request: &request, feed }.catch_up(&recording, &mut replay)?;
                has_any = true;
                let is_over = replay.is_at_its_stop()
                    || replay.ledger.is_complete_to_the_end()
                    || replay.ledger.is_silent() && (arrivals.is_none() || replay.stream.is_settled());
                replays.extend((request.follow && !is_over).then_some((grant, replay)));
            }
            if replays.is_empty() && arrivals.is_none() {
                return lacking.filter(|_| !has_any).map_or(Ok(()), Err);
            }
            runtime.block_on(async {
                tokio::select! {
                    _ = changes.changed() => Ok(()),
                    gone = feed.closed() => Err(gone),
                }
            })?;
        }
    })
}

struct Filter<'a> {
    request: &'a StreamEventsRequest,
    feed: &'a Feed<StreamEventsResponse>,
}

impl Filter<'_> {
    fn catch_up(&self, recording: &Arc<Recording>, replay: &mut Replay) -> Result<(), Status> {
        let pid = replay.stream.identity.pid;
        let function = (!self.request.function.is_empty()).then(|| WildMatch::new(&self.request.function));
        let mut message = Message::default();
        replay.extend();
        let mut resolver = Resolver::new(&replay.ledger.places, &syclscope_rules::with_built_in(None));
        let kinds =
            Vec::from_iter(Kind::ALL.iter().filter(|kind| self.request.kinds.iter().any(|it| it == kind.name())));
        // A follower comes here for every entry, and has nothing to pass over.
        let past = (!kinds.is_empty() && !self.request.follow).then(|| Past::new(recording, &replay.stream));
        loop {
            if let Some(past) = &past {
                past.pass_over(replay, |stretch| !kinds.iter().any(|&&kind| stretch.may_have(kind)))?;
            }
            let more = replay.step(|ledger, record, outline| {
                if self.wants(outline) {
                    let (event, origin) = ledger.describe(pid, record, outline);
                    if self.request.failed && event.result.is_none()
                        || self.request.focus.as_ref().is_some_and(|it| !it.has(event.device, event.memory_kind()))
                        || function.as_ref().is_some_and(|pattern| !pattern.matches(event.function()))
                    {
                        return;
                    }
                    let shown = || {
                        if self.request.stacks {
                            resolver.frames(origin)
                        } else {
                            Vec::from_iter(resolver.call_site(origin))
                        }
                    };
                    message.add(event, origin, shown, self.request.number_stacks);
                    if message.bytes > MESSAGE_BYTES {
                        self.send(&mut message);
                    }
                }
            })?;
            self.send(&mut message);
            self.feed.check()?;
            if !more {
                return Ok(());
            }
        }
    }

    fn wants(&self, outline: Outline) -> bool {
        let StreamEventsRequest { kinds, buffer_id, .. } = self.request;
        (kinds.is_empty() || kinds.iter().any(|kind| kind == outline.kind.name()))
            && (buffer_id.is_none() || [outline.buffer_id, outline.new_id].contains(buffer_id))
    }

    fn send(&self, message: &mut Message) {
        let count = message.response.events.len();
        if count > 0 {
            // The caller notices a closed channel.
            let _ = self.feed.send(std::mem::take(message).response);
            message.response.events.reserve(count + count / 8);
        }
    }
}

/// A response that is being filled.
#[derive(Default)]
struct Message {
    response: StreamEventsResponse,
    /// Of the stacks, by their origins.
    numbers: HashMap<u64, u32>,
    bytes: usize,
}

impl Message {
    fn add(&mut self, mut event: Event, origin: u64, frames: impl FnOnce() -> Vec<Frame>, is_numbered: bool) {
        if is_numbered {
            event.stack_number = Some(*self.numbers.entry(origin).or_insert_with(|| {
                let stack = Stack { frames: frames(), ..Stack::default() };
                self.bytes += stack.encoded_len();
                self.response.stacks.push(stack);
                self.response.stacks.len() as u32 - 1
            }));
        } else {
            event.stack = frames();
        }
        self.bytes += event.encoded_len();
        self.response.events.push(event);
    }
}
