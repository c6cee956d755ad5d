//! Clients of Ingest: one that can send what the library never would, and many that stand in for programs.

use syclscope_endpoint::Endpoint;
use syclscope_proto::FORMAT_VERSION;
use syclscope_proto::event::Alloc;
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::ingest_service_client::IngestServiceClient;
use syclscope_proto::v1::record_request::{Close, Open, Step};
use syclscope_proto::v1::{Batch, Identity, MemoryKind, RecordRequest, RecordResponse};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

/// One call of `Record`, on a connection of its own.
pub struct Wire {
    requests: mpsc::Sender<RecordRequest>,
    responses: Streaming<RecordResponse>,
    runtime: Runtime,
    pub next_sequence: u64,
}

/// The PID is above any real one.
pub fn identity(number: u32) -> Identity {
    Identity { stream_id: format!("{number:032x}"), pid: 5_000_000 + number, ..Identity::default() }
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn opening(identity: Identity) -> Step {
    Step::Open(Open { format_version: FORMAT_VERSION, identity: Some(identity) })
}

/// Each is an address and a size.
fn host_allocations(blocks: impl IntoIterator<Item = (u64, u64)>) -> Vec<u8> {
    let mut packer = Packer::default();
    for (address, bytes) in blocks {
        packer.push_fact(1, 1, Alloc { address, bytes, kind: MemoryKind::Host as u64, ..Alloc::default() }, &[]);
    }
    packer.finish()
}

impl Wire {
    pub fn open(endpoint: &str, identity: Identity) -> Result<Self, Status> {
        let mut wire = Self::connect(endpoint)?;
        wire.send(opening(identity))?;
        Ok(wire)
    }

    pub fn connect(endpoint: &str) -> Result<Self, Status> {
        let runtime = runtime();
        let (requests, outgoing) = mpsc::channel(1);
        let responses = runtime.block_on(async {
            let channel = endpoint.parse::<Endpoint>().unwrap().connect_to_ingest().await.unwrap();
            IngestServiceClient::new(channel).record(ReceiverStream::new(outgoing)).await
        })?;
        Ok(Self { requests, responses: responses.into_inner(), runtime, next_sequence: 0 })
    }

    pub fn send(&mut self, step: Step) -> Result<(), Status> {
        let response = self.runtime.block_on(async {
            self.requests.send(RecordRequest { step: Some(step) }).await.unwrap();
            self.responses.message().await
        })?;
        self.next_sequence = response.unwrap().next_sequence;
        Ok(())
    }

    pub fn batch(&mut self, count: u64, packed: Vec<u8>) -> Result<(), Status> {
        self.send(Step::Batch(Batch { first_sequence: self.next_sequence, count, packed, ..Batch::default() }))
    }

    /// At new addresses, and of sizes that do not compress.
    pub fn allocate(&mut self, count: u64) -> Result<(), Status> {
        let mut random = fastrand::Rng::with_seed(self.next_sequence);
        let numbers = self.next_sequence..self.next_sequence + count;
        self.batch(count, host_allocations(numbers.map(|number| ((number + 1) << 32, random.u64(1..1 << 32)))))
    }
}

/// A process of a job of its own that allocates 100 bytes, as the library would send it.
pub struct Simulated {
    pub number: u32,
    pub executable: String,
    pub lost_events: u64,
    pub ends: bool,
}

impl Simulated {
    fn requests(self) -> Vec<RecordRequest> {
        let job_variables = [("SLURM_JOB_ID".into(), format!("sim{}", self.number))].into();
        let packed = host_allocations([(4096, 100)]);
        let steps = [
            opening(Identity { executable: self.executable, job_variables, ..identity(self.number) }),
            Step::Batch(Batch { first_sequence: self.lost_events, count: 1, packed, ..Batch::default() }),
        ];
        let close = self.ends.then_some(Step::Close(Close {}));
        steps.into_iter().chain(close).map(|step| RecordRequest { step: Some(step) }).collect()
    }
}

/// Sends eight at a time, on one connection. Returns once the collector has stored them all.
pub fn simulate(endpoint: &str, processes: impl IntoIterator<Item = Simulated>) {
    runtime().block_on(async {
        let channel = endpoint.parse::<Endpoint>().unwrap().connect_to_ingest().await.unwrap();
        let mut sending = tokio::task::JoinSet::new();
        for process in processes {
            if sending.len() == 8 {
                sending.join_next().await.unwrap().unwrap();
            }
            let (mut client, requests) = (IngestServiceClient::new(channel.clone()), process.requests());
            sending.spawn(async move {
                let mut responses = client.record(tokio_stream::iter(requests)).await.unwrap().into_inner();
                while responses.message().await.unwrap().is_some() {}
            });
        }
        sending.join_all().await;
    })
}
