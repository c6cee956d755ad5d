//! The Query service. What is live comes from the ledgers; what is past is replayed from the store.

mod advice;
mod ahead;
mod budget;
mod call;
mod cut;
mod events;
mod feed;
mod focus;
mod lifetimes;
mod marks;
mod owners;
mod paging;
mod parallel;
mod past;
mod peaks;
mod profile;
mod replay;
mod segments;
mod stack_timeline;
mod story;
#[cfg(test)]
mod tests;
mod timeline;
mod use_spans;

use crate::ingest::spool::Spool;
use crate::recording::{Recording, Stream, diagnosis};
use crate::serving::access::{Caller, Owner};
use crate::serving::status::{unreadable, unstored};
use crate::serving::usage::Usage;
use budget::Budget;
use call::Call;
use focus::Focused;
use std::sync::Arc;
use syclscope_proto::event::OutsideMark;
use syclscope_proto::v1::query_service_server::QueryService;
use syclscope_proto::v1::*;
use tokio::task::block_in_place;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};

type Answer<T> = Result<Response<T>, Status>;

const MAX_MARK_BYTES: usize = 1024;

pub struct Query {
    recording: Arc<Recording>,
    spool: Option<Spool>,
    calls: Usage,
    max_calls: usize,
    budget: Budget,
}

impl Query {
    pub fn new(recording: &Arc<Recording>, spool: Option<Spool>, max_calls: usize) -> Self {
        Self { recording: recording.clone(), spool, calls: Usage::default(), max_calls, budget: Budget::default() }
    }

    /// Checks the caller's limit on calls, and runs `answer` without blocking the tasks that serve the sockets.
    fn answer<R, T>(&self, request: Request<R>, answer: impl FnOnce(Call, R) -> Result<T, Status>) -> Answer<T> {
        let caller = Caller::of(&request)?;
        let share = self.calls.take(&caller.origin);
        if share.count > self.max_calls {
            return Err(self.recording.refusals.count(Status::resource_exhausted(format!(
                "the collector takes {} queries at once from each user or host (queries under [limits])",
                self.max_calls
            ))));
        }
        let call = Call { recording: self.recording.clone(), caller, share, budget: self.budget.clone() };
        block_in_place(|| answer(call, request.into_inner()).map(Response::new))
    }

    fn mark(&self, stream: &Arc<Stream>, name: &str) -> anyhow::Result<()> {
        // Read the journal first, so that the mark comes after everything that the program has done so far.
        self.spool.iter().try_for_each(|spool| spool.catch_up(&self.recording, stream))?;
        self.recording.note_with(stream, &[OutsideMark {}], name.as_bytes())?;
        self.recording.sync_through(stream.last())
    }
}

#[tonic::async_trait]
impl QueryService for Query {
    async fn list_processes(&self, request: Request<ListProcessesRequest>) -> Answer<ListProcessesResponse> {
        self.answer(request, |call, request| paging::processes(&call, &request))
    }

    async fn get_process(&self, request: Request<GetProcessRequest>) -> Answer<GetProcessResponse> {
        self.answer(request, |call, GetProcessRequest { process, rules, focus }| {
            let (stream, _grant) = call.select_for_work(process.as_ref())?;
            let history_from_micros = stream.history_from_micros().map_err(unreadable)?;
            let rules = rules.unwrap_or_default();
            let held = |focus| profile::held(&Focused::new(&call.recording, &stream, Some(focus))?, &rules);
            let held = focus.as_ref().map(held).transpose()?;
            let process = diagnosis::narrowed(&stream.ledger(), &stream.identity, &rules, &focus.unwrap_or_default());
            Ok(GetProcessResponse { process: Some(Process { history_from_micros, held, ..process }) })
        })
    }

    async fn list_allocations(&self, request: Request<ListAllocationsRequest>) -> Answer<ListAllocationsResponse> {
        self.answer(request, |call, request| {
            paging::allocations(&call.select(request.process.as_ref())?.ledger(), &request)
        })
    }

    async fn get_buffer(&self, request: Request<GetBufferRequest>) -> Answer<GetBufferResponse> {
        self.answer(request, |call, request| {
            let (stream, _grant) = call.select_for_work(request.process.as_ref())?;
            story::of_buffer(&call.recording, &stream, request.buffer_id)
        })
    }

