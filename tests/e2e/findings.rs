//! Each finding has a program that triggers it on an exact line, and a near miss that stays silent.

use crate::assert_has;
use crate::harness::{
    Daemon, MIB, Puppet, Run, Sandbox, Setup, eventually, json_of, line_of, record_python, source_of,
};
use serde_json::{Value, json};
use syclscope_tests::{Device, output_of};

/// The exit status of a program whose feature the runtime lacks.
const UNSUPPORTED: i32 = 77;

fn mistake(setup: &Setup, arguments: &[&str]) -> Run {
    setup.record_with(|run| {
        run.env("SOFT_GPU_MEMORY", (64 * MIB).to_string()).arg(setup.program("mistakes.cpp")).args(arguments)
    })
}

fn line(name: &str) -> usize {
    line_of("mistakes.cpp", name)
}

fn first_line(stack: &Value) -> usize {
    stack[0]["line"].as_u64().unwrap_or(0) as usize
}

/// Real hardware faults on these.
fn where_misuse_is_harmless() -> impl Iterator<Item = Setup> {
    Setup::on_cpu().chain(Setup::on_soft_gpu())
}

#[test]
fn misuse_names_the_allocating_the_freeing_and_the_offending_line() {
    for setup in where_misuse_is_harmless().chain(Setup::on_intel_driver()) {
        for (arguments, kind, was_freed) in [
            (&["double-free"][..], "double_free", true),
            (&["invalid-free"], "invalid_free", false),
            (&["fill-after-free"], "use_after_free", true),
            (&["copy-after-free"], "use_after_free", true),
            (&["replay-after-free"], "use_after_free", true),
            (&["replay-after-free", "native"], "use_after_free", true),
            (&["fill-out-of-bounds"], "out_of_bounds", false),
            (&["copy-out-of-bounds"], "out_of_bounds", false),
        ] {
            let (run, name) = (mistake(&setup, arguments), arguments[0]);
            if run.status == UNSUPPORTED
                && arguments.len() > 1
                && (setup.runtime.release, setup.device) != ("2026.2", Device::Gpu(2))
            {
                continue;
            }
            assert_has!(run.process()["findings"], [{"kind": kind, "count": 1}]);
            let finding = &run.process()["findings"][0];
            let lines = ["stack", "allocated_at", "freed_at"].map(|stack| first_line(&finding[stack]));
            assert_eq!(
                lines,
                [line(name), line(&format!("{name}-alloc")), if was_freed { line(&format!("{name}-free")) } else { 0 }],
                "{name}"
            );
        }
    }
}

#[test]
fn near_misses_stay_silent() {
    for setup in where_misuse_is_harmless().chain(Setup::on_intel_driver()).filter(|setup| !setup.plain) {
        let retry = matches!(setup.device, Device::Gpu(_)).then_some("retry");
        for name in ["free-reused", "host-reuses-address", "exact-bounds", "few-repeats"].into_iter().chain(retry) {
            assert_has!(mistake(&setup, &[name]).process(), {"findings": [], "failed_allocations": u64::from(name == "retry")});
        }
    }
}

#[test]
fn a_failed_allocation_gets_a_post_mortem() {
    for setup in where_misuse_is_harmless().chain(Setup::on_intel_driver()).filter(|setup| !setup.plain) {
        assert_has!(mistake(&setup, &["too-large"]).process()["findings"], [
            {"kind": "failed_allocation", "bytes": 1u64 << 50, "call_site": {"line": line("too-large")}, "failure": {"over_limit": true}},
        ]);
        if matches!(setup.device, Device::Gpu(_)) {
            let holders = json!([
                {"bytes": 48 * MIB, "count": 3, "call_site": {"line": line("out-of-memory-alloc")}},
                {"bytes": 4 * MIB, "count": 1, "call_site": {"line": line("out-of-memory-small")}},
            ]);
            assert_has!(mistake(&setup, &["out-of-memory"]).process(), {"held_at_peak": holders, "findings": [{
                "kind": "failed_allocation", "count": 1, "bytes": 32 * MIB, "call_site": {"line": line("out-of-memory")},
                "failure": {"over_limit": false, "error": "UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY", "device": 0, "live_bytes": 52 * MIB, "holders": holders},
            }]});
        }
    }
}

#[test]
fn a_buffer_or_physical_memory_that_does_not_fit_is_a_failed_allocation_too() {
    for setup in Setup::on_soft_gpu() {
        for name in ["buffer", "physical"] {
            let run = setup.record_with(|run| {
                run.env("SOFT_GPU_MEMORY", (64 * MIB).to_string()).arg(setup.program("starved.cpp")).arg(name)
            });
            assert_has!(run.report["processes"][0]["findings"][0], {
                "kind": "failed_allocation", "failure": {"bytes": 100 * MIB, "device": 0}, "call_site": {"line": line_of("starved.cpp", name)},
            });
        }
    }
}

#[test]
fn a_leaked_object_is_told_once_at_the_top() {
    for setup in Setup::all_and_intel_driver() {
        for kind in ["queue", "event", "context"] {
            let name = format!("leaked-{kind}");
            assert_has!(mistake(&setup, &[&name]).process()["findings"], [
                {"kind": "handle_leak", "object_kind": kind, "layer": "runtime", "count": 1, "bytes": 0, "call_site": {"line": line(&name)}},
            ]);
        }
    }
}

