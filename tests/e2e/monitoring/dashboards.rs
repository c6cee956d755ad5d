use super::cluster::{Cluster, DEVICE_BYTES, DRIVER_BYTES};
use crate::harness::{Puppet, Sandbox, Setup, eventually, has, line_of};
use serde_json::{Value, json};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;
use syclscope_tests::components::monitoring::MONITORING;
use syclscope_tests::{output_of, repository};

const NAMES: [&str; 3] = ["fleet", "job", "health"];
const MIB: f64 = (1 << 20) as f64;

fn path(name: &str) -> PathBuf {
    repository().join(format!("dashboards/{name}.json"))
}

fn dashboard(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path(name)).unwrap()).unwrap()
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[test]
fn dashboards_fit_grafanas_models() {
    let Some(prefix) = MONITORING.available() else { return };
    let check = repository().join("tests/e2e/monitoring/check_dashboard.py");
    output_of(Command::new(prefix.join("bin/python")).arg(check).args(NAMES.map(path)));
}

#[test]
fn panels_are_described_and_their_links_lead_somewhere() {
    let dashboards = NAMES.map(dashboard);
    for panel in dashboards.iter().flat_map(|dashboard| items(&dashboard["panels"])) {
        assert!(
            !text(&panel["description"]).is_empty() && panel["fieldConfig"].to_string().contains(r#""unit""#),
            "{panel}"
        );
        assert_eq!(panel["datasource"]["uid"], "${datasource}");
        for link in items(&panel["fieldConfig"]["defaults"]["links"]) {
            let (uid, query) = text(&link["url"]).trim_start_matches("/d/").split_once('?').unwrap();
            let target = dashboards.iter().find(|dashboard| dashboard["uid"] == uid).unwrap();
            for (name, _) in query.split('&').filter_map(|pair| pair.strip_prefix("var-")?.split_once('=')) {
                assert!(items(&target["templating"]["list"]).iter().any(|variable| variable["name"] == name), "{link}");
            }
        }
    }
}

/// For each query of each panel, in their order: the labels of a series that it must give, and that one's value.
fn expectations(cluster: &Cluster) -> Vec<(&'static str, &'static str, Value, RangeInclusive<f64>)> {
    let (node, pid, any) =
        (json!({"instance": cluster.daemon.metrics}), cluster.trainer.pid().to_string(), || json!({}));
    let trainer = json!({"instance": cluster.daemon.metrics, "pid": pid, "rank": "3"});
    let growing =
        json!({"function": "remember_batch", "line": line_of("trainer.cpp", "remember").to_string(), "pid": pid});
    let failed = json!({"finding": "failed_allocation", "function": "reserve_workspace", "pid": pid});
    let exactly = |value: f64| value..=value;
    let (held, some) = (|| 33.0 * MIB..=DEVICE_BYTES as f64, || f64::MIN_POSITIVE..=f64::MAX);
    // 12.5 MiB a second, on a device of 8 GiB.
    let (growth, time_to_full) = (|| 6.0 * MIB..=25.0 * MIB, || 100.0..=1400.0);
    vec![
        ("fleet", "Running processes", any(), exactly(1.0)),
        ("fleet", "Live memory", any(), held()),
        ("fleet", "Growing processes", any(), exactly(1.0)),
        ("fleet", "Soonest full", any(), time_to_full()),
        ("fleet", "Time to full", growing.clone(), time_to_full()),
        ("fleet", "Growing call sites", growing.clone(), growth()),
        ("fleet", "Jobs that hold the most", json!({"job_id": "4711"}), held()),
        ("fleet", "Processes that hold the most", trainer.clone(), held()),
        ("fleet", "Live memory by node", node.clone(), held()),
        ("fleet", "Fullest devices", json!({"pci_address": "0000:03:00.0"}), 0.004..=1.0),
        ("fleet", "Findings", failed.clone(), exactly(MIB * MIB)),
        ("fleet", "Killed while holding memory", json!({"pid": cluster.killed_pid.to_string()}), exactly(1000.0)),
        ("fleet", "Allocations by executable", json!({"executable": "trainer"}), some()),
        ("fleet", "Failed allocations by executable", json!({"executable": "endings"}), exactly(0.0)),
        ("fleet", "Processes ending", json!({"end": "exited"}), some()),
        ("job", "Live memory", any(), held()),
        ("job", "Highest peak", any(), held()),
        ("job", "Failed allocations", any(), exactly(1.0)),
        ("job", "Soonest full", any(), time_to_full()),
        ("job", "Growing call sites", growing, growth()),
        ("job", "Live, reserved and device memory", any(), held()),
        ("job", "Live, reserved and device memory", any(), held()),
        ("job", "Live, reserved and device memory", any(), exactly(DRIVER_BYTES as f64)),
        ("job", "Live, reserved and device memory", any(), held()),
        ("job", "Live, reserved and device memory", any(), exactly(DEVICE_BYTES as f64)),
        ("job", "Live memory by call site", json!({"function": "load_weights"}), exactly(32.0 * MIB)),
        ("job", "Findings", failed, exactly(MIB * MIB)),
        ("job", "Live memory by process", trainer, held()),
        ("job", "Live memory by device and kind", json!({"device": "0", "kind": "device"}), held()),
        ("job", "Allocations", any(), some()),
        ("job", "Allocations", any(), 0.0..=1.0),
        ("job", "Transfers", json!({"direction": "host_to_device"}), some()),
        ("job", "Live objects", json!({"object": "queue"}), exactly(1.0)),
        ("job", "Allocation sizes", json!({"le": "4096"}), some()),
        ("job", "Allocation lifetimes", json!({"le": "+Inf"}), some()),
        ("health", "Collectors up", any(), exactly(1.0)),
        ("health", "Collectors down", any(), exactly(0.0)),
        ("health", "Failed writes", any(), exactly(0.0)),
        ("health", "Processes without series", any(), exactly(0.0)),
        ("health", "Events", node.clone(), some()),
        ("health", "Dropped events", node.clone(), 0.0..=5.0),
        ("health", "Refused requests", node.clone(), exactly(0.0)),
        ("health", "CPU", node.clone(), some()),
        ("health", "Memory", node.clone(), MIB..=1024.0 * MIB),
        ("health", "Series", node.clone(), 100.0..=1000.0),
        ("health", "Stored", node.clone(), some()),
        ("health", "Removed by retention", node.clone(), exactly(0.0)),
        ("health", "Damaged", node, exactly(0.0)),
        ("health", "Processes that lost events", json!({"executable": "lossy"}), exactly(5.0)),
        ("health", "Uptime", json!({"version": env!("CARGO_PKG_VERSION")}), 0.0..=3600.0),
    ]
}

/// As Grafana would fill them in: with one of each chosen for the job's dashboard, and all for the others.
fn with_variables(query: &str, dashboard: &str, cluster: &Cluster) -> String {
    let pid = cluster.trainer.pid().to_string();
    let chosen = [("$node", cluster.daemon.metrics.as_str()), ("$job", "4711"), ("$pod", "train-0"), ("$pid", &pid)];
    let query = query.replace("$__rate_interval", "5m").replace("$__range", "1h");
    chosen.iter().fold(query, |query, (name, value)| query.replace(name, if dashboard == "job" { value } else { ".*" }))
}

/// The labels and the latest value of each series, asked for in the way that the target names.
fn answer(cluster: &Cluster, query: &str, is_instant: bool) -> Vec<(Value, f64)> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let [start, end] = [now - 10, now].map(|time| time.to_string());
    let data = match is_instant {
        true => cluster.prometheus.get("query", &[("query", query)]),
        false => {
            cluster.prometheus.get("query_range", &[("query", query), ("start", &start), ("end", &end), ("step", "1")])
        }
    };
    let latest =
        |series: &Value| text(&items(&series["values"]).last().unwrap_or(&series["value"])[1]).parse().unwrap();
    items(&data["result"]).iter().map(|series| (series["metric"].clone(), latest(series))).collect()
}

