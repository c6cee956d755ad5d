//! Our hooks in Level Zero, on the software GPU and on Intel's driver: slabs, objects, pools and the call log.

use crate::assert_has;
use crate::harness::{ABSENT, Sandbox, Setup, TWO_CARDS, driver_bytes, line_of, read_driver_log};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use syclscope_tests::{Device, output_of};

#[test]
fn counts_agree_with_the_loaders_leak_checker_and_bytes_with_the_driver() {
    for setup in Setup::on_both_drivers() {
        let programs = [
            ("correct.cpp", "producer-consumer"),
            ("usm.cpp", ""),
            ("buffers.cpp", ""),
            ("mistakes.cpp", "leaked-queue"),
            ("graphs.cpp", "2"),
            ("virtual_memory.cpp", ""),
        ];
        let can_run = |(program, _): &(&str, &str)| *program != "virtual_memory.cpp" || setup.has_virtual_memory();
        for (program, argument) in programs.into_iter().filter(can_run) {
            let (run, log) =
                setup.record_with_driver_log(&setup.program(program), &[argument], &[("UR_L0_LEAKS_DEBUG", "1")]);
            let (held, most) = driver_bytes(&log);
            assert_has!(run.process(), {"level_zero_hook": "layer", "reserved_bytes": held, "peak_reserved_bytes": most});

            let words: Vec<_> = run.stderr.split_whitespace().collect();
            let theirs: BTreeMap<_, u64> = words
                .windows(3)
                .filter(|words| words[1] == "=")
                .filter_map(|words| Some((words[0], words[2].parse().ok()?)))
                .collect();
            assert!(theirs.contains_key("zeContextCreate"), "the user's leak checker did not run");
            for (kind, name) in [
                ("context", "Context"),
                ("queue", "CommandQueue"),
                ("command_list", "CommandList"),
                ("event_pool", "EventPool"),
                ("event", "Event"),
                ("fence", "Fence"),
            ] {
                let sum = |verb: &str| {
                    theirs
                        .iter()
                        .filter(|(call, _)| call.contains(&format!("{name}{verb}")))
                        .map(|(_, count)| count)
                        .sum::<u64>()
                };
                let rows = run.process()["handles"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|row| row["layer"] != "runtime" && row["object_kind"] == kind);
                let ours = |field: &str| rows.clone().map(|row| row[field].as_u64().unwrap()).sum::<u64>();
                assert_eq!(
                    (ours("created"), ours("destroyed")),
                    (sum("Create"), sum("Destroy")),
                    "{kind} in {program}"
                );
            }
        }
    }
}

#[test]
fn a_program_with_no_sycl_is_recorded() {
    // Neither the runtime, its adapter nor the mode takes part.
    let is_distinct =
        |setup: &Setup| setup.runtime.release == "2026.2" && !setup.plain && setup.device.adapter() == Some(1);
    let on_intel_driver = Setup::on_intel_driver().filter(|setup| is_distinct(setup) && setup.device.has_images());
    Setup::on_gpu().take(1).chain(on_intel_driver).for_each(|setup| check_program_with_no_sycl(&setup));
}

fn check_program_with_no_sycl(setup: &Setup) {
    let Some(program) = setup.runtime.build_for_level_zero("tests/programs/level_zero.cpp", &[]) else { return };
    let clean = setup.record_path(&program, &[]);
    assert_has!(clean.process(), {"end": "exited", "allocations": 4, "frees": 4, "peak_bytes": 4096 + 8192 + 16384 + 1024, "reserved_bytes": 0, "findings": []});

    let leaky = setup.record_path(&program, &["leak"]);
    assert_has!(json!(leaky.findings_of("leak")), [{"bytes": 16384}, {"bytes": 8192}, {"bytes": 4096}, {"bytes": 1024}]);
    let handles = leaky.findings_of("handle_leak");
    let mut kinds: Vec<_> = handles.iter().map(|finding| finding["object_kind"].as_str().unwrap()).collect();
    kinds.sort_unstable();
    assert_eq!(
        kinds,
        [
            "command_list",
            "context",
            "event",
            "event_pool",
            "fence",
            "kernel",
            "module",
            "physical_memory",
            "queue",
            "sampler"
        ]
    );
    assert!(handles.iter().all(|finding| finding["call_site"]["function"] == "main" && finding["bytes"] == 0));
}

#[test]
fn the_users_tracer_and_sanitizer_keep_working() {
    let Some(soft) = Setup::any_soft_gpu() else { return };
    let intel = Setup::on_intel_driver().next().map(|setup| (setup, &[][..]));
    for (setup, flags) in [(soft.clone(), &[][..]), (soft, &["-fsanitize=address"])].into_iter().chain(intel) {
        let Some(program) = setup.runtime.build_for_level_zero("tests/programs/tracer.cpp", flags) else { return };
        let run = setup.record_with(|run| {
            run.env("ZE_ENABLE_TRACING_LAYER", "1")
                .env("ASAN_OPTIONS", "detect_leaks=0")
                .arg(setup.device.runnable(&program))
        });
        assert_has!(run.process(), {
            "allocations": 1, "frees": 1, "failed_frees": 1,
            "findings": [{"kind": "double_free", "call_site": {"line": line_of("tracer.cpp", "again")}}],
        });
        assert_has!(run.events(&["--kind", "call"]), [{"function": "zeMemFree", "error": "ZE_RESULT_ERROR_INVALID_ARGUMENT"}]);
    }
}

