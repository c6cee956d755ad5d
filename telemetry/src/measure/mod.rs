//! What the collector knows, as samples.

mod counts;
mod health;
mod holdings;
mod sites;

pub use counts::{Replays, counts};
pub use health::health;
pub use holdings::holdings;
pub use sites::sites;

use crate::samples::Labels;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{HandleCounts, MemoryTotals, Process};

/// Some names begin with `job_` because the plain ones are taken: Prometheus sets `job`, and a PodMonitor sets `pod` and
/// `namespace` to the collector's.
pub fn process_labels(process: &Process) -> Labels {
    let job = process.job.clone().unwrap_or_default();
    Labels::of("executable", &process.executable)
        .and("pid", process.pid)
        // In containers many processes of a node have one PID.
        .and("process", process.short_id())
        .and("uid", process.uid)
        .and("job_id", job.id)
        .and("job_launch", job.launch)
        .and("rank", job.rank.map(|rank| rank.to_string()).unwrap_or_default())
        .and("job_pod", job.pod)
        .and("job_namespace", job.namespace)
}

fn device_label(device: Option<u32>) -> Labels {
    Labels::of("device", device.map_or_else(|| "none".into(), |index| index.to_string()))
}

fn memory_labels(memory: &MemoryTotals) -> Labels {
    device_label(memory.device).and("kind", memory.kind().name())
}

fn handle_labels(handles: &HandleCounts) -> Labels {
    Labels::of("layer", handles.layer().name()).and("object", handles.object_kind().name())
}

fn transferred_bytes(process: &Process) -> [(Labels, u64); 5] {
    let transfers = process.transfers.unwrap_or_default();
    [
        ("fill", transfers.fill_bytes),
        ("host_to_device", transfers.host_to_device_bytes),
        ("device_to_host", transfers.device_to_host_bytes),
        ("device_to_device", transfers.device_to_device_bytes),
        ("host_to_host", transfers.host_to_host_bytes),
    ]
    .map(|(direction, bytes)| (Labels::of("direction", direction), bytes))
}