#[test]
fn every_panel_and_variable_answers_under_a_leaky_workload() {
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    // A rate needs a scrape before the change.
    eventually(|| answer(&cluster, "syclscope_collector_info", true).pop());
    Puppet::under_env(&Setup::any().unwrap(), &sandbox).finish();

    let mut expectations = expectations(&cluster).into_iter();
    for name in NAMES {
        let dashboard = dashboard(name);
        for panel in items(&dashboard["panels"]) {
            for target in items(&panel["targets"]) {
                let (expected_name, title, labels, range) = expectations.next().unwrap();
                assert_eq!((name, text(&panel["title"])), (expected_name, title));
                let (query, mut last) = (with_variables(text(&target["expr"]), name, &cluster), Vec::new());
                eventually(|| {
                    let series = answer(&cluster, &query, target["instant"] == true);
                    if std::mem::replace(&mut last, series.clone()) != series {
                        println!("{name}, {title}: {series:?}");
                    }
                    series.into_iter().find(|(actual, value)| has(actual, &labels) && range.contains(value))
                });
            }
        }
        for variable in items(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query") {
            let query = with_variables(text(&variable["query"]), name, &cluster);
            let arguments = query.strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')')).unwrap();
            let (selector, label) = arguments.rsplit_once(", ").unwrap();
            let values = cluster.prometheus.get(&format!("label/{label}/values"), &[("match[]", selector)]);
            let wanted = with_variables(&format!("${}", text(&variable["name"])), "job", &cluster);
            assert!(items(&values).contains(&json!(wanted)), "{query}: {values}");
        }
    }
    assert_eq!(expectations.next(), None);
}
