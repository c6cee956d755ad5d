//! Real PyTorch, with its tensors on the software GPU. Its allocator's own totals are the oracle.

use crate::assert_has;
use crate::harness::{Daemon, MIB, Run, Sandbox, Setup, has, json_of, line_of, single_spaced, source_of};
use serde_json::{Value, json};
use syclscope_tests::{Device, PyTorch, output_of};

const TRANSFORMER: &str = "pytorch/transformer.py";
const CASES: &str = "pytorch/cases.py";

fn installed() -> Option<(PyTorch, Setup)> {
    let (pytorch, device) = (PyTorch::installed()?, Device::gpus().pop().filter(|_| !Device::is_real_gpu())?);
    let setup = Setup { runtime: pytorch.runtime.clone(), plain: false, device };
    Some((pytorch, setup))
}

/// `options` are the allocator's. The device has 128 MiB.
pub fn record(script: &str, arguments: &[&str], options: &str) -> Option<Run> {
    let (pytorch, setup) = installed()?;
    Some(setup.record_with(|run| {
        pytorch.prepare(run, options).env("SOFT_GPU_MEMORY", (128 * MIB).to_string());
        run.arg(pytorch.python()).arg(source_of(script)).args(arguments)
    }))
}

/// The script's last line.
pub fn told(run: &Run) -> Value {
    serde_json::from_str(run.stdout.lines().last().unwrap()).unwrap()
}

#[track_caller]
fn assert_exact(run: &Run) {
    let told = told(run);
    assert_has!(run.process(), {"peak_bytes": told["peak"], "notes": [], "caches": []});
    assert_has!(run.process()["devices"][0]["tensors"], {"peak_bytes": told["peak"], "peak_reserved_bytes": told["peak_reserved"]});
}

pub fn find<'a>(list: &'a Value, wanted: &Value) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| has(item, wanted)).unwrap_or_else(|| panic!("no {wanted} in {list}"))
}

#[test]
fn each_leak_is_growth_at_its_line_with_its_keeper_and_is_gone_once_mended() {
    for (case, line, callees, keeper, what) in [
        ("output", "head", &["Linear", "aten::linear"][..], "train.history", "a list of "),
        ("hook", "mlp", &["GELU", "aten::gelu"], "transformer.probe.seen['gelu']", "a list of "),
        ("cache", "cache", &["aten::clone"], "transformer.model.blocks[*].attention.cache", "2 lists of "),
        ("graph", "mlp", &["GELU", "aten::gelu"], "validate.total", "a tensor whose autograd graph keeps "),
    ] {
        let Some(run) = record(TRANSFORMER, &[case, "kept_by"], "uses_worker") else { return };
        assert_exact(&run);
        let told = told(&run);
        let findings = &told["findings"];
        let callees = Vec::from_iter(callees.iter().map(|function| json!({"function": function})));
        let growth =
            json!({"kind": "growth", "call_site": {"line": line_of(TRANSFORMER, line)}, "part": {"callees": callees}});
        assert_has!(find(findings, &growth), {"is_tensors": true, "in_cache": false});
        // A graph keeps what every line of the model made.
        let all = findings.as_array().unwrap();
        assert!(all.iter().all(|it| it["kind"] == "growth") && (all.len() == 1 || case == "graph"), "{case}");

        let keepers = &told["keepers"];
        let model = find(keepers, &json!({"what": "a Model with 23 parameters"}));
        assert_has!(model, {"name": "transformer.model", "bytes": told["parameters"]});
        assert_has!(keepers[0], {"name": keeper, "is_growing": true});
        assert!(keepers[0]["what"].as_str().unwrap().starts_with(what) && keepers[1]["is_growing"] == false);

        let mended = record(TRANSFORMER, &[case, "mended"], "").unwrap();
        assert_exact(&mended);
        assert_has!(mended.process(), {"findings": []});
    }
}

