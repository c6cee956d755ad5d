//! Metrics, alerts, dashboards and OTLP, against a real Prometheus and a real receiver.

mod alerts;
mod cluster;
mod dashboards;
mod metrics;
mod otlp;
mod prometheus;

use syclscope_proto::FORMAT_VERSION;
use syclscope_proto::endpoint::Endpoint;
use syclscope_proto::event::Alloc;
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::ingest_service_client::IngestServiceClient;
use syclscope_proto::v1::record_request::{Close, Open, Step};
use syclscope_proto::v1::{Batch, Identity, MemoryKind, RecordRequest};

/// A process of a job of its own that allocates 100 bytes, as the library would send it.
struct Simulated {
    number: u32,
    executable: String,
    lost_events: u64,
    ends: bool,
}

impl Simulated {
    fn requests(self) -> impl Iterator<Item = RecordRequest> {
        let identity = Identity {
            stream_id: format!("{:032x}", self.number),
            // Above any real one.
            pid: 5_000_000 + self.number,
            executable: self.executable,
            job_variables: [("SLURM_JOB_ID".into(), format!("sim{}", self.number))].into(),
            ..Identity::default()
        };
        let mut packer = Packer::default();
        let allocation = Alloc { address: 4096, bytes: 100, kind: MemoryKind::Host as u64, ..Alloc::default() };
        packer.push_fact(1, 1, allocation, &[]);
        let steps = [
            Step::Open(Open { format_version: FORMAT_VERSION, identity: Some(identity) }),
            Step::Batch(Batch { first_sequence: self.lost_events, count: 1, packed: packer.finish(), dropped: 0 }),
        ];
        steps
            .into_iter()
            .chain(self.ends.then_some(Step::Close(Close {})))
            .map(|step| RecordRequest { step: Some(step) })
    }
}

/// Returns once the collector has stored them all.
fn simulate(endpoint: &str, processes: impl IntoIterator<Item = Simulated>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let channel = endpoint.parse::<Endpoint>().unwrap().connect().await.unwrap();
        let mut sending = tokio::task::JoinSet::new();
        for process in processes {
            if sending.len() == 8 {
                sending.join_next().await.unwrap().unwrap();
            }
            let (mut client, requests) =
                (IngestServiceClient::new(channel.clone()), Vec::from_iter(process.requests()));
            sending.spawn(async move {
                let mut responses = client.record(tokio_stream::iter(requests)).await.unwrap().into_inner();
                while responses.message().await.unwrap().is_some() {}
            });
        }
        sending.join_all().await;
    })
}
