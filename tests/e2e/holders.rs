//! Who holds the memory, on each device, in every view.

use crate::assert_has;
use crate::harness::{Daemon, MIB, Run, Sandbox, Setup, Spawned, assert_says, eventually, line_of};
use serde_json::{Value, json};
use std::process::{Command, Stdio};
use syclscope_tests::output_of;

pub const PROGRAM: &str = "holders.cpp";

pub fn on_two_small_gpus(command: &mut Command) -> &mut Command {
    command.env("SOFT_GPU_DEVICES", "2").env("SOFT_GPU_MEMORY", (128 * MIB).to_string())
}

fn record(arguments: &[&str]) -> Option<Run> {
    let setup = Setup::any_soft_gpu()?;
    Some(setup.record_with(|run| {
        on_two_small_gpus(run).args(["--html", "r.html"]).arg(setup.program(PROGRAM)).args(arguments)
    }))
}

fn holder(function: &str, device: Option<u32>, mebibytes: u64) -> Value {
    let kind = if device.is_some() { "device" } else { "host" };
    json!({"call_site": {"function": function}, "device": device, "kind": kind, "bytes": mebibytes * MIB})
}

fn page(run: &Run) -> String {
    let page = std::fs::read_to_string(run.sandbox.path("r.html")).unwrap();
    page[page.find("<h1").unwrap()..page.find(r#"id="timeline""#).unwrap()].into()
}

#[test]
fn host_memory_is_beside_the_device_and_not_blamed_for_its_failure() {
    let Some(run) = record(&["beside-host"]) else { return };
    let (weights, staging) = (holder("weights", Some(0), 100), holder("staging", None, 200));
    assert_has!(run.process(), {
        "peak_bytes": 300 * MIB, "held_at_peak": [staging, weights],
        "peaks": [{"device": 0, "bytes": 100 * MIB, "holders": [weights]}, {"host": true, "bytes": 200 * MIB, "holders": [staging]}],
    });
    assert_has!(run.process()["findings"][0]["failure"], {"device": 0, "live_bytes": 100 * MIB, "holders": [weights]});
    let shown = output_of(&mut run.sandbox.syclscope(&["show"]));
    assert_says(&shown, &["device 0 peak 100 MiB", "host     peak 200 MiB", "200 MiB in 1 allocation on the host"]);
    assert_says(&page(&run), &["Peak on device 0</dt><dd><b>100 MiB", "Pinned host memory</dt><dd><b>200 MiB"]);
    for text in [shown, run.stderr.clone(), page(&run), output_of(&mut run.sandbox.syclscope(&["ps"]))] {
        assert!(text.contains("100 MiB") && !text.contains("peak 300 MiB at") && !text.contains("Peak</dt>"), "{text}");
    }
}

#[test]
fn a_failure_names_its_own_gpu_and_that_ones_holders() {
    let Some(run) = record(&["other-gpu"]) else { return };
    let failure = json!({"device": 1, "live_bytes": 90 * MIB, "holders": [holder("activations", Some(1), 90)]});
    assert_has!(run.process()["findings"][0], {"kind": "failed_allocation", "device": 1, "failure": failure});
    assert_says(&run.stderr, &["1 request for 60 MiB on device 1", "device 0 peak 110 MiB", "device 1 peak 90 MiB"]);
    assert_says(page(&run).split("</h1>").next().unwrap(), &["failed on device 1", "activations"]);
}

#[test]
fn a_line_with_a_thousand_call_paths_is_one_holder_and_one_leak() {
    let Some(run) = record(&["many-paths"]) else { return };
    let holders = json!([{"call_site": {"function": "node"}, "bytes": 64 * MIB, "count": 1024, "call_paths": 1024}, holder("weights", Some(0), 3)]);
    assert_has!(run.process(), {"held_at_peak": holders, "peaks": [{"holders": holders}], "findings": [
        {"kind": "failed_allocation", "failure": {"holders": holders}},
        {"kind": "leak", "bytes": 64 * MIB, "count": 1024, "call_paths": 1024},
        {"kind": "leak", "bytes": 3 * MIB},
    ]});
}

#[test]
fn the_metrics_have_that_line_whole() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut program = setup.program_under_env(&sandbox, PROGRAM, &["many-paths-waiting"]);
    let _program = Spawned(on_two_small_gpus(&mut program).stdin(Stdio::piped()).spawn().unwrap());
    eventually(|| {
        let scraped = daemon.scrape();
        let sites = Vec::from_iter(scraped.lines().filter(|line| line.starts_with("syclscope_call_site_live_bytes")));
        let has = |function: &str, bytes: u64| {
            sites
                .iter()
                .any(|line| line.contains(&format!(r#"function="{function}""#)) && line.ends_with(&format!(" {bytes}")))
        };
        (sites.len() == 2 && has("node", 64 * MIB) && has("weights", 3 * MIB)).then_some(())
    });
}

#[test]
fn the_fields_of_one_constructor_are_told_apart_alike_in_every_view() {
    let Some(run) = record(&["fields"]) else { return };
    let parts =
        ["pressure", "velocity", "mask"].map(|name| format!("from fields at {PROGRAM}:{}", line_of(PROGRAM, name)));
    let rows = |list: &Value| {
        Vec::from_iter(list.as_array().unwrap().iter().map(|row| (row["name"].to_string(), row["bytes"].clone())))
    };
    let held = rows(&run.process()["held_at_peak"]);
    assert_eq!((held.len(), &held), (3, &rows(&run.process()["findings"])));
    for ((name, bytes), (part, mebibytes)) in held.iter().zip(parts.iter().zip([32, 24, 8])) {
        assert!(
            name.contains("Field::Field at holders.cpp") && name.contains(part) && *bytes == mebibytes * MIB,
            "{name}"
        );
    }
    let text_of = |arguments: &[&str]| output_of(&mut run.sandbox.syclscope(arguments));
    for text in [text_of(&["show"]), text_of(&["export", "--format", "csv", "--output", "-"]), page(&run)] {
        assert_says(&text, &parts.each_ref().map(String::as_str));
    }

    std::fs::write(run.sandbox.path("rules.toml"), "wrappers = ['Field::*']").unwrap();
    let exported = text_of(&["export", "--format", "csv", "--output", "-", "--suppress", "rules.toml"]);
    assert!(
        exported.lines().skip(1).all(|row| row.rsplit(',').nth(2).unwrap().starts_with("fields at ")),
        "{exported}"
    );
}

#[test]
fn repeated_failures_are_not_summed() {
    let Some(run) = record(&["retries"]) else { return };
    assert_has!(run.process()["findings"][0], {"kind": "failed_allocation", "count": 5, "bytes": 40 * MIB});
    for text in [&run.stderr, &page(&run)] {
        assert!(text.contains("5 requests for 40 MiB each") && !text.contains("200 MiB"), "{text}");
    }
}

#[test]
fn a_program_that_fails_has_no_leak_and_a_crash_is_not_put_down_to_memory() {
    for (name, status, advice) in
        [("status", 1, "The program failed"), ("exception", 134, "crashed"), ("crash", 139, "crashed")]
    {
        let Some(run) = record(&[name, "10"]) else { return };
        assert_eq!(run.status, status);
        assert_has!(run.processes()[0]["findings"], [{"kind": "held_at_death", "bytes": 10 * MIB}]);
        assert!(run.stderr.contains(advice) && !run.stderr.contains("out of memory"), "{}", run.stderr);
    }
}
