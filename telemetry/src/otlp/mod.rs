//! Export over OTLP. Threads of their own do the sending, so nothing else waits for a receiver.

mod findings;
mod log;
mod metrics;
mod signal;

use crate::samples::Labels;
use crate::tracker::{CountedGains, Tracker};
use anyhow::{Context, Result};
use log::FindingLog;
use metrics::Meters;
use opentelemetry::KeyValue;
use opentelemetry_otlp::{LogExporter, MetricExporter, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use signal::{Signal, Transport};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use syclscope_endpoint::Channel;
use syclscope_forwarding::Forwarder;

/// The export of metrics.
pub struct Otlp {
    gains: Receiver<CountedGains>,
    meters: Meters,
}

/// The exporters' builders have the same methods and no common trait.
macro_rules! exporter {
    ($exporter:ident, $signal:expr) => {{
        let build = || -> Result<$exporter> {
            Ok(match $signal.transport()? {
                Transport::Grpc(None) => $exporter::builder().with_tonic().build(),
                Transport::Grpc(Some(tls)) => $exporter::builder().with_tonic().with_tls_config(*tls).build(),
                Transport::Http(client) => $exporter::builder().with_http().with_http_client(client).build(),
            }?)
        };
        $signal.is_wanted().then(build).transpose().context("cannot export over OTLP; check the OTEL_* variables")
    }};
}

pub fn are_metrics_wanted() -> bool {
    Signal::METRICS.is_wanted()
}

/// Sends findings where the `OTEL_*` variables say, if anywhere. Call it before the collector takes events.
pub async fn findings_forwarder(data_dir: &Path, query: Channel) -> Result<Option<Forwarder<FindingLog>>> {
    let Some(exporter) = tokio::task::block_in_place(|| exporter!(LogExporter, Signal::LOGS))? else { return Ok(None) };
    tracing::info!("exporting findings over OTLP");
    let forwarder = Forwarder::new(FindingLog::start(exporter, resource())?, log::settings(data_dir), query)?;
    // Old findings would read as news, and an earlier release has sent them already.
    forwarder.without_history().await.map(Some)
}

impl Otlp {
    /// `None` unless the `OTEL_*` variables ask for metrics.
    pub fn start(tracker: &Arc<Tracker>, gains: Receiver<CountedGains>) -> Result<Option<Self>> {
        let Some(exporter) = exporter!(MetricExporter, Signal::METRICS)? else { return Ok(None) };
        tracing::info!("exporting metrics over OTLP");
        Ok(Some(Self { gains, meters: Meters::new(exporter, resource(), tracker) }))
    }

    pub fn record_gains(&self) {
        for (gains, executable) in self.gains.try_iter() {
            self.meters.record(&gains, &executable);
        }
    }

    pub fn shut_down(self) {
        self.meters.shut_down();
    }
}

/// Our defaults, overridden by `OTEL_SERVICE_NAME` and `OTEL_RESOURCE_ATTRIBUTES`.
fn resource() -> Resource {
    let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let defaults = [
        ("service.name", "syclscope".into()),
        ("service.version", env!("CARGO_PKG_VERSION").into()),
        // A Prometheus backend makes the `instance` label of this.
        ("service.instance.id", host.clone()),
        ("host.name", host),
    ];
    let detected = Resource::builder().build();
    let chosen = detected.iter().filter(|(_, value)| !value.as_str().starts_with("unknown_service"));
    Resource::builder_empty()
        .with_attributes(defaults.map(|(key, value)| KeyValue::new(key, value)))
        .with_attributes(chosen.map(|(key, value)| KeyValue::new(key.clone(), value.clone())))
        .build()
}

fn attributes(labels: &Labels) -> Vec<KeyValue> {
    labels.iter().map(|(name, value)| KeyValue::new(name, value.to_owned())).collect()
}
