//! Advice is followed to the letter, and the peak is then the one that was promised.

use crate::assert_has;
use crate::harness::{MIB, Run, Sandbox, Setup, assert_fails_in_one_line, json_of, line_of, record_python, source_of};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use syclscope_tests::{Component, Device, output_of, repository};

const CASES: &str = "advice_cases.cpp";

/// Intel's driver is slow to compile kernels, so it runs as one GPU.
fn with_kernels() -> impl Iterator<Item = Setup> {
    let on_intel_driver = Setup::on_intel_driver().filter(|setup| setup.has_compiler() && !setup.plain).last();
    Setup::all().filter(Setup::has_compiler).chain(on_intel_driver)
}

fn advice_of(run: &Run) -> Value {
    json_of(&mut run.sandbox.syclscope(&["advise", "--json"]))["processes"][0]["devices"][0].take()
}

fn peak_of(run: &Run) -> &Value {
    &run.process()["peaks"][0]["bytes"]
}

/// The pieces that `possible_peak_bytes` follows from.
fn changes(device: &Value) -> Vec<&Value> {
    device["advice"].as_array().unwrap().iter().filter(|piece| piece["kind"] != "idle").collect()
}

/// Edits a program as its author would, from nothing but the advice. `free` gives the statement that frees a variable.
fn follow(source: &Path, pieces: &[&Value], free: fn(&str) -> String, sandbox: &Sandbox) -> PathBuf {
    let text = fs::read_to_string(source).unwrap();
    // Each line, with what goes before and after it.
    let mut lines = Vec::from_iter(text.lines().map(|line| [String::new(), format!("{line}\n"), String::new()]));
    let index = |frame: &Value| frame["line"].as_u64().unwrap() as usize - 1;
    let first_known = |frames: [&Value; 2]| index(frames.into_iter().find(|frame| !frame.is_null()).unwrap());
    let indent = |at: usize| text.lines().nth(at).unwrap().chars().take_while(|&c| c == ' ').collect::<String>();
    // The first line of the statement to go before or after: the call, the use, or the loop around the use.
    let used = |places: &Value| {
        let at = first_known([&places[0]["outer_call"], &places[0]["call_site"]]);
        let is_in_loop = places[0]["repeats"] == true && places[0]["outer_call"].is_null();
        (0..=at).rfind(|&outer| !is_in_loop || indent(outer).len() < indent(at).len()).unwrap()
    };
    for piece in pieces {
        let made = first_known([&piece["part"]["callers"][0], &piece["call_site"]]);
        let declaration = text.lines().nth(made).unwrap().trim();
        let name = declaration.split(['(', '=']).next().unwrap().split_whitespace().last().unwrap();
        match piece["kind"].as_str().unwrap() {
            "freed_late" => {
                let start = used(&piece["after"]);
                // A statement goes on while its lines are indented, and up to a closing brace.
                let within = (start + 1..lines.len()).take_while(|&at| indent(at).len() > indent(start).len()).count();
                let is_closed = text.lines().nth(start + within + 1).unwrap().starts_with(&(indent(start) + "}"));
                let end = start + within + usize::from(is_closed);
                lines[end][2] += &format!("{}{}\n", indent(start), free(name));
            }
            kind => {
                lines[made][1].clear();
                if kind == "allocated_early" {
                    let at = used(&piece["before"]);
                    lines[at][0] += &format!("{}{declaration}\n", indent(at));
                }
            }
        }
    }
    let changed = sandbox.path(source.file_name().unwrap().to_str().unwrap());
    fs::write(&changed, lines.concat().concat()).unwrap();
    changed
}

/// Follows the advice on a C++ program on each device, and returns the advice.
fn follow_on_each_device(source: &Path, free: fn(&str) -> String) -> Vec<Value> {
    let sandbox = Sandbox::new();
    Vec::from_iter(with_kernels().map(|setup| {
        let record =
            |source: &Path| setup.record_path(&setup.runtime.build_with_kernels(source.to_str().unwrap()), &[]);
        let before = record(source);
        let device = advice_of(&before);
        assert_eq!(&device["peak_bytes"], peak_of(&before));
        let after = record(&follow(source, &changes(&device), free, &sandbox));
        assert_eq!(peak_of(&after), &device["possible_peak_bytes"], "{device:#}");
        assert!(!after.stderr.contains("freed_in_flight") && !after.stderr.contains("use_after_free"));
        assert!(setup.device != Device::Cpu || before.stdout == after.stdout);
        assert!(before.stderr.contains("would do on device 0") && !after.stderr.contains("would do"));
        assert!(changes(&advice_of(&after)).is_empty());
        device
    }))
}

#[test]
fn a_solver_that_follows_the_advice_has_the_promised_peak() {
    for device in follow_on_each_device(&repository().join("examples/solver.cpp"), |name| format!("{name}.release();"))
    {
        assert_has!(device, {"index": 0, "peak_bytes": 120 * MIB, "possible_peak_bytes": 64 * MIB, "advice": [
            {"kind": "freed_late", "bytes": 40 * MIB, "peak_after_bytes": 104 * MIB},
            {"kind": "allocated_early", "bytes": 24 * MIB, "peak_after_bytes": 80 * MIB},
            {"kind": "never_used", "bytes": 8 * MIB, "peak_after_bytes": 72 * MIB},
            {"kind": "allocated_early", "bytes": 8 * MIB, "peak_after_bytes": 64 * MIB},
        ]});
    }
}

