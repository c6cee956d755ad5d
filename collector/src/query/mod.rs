//! The Query service. What is live comes from the ledgers; what is past is replayed from the store.

mod events;
mod paging;
mod replay;
mod story;

use crate::findings;
use crate::recording::{Recording, Stream};
use std::sync::Arc;
use syclscope_proto::v1::process_selector::By;
use syclscope_proto::v1::query_service_server::QueryService;
use syclscope_proto::v1::*;
use tokio::task::block_in_place;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};

type Answer<T> = Result<Response<T>, Status>;

pub struct Query(pub Arc<Recording>);

impl Query {
    fn select(&self, selector: Option<&ProcessSelector>) -> Result<Arc<Stream>, Status> {
        match selector.and_then(|selector| selector.by.as_ref()) {
            Some(&By::Pid(pid)) => {
                let latest = self
                    .0
                    .streams_from(0)
                    .into_iter()
                    .filter(|stream| stream.identity.pid == pid)
                    .max_by_key(|stream| stream.identity.start_unix_micros);
                latest.ok_or_else(|| Status::not_found(format!("no recorded process has PID {pid}")))
            }
            Some(By::Id(id)) => {
                self.0.stream(id).ok_or_else(|| Status::not_found(format!("no recorded process has id {id:?}")))
            }
            None => Err(Status::invalid_argument("name a process by `pid` or `id`")),
        }
    }

    /// Answers about one process, off the threads that serve the sockets.
    fn about<T>(
        &self,
        selector: Option<&ProcessSelector>,
        answer: impl FnOnce(&Arc<Stream>) -> Result<T, Status>,
    ) -> Answer<T> {
        block_in_place(|| answer(&self.select(selector)?).map(Response::new))
    }
}

#[tonic::async_trait]
impl QueryService for Query {
    async fn list_processes(&self, request: Request<ListProcessesRequest>) -> Answer<ListProcessesResponse> {
        block_in_place(|| paging::processes(&self.0, request.get_ref()).map(Response::new))
    }

    async fn get_process(&self, request: Request<GetProcessRequest>) -> Answer<GetProcessResponse> {
        self.about(request.get_ref().process.as_ref(), |stream| {
            let ledger = stream.ledger();
            Ok(GetProcessResponse {
                process: Some(Process { findings: findings::diagnose(&ledger), ..ledger.summary(&stream.identity) }),
            })
        })
    }

    async fn list_allocations(&self, request: Request<ListAllocationsRequest>) -> Answer<ListAllocationsResponse> {
        let request = request.get_ref();
        self.about(request.process.as_ref(), |stream| paging::allocations(&stream.ledger(), request))
    }

    async fn get_buffer(&self, request: Request<GetBufferRequest>) -> Answer<GetBufferResponse> {
        let request = request.get_ref();
        self.about(request.process.as_ref(), |stream| story::of_buffer(&self.0, stream, request.buffer_id))
    }

    async fn get_timeline(&self, request: Request<GetTimelineRequest>) -> Answer<GetTimelineResponse> {
        self.about(request.get_ref().process.as_ref(), |stream| {
            Ok(stream.ledger().memory.accounts.timeline.to_response())
        })
    }

    async fn list_findings(&self, request: Request<ListFindingsRequest>) -> Answer<ListFindingsResponse> {
        let request = request.get_ref();
        self.about(request.process.as_ref(), |stream| {
            let mut findings = findings::diagnose(&stream.ledger());
            findings.retain(|finding| request.kind == 0 || finding.kind == request.kind);
            Ok(ListFindingsResponse { findings })
        })
    }

    type StreamEventsStream = BoxStream<StreamEventsResponse>;

    async fn stream_events(&self, request: Request<StreamEventsRequest>) -> Answer<Self::StreamEventsStream> {
        let request = request.into_inner();
        let only = request.process.as_ref().map(|selector| self.select(Some(selector))).transpose()?;
        block_in_place(|| events::stream(self.0.clone(), only, request).map(Response::new))
    }
}