#[test]
fn the_peak_is_split_by_what_tensors_are_for_and_expandable_segments_count_once() {
    let Some(run) = record(TRANSFORMER, &["output", "mended", "stop"], "is_expandable") else { return };
    assert_exact(&run);
    let (told, process) = (told(&run), run.process());
    assert_has!(process, {"live_bytes": told["allocated"]});
    assert_has!(process["devices"][0]["tensors"], {"live_bytes": told["allocated"], "reserved_bytes": told["reserved"]});
    assert_has!(process["devices"][0], {"reserved_bytes": told["reserved"]});

    let purposes = &process["peaks"][0]["purposes"];
    let bytes = |name| find(purposes, &json!({"name": name, "is_tensors": true}))["bytes"].as_u64().unwrap();
    assert_eq!(bytes("parameters"), told["parameters"]);
    // Two moments for each of the 23 parameters, and the number of its step.
    assert_eq!(bytes("optimizer state"), 2 * bytes("parameters") + 23 * 512);
    assert!(bytes("activations") > 0 && bytes("gradients") > 0);
    assert_eq!(purposes.as_array().unwrap().iter().map(|it| it["bytes"].as_u64().unwrap()).sum::<u64>(), told["peak"]);
}

#[test]
fn what_autograds_thread_allocates_is_placed_at_the_backward_call() {
    for (options, is_on_worker) in [("uses_worker", "True"), ("", "False")] {
        let Some(run) = record(CASES, &["backward"], options) else { return };
        assert!(run.stdout.starts_with(&format!("from the backward pass\non another thread: {is_on_worker}")));
        assert_exact(&run);
        // The gradients are live when it exits.
        assert_has!(run.process(), {"findings": []});
        for (line, bytes) in [("backward", 2 * MIB), ("checkpointed", MIB / 4)] {
            let name = format!("gradients: backward at cases.py:{} via MmBackward0", line_of(CASES, line));
            let holder = find(&run.process()["peaks"][0]["holders"], &json!({"name": name}));
            assert!((bytes..bytes + bytes / 20).contains(&holder["bytes"].as_u64().unwrap()), "{holder}");
        }
    }
}

#[test]
fn an_out_of_memory_error_that_is_caught_gets_one_post_mortem_with_every_layer() {
    let Some((pytorch, _)) = installed() else { return };
    let beside = pytorch.runtime.build("tests/programs/pytorch/libccl.so.cpp", &["-shared", "-fPIC"]);
    for options in ["", "is_expandable"] {
        let run = record(CASES, &["full", beside.to_str().unwrap()], options).unwrap();
        let process = run.process();
        assert_has!(process["findings"], [{
            "kind": "failed_allocation", "count": 1, "bytes": 12 * MIB, "call_site": {"line": line_of(CASES, "refused")},
            "failure": {"tensors": {"over_fraction": false}},
        }]);
        let failure = &process["findings"][0]["failure"];
        assert_has!(failure["holders"][0], {"call_site": {"line": line_of(CASES, "refused")}});
        assert_has!(find(&failure["purposes"], &json!({"name": "parameters"})), {"bytes": 16 * MIB});
        assert_has!(find(&failure["purposes"], &json!({"name": "oneCCL"})), {"bytes": 8 * MIB, "is_tensors": false});
        // What the failed attempts mapped and gave back was never live.
        assert_has!(process, {"peak_bytes": told(&run)["peak"].as_u64().unwrap() + 8 * MIB, "notes": []});
        let summary = single_spaced(&run.stderr);
        for words in
            ["torch.OutOfMemoryError for 12 MiB", "idle in PyTorch's cache", "8 MiB beside PyTorch (oneCCL 8 MiB)"]
        {
            assert!(summary.contains(words), "{words}");
        }
    }
}

