//! What a Prometheus is shown with and without a token.

use super::prometheus::Prometheus;
use crate::harness::{Daemon, Sandbox};
use crate::wire::{Simulated, simulate};
use std::fs;
use syclscope_tests::http_get_with;

const TOKEN: &str = "for-prometheus-0123456789";

#[test]
fn the_shipped_prometheus_alerts_until_it_has_the_token() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("token"), TOKEN).unwrap();
    let daemon = Daemon::start(&sandbox, &["--metrics-token-file", "token"]);
    simulate(&daemon.endpoint, [Simulated { number: 1, executable: "solver".into(), lost_events: 0, ends: false }]);
    Prometheus::configure(&sandbox, &daemon.metrics);
    let Some(prometheus) = Prometheus::start_as_stranger(&sandbox, &[]) else { return };
    assert_eq!(prometheus.first_value(r#"ALERTS{alertname="SyclscopeScrapeRestricted", alertstate="firing"}"#), "1");
    assert_eq!(prometheus.first_value("syclscope_collector_allocations_total"), "1");
    assert_eq!(prometheus.first_value(r#"absent({executable=~".+"})"#), "1");

    fs::write(sandbox.path("metrics.token"), TOKEN).unwrap();
    assert_eq!(prometheus.first_value(r#"syclscope_live_bytes{executable="solver"}"#), "100");
    assert_eq!(prometheus.first_value("absent(ALERTS)"), "1");
}

#[test]
fn through_a_proxy_only_the_metrics_and_the_query_token_show_processes() {
    let sandbox = Sandbox::new();
    sandbox.configure_tcp(false);
    fs::write(sandbox.path("token"), TOKEN).unwrap();
    let daemon =
        Daemon::start(&sandbox, &["--config", "c.toml", "--listen", "unix:c.sock", "--metrics-token-file", "token"]);
    simulate(&daemon.endpoint, [Simulated { number: 1, executable: "solver".into(), lost_events: 0, ends: false }]);
    for (file, sees) in [("token", true), ("query", true), ("ingest", false)] {
        let token = syclscope_endpoint::secrets::read_token(&sandbox.path(file)).unwrap();
        let headers = format!("X-Forwarded-For: 192.0.2.1\r\nAuthorization: Bearer {token}\r\n");
        let page = http_get_with(&daemon.metrics, "/metrics", &headers);
        assert_eq!(page.contains("solver"), sees, "{file}: {page}");
        assert!(page.contains(&format!("\nsyclscope_scrape_restricted {}\n", u8::from(!sees))), "{file}: {page}");
    }
}
