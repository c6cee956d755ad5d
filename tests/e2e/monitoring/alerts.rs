use super::cluster::Cluster;
use super::prometheus::{Prometheus, tool};
use crate::assert_has;
use crate::harness::{Daemon, Sandbox, Setup, eventually, line_of};
use serde_json::{Value, json};
use std::time::{Duration, SystemTime};
use syclscope_tests::{output_of, repository};

#[test]
fn the_rules_pass_their_cases() {
    for arguments in [["check", "config", "prometheus.yml"], ["test", "rules", "syclscope.rules.test.yml"]] {
        let Some(mut promtool) = tool("promtool") else { return };
        output_of(promtool.args(arguments).current_dir(repository().join("deploy/prometheus")));
    }
}

#[track_caller]
fn firing(prometheus: &Prometheus, name: &str, executable: Option<&str>) -> Value {
    let is_it = |alert: &&Value| {
        alert["state"] == "firing"
            && alert["labels"]["alertname"] == name
            && alert["labels"]["executable"].as_str() == executable
    };
    eventually(|| prometheus.get("alerts", &[])["alerts"].as_array()?.iter().find(is_it).cloned())
}

#[test]
fn a_growing_program_fires_an_alert_that_names_the_function() {
    let sandbox = Sandbox::new();
    let Some(Cluster { prometheus, daemon, trainer, killed_pid }) = Cluster::start(&sandbox) else { return };
    let (pid, line) = (trainer.pid().to_string(), line_of("trainer.cpp", "remember").to_string());
    let process = daemon.wait_for(trainer.pid(), json!({}));
    let id = &process["id"].as_str().unwrap()[..12];
    for name in ["SyclscopeMemoryGrowing", "SyclscopeOutOfMemorySoon"] {
        let alert = firing(&prometheus, name, Some("trainer"));
        assert_has!(alert["labels"], {
            "function": "remember_batch", "line": line, "pid": pid, "job_id": "4711", "rank": "3", "job_pod": "train-0",
        });
        let [summary, next] = ["summary", "description"].map(|key| alert["annotations"][key].as_str().unwrap());
        assert!(
            summary.contains("remember_batch at /") && summary.ends_with(&format!("trainer.cpp:{line}")),
            "{summary}"
        );
        let node = daemon.metrics.replace(':', "%3A");
        let command: Vec<_> = next.split_once("run: syclscope ").unwrap().1.split(' ').collect();
        assert_eq!(command, ["show", id]);
        let link = alert["annotations"]["dashboard"].as_str().unwrap();
        let from = link.strip_prefix(&format!("/d/syclscope-job?var-node={node}&var-process={id}&from=")).expect(link);
        let from = Duration::from_millis(from.strip_suffix("&to=now").unwrap().parse().unwrap());
        assert!((3600..7500).contains(&(SystemTime::UNIX_EPOCH + from).elapsed().unwrap().as_secs()), "{link}");
        assert!(output_of(&mut daemon.cli(&command)).contains("remember_batch"));
    }
    assert_has!(firing(&prometheus, "SyclscopeAllocationFailed", Some("trainer")), {"labels": {"function": "reserve_workspace"}});
    assert_has!(firing(&prometheus, "SyclscopeKilledHoldingMemory", Some("endings")), {
        "labels": {"pid": killed_pid.to_string()}, "value": "1e+03",
    });
    let count =
        |series| prometheus.get("query", &[("query", &format!("count({series})"))])["result"][0]["value"][1].clone();
    assert_eq!(count(r#"syclscope_killed_bytes{signal="SIGTERM"} > 0"#), "1");
    assert_eq!(count(r#"ALERTS{signal="SIGTERM"}"#), Value::Null);
    assert_has!(firing(&prometheus, "SyclscopeEventsDropped", Some("lossy")), {"value": "5e+00"});
    let instance = daemon.metrics.clone();
    drop(daemon);
    assert_has!(firing(&prometheus, "SyclscopeCollectorDown", None), {"labels": {"instance": instance}});
}

#[test]
fn a_lost_device_an_excess_and_a_misuse_each_fire_their_alert() {
    let (Some(setup), sandbox) = (Setup::any_soft_gpu(), Sandbox::new()) else { return };
    let daemon = Daemon::start(&sandbox, &[]);
    let Some(prometheus) = Prometheus::start(&sandbox, &daemon.metrics) else { return };
    let gpu = [("SOFT_GPU_MEMORY", "67108864"), ("SOFT_GPU_BACKED_AT", "use"), ("SOFT_GPU_FATAL_FILL", "666")];
    for (program, scenario, alert, words) in [
        ("full_device", "fatal-fill", "SyclscopeDeviceLost", "lost device 0, and noticed it in fatal_fill at /"),
        ("full_device", "over", "SyclscopeOverCapacity", "more than fits on device 0, from hold at /"),
        ("mistakes", "double-free", "SyclscopeMemoryMisused", "misused memory (double_free) in "),
    ] {
        setup.program_under_env(&sandbox, &format!("{program}.cpp"), &[scenario]).envs(gpu).output().unwrap();
        let summary = firing(&prometheus, alert, Some(program))["annotations"]["summary"].to_string();
        assert!(summary.contains(words), "{summary}");
    }
}
