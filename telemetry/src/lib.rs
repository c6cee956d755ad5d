//! Metrics for Prometheus, and metrics and findings for OpenTelemetry.
//!
//! The [`tracker`] turns what is [`watched`] into [`samples`] of the metrics in the [`catalogue`]. Both exporters,
//! [`scrape`] and [`otlp`], read those. Findings go another way, from a stored position: see [`findings_forwarder`].

mod catalogue;
mod finding_id;
mod measure;
mod otlp;
mod programs;
mod rows;
mod samples;
mod scrape;
mod scrape_port;
mod tracker;
mod watched;

pub use otlp::findings_forwarder;
pub use scrape_port::ScrapePort;

use anyhow::Result;
use otlp::Otlp;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use syclscope_collector::Recording;
use tokio::sync::oneshot;
use tracker::Tracker;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a receiver may take over the last export.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Telemetry {
    stop: mpsc::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

/// Serves `/metrics` on `listener`, if there is one, and exports where the `OTEL_*` variables say. What `recording`
/// holds by now is not counted, so call this before it takes events.
pub async fn start(recording: Arc<Recording>, listener: Option<ScrapePort>) -> Result<Telemetry> {
    let ((stop, stopping), (done, stopped)) = (mpsc::channel(), oneshot::channel());
    if listener.is_none() && !otlp::are_metrics_wanted() {
        return Ok(Telemetry { stop, stopped });
    }
    let (gains_sender, gains) = mpsc::channel();
    let (tracker, otlp) = tokio::task::block_in_place(|| {
        let tracker = Arc::new(Tracker::new(recording, gains_sender));
        Otlp::start(&tracker, gains).map(|otlp| (tracker, otlp))
    })?;
    if let Some(listener) = listener {
        tokio::spawn(scrape::serve(tracker.clone(), listener));
    }
    std::thread::Builder::new().name("telemetry".into()).spawn(move || {
        let mut is_last = false;
        while !is_last {
            is_last = stopping.recv_timeout(POLL_INTERVAL) != Err(RecvTimeoutError::Timeout);
            tracker.poll();
            otlp.iter().for_each(Otlp::record_gains);
        }
        otlp.into_iter().for_each(Otlp::shut_down);
        let _ = done.send(());
    })?;
    Ok(Telemetry { stop, stopped })
}

impl Telemetry {
    /// Exports once more.
    pub async fn stop(self) {
        drop(self.stop);
        if tokio::time::timeout(STOP_TIMEOUT, self.stopped).await.is_err() {
            tracing::warn!("stopping without the OTLP receiver's answer to the last export");
        }
    }
}
