//! The thread that streams the journal to the collector, one acknowledged batch at a time.
//!
//! The sender has its own descriptor table, so other threads can wake it only through futexes, not through a
//! descriptor.

mod sent_definitions;

use crate::{guard, os, recorder};
use sent_definitions::SentDefinitions;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};
use syclscope_endpoint::secrets::CA_VARIABLE;
use syclscope_endpoint::{Endpoint, EndpointError};
use syclscope_journal::{BATCH_BYTES, Journal};
use syclscope_proto::FORMAT_VERSION;
use syclscope_proto::v1::ingest_service_client::IngestServiceClient;
use syclscope_proto::v1::record_request::{Close, Open, Step};
use syclscope_proto::v1::{Identity, RecordRequest, RecordResponse};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

const POLL: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(3);
const TICK_MICROS: u64 = 500_000;
const RECONNECT: Duration = Duration::from_millis(500);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// The longest that we delay a program's exit.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(900);

type Outcome<T> = Result<T, Box<dyn Error>>;

/// What the program's threads share with the sender.
#[derive(Default)]
pub struct Sender {
    thread: OnceLock<thread::Thread>,
    cut_off: AtomicBool,
    /// No collector will read the journal's file, so its tail must be sent before the exit.
    must_flush: AtomicBool,
    closing: AtomicBool,
    closed: Mutex<bool>,
    closed_changed: Condvar,
}