#[test]
fn a_child_that_does_not_load_us_gets_no_layer() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record_with(|run| {
        run.args(["sh", "-c", "env; exec env -u LD_PRELOAD -u XPTI_FRAMEWORK_DISPATCHER LD_DEBUG=files \"$0\""])
            .arg(setup.program("buffers.cpp"))
    });
    assert!(run.status == 0 && run.stderr.contains("libze_loader"));
    assert!(
        !run.stdout.contains("ZE_ENABLE_VALIDATION")
            && !run.stdout.contains("ZE_ENABLE_TRACING")
            && !run.stderr.contains("libze_validation_layer")
    );
}

#[test]
fn without_the_layer_the_tracer_steps_in_and_says_so() {
    for setup in Setup::on_gpu().chain(Setup::on_intel_driver()) {
        let run = setup.record_with(|run| run.args(["env", "-u", "LD_PRELOAD"]).arg(setup.program("buffers.cpp")));
        assert_has!(run.process(), {"level_zero_hook": "tracer", "allocations": 2, "findings": [{"kind": "leak", "bytes": 1200}]});
        assert!(run.process()["peak_reserved_bytes"].as_u64().unwrap() >= 4096 && run.notes_with("tracing API") == 1);
    }
}

#[test]
fn calls_are_logged_on_request() {
    let intel = Setup::on_intel_driver().filter(|setup| !setup.plain);
    Setup::any_soft_gpu().into_iter().chain(intel).for_each(|setup| check_call_log(&setup));
}

fn check_call_log(setup: &Setup) {
    let run = setup.record_with(|run| run.arg("--calls").arg(setup.program("usm.cpp")));
    let calls = run.events(&["--function", "zeMemAllocShared"]);
    let last = calls.as_array().unwrap().last().unwrap();
    assert_has!(last, {"kind": "call", "bytes": 77, "device": 0, "thread": run.process()["pid"], "result": ABSENT});
    assert!(last["duration_nanos"].as_u64().unwrap() > 0 && last["handle"].is_string());
    assert_has!(run.events(&["--function", "zeCommandListAppendMemoryFill"]), [{}]);

    let quiet = setup.record("usm.cpp", &[]);
    assert_has!(quiet.events(&["--function", "zeMem*"]), [{"function": "zeMemAllocDevice", "bytes": 1u64 << 50}]);
}

#[test]
fn direct_mode_allocates_what_the_program_would_untraced() {
    // Intel's framework puts the buffer on the first card, whoever subscribes. The v2 adapter then needs peer access,
    // which Intel's driver does not offer here, and the program aborts. So plain mode is left out there.
    let aborts = |setup: &Setup| setup.plain && matches!(setup.device, Device::Intel(_, 2));
    for setup in Setup::on_both_drivers().filter(|setup| !aborts(setup)) {
        let (program, sandbox) = (setup.program("two_devices.cpp"), Sandbox::new());
        output_of(setup.apply(&mut sandbox.command(&program)).envs(TWO_CARDS).env("SOFT_GPU_LOG", "log"));
        let (run, log) = setup.record_with_driver_log(&program, &[], &TWO_CARDS);
        let calls = |log: &[Value]| {
            let mut calls: Vec<_> =
                log.iter().map(|line| format!("{} {} {}", line["call"], line["device"], line["size"])).collect();
            calls.sort();
            calls
        };
        assert!(setup.plain || calls(&log) == calls(&read_driver_log(&sandbox.path("log"))));
        assert_eq!(run.notes_with("also allocates each buffer on its context's first device") == 1, setup.plain);
        assert_has!(run.process(), {
            "memory": [{"device": 1, "kind": "buffer", "allocations": 1, "peak_bytes": 4 << 20}],
            "devices": [{}, {}],
            "findings": [],
        });
        if setup.is_soft_gpu() {
            assert_has!(run.process()["devices"], [
                {"name": "Soft GPU 0", "pci_address": "0000:03:00.0"}, {"name": "Soft GPU 1", "pci_address": "0000:04:00.0"},
            ]);
        }
        assert!(run.events(&["--kind", "storage_release"])[0]["address"].is_string(), "the native pointer is missing");
    }
}

#[test]
fn a_graph_owns_what_it_allocates() {
    // Not on Intel's driver, since what a graph allocates is virtual memory.
    for setup in Setup::on_gpu() {
        let run = setup.record("graph_memory.cpp", &[]);
        assert_has!(run.process(), {"graphs": [{"replays": 3, "referred_bytes": 0}], "live_bytes": 0, "findings": [], "transfers": {"fill_bytes": 3 * 4096}});
        assert_eq!(run.process()["graphs"][0]["owned_bytes"], run.process()["peak_bytes"]);
    }
}

#[test]
fn pools_and_virtual_memory() {
    for setup in Setup::on_gpu().chain(Setup::on_intel_driver()) {
        let run = setup.record("pools.cpp", &[]);
        assert_has!(run.process(), {
            "allocations": 2, "frees": 2, "peak_bytes": 4096 + (1 << 20), "findings": [],
            "memory": [{"device": 0, "kind": "device"}],
            "pools": [{"explicit": true, "released": true, "allocations": 1, "live_bytes": 0}],
        });
        assert_has!(run.events(&["--kind", "alloc"]), [{"pool": ABSENT}, {"pool": run.process()["pools"][0]["handle"]}]);
        if !setup.has_virtual_memory() {
            continue;
        }
        assert_has!(setup.record("virtual_memory.cpp", &[]).process(), {
            "memory": [{"device": 0, "kind": "physical", "allocations": 3, "frees": 3, "peak_bytes": 4 << 20}], "findings": [],
        });
    }
}