    async fn get_timeline(&self, request: Request<GetTimelineRequest>) -> Answer<GetTimelineResponse> {
        self.answer(request, |call, GetTimelineRequest { process, focus }| {
            let stream = call.select(process.as_ref())?;
            let may_replay = focus.as_ref().is_some_and(Focus::names_a_moment);
            let _grant = may_replay.then(|| call.budget.for_work_on(&stream, false)).transpose()?;
            timeline::of(&Focused::new(&call.recording, &stream, focus.as_ref())?)
        })
    }

    async fn list_findings(&self, request: Request<ListFindingsRequest>) -> Answer<ListFindingsResponse> {
        self.answer(request, |call, request| {
            let (stream, _grant) = call.select_for_work(request.process.as_ref())?;
            paging::findings(&stream, request)
        })
    }

    async fn locate_address(&self, request: Request<LocateAddressRequest>) -> Answer<LocateAddressResponse> {
        self.answer(request, |call, LocateAddressRequest { process, address }| {
            owners::locate(&call, process.as_ref(), address)
        })
    }

    async fn get_profile(&self, request: Request<GetProfileRequest>) -> Answer<GetProfileResponse> {
        self.answer(request, |call, request| {
            let (stream, _grant) = call.select_for_work(request.process.as_ref())?;
            profile::of(&Focused::new(&call.recording, &stream, Some(&profile::focus_of(&request)))?, &request)
        })
    }

    async fn add_mark(&self, request: Request<AddMarkRequest>) -> Answer<AddMarkResponse> {
        self.answer(request, |call, AddMarkRequest { process, name }| {
            if !(1..=MAX_MARK_BYTES).contains(&name.len()) {
                return Err(Status::invalid_argument(format!("a mark's name has 1 to {MAX_MARK_BYTES} bytes")));
            }
            let mut pids = Vec::new();
            for stream in call.select_all(process.as_ref(), 0) {
                let stream = stream?;
                let may_mark = call.caller.may_mark(Owner::of(&stream.identity));
                if !may_mark && process.is_some() {
                    return Err(call
                        .recording
                        .refusals
                        .count(Status::permission_denied("only its own user, or root, may mark a process")));
                }
                if may_mark && stream.store.is_writable() && stream.ledger().end() == End::Running {
                    self.mark(&stream, &name).map_err(unstored)?;
                    pids.push(stream.identity.pid);
                }
            }
            Ok(AddMarkResponse { pids })
        })
    }

    async fn get_stack_timeline(&self, request: Request<GetStackTimelineRequest>) -> Answer<GetStackTimelineResponse> {
        self.answer(request, |call, GetStackTimelineRequest { process, rules, focus }| {
            let (stream, _grant) = call.select_for_work(process.as_ref())?;
            let focused = Focused::new(&call.recording, &stream, focus.as_ref())?;
            stack_timeline::of(&focused, &syclscope_rules::with_built_in(rules))
        })
    }

    async fn get_segments(&self, request: Request<GetSegmentsRequest>) -> Answer<GetSegmentsResponse> {
        self.answer(request, |call, request| {
            let (stream, _grant) = call.select_for_work(request.process.as_ref())?;
            segments::of(&call.recording, &stream, request)
        })
    }

    type AdviseStream = BoxStream<AdviseResponse>;

    async fn advise(&self, request: Request<AdviseRequest>) -> Answer<Self::AdviseStream> {
        self.answer(request, |call, AdviseRequest { process, rules, max_working_bytes }| {
            let stream = call.select(process.as_ref())?;
            let grant = call.budget.for_advice_on(&stream, max_working_bytes)?;
            feed::spawn(call.share, move |feed| {
                let _grant = grant;
                advice::send(&call.recording, &stream, &syclscope_rules::with_built_in(rules), feed)
            })
        })
    }

    type StreamLifetimesStream = BoxStream<StreamLifetimesResponse>;

    async fn stream_lifetimes(&self, request: Request<StreamLifetimesRequest>) -> Answer<Self::StreamLifetimesStream> {
        self.answer(request, |call, request| {
            let (stream, grant) = call.select_for_work(request.process.as_ref())?;
            let focused = Focused::new(&call.recording, &stream, request.focus.as_ref())?;
            feed::spawn(call.share, move |feed| {
                let _grant = grant;
                lifetimes::send(&focused, request, feed)
            })
        })
    }

    type StreamEventsStream = BoxStream<StreamEventsResponse>;

    async fn stream_events(&self, request: Request<StreamEventsRequest>) -> Answer<Self::StreamEventsStream> {
        self.answer(request, |call, request| {
            let only = request.process.as_ref().map(|selector| call.select(Some(selector))).transpose()?;
            events::stream(call, only, request)
        })
    }
}
