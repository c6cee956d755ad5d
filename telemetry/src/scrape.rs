//! `/metrics`, in Prometheus's text format.

use crate::catalogue::{Definition, Kind, Metric};
use crate::samples::{Labels, Samples, Value};
use crate::scrape_port::{Client, ScrapePort};
use crate::tracker::Tracker;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prometheus::proto::{self, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

/// Anybody may connect, so without a limit they could use up the descriptors that ingest needs.
const MOST_CONNECTIONS: usize = 64;

pub async fn serve(tracker: Arc<Tracker>, mut port: ScrapePort) {
    // Scrapes queue at this async lock, so that at most one of them blocks a thread that ingest needs.
    let tracker = Arc::new(tokio::sync::Mutex::new(tracker));
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let (socket, client) = port.accept().await;
        connections.retain(|connection| !connection.is_finished());
        // The oldest gives way, so that idle ones cannot keep Prometheus out.
        if connections.len() == MOST_CONNECTIONS {
            connections.pop_front().inspect(JoinHandle::abort);
        }
        connections.push_back(tokio::spawn(answer(tracker.clone(), socket, client)));
    }
}

async fn answer(tracker: Arc<tokio::sync::Mutex<Arc<Tracker>>>, socket: TcpStream, client: Client) {
    let Ok(transport) = client.transport(socket).await else { return };
    let scrape = move |headers: HeaderMap| async move {
        let tracker = tracker.lock().await;
        let text = tokio::task::block_in_place(|| encode(&tracker.snapshot_for(&client.scraper(&headers))));
        text.map(|text| ([(CONTENT_TYPE, TEXT_FORMAT)], text))
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let service = TowerToHyperService::new(axum::Router::new().route("/metrics", axum::routing::get(scrape)));
    let _ = http1::Builder::new().serve_connection(TokioIo::new(transport), service).await;
}

fn encode(samples: &Samples) -> prometheus::Result<String> {
    let families = Metric::ALL.iter().map(|&metric| family(metric, samples));
    TextEncoder.encode_to_string(&families.filter(|family| !family.get_metric().is_empty()).collect::<Vec<_>>())
}

/// Prometheus's messages have setters and no constructors.
fn made<T: Default>(fill: impl FnOnce(&mut T)) -> T {
    let mut message = T::default();
    fill(&mut message);
    message
}

fn family(metric: Metric, samples: &Samples) -> MetricFamily {
    let definition = metric.definition();
    made(|family: &mut MetricFamily| {
        family.set_name(definition.name.into());
        family.set_help(definition.help.into());
        family.set_field_type(match definition.kind {
            Kind::Gauge(_) => MetricType::GAUGE,
            Kind::Counter => MetricType::COUNTER,
            Kind::Histogram(_) => MetricType::HISTOGRAM,
        });
        family.set_metric(samples.of(metric).map(|(labels, value)| series(definition, labels, value)).collect());
    })
}

fn series(definition: &Definition, labels: &Labels, value: &Value) -> proto::Metric {
    let pairs = labels.iter().map(|(name, value)| {
        made(|pair: &mut proto::LabelPair| {
            pair.set_name(name.into());
            pair.set_value(value.into());
        })
    });
    let (mut series, number) =
        (proto::Metric::from_label(pairs.collect()), definition.unit.export(value.number as f64));
    match definition.kind {
        Kind::Gauge(_) => series.set_gauge(made(|gauge: &mut proto::Gauge| gauge.set_value(number))),
        Kind::Counter => series.set_counter(made(|counter: &mut proto::Counter| counter.set_value(number))),
        Kind::Histogram(_) => series.set_histogram(histogram(definition, &value.buckets, number)),
    }
    series
}

fn histogram(definition: &Definition, counts: &[u64], sum: f64) -> proto::Histogram {
    let buckets = definition.bounds().enumerate().map(|(last, bound)| {
        made(|bucket: &mut proto::Bucket| {
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(counts[..=last].iter().sum());
        })
    });
    made(|histogram: &mut proto::Histogram| {
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(counts.iter().sum());
        histogram.set_sample_sum(sum);
    })
}
