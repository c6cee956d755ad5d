//! The stream of events: history from the store, then each new entry as it is stored.

use super::Call;
use super::ahead;
use super::feed::{self, Feed, MESSAGE_BYTES};
use super::focus::Focused;
use super::past::{Passed, Past};
use super::replay::Replay;
use crate::Arrivals;
use crate::recording::{Recording, Stream, Stretch};
use crate::serving::access::Owner;
use crate::serving::status::unreadable;
use foldhash::{HashMap, HashSet};
use prost::Message as _;
use std::sync::Arc;
use syclscope_ledger::digest::SeldomEvents;
use syclscope_ledger::events::{KernelNames, Kind};
use syclscope_ledger::stacks::Resolver;
use syclscope_proto::rows::EventRows;
use syclscope_proto::v1::{Event, Focus, Stack, StreamEventsRequest, StreamEventsResponse};
use tokio::runtime::Handle;
use tonic::codegen::BoxStream;
use tonic::{Code, Status};
use wildmatch::WildMatch;

pub fn stream(
    call: Call,
    only: Option<Arc<Stream>>,
    request: StreamEventsRequest,
) -> Result<BoxStream<StreamEventsResponse>, Status> {
    let kinds = request.kinds.iter().map(|name| kind_named(name)).collect::<Result<Vec<_>, _>>()?;
    if request.skip_history && request.focus.as_ref().is_some_and(Focus::names_a_moment) {
        return Err(Status::invalid_argument("`skip_history` leaves no moment to begin or end at"));
    }
    let is_of_one = only.is_some();
    // Subscribe before the call returns, so that the caller misses no event that it causes afterwards.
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
        // `lacking` says why a process was left out. It becomes the call's error if every process was left out.
        let (mut lacking, mut has_any) = (None, false);
        loop {
            let mut arrived = arrivals.as_mut().map(Arrivals::take).unwrap_or_default();
            arrived.retain(|stream| !listed.remove(stream.id()) && caller.may_read(Owner::of(&stream.identity)));
            // Load the streams one at a time, so that ended processes are not all in memory at once.
            let stored = std::mem::take(&mut ids)
                .into_iter()
                .filter_map(|id| recording.stream(&id).map_err(unreadable).transpose());
            let new = stored.chain(arrived.into_iter().map(Ok)).filter_map(|stream| {
                // A process that has just started has no devices yet, so do not check the device when following.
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
                catch_up(&recording, &mut replay, &request, &kinds, feed)?;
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

fn kind_named(name: &str) -> Result<Kind, Status> {
    Kind::named(name).ok_or_else(|| {
        let known = Vec::from_iter(Kind::ALL.iter().map(|kind| kind.name())).join(", ");
        Status::invalid_argument(format!("{name:?} is not a kind of event; the kinds are {known}"))
    })
}

/// Sends what has been stored since the last call. With no `kinds`, all are wanted.
fn catch_up(
    recording: &Arc<Recording>,
    replay: &mut Replay,
    request: &StreamEventsRequest,
    kinds: &[Kind],
    feed: &Feed<StreamEventsResponse>,
) -> Result<(), Status> {
    replay.extend();
    let mut send = |response| feed.send(response);
    let mut sender = Sender::new(replay, request, kinds, &mut send);
    // A follower calls this for every new entry and has no stretch to skip, so it does not load the stretches.
    let past = (!request.follow).then(|| Past::new(recording, &replay.stream));
    // In any other form, the events of a whole stretch would take too much memory.
    let is_compact = request.packed && !request.stacks;
    loop {
        if let Some(past) = past.as_ref().filter(|_| !kinds.is_empty()) {
            if past.pass_over(replay, |stretch, _| Ok(sender.add_without_replay(past, stretch)))? == Passed::All {
                return sender.flush();
            }
        } else if let Some(past) = past.as_ref().filter(|_| is_compact) {
            send_ahead(past, replay, request, feed)?;
        }
        let more = sender.add_next_entry(replay)?;
        sender.flush()?;
        feed.check()?;
        if !more {
            return Ok(());
        }
    }
}

/// Sends the events of the stretches that can be replayed on other threads.
fn send_ahead(
    past: &Past,
    replay: &mut Replay,
    request: &StreamEventsRequest,
    feed: &Feed<StreamEventsResponse>,
) -> Result<(), Status> {
    let responses_of = |replay: &mut Replay| {
        let mut responses = Vec::new();
        let mut keep = |response| {
            responses.push(response);
            Ok(())
        };
        let mut sender = Sender::new(replay, request, &[], &mut keep);
        while sender.add_next_entry(replay)? {}
        sender.flush()?;
        Ok(responses)
    };
    ahead::replay(
        past,
        replay,
        |_| true,
        responses_of,
        |responses, _| responses.into_iter().try_for_each(|it| feed.send(it)),
    )
}

type SendResponse<'a> = &'a mut dyn FnMut(StreamEventsResponse) -> Result<(), Status>;

/// Fills responses with the events of one process.
struct Sender<'a> {
    request: &'a StreamEventsRequest,
    /// If it is empty, all are wanted.
    kinds: &'a [Kind],
    send: SendResponse<'a>,
    names: KernelNames,
    function: Option<WildMatch>,
    resolver: Resolver,
    response: StreamEventsResponse,
    rows: EventRows,
    /// For each origin, the index of its stack in the response.
    stack_numbers: HashMap<u64, u32>,
    /// The encoded size of the response, without the rows.
    bytes: usize,
}

impl<'a> Sender<'a> {
    fn new(replay: &Replay, request: &'a StreamEventsRequest, kinds: &'a [Kind], send: SendResponse<'a>) -> Self {
        let function = (!request.function.is_empty()).then(|| WildMatch::new(&request.function));
        let resolver = Resolver::new(&replay.ledger.places, &syclscope_rules::with_built_in(None));
        let (names, response, rows, stack_numbers) = Default::default();
        Self { request, kinds, send, names, function, resolver, response, rows, stack_numbers, bytes: 0 }
    }

    /// Returns false if the replay had no entry left.
    fn add_next_entry(&mut self, replay: &mut Replay) -> Result<bool, Status> {
        let (pid, buffer_id) = (replay.stream.identity.pid, self.request.buffer_id);
        replay.step(|ledger, record, outline| {
            if (self.kinds.is_empty() || self.kinds.contains(&outline.kind))
                && (buffer_id.is_none() || [outline.buffer_id, outline.new_id].contains(&buffer_id))
            {
                let mut event = Event { pid, ..Event::default() };
                let origin = ledger.describe_into(&mut event, record, outline, &mut self.names);
                self.add(outline.kind, &mut event, origin);
            }
        })
    }

    /// Adds the stretch's events of `kinds` from its summary and digest. Returns false if a replay is needed instead.
    fn add_without_replay(&mut self, past: &Past, stretch: &Stretch) -> bool {
        let kinds = self.kinds;
        let present = Vec::from_iter(kinds.iter().filter(|&&kind| stretch.may_have(kind)));
        if present.is_empty() {
            return true;
        } else if self.request.buffer_id.is_some() || !present.iter().all(|kind| SeldomEvents::KINDS.contains(kind)) {
            return false;
        }
        let listed = stretch.seldom_events(&past.stream).and_then(|events| events.listed(past.stream.identity.pid));
        let Some(listed) = listed else { return false };
        for (mut event, origin) in listed {
            if let Some(&kind) = kinds.iter().find(|kind| kind.name() == event.kind) {
                self.add(kind, &mut event, origin);
            }
        }
        true
    }

    #[inline]
    fn add(&mut self, kind: Kind, event: &mut Event, origin: u64) {
        let request = self.request;
        if request.failed && event.result.is_none()
            || request.focus.as_ref().is_some_and(|focus| !focus.has(event.device, event.memory_kind()))
            || self.function.as_ref().is_some_and(|pattern| !pattern.matches(event.function()))
        {
            return;
        }
        let mut frames = || match request.stacks {
            true => self.resolver.frames(origin),
            false => Vec::from_iter(self.resolver.call_site(origin)),
        };
        if request.number_stacks || request.packed {
            event.stack_number = Some(*self.stack_numbers.entry(origin).or_insert_with(|| {
                let stack = Stack { frames: frames(), ..Stack::default() };
                self.bytes += stack.encoded_len();
                self.response.stacks.push(stack);
                self.response.stacks.len() as u32 - 1
            }));
        } else {
            event.stack = frames();
        }
        if request.packed {
            self.rows.push(kind as u8, kind.name(), event);
        } else {
            event.kind = kind.name().into();
            self.bytes += event.encoded_len();
            self.response.events.push(std::mem::take(event));
        }
        if self.bytes + self.rows.bytes() > MESSAGE_BYTES {
            // Ignore the error here. The check at the end of the entry notices a reader that has gone.
            let _ = self.flush();
        }
    }

    fn flush(&mut self) -> Result<(), Status> {
        if self.bytes + self.rows.bytes() == 0 {
            return Ok(());
        }
        let mut response = std::mem::take(&mut self.response);
        if self.request.packed {
            std::mem::take(&mut self.rows).finish(&mut response);
        }
        self.stack_numbers.clear();
        self.bytes = 0;
        (self.send)(response)
    }
}