#[test]
fn a_program_with_buffers_that_follows_the_advice_has_the_promised_peak() {
    const PROGRAM: &str = "advice_buffers.cpp";
    for device in follow_on_each_device(&source_of(PROGRAM), |name| format!("queue.wait(); {name} = Plane(1);")) {
        assert_has!(device, {"peak_bytes": 84 * MIB, "possible_peak_bytes": 40 * MIB});
        // The loop's buffer is one piece, and the thumbnail's write-back at the end is no use of it.
        assert_has!(serde_json::json!(changes(&device)), [
            {"kind": "freed_late", "bytes": 24 * MIB, "certainty": "sure", "call_site": {"line": line_of(PROGRAM, "raw")},
             "after": [{"outer_call": {"line": line_of(PROGRAM, "first")}}]},
            {"kind": "freed_late", "bytes": 16 * MIB, "count": 4, "memory_kind": "buffer"},
            {"kind": "freed_late", "bytes": 8 * MIB},
        ]);
    }
}

#[test]
fn a_dpnp_script_that_follows_the_advice_has_the_promised_peak_after_each_change() {
    let (Some(setup), Some(prefix)) = (Setup::any(), Component::DPNP.available()) else { return };
    let (source, sandbox) = (source_of("advice_arrays.py"), Sandbox::new());
    let record = |script: &Path| setup.record_with(|run| run.arg(prefix.join("bin/python")).arg(script));
    let before = record(&source);
    let device = advice_of(&before);
    let pieces = changes(&device);
    for kind in ["never_used", "allocated_early", "freed_late"] {
        assert!(pieces.iter().any(|piece| piece["kind"] == kind), "{device:#}");
    }
    for made in 1..=pieces.len() {
        let after = record(&follow(&source, &pieces[..made], |name| format!("queue.wait(); {name} = None"), &sandbox));
        assert_eq!(
            (peak_of(&after), &after.stdout),
            (&pieces[made - 1]["peak_after_bytes"], &before.stdout),
            "{device:#}"
        );
    }
    assert_eq!(pieces[pieces.len() - 1]["peak_after_bytes"], device["possible_peak_bytes"]);
}

#[test]
fn what_onemkl_uses_unseen_on_the_cpu_device_is_not_called_unused() {
    let Some(run) = record_python(&[], "advice_hidden.py", &[]) else { return };
    let device = advice_of(&run);
    assert_has!(device, {"possible_peak_bytes": device["peak_bytes"], "advice": []});
    let conditional = device["conditional_advice"].as_array().unwrap();
    assert!(!conditional.is_empty() && conditional.iter().all(|piece| piece["kind"] != "never_used"), "{device:#}");
}

#[test]
fn a_framework_whose_kernels_are_not_seen_gets_no_advice() {
    // This PyTorch has its tensors on the device, and computes on the host.
    let Some(run) = crate::pytorch::record("pytorch/transformer.py", &["output", "mended"], "") else { return };
    let process = &json_of(&mut run.sandbox.syclscope(&["advise", "--json"]))["processes"][0];
    assert_has!(process, {"obstacle": "kernels_unseen", "devices": [{"advice": [], "conditional_advice": []}]});
}

#[test]
fn blocks_and_idle_memory_get_advice_and_memory_that_may_be_in_use_gets_none() {
    for setup in with_kernels().filter(|setup| !setup.plain) {
        let program = setup.runtime.build_with_kernels(&format!("tests/programs/{CASES}"));
        let advice = |name| advice_of(&setup.record_path(&program, &[name]));
        let changed_peak = |name| peak_of(&setup.record_path(&program, &[name, "changed"])).clone();
        let line = |name| line_of(CASES, name);
        let certainty = if setup.device == Device::Cpu { "likely" } else { "sure" };

        assert_has!(advice("pool"), {"peak_bytes": 12 * MIB, "possible_peak_bytes": changed_peak("pool"), "advice": [{
            "kind": "freed_late", "bytes": 4 * MIB, "count": 20, "in_pool": true, "certainty": certainty,
            "part": {"callers": [{"line": line("batch")}]}, "after": [{"call_site": {"line": line("forward")}}],
        }]});
        assert_has!(advice("idle"), {"possible_peak_bytes": 12 * MIB, "offloaded_peak_bytes": changed_peak("idle"), "advice": [{
            "kind": "idle", "bytes": 4 * MIB, "call_site": {"line": line("state")},
            "after": [{"call_site": {"line": line("touch")}, "outer_call": {"line": line("before-the-peak")}}],
            "before": [{"outer_call": {"line": line("after-the-peak")}}],
        }]});
        assert_has!(advice("table"), {"possible_peak_bytes": 12 * MIB + 8, "advice": [{"kind": "idle"}]});
        assert_has!(advice("shared"), {
            "possible_peak_bytes": 14 * MIB, "conditional_peak_bytes": 10 * MIB, "advice": [],
            "conditional_advice": [{"kind": "allocated_early", "bytes": 4 * MIB, "certainty": "conditional"}],
        });
        assert_has!(advice("graph"), {"advice": [], "unjudged": [{"obstacle": "graph", "bytes": 4 * MIB}]});
    }
}

#[test]
fn a_recording_that_is_older_than_uses_gets_no_advice_and_says_why() {
    let sandbox = Sandbox::with_fixture("format-1");
    let advise = |flags: &[&str]| sandbox.syclscope(&[&["advise", "--data-dir", "data"], flags].concat());
    let process = &json_of(&mut advise(&["--json", "--device", "0"]))["processes"][0];
    assert_has!(process, {"obstacle": "uses_unrecorded", "devices": [{"index": 0, "advice": []}]});
    assert_eq!(process["devices"][0]["peak_bytes"], process["devices"][0]["possible_peak_bytes"]);
    assert!(output_of(&mut advise(&[])).contains("There is no advice"));
    assert_fails_in_one_line(&mut advise(&["--device", "9"]), 1, "no recorded process has a device 9");
}