#[test]
fn a_refusal_beside_an_idle_cache_names_the_tensors_that_pin_it() {
    for (options, segments) in [("", 6), ("is_expandable", 1)] {
        let Some(run) = record(CASES, &["fragmented"], options) else { return };
        let finding = &run.process()["findings"][0];
        assert_has!(finding["failure"], {"largest_idle_bytes": 17 * MIB, "fragmentation": {
            "segments": segments, "idle_bytes": finding["failure"]["tensors"]["idle_cache_bytes"],
            "holders": [{"count": 6, "call_site": {"line": line_of(CASES, "label")}}],
        }});
        assert_eq!(finding["advice"].as_str().unwrap().contains("expandable_segments"), options.is_empty());
        assert!(run.stderr.contains("PINS IDLE") && run.stderr.contains("HELD THEN"));
        let page = output_of(&mut run.sandbox.syclscope(&["report", "--output", "-"]));
        assert!(page.contains("when 30 MiB was refused") && page.contains("at its peak"));
    }
}

#[test]
fn pytorchs_own_limit_is_named_and_a_refusal_that_it_overcomes_is_no_finding() {
    let Some(run) = record(CASES, &["fraction"], "") else { return };
    assert_eq!(run.status, 1);
    assert_has!(run.processes()[0]["findings"][0], {
        "kind": "failed_allocation", "bytes": 18 * MIB, "device": 0,
        "failure": {"error": "", "tensors": {"over_fraction": true, "tensor_bytes": 3 * MIB, "idle_cache_bytes": 17 * MIB}},
    });
    assert!(run.stderr.contains("set_per_process_memory_fraction"));

    let run = record(CASES, &["retried"], "").unwrap();
    assert_exact(&run);
    assert_has!(run.process(), {"findings": [], "failed_allocations": 2});
}

#[test]
fn totals_that_part_from_pytorchs_are_told() {
    let Some(run) = record(CASES, &["miscounted"], "") else { return };
    assert_eq!(run.notes_with("it had 2097664 bytes allocated and 2097152 reserved, and we counted 2097152 and"), 1);
}

#[test]
fn a_release_that_reports_no_blocks_is_seen_as_segments() {
    let Some(run) = record(CASES, &["backward"], "is_silent") else { return };
    assert_has!(run.process(), {"findings": [], "peak_bytes": told(&run)["peak_reserved"]});
    assert!(run.process()["devices"][0]["tensors"].is_null());
    assert!(run.stderr.contains("on device 0 is PyTorch's cache") && run.stderr.contains("reported no tensors"));
}

#[test]
fn the_profiler_and_the_cpu_build_work_as_before() {
    let Some(run) = record(CASES, &["profiled"], "") else { return };
    assert!(run.stdout.starts_with("profiled 1048576\n"));
    assert_exact(&run);

    let run = record(CASES, &["cpu_build"], "").unwrap();
    assert_eq!((run.status, run.processes().len()), (0, 0));
    assert!(run.stdout.starts_with("from the backward pass\n") && run.stdout.ends_with("profiled 1048576\n"));
}

#[test]
fn tensors_are_seen_under_start_and_under_env() {
    let Some((pytorch, setup)) = installed() else { return };
    let setup = Setup { device: Device::Cpu, ..setup };
    for is_under_env in [false, true] {
        let sandbox = Sandbox::new();
        let _daemon = is_under_env.then(|| Daemon::start(&sandbox, &[]));
        let mut command = if is_under_env { setup.under_env(&sandbox, "") } else { sandbox.command("env") };
        pytorch.prepare(setup.apply(&mut command), "").arg(pytorch.python()).arg(source_of(CASES)).arg("started");
        let made_by = format!("made by tensor at cases.py:{}", line_of(CASES, "tensor"));
        let said = output_of(&mut command);
        assert!(said.starts_with(&format!("started.kept, a list of 3 tensors: 3 MiB\n  {made_by}\n")), "{said}");
        let shown = json_of(&mut sandbox.syclscope(&["show", "--json"]));
        assert_has!(shown["processes"][0], {"peak_bytes": 3 * MIB});
    }
}
