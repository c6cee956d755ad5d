//! The Ingest service: takes a live process's batches.

use crate::recording::{Recording, Stream};
use crate::spool::Spool;
use std::sync::Arc;
use std::time::Instant;
use syclscope_proto::FORMAT_VERSION;
use syclscope_proto::event::{Ended, Resumed};
use syclscope_proto::v1::ingest_service_server::IngestService;
use syclscope_proto::v1::record_request::{Open, Step};
use syclscope_proto::v1::{Identity, RecordRequest, RecordResponse};
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

/// The longest name in an identity.
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Ingest {
    pub recording: Arc<Recording>,
    pub spool: Option<Spool>,
}

#[tonic::async_trait]
impl IngestService for Ingest {
    type RecordStream = BoxStream<RecordResponse>;

    async fn record(&self, request: Request<Streaming<RecordRequest>>) -> Result<Response<Self::RecordStream>, Status> {
        let (ingest, mut stream) = (self.clone(), None);
        let responses = request.into_inner().map(move |request| {
            let step = request?.step;
            tokio::task::block_in_place(|| ingest.take(&mut stream, step))
        });
        Ok(Response::new(Box::pin(responses)))
    }
}

impl Ingest {
    fn take(&self, opened: &mut Option<Arc<Stream>>, step: Option<Step>) -> Result<RecordResponse, Status> {
        let recording = &self.recording;
        let (stream, step) = match (opened.as_ref(), step) {
            (None, Some(Step::Open(open))) => {
                (&*opened.insert(recording.find_or_add(identity_of(open)?).map_err(unstored)?), None)
            }
            (Some(stream), step) => (&stream.clone(), step),
            (None, _) => return Err(Status::failed_precondition("the first request must be `open`")),
        };
        *stream.last_heard.lock().unwrap() = Instant::now();
        if stream.ledger().is_silent() {
            recording.note(stream, Resumed {}).map_err(unstored)?;
        }
        match step {
            Some(Step::Open(_)) => return Err(Status::failed_precondition("the stream is open already")),
            Some(Step::Batch(batch)) => recording.add_batch(stream, batch),
            Some(Step::Definitions(packed)) => recording.add_unnumbered(stream, packed),
            Some(Step::Close(_)) => recording.note(stream, Ended {}),
            None => Ok(()),
        }
        .map_err(unstored)?;
        let journal_visible = self.spool.as_ref().is_some_and(|spool| spool.has_journal_of(stream));
        Ok(RecordResponse { next_sequence: stream.ledger().next_sequence(), journal_visible })
    }
}

fn identity_of(open: Open) -> Result<Identity, Status> {
    if open.format_version != FORMAT_VERSION {
        return Err(Status::failed_precondition(format!(
            "the library sends format {} and the collector reads format {FORMAT_VERSION}; use both from one release",
            open.format_version
        )));
    }
    let identity = open.identity.unwrap_or_default();
    check(&identity).map_err(Status::invalid_argument)?;
    Ok(identity)
}

pub fn check(identity: &Identity) -> Result<(), String> {
    // It becomes a file name.
    if identity.stream_id.len() != 32 || !identity.stream_id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err("`stream_id` must be 32 hex digits".into());
    }
    if [&identity.executable, &identity.host, &identity.runtime].iter().any(|name| name.len() > MAX_NAME_BYTES) {
        return Err(format!("a name in the identity is over {MAX_NAME_BYTES} bytes"));
    }
    Ok(())
}

fn unstored(error: anyhow::Error) -> Status {
    tracing::warn!("{error:#}");
    Status::unavailable(format!("{error:#}"))
}
