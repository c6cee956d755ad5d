//! The Ingest service: takes a live process's batches.

mod pod_folders;
pub mod spool;

use crate::host::container::Container;
use crate::host::local_process::LocalProcess;
use crate::host::node_name;
use crate::ingest::spool::Spool;
use crate::recording::{Recording, Stream};
use crate::serving::access::{Caller, Owner};
use crate::serving::limits::{self, Limits};
use crate::serving::status::unstored;
use crate::serving::usage::Origin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use syclscope_proto::FORMAT_VERSION;
use syclscope_proto::event::{Caveat, Dropping, Ended, Resumed};
use syclscope_proto::v1::ingest_service_server::IngestService;
use syclscope_proto::v1::record_request::{Open, Step};
use syclscope_proto::v1::{End, Identity, RecordRequest, RecordResponse};
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Code, Request, Response, Status, Streaming};

#[derive(Clone)]
pub struct Ingest {
    pub recording: Arc<Recording>,
    pub spool: Option<Spool>,
    pub limits: Limits,
}

/// Replaces the fields of a claimed identity that the collector knows better than the process does.
fn of_this_node(claimed: Identity, uid: u32, container: Container) -> Identity {
    Identity { uid, remote: false, node: node_name(), container: container.0, ..claimed }
}

#[tonic::async_trait]
impl IngestService for Ingest {
    type RecordStream = BoxStream<RecordResponse>;

    async fn record(&self, request: Request<Streaming<RecordRequest>>) -> Result<Response<Self::RecordStream>, Status> {
        let (ingest, caller, mut stream) = (self.clone(), Caller::of(&request)?, None);
        let responses = request.into_inner().map(move |request| {
            let taken = request
                .and_then(|request| tokio::task::block_in_place(|| ingest.take(&caller, &mut stream, request.step)));
            taken.map_err(|status| match status.code() {
                // These mean that the store failed or the client has gone, so they do not count as refusals.
                Code::Unavailable | Code::Cancelled | Code::Unknown => status,
                _ => ingest.recording.refusals.count(status),
            })
        });
        Ok(Response::new(Box::pin(responses)))
    }
}

impl Ingest {
    fn take(
        &self,
        caller: &Caller,
        opened: &mut Option<Arc<Stream>>,
        step: Option<Step>,
    ) -> Result<RecordResponse, Status> {
        let recording = &self.recording;
        let (stream, step) = match (opened.as_ref(), step) {
            (None, Some(Step::Open(open))) => (&*opened.insert(self.open(caller, open)?), None),
            (Some(stream), step) => (&stream.clone(), step),
            (None, _) => return Err(Status::failed_precondition("the first request must be `open`")),
        };
        *stream.last_heard.lock().unwrap() = Instant::now();
        if stream.ledger().is_silent() {
            recording.note(stream, Resumed {}).map_err(unstored)?;
        }
        let is_opening = step.is_none();
        match step {
            Some(Step::Open(_)) => return Err(Status::failed_precondition("the stream is open already")),
            Some(Step::Batch(batch)) => {
                self.check(stream, &batch.packed, Some(batch.count))?;
                recording.add_batch(stream, batch)
            }
            Some(Step::Definitions(packed)) => {
                self.check(stream, &packed, None)?;
                recording.add_unnumbered(stream, packed)
            }
            Some(Step::Close(_)) if !stream.ledger().is_complete_to_the_end() => recording.note(stream, Ended {}),
            Some(Step::Close(_)) | None => Ok(()),
        }
        .map_err(unstored)?;
        let journal_visible = self.spool.as_ref().is_some_and(|spool| spool.has_journal_of(stream));
        // Read before the sync, since the spool may add more to the stream meanwhile.
        let next_sequence = stream.ledger().next_sequence();
        // The response that opens a new stream acknowledges no records, so it needs no sync.
        if !is_opening || next_sequence > 0 {
            recording.sync_through(stream.last()).map_err(unstored)?;
        }
        Ok(RecordResponse { next_sequence, journal_visible })
    }

    fn open(&self, caller: &Caller, open: Open) -> Result<Arc<Stream>, Status> {
        if open.format_version != FORMAT_VERSION {
            return Err(Status::failed_precondition(format!(
                "the library sends format {} and the collector reads format {FORMAT_VERSION}; use both from one release",
                open.format_version
            )));
        }
        let claimed = open.identity.unwrap_or_default();
        limits::check_identity(&claimed).map_err(Status::invalid_argument)?;
        let identity = match &caller.origin {
            Origin::User(user) => {
                // A short program may have ended before its container was looked up, so fall back on its own claim.
                let container = user.container.unwrap_or_else(|| Container::claimed_by(&claimed));
                of_this_node(claimed, user.uid, container)
            }
            Origin::Host(_) | Origin::Within => Identity { remote: true, container: Container::NONE.0, ..claimed },
        };
        let (mut others, account) = (self.recording.open_streams(), Owner::of(&identity).account());
        others.retain(|other| Owner::of(&other.identity).account() == account && other.id() != identity.stream_id);
        // Count the running processes only near the limit, since counting locks each ledger.
        let running = || others.iter().filter(|other| other.ledger().end() == End::Running).count();
        if others.len() >= self.limits.processes && running() >= self.limits.processes {
            return Err(Status::resource_exhausted(format!(
                "the collector takes {} running processes of each user (processes under [limits])",
                self.limits.processes
            )));
        }
        let stream = self.recording.find_or_add(identity).map_err(unstored)?;
        let stream = stream.ok_or_else(|| Status::permission_denied("that `stream_id` is somebody else's"))?;
        stream.has_connected.store(true, Relaxed);
        if let Origin::User(credentials) = &caller.origin {
            let locals = others.iter().filter_map(|other| other.local());
            locals.filter(|local| local.credentials.pid == credentials.pid).for_each(|local| local.note_replaced());
            *stream.local.lock().unwrap() = Some(LocalProcess::new(credentials.clone()).into());
        }
        Ok(stream)
    }

    fn check(&self, stream: &Arc<Stream>, records: &[u8], count: Option<u64>) -> Result<(), Status> {
        limits::check_records(records, count).map_err(Status::invalid_argument)?;
        let Err(fault) = self.limits.check_ledger(&stream.ledger()) else { return Ok(()) };
        if !stream.ledger().losses.was_refused() {
            // The library no longer has standard error, so a caveat is the only way to tell the user. A journal in our
            // spool is read when the process ends and counts its own drops, so then no finding goes missing unnoticed.
            let is_doubt = !self.spool.as_ref().is_some_and(|spool| spool.has_journal_of(stream));
            let caveat =
                format!("Later events were refused: {fault}; mend what grows, or raise the limit if it has a key.");
            let noted = self.recording.note_with(stream, &[Caveat { is_doubt: is_doubt.into() }], caveat.as_bytes());
            let refusal = Dropping { is_refused: 1, ..Dropping::default() };
            noted.and_then(|()| self.recording.note(stream, refusal)).map_err(unstored)?;
        }
        Err(Status::resource_exhausted(fault))
    }
}
