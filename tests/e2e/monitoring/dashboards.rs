use super::cluster::{Cluster, DEVICE_BYTES, DRIVER_BYTES};
use super::prometheus::Prometheus;
use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, eventually, has, line_of};
use serde_json::{Value, json};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;
use syclscope_tests::components::monitoring::MONITORING;
use syclscope_tests::{output_of, repository};

const NAMES: [&str; 3] = ["fleet", "job", "health"];
/// Panels that say nothing of the trainer. They have tests of their own.
const OF_OTHERS: [&str; 4] =
    ["Killed", "Idle in PyTorch's cache", "PyTorch's tensors and idle cache", "Mirrored for other cards"];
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
        ("job", "Highest host peak", any(), exactly(4096.0)),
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
        (
            "job",
            "Holders at each device's peak",
            json!({"function": "load_weights", "device": "0"}),
            exactly(32.0 * MIB),
        ),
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

/// As Grafana would fill them in, with All for those that are not `chosen`.
fn with_variables(query: &str, chosen: &[(&str, &str)]) -> String {
    let all = ["node", "job", "uid", "namespace", "pod", "pid", "process", "device"].map(|name| (name, ".*"));
    let query = query.replace("$__rate_interval", "5m").replace("$__range", "1h");
    chosen.iter().chain(&all).fold(query, |query, (name, value)| query.replace(&format!("${name}"), value))
}

fn query_of(name: &str, title: &str, target: usize, chosen: &[(&str, &str)]) -> String {
    let dashboard = dashboard(name);
    let panel = items(&dashboard["panels"]).iter().find(|panel| panel["title"] == title).unwrap();
    with_variables(text(&panel["targets"][target]["expr"]), chosen)
}

/// The labels and the latest value of each series, asked for in the way that the target names.
fn answer(prometheus: &Prometheus, query: &str, is_instant: bool) -> Vec<(Value, f64)> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let [start, end] = [now - 10, now].map(|time| time.to_string());
    let data = match is_instant {
        true => prometheus.get("query", &[("query", query)]),
        false => prometheus.get("query_range", &[("query", query), ("start", &start), ("end", &end), ("step", "1")]),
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
    eventually(|| answer(&cluster.prometheus, "syclscope_collector_info", true).pop());
    Puppet::under_env(&Setup::any().unwrap(), &sandbox).finish();

    let trainer = cluster.daemon.wait_for(cluster.trainer.pid(), json!({}));
    let (pid, uid) = (trainer["pid"].to_string(), trainer["uid"].to_string());
    let one_of_each = [
        ("node", cluster.daemon.metrics.as_str()),
        ("job", "4711"),
        ("uid", &uid),
        ("namespace", "ml"),
        ("pod", "train-0"),
        ("pid", &pid),
        ("process", &text(&trainer["id"])[..12]),
        ("device", "0"),
    ];
    let mut expectations = expectations(&cluster).into_iter();
    for name in NAMES {
        let (dashboard, chosen) = (dashboard(name), if name == "job" { &one_of_each[..] } else { &[] });
        for panel in items(&dashboard["panels"]).iter().filter(|panel| !OF_OTHERS.contains(&text(&panel["title"]))) {
            for target in items(&panel["targets"]) {
                let (expected_name, title, labels, range) = expectations.next().unwrap();
                assert_eq!((name, text(&panel["title"])), (expected_name, title));
                let (query, mut last) = (with_variables(text(&target["expr"]), chosen), Vec::new());
                eventually(|| {
                    let series = answer(&cluster.prometheus, &query, target["instant"] == true);
                    if std::mem::replace(&mut last, series.clone()) != series {
                        println!("{name}, {title}: {series:?}");
                    }
                    series.into_iter().find(|(actual, value)| has(actual, &labels) && range.contains(value))
                });
            }
        }
        for variable in items(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query") {
            let query = with_variables(text(&variable["query"]), chosen);
            let arguments = query.strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')')).unwrap();
            let (selector, label) = arguments.rsplit_once(", ").unwrap();
            let values = cluster.prometheus.get(&format!("label/{label}/values"), &[("match[]", selector)]);
            let wanted = with_variables(&format!("${}", text(&variable["name"])), &one_of_each);
            assert!(items(&values).contains(&json!(wanted)), "{query}: {values}");
        }
    }
    assert_eq!(expectations.next(), None);
}

