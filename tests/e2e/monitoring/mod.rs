//! Metrics, alerts, dashboards and OTLP, against a real Prometheus and a real receiver.

mod access;
mod alerts;
mod cluster;
mod dashboards;
mod metrics;
mod otlp;
pub mod prometheus;