pub fn start(journal: &'static Journal, endpoint: Endpoint, identity: Identity) -> io::Result<&'static Sender> {
    let shared = &*Box::leak(Box::<Sender>::default());
    shared.must_flush.store(journal.path().is_none(), Relaxed);
    let mut pump =
        Pump { shared, journal, endpoint, identity, definitions: SentDefinitions::default(), defined_up_to: 0 };
    let spawned = os::spawn_without_signals("syclscope", move || {
        shared.thread.get_or_init(thread::current);
        guard::contain(|| pump.run());
        shared.cut_off.store(true, Relaxed);
        *shared.closed.lock().unwrap_or_else(PoisonError::into_inner) = true;
        shared.closed_changed.notify_all();
    });
    if let Err(error) = spawned {
        // A journal file is still worth writing, since the collector reads it when the process ends. An empty file
        // would look like a clean run.
        if journal.path().is_none() {
            return Err(error);
        }
        shared.cut_off.store(true, Relaxed);
        guard::say(format_args!(
            "cannot start a thread ({error}), so events wait in the journal until the end; raise the limit on processes"
        ));
    }
    Ok(shared)
}

impl Sender {
    /// Asks for a batch to be sent now. While the collector is unreachable, this wakes the sender only at exit.
    pub fn wake(&self) {
        if let Some(thread) = self.thread.get().filter(|_| !self.is_cut_off() || self.closing.load(Relaxed)) {
            thread.unpark();
        }
    }

    /// Whether the last attempt to reach the collector failed.
    pub fn is_cut_off(&self) -> bool {
        self.cut_off.load(Relaxed)
    }

    /// Sends the journal's tail, unless the collector will fetch it.
    pub fn flush(&self) {
        if self.must_flush.load(Relaxed) {
            self.closing.store(true, Relaxed);
            self.wake();
            let closed = self.closed.lock().unwrap_or_else(PoisonError::into_inner);
            drop(self.closed_changed.wait_timeout_while(closed, FLUSH_TIMEOUT, |closed| !*closed));
        }
    }
}

struct Pump {
    shared: &'static Sender,
    journal: &'static Journal,
    endpoint: Endpoint,
    identity: Identity,
    /// Every definition before the sequence `defined_up_to`, for a collector that lacks them.
    definitions: SentDefinitions,
    defined_up_to: u64,
}

impl Pump {
    fn run(&mut self) {
        let mut first_attempt = Some(os::OwnDescriptors::take());
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime,
            Err(error) => {
                return guard::say(format_args!("cannot send events: {error}; raise the limit on open files"));
            }
        };
        loop {
            let closing = self.shared.closing.load(Relaxed);
            let link = Link::open(&runtime, &self.endpoint, &self.identity);
            if let Some(descriptors) = first_attempt.take() {
                if let Err(error) = &link {
                    self.complain(&**error);
                }
                if let Some(descriptors) = descriptors {
                    descriptors.close_standard_error();
                }
            }
            if link.and_then(|link| self.stream(link)).is_ok() || closing || os::are_we_alone() {
                return;
            }
            self.shared.cut_off.store(true, Relaxed);
            thread::park_timeout(RECONNECT);
        }
    }

    fn complain(&self, error: &(dyn Error + 'static)) {
        let endpoint = &self.endpoint;
        match (error.downcast_ref::<tonic::Status>(), error.downcast_ref(), endpoint) {
            (Some(refusal), ..) => {
                guard::say(format_args!("the collector at {endpoint} refused this process: {}", refusal.message()))
            }
            (_, Some(fault @ (EndpointError::Secret(_) | EndpointError::InTheClear(_))), _) => {
                guard::say(format_args!("cannot send events: {fault}"))
            }
            (.., Endpoint::Tls(_)) => {
                let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
                guard::say(format_args!(
                    "cannot reach {endpoint} ({cause}); start `syclscope collector`, or name its authority's certificate in {CA_VARIABLE}"
                ))
            }
            _ => guard::say(format_args!(
                "no collector at {endpoint}; events wait in the journal until you start `syclscope collector`"
            )),
        }
    }

    /// Returns `Ok` once there is nothing more to do.
    fn stream(&mut self, (mut link, opened): (Link, RecordResponse)) -> Outcome<()> {
        self.shared.cut_off.store(false, Relaxed);
        self.shared.must_flush.store(!opened.journal_visible, Relaxed);
        let mut position = self.journal.acknowledged();
        if opened.next_sequence < position.sequence {
            for piece in self.definitions.pieces() {
                link.send(Step::Definitions(piece))?;
            }
        }
        let mut last_sent = Instant::now();
        let mut last_record = 0;
        loop {
            let closing = self.shared.closing.load(Relaxed);
            self.journal.prepare();
            if let Some(recorder) = recorder::get() {
                recorder.mark_gap();
                // Ticks get rarer as the process gets older, so that an idle program costs next to nothing.
                if recorder.micros() > last_record + TICK_MICROS.max(last_record / 8) {
                    recorder.tick();
                }
            }
            // A thread may never finish the record that it is writing, and must not hold back those after it.
            if closing {
                self.journal.seal();
            }
            let mut sequence = position.sequence;
            let batch = self.journal.next_batch(&mut position, closing, |record| {
                if record.is_definition() && sequence >= self.defined_up_to {
                    self.definitions.push(record);
                    self.defined_up_to = sequence + 1;
                }
                last_record = last_record.max(record.time());
                sequence += 1;
            });
            let is_idle = batch.count == 0;
            let backlog = batch.packed.len() >= BATCH_BYTES;
            // The last batch has the final count of dropped events.
            if !is_idle || closing && batch.dropped > 0 || last_sent.elapsed() > HEARTBEAT {
                link.send(Step::Batch(batch))?;
                self.journal.acknowledge(position);
                last_sent = Instant::now();
            }
            if closing && !backlog {
                link.send(Step::Close(Close {}))?;
                return Ok(self.journal.path().map_or(Ok(()), std::fs::remove_file)?);
            } else if is_idle && os::are_we_alone() {
                return Ok(());
            } else if !backlog {
                thread::park_timeout(POLL);
            }
        }
    }
}

/// One call of `IngestService.Record`.
struct Link<'a> {
    runtime: &'a Runtime,
    requests: mpsc::Sender<RecordRequest>,
    responses: tonic::Streaming<RecordResponse>,
}

impl<'a> Link<'a> {
    fn open(runtime: &'a Runtime, endpoint: &Endpoint, identity: &Identity) -> Outcome<(Self, RecordResponse)> {
        let (requests, outgoing) = mpsc::channel(1);
        let responses = within_timeout(runtime, async {
            let mut client = IngestServiceClient::new(endpoint.connect_to_ingest().await?);
            Ok(client.record(ReceiverStream::new(outgoing)).await?.into_inner())
        })?;
        let mut link = Self { runtime, requests, responses };
        let opened =
            link.send(Step::Open(Open { format_version: FORMAT_VERSION, identity: Some(identity.clone()) }))?;
        Ok((link, opened))
    }

    fn send(&mut self, step: Step) -> Outcome<RecordResponse> {
        within_timeout(self.runtime, async {
            self.requests.send(RecordRequest { step: Some(step) }).await?;
            Ok(self.responses.message().await?.ok_or("the collector hung up")?)
        })
    }
}

fn within_timeout<T>(runtime: &Runtime, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    runtime.block_on(async { tokio::time::timeout(ANSWER_TIMEOUT, work).await? })
}