/// Grafana paints a panel without data in the colour of its first threshold.
#[test]
fn no_data_is_never_red() {
    for panel in NAMES.map(dashboard).iter().flat_map(|dashboard| items(&dashboard["panels"])) {
        assert_ne!(panel["fieldConfig"]["defaults"]["thresholds"]["steps"][0]["color"], "red", "{}", panel["title"]);
    }
}

#[test]
fn an_ended_process_is_shown_as_it_last_was_after_its_series_have_gone() {
    let sandbox = Sandbox::new();
    let Some(Cluster { prometheus, daemon, mut trainer, killed_pid }) = Cluster::start(&sandbox) else { return };
    let [trained, killed] = [trainer.pid(), killed_pid].map(|pid| daemon.wait_for(pid, json!({}))["id"].take());
    let has_series = |query: &str| !answer(&prometheus, query, true).is_empty();
    let growth = r#"syclscope_finding_bytes{finding="growth"}"#;
    eventually(|| has_series(&format!("count_over_time({growth}[1h]) > 1")).then_some(()));
    // So that its growth is withdrawn.
    trainer.tell("stay level");
    // Not because a scrape has failed.
    let is_gone = format!("absent_over_time({growth}[5s]) and on () count_over_time(syclscope_collector_info[5s]) > 2");
    eventually(|| has_series(&is_gone).then_some(()));
    drop(daemon);

    let later = (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 1800).to_string();
    let panel = |title, id: &Value| {
        let query = query_of("job", title, 0, &[("process", &text(id)[..12])]);
        let result = prometheus.get("query", &[("query", &query), ("time", &later)])["result"].take();
        Value::from_iter(items(&result).iter().map(|series| json!([series["metric"], series["value"][1]])))
    };
    assert_has!(panel("Live memory", &trained), []);
    assert!(text(&panel("Highest peak", &trained)[0][1]).parse::<f64>().unwrap() > 33.0 * MIB);
    assert_has!(panel("Failed allocations", &trained), [[{}, "1"]]);
    let findings = panel("Findings", &trained).to_string();
    assert!(findings.contains("failed_allocation") && !findings.contains("growth"), "{findings}");
    assert!(panel("Holders at each device's peak", &trained).to_string().contains("remember_batch"));
    assert_has!(panel("Killed", &killed), [[{"signal": "SIGKILL"}, "1000"]]);
    assert_has!(panel("Killed", &trained), []);
}

#[test]
fn pytorchs_tensors_its_idle_cache_and_mirrored_memory_have_panels() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let Some(prometheus) = Prometheus::start(&sandbox, &daemon.metrics) else { return };
    let Some(_python) = Puppet::with_an_idle_cache(&sandbox) else { return };
    for (name, title, target, mebibytes) in [
        ("job", "PyTorch's tensors and idle cache", 0, 4.0..=4.0),
        ("job", "PyTorch's tensors and idle cache", 1, 32.0..=52.0),
        ("job", "Mirrored for other cards", 0, 36.0..=60.0),
        ("fleet", "Idle in PyTorch's cache", 0, 32.0..=52.0),
        ("fleet", "Mirrored for other cards", 0, 36.0..=60.0),
    ] {
        let query = query_of(name, title, target, &[]);
        let is_it = |(labels, bytes): &(Value, f64)| labels["device"] == "0" && mebibytes.contains(&(bytes / MIB));
        eventually(|| answer(&prometheus, &query, true).into_iter().find(is_it));
    }
}
