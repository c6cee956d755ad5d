//! A process's running totals, whose gains go to the counters of its executable and its node.

use super::{handle_labels, memory_labels, transferred_bytes};
use crate::catalogue::Metric::{self, *};
use crate::samples::{Labels, Samples, Value};
use std::collections::BTreeMap;
use syclscope_collector::{Histogram, Histograms};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Graph, MemoryKind, Process};

pub fn counts(process: &Process, histograms: &[(MemoryKind, Histograms)]) -> Samples {
    let mut samples = Samples::default();
    for memory in &process.memory {
        let (labels, totals) = (memory_labels(memory), memory.totals.unwrap_or_default());
        samples.add(Allocations, &labels, totals.allocations);
        samples.add(Frees, &labels, totals.frees);
        samples.add(FailedAllocations, &labels, totals.failed_allocations);
    }
    // Histograms have no device label: a buffer's size may be counted before it has a device, and its lifetime after.
    let is_used = |of: &Histograms| !of.bytes.counts.is_empty() || !of.lifetime_micros.counts.is_empty();
    for (kind, histograms) in histograms.iter().filter(|(_, histograms)| is_used(histograms)) {
        for (metric, histogram) in [(Sizes, &histograms.bytes), (Lifetimes, &histograms.lifetime_micros)] {
            samples.merge(metric, Labels::of("kind", kind.name()), &coarsened(metric, histogram));
        }
    }
    for handles in &process.handles {
        samples.add(HandlesCreated, &handle_labels(handles), handles.created);
    }
    for (direction, bytes) in transferred_bytes(process) {
        samples.add(Transferred, &direction, bytes);
    }
    let transfers = process.transfers.unwrap_or_default();
    samples.add(Transfers, &Labels::of("operation", "fill"), transfers.fills);
    samples.add(Transfers, &Labels::of("operation", "copy"), transfers.copies);
    let (totals, buffers) = (process.totals.unwrap_or_default(), process.buffers.unwrap_or_default());
    for (metric, count) in [
        (FailedFrees, totals.failed_frees),
        (BuffersCreated, buffers.created),
        (BufferViews, buffers.views),
        (BuffersDestroyed, buffers.destroyed),
        (Events, process.events),
        (Dropped, process.dropped_events),
        (NodeAllocations, totals.allocations),
        (NodeEvents, process.events),
        (NodeDropped, process.dropped_events),
    ] {
        samples.add(metric, Labels::NONE, count);
    }
    samples
}

/// The collector has a bucket for each power of two. This merges them into the metric's wider buckets.
fn coarsened(metric: Metric, histogram: &Histogram) -> Value {
    let powers = metric.definition().powers();
    let mut buckets = vec![0; powers.len() + 1];
    for (power, count) in (0..).zip(&histogram.counts) {
        buckets[powers.partition_point(|&bound| bound < power)] += count;
    }
    Value { number: histogram.sum, buckets }
}

/// The replays of all of a process's graphs, also of those that its ledger has since forgotten.
#[derive(Default)]
pub struct Replays {
    forgotten: u64,
    by_graph: BTreeMap<u64, u64>,
}

impl Replays {
    pub fn update(&mut self, graphs: &[Graph]) {
        let known =
            std::mem::replace(&mut self.by_graph, graphs.iter().map(|graph| (graph.id, graph.replays)).collect());
        self.forgotten += known.iter().filter(|(id, _)| !self.by_graph.contains_key(id)).map(|(_, n)| n).sum::<u64>();
    }

    pub fn add_to(&self, samples: &mut Samples) {
        samples.add(GraphsCreated, Labels::NONE, self.by_graph.last_key_value().map_or(0, |(&id, _)| id));
        samples.add(GraphReplays, Labels::NONE, self.forgotten + self.by_graph.values().sum::<u64>());
    }
}
