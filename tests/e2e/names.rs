//! Names and scopes, from the C API and the Python module to every view.

use crate::assert_has;
use crate::harness::{Daemon, MIB, Run, Sandbox, Setup, assert_says, json_of, line_of, record_python};
use crate::{caches, pytorch};
use serde_json::{Value, json};
use std::fs;
use syclscope_tests::{memory_kibibytes, output_of, repository};

/// The bytes of each holder with its name and scopes, as `name@outer/inner`, the smallest first.
fn labels(holders: &Value) -> Vec<(u64, String)> {
    let label = |holder: &Value| {
        let scopes = holder["part"]["scopes"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let name = holder["part"]["name"].as_str().unwrap_or_default();
        (holder["bytes"].as_u64().unwrap(), format!("{name}@{}", Vec::from_iter(scopes).join("/")))
    };
    let mut labels = Vec::from_iter(holders.as_array().unwrap().iter().map(label));
    labels.sort();
    labels
}

#[track_caller]
fn assert_labels(holders: &Value, expected: &[(u64, &str)]) {
    assert_eq!(labels(holders), Vec::from_iter(expected.iter().map(|&(bytes, label)| (bytes, label.to_owned()))));
}

#[track_caller]
fn assert_prints(run: &Run, arguments: &[&str], phrases: &[&str]) {
    assert_says(&output_of(&mut run.sandbox.syclscope(arguments)), phrases);
}

#[test]
fn holders_findings_and_each_scopes_peak_have_them_on_every_runtime() {
    for setup in Setup::all_and_intel_driver() {
        let run = setup.record("named.cpp", &["solver"]);
        let at_peak = [(2 * MIB, "residual@step/solve"), (4 * MIB, "velocity@setup"), (8 * MIB, "pressure@setup")];
        assert_labels(&run.process()["peaks"][0]["holders"], &at_peak);
        assert_has!(run.process(), {
            "findings": [{"kind": "leak", "name": format!("pressure in setup: field at named.cpp:{}", line_of("named.cpp", "field"))}],
            "scopes": [
                {"path": ["setup"], "device": 0, "peak_bytes": 12 * MIB, "own_peak_bytes": 12 * MIB, "live_bytes": 8 * MIB},
                {"path": ["step"], "peak_bytes": 14 * MIB, "own_peak_bytes": 2 * MIB, "live_bytes": 0, "allocations": 2},
                {"path": ["step", "solve"], "peak_bytes": 14 * MIB, "own_peak_bytes": 2 * MIB, "allocations": 1},
            ],
        });
    }
}

#[test]
fn every_view_has_them() {
    let Some(setup) = Setup::any() else { return };
    let run = setup.record("named.cpp", &["solver"]);
    assert!(run.stderr.contains("(pressure in setup)"));
    assert_prints(&run, &["show"], &["residual in step > solve: field at", "OWN PEAK", "device 0  step > solve"]);
    assert_prints(&run, &["whois", run.stdout.trim()], &["named \"pressure\"", "in scope \"setup\""]);
    assert_prints(
        &run,
        &["diff", "empty", "full"],
        &["8 MiB  pressure in setup: field", "4 MiB  velocity in setup: field"],
    );
    assert_prints(&run, &["events", "--kind", "name,scope"], &["velocity", "step > solve"]);
    assert_prints(&run, &["export", "--format", "csv", "--output", "-"], &[",name,scope", ",residual,step > solve"]);
    output_of(&mut run.sandbox.syclscope(&["report", "--output", "r.html"]));
    let page = fs::read_to_string(run.sandbox.path("r.html")).unwrap();
    assert!(page.contains("<b>pressure in setup: </b>") && page.contains(">step &gt; solve</td>"));
}

#[test]
fn odd_text_unbalanced_scopes_threads_and_forks_are_harmless() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record("named.cpp", &["odd"]);
    let (cut, deep) = ("€".repeat(66) + "@outer", format!("@outer{}", "/deep".repeat(13)));
    let (odd, unnamed) = ("=<b>\x1b[2J\n\u{fffd}@outer", "@outer");
    let expected = [(100, "other thread@"), (200, &cut), (300, unnamed), (400, odd), (500, &deep), (600, "last@")];
    assert_labels(&run.processes()[0]["held_now"], &expected);
    assert_labels(&run.processes()[1]["held_now"], &[(700, "@outer")]);
    assert!(run.status == 0 && !run.stderr.contains('\x1b'));
    assert_prints(&run, &["show"], &["=<b>\\u{1b}[2J\\n\u{fffd} in outer"]);
}