#[test]
fn churn_has_its_cost() {
    let Some(setup) = Setup::any() else { return };
    let run = mistake(&setup, &["churn"]);
    assert_has!(run.process()["findings"], [{"kind": "churn", "count": 2999, "call_site": {"line": line("churn")}}]);
    assert!(run.process()["findings"][0]["cost_micros"].as_u64().unwrap() > 0);
}

fn without_churn(process: &Value) -> Value {
    process["findings"].as_array().unwrap().iter().filter(|finding| finding["kind"] != "churn").cloned().collect()
}

#[test]
fn growth_is_found_though_all_is_freed_at_the_end() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    for name in ["list", "pool", "sawtooth", "events"] {
        let of = if name == "events" { "handles" } else { "live_bytes" };
        let run = setup.record("growing.cpp", &[name]);
        assert_has!(without_churn(run.process()), [{"kind": "growth", "growth": {"of": of, "ongoing": false}, "call_site": {"line": line_of("growing.cpp", name)}}]);
    }
    for name in ["weights", "cache", "buffers"] {
        assert_has!(without_churn(setup.record("growing.cpp", &[name]).process()), []);
    }
}

#[test]
fn growth_shows_while_the_program_runs_with_the_time_that_is_left() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let mut puppet = Puppet::under_env(&setup, &sandbox);
    let growth = eventually(|| {
        puppet.allocate(1, 65_536);
        let shown = json_of(&mut daemon.cli(&["show", "--json"]));
        Some(shown["processes"][0]["findings"][0]["growth"].clone()).filter(|growth| !growth.is_null())
    });
    let left = growth["per_second"].as_f64().unwrap() * growth["seconds_until_full"].as_f64().unwrap();
    assert!(growth["ongoing"] == true && (left / (16u64 << 30) as f64 - 1.).abs() < 0.05, "{growth}");
}

#[test]
fn correct_programs_get_no_finding_but_churn() {
    let names = |program: &std::path::Path| {
        output_of(std::process::Command::new(program).arg("list")).lines().map(String::from).collect::<Vec<_>>()
    };
    for setup in Setup::all_and_intel_driver() {
        let kernels = (setup.runtime.release == "2025.3")
            .then(|| setup.runtime.build_with_kernels("tests/programs/correct_kernels.cpp"));
        for program in [setup.program("correct.cpp")].into_iter().chain(kernels) {
            for name in names(&program).iter().filter(|name| *name != "graph-after-free") {
                let run = setup.record_path(&program, &[name]);
                // The software GPU has no device globals.
                if (run.status, name.as_str()) != (UNSUPPORTED, "device_global") {
                    assert_has!(without_churn(run.process()), []);
                }
            }
        }
    }
}

#[test]
fn a_graphs_kernel_arguments_are_checked_at_replay() {
    for setup in Setup::on_soft_gpu().chain(Setup::on_intel_driver()).filter(|setup| setup.runtime.release == "2025.3")
    {
        let run = setup.record_path(
            &setup.runtime.build_with_kernels("tests/programs/correct_kernels.cpp"),
            &["graph-after-free"],
        );
        assert_has!(run.process()["findings"], [{"kind": "use_after_free", "call_site": {"line": line_of("correct_kernels.cpp", "graph-after-free")}}]);
    }
}

#[test]
fn transfers_count_at_each_replay_and_never_at_recording() {
    for setup in Setup::all_and_intel_driver() {
        let native = setup.has_native_graphs().then_some("native");
        for (how, replays) in ["command-buffer"].into_iter().chain(native).flat_map(|how| [(how, 0), (how, 5)]) {
            assert_has!(setup.record("graphs.cpp", &[&replays.to_string(), how]).process(), {
                "transfers": {
                    "fill_bytes": 1024 + replays * 4096, "copy_bytes": 2048 + replays * 1024,
                    "device_to_device_bytes": replays * 1024, "device_to_host_bytes": 2048, "host_to_device_bytes": 0,
                },
                "graphs": [{"native": how == "native", "nodes": 2, "replays": replays, "referred_bytes": 5120, "destroyed": true}],
                "findings": [],
            });
        }
    }
}

#[test]
fn what_dpnp_and_onemkl_keep_is_suppressed_and_a_users_array_is_not() {
    let Some(correct) = record_python(&[], "linear_algebra.py", &[]) else { return };
    assert_has!(without_churn(correct.process()), []);
    assert!(!correct.process()["suppressed"].as_array().unwrap().is_empty());

    assert_has!(record_python(&[], "arrays.py", &["10", "3"]).unwrap().process()["findings"], [
        {"kind": "leak", "count": 3, "bytes": 12_000, "call_site": {"function": "<module>", "line": line_of("arrays.py", "array")}},
    ]);
}

#[test]
fn a_script_that_keeps_an_array_per_step_is_blamed_on_its_own_line() {
    let Some(run) = record_python(&[], "keeps_arrays.py", &[]) else { return };
    let file = source_of("keeps_arrays.py");
    assert_has!(without_churn(run.process()), [{"kind": "growth", "call_site": {"file": file, "line": line_of("keeps_arrays.py", "kept")}}]);
}
