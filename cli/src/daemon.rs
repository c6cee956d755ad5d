//! `syclscope collector`.

use crate::config::{self, Config, Metrics, Parsed};
use crate::{signals, state, toml_file};
use anyhow::{Context, Result};
use std::path::PathBuf;
use syclscope_collector::{Recording, Server};
use syclscope_endpoint::Endpoint;
use syclscope_forwarding::Forwarding;
use syclscope_telemetry::ScrapePort;
use tokio::net::TcpListener;
use tokio::signal::unix::SignalKind;

const DEFAULT_METRICS: &str = "127.0.0.1:9469";

#[derive(clap::Args)]
pub struct CollectorArgs {
    /// A TOML file of settings, such as retention, tokens and ClickHouse; flags override it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where to serve gRPC; may be repeated [default: SYCLSCOPE_ENDPOINT, else the default socket]
    #[arg(long, value_name = "unix:PATH|HOST:PORT")]
    pub listen: Vec<Endpoint>,
    /// Where to serve /metrics, or `off` [default: 127.0.0.1:9469]
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics: Option<Metrics>,
    /// A file with a token that lets a scraper see every user's processes in /metrics
    #[arg(long, value_name = "FILE")]
    pub metrics_token_file: Option<PathBuf>,
    /// A PEM file with a key and its certificate, to serve /metrics over TLS too
    #[arg(long, value_name = "FILE")]
    pub metrics_tls_file: Option<PathBuf>,
    /// Where to store events [default: ~/.local/state/syclscope/collector]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

pub async fn serve(args: CollectorArgs) -> Result<()> {
    let mut config: Config = args.config.as_deref().map(toml_file::read).transpose()?.unwrap_or_default();
    config.metrics_token_file = args.metrics_token_file.or(config.metrics_token_file);
    let metrics_tls = args.metrics_tls_file.as_ref().or(config.metrics_tls_file.as_ref());
    let metrics_tls = metrics_tls.map(|path| config::read(path)).transpose()?;
    let (settings, retention) = (config.settings()?, config.retention());
    let listed = [args.listen, config.listen].into_iter().find(|endpoints| !endpoints.is_empty());
    let endpoints = listed.map_or_else(|| Endpoint::from_env().map(|endpoint| vec![endpoint]), Ok)?;
    let data_dir = args
        .data_dir
        .or(config.data_dir)
        .map_or_else(|| state::directory().map(|state| state.join("collector")), Ok)?;
    let stopped = signals::stopped_by(&[SignalKind::terminate(), SignalKind::interrupt()])?;
    crate::process::raise_descriptor_limit();

    let recording = Recording::open(&data_dir, Some(retention))?;
    let query = syclscope_collector::connect_in_process(recording.clone()).await?;
    let fleet =
        config.clickhouse.map(|config| syclscope_fleet::forwarder(&config, &data_dir, query.clone())).transpose()?;
    let findings = syclscope_telemetry::findings_forwarder(&data_dir, query).await?;
    let metrics = bind_metrics(args.metrics.or(config.metrics.map(|Parsed(metrics)| metrics))).await?;
    let metrics_address = metrics.as_ref().map(TcpListener::local_addr).transpose()?;
    let metrics = metrics.map(|listener| ScrapePort::new(listener, settings.access.clone(), metrics_tls.as_deref()));
    // Before the server, or the metrics would miss the processes that it recovers from their journals.
    let telemetry = syclscope_telemetry::start(recording.clone(), metrics.transpose()?).await?;
    let server = Server::start(recording.clone(), &endpoints, settings).await?;
    let mut forwarding = Forwarding::default();
    forwarding.start(fleet);
    forwarding.start(findings);
    metrics_address.inspect(|address| tracing::info!("metrics on http://{address}/metrics"));
    let listening: Vec<_> = server.endpoints().iter().map(Endpoint::to_string).collect();
    tracing::info!("storing in {}, listening on {}", data_dir.display(), listening.join(" and "));
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);

    stopped.await;
    server.stop().await;
    forwarding.stop().await;
    recording.close();
    telemetry.stop().await;
    Ok(())
}

async fn bind_metrics(metrics: Option<Metrics>) -> Result<Option<TcpListener>> {
    match metrics {
        Some(Metrics::Off) => Ok(None),
        Some(Metrics::On(address)) => {
            TcpListener::bind(&address).await.map(Some).with_context(|| format!("cannot serve metrics on {address}"))
        }
        // Another user's collector may have the default port. That is no error, since this user did not ask for it.
        None => Ok(TcpListener::bind(DEFAULT_METRICS)
            .await
            .inspect_err(|error| {
                tracing::warn!("no metrics on {DEFAULT_METRICS}: {error}; choose a port with --metrics")
            })
            .ok()),
    }
}