#[test]
fn a_million_names_take_bounded_memory_and_their_leak_is_growth() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut program = setup.program_under_env(&sandbox, "named.cpp", &["million"]);
    let grown_kibibytes: u64 = output_of(program.env("SYCLSCOPE_ON_FULL", "wait")).trim().parse().unwrap();
    let pid = json_of(&mut daemon.cli(&["show", "--json"]))["processes"][0]["pid"].as_u64().unwrap();
    let name = format!("output # in step #: million at named.cpp:{}", line_of("named.cpp", "block"));
    let findings = [json!({"kind": "growth", "name": name}), json!({"kind": "leak", "name": name, "count": 1000})];
    daemon.wait_for(pid as u32, json!({"end": "exited", "allocations": 1_000_000, "dropped_events": 0}));
    let process = &json_of(&mut daemon.cli(&["show", "--json"]))["processes"][0];
    assert_has!(process, {"findings": findings, "notes": []});
    assert_has!(process["scopes"][0], {"path": ["step #"], "allocations": 1_000_000, "own_peak_bytes": 4_096_000});
    let collector_kibibytes = memory_kibibytes(daemon.pid(), "RssAnon");
    println!("the program grew by {grown_kibibytes} KiB, and the collector took {collector_kibibytes} KiB");
    // The journal's pages, 64 MiB at most, count as the program's.
    assert!(grown_kibibytes < 64 << 10 && collector_kibibytes < 48 << 10);
}

#[test]
fn python_names_arrays_and_has_scopes_for_blocks_functions_generators_and_coroutines() {
    let module = format!("PYTHONPATH={}", repository().join("python").display());
    let Some(run) = record_python(&["env", "PYTHONDONTWRITEBYTECODE=1", &module], "named_arrays.py", &[]) else {
        return;
    };
    let mut holders = run.process()["held_now"].clone();
    // dpctl keeps some bytes of its own.
    holders.as_array_mut().unwrap().retain(|holder| holder["call_site"]["function"] == "make");
    let named = (100, "weights\\0\\ud800@setup/load");
    let expected =
        [named, (200, "@batches"), (201, "@"), (202, "@batches"), (203, "@batches"), (300, "@serve"), (400, "@")];
    assert_labels(&holders, &expected);
}

#[test]
fn tensors_have_names_and_the_backward_pass_has_the_scopes_of_its_call_on_any_thread() {
    for options in ["", "uses_worker"] {
        let Some(run) = pytorch::record("pytorch/named.py", &[], options) else { return };
        let (process, find) = (run.process(), pytorch::find);
        find(
            &process["held_now"],
            &json!({"bytes": 12 * MIB, "count": 12, "part": {"name": "#.weight", "label": "parameters"}}),
        );
        find(&process["held_now"], &json!({"bytes": 128 << 10, "part": {"name": "batch"}}));
        find(&process["scopes"], &json!({"path": ["step #"], "peak_bytes": pytorch::told(&run)["peak"]}));
        find(&process["scopes"], &json!({"path": ["step #", "backward"], "live_bytes": 12 * MIB}));
        find(&process["scopes"], &json!({"path": ["step 9", "backward"], "live_bytes": 12 * MIB, "in_series": true}));
        find(&process["findings"], &json!({"kind": "failed_allocation", "part": {"scopes": ["evaluate"]}}));
    }
}

#[test]
fn an_array_of_jax_names_its_own_allocation_but_not_the_cache_that_it_lies_in() {
    let edit = |script: String| {
        let import = format!(
            "import sys\nsys.dont_write_bytecode = True\nsys.path.append({:?})\nimport syclscope",
            repository().join("python")
        );
        script
            .replace("import sys", &import)
            .replace("append(gradient)", "append(syclscope.name(gradient, 'gradient'))")
            .replace("else 200", "else 20")
    };
    for (allocator, named) in [("platform", 20), ("default", 0)] {
        let Some((run, _folder)) = caches::descent(edit, &[("XLA_PYTHON_CLIENT_ALLOCATOR", allocator)]) else { return };
        let rows = output_of(&mut run.sandbox.syclscope(&["export", "--format", "csv", "--output", "-"]));
        assert_eq!(rows.lines().filter(|row| row.ends_with(",gradient,")).count(), named);
    }
}
