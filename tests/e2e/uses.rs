//! What is recorded of launches, copies and waits.

use crate::assert_has;
use crate::harness::{ABSENT, Run, Sandbox, Setup, json_lines, line_of, source_of};
use serde_json::Value;
use std::fs;
use std::path::PathBuf;
use syclscope_tests::{Component, Device, IntelGpu, output_of};

const WORK: &str = "launch,fill,copy,prefetch,barrier,command,refused,wait,poll";

/// One of Intel's GPUs is enough, since each takes seconds to compile the kernels.
fn on_each_driver() -> impl Iterator<Item = Setup> {
    Setup::all_and_intel_driver().filter(|setup| !matches!(setup.device, Device::Intel(gpu, _) if gpu != IntelGpu::Max))
}

fn with_kernels() -> impl Iterator<Item = Setup> {
    on_each_driver().filter(Setup::has_compiler)
}

fn program(setup: &Setup) -> PathBuf {
    setup.runtime.build_with_kernels("tests/programs/uses.cpp")
}

fn record(setup: &Setup, scenario: &str) -> Run {
    let run = setup.record_path(&program(setup), &[scenario]);
    assert_has!(run.process(), {"findings": []});
    run
}

fn addresses<const N: usize>(run: &Run, sizes: [u64; N]) -> [Value; N] {
    let all = run.events(&["--kind", "alloc"]);
    sizes.map(|bytes| all.as_array().unwrap().iter().find(|alloc| alloc["bytes"] == bytes).unwrap()["address"].clone())
}

fn handles(run: &Run, kind: &str) -> Vec<Value> {
    handles_in(run, "runtime", kind)
}

fn handles_in(run: &Run, layer: &str, kind: &str) -> Vec<Value> {
    let all = run.events(&["--kind", "object_create"]);
    let wanted = all.as_array().unwrap().iter().filter(|made| made["object_kind"] == kind && made["layer"] == layer);
    wanted.map(|made| made["handle"].clone()).collect()
}

#[test]
fn a_launch_has_its_name_its_line_and_the_memory_that_it_is_given() {
    for setup in with_kernels() {
        let run = record(&setup, "arguments");
        let [a, b] = addresses(&run, [101, 102]);
        let (queue, storage) = (&handles(&run, "queue")[0], &run.events(&["--kind", "storage_create"])[0]["handle"]);
        let large = [vec![&a], vec![&b; 98]].concat();
        assert_has!(run.events(&["--kind", "launch"]), [
            {
                "function": "Pointers",
                "work": {"queue": queue, "pointers": [a, b], "addresses": []},
                "stack": [{"function": "arguments", "line": line_of("uses.cpp", "pointers")}],
            },
            {"function": "Small", "work": {"pointers": [], "addresses": [a]}},
            {"function": "Large", "work": {"pointers": [], "addresses": large}},
            {"function": "Unaligned", "work": {"pointers": [], "addresses": [b]}},
            {"function": "Accessors", "work": {"pointers": [], "accessors": [storage]}},
        ]);
        if setup.device == Device::Cpu {
            assert_has!(run.events(&["--kind", "host_map"]), [{"handle": storage, "bytes": 1024}]);
        }
    }
}

#[test]
fn dependencies_and_waits_name_the_events_of_their_work() {
    for setup in with_kernels() {
        let run = record(&setup, "order");
        let ([memory], events, queues) = (addresses(&run, [101]), handles(&run, "event"), handles(&run, "queue"));
        let mut recorded = run.events(&["--kind", WORK]);
        // The runtime may also wait for each of the queue's events.
        let all = recorded.as_array_mut().unwrap();
        all.drain(5..all.len() - 1);
        assert_has!(recorded, [
            {"kind": "launch", "work": {"queue": queues[1], "waits_for": []}},
            {"kind": "fill", "work": {"queue": queues[1], "waits_for": [events[0]]}},
            {"kind": "prefetch", "address": memory, "bytes": 101, "work": {"waits_for": [events[1]]}},
            {"kind": "barrier", "detail": ABSENT, "work": {"waits_for": [events[1]]}},
            {"kind": "wait", "detail": "event", "handle": events[3]},
            {"kind": "wait", "detail": "queue", "handle": queues[1]},
        ]);
    }
}

#[test]
fn the_programs_polls_are_told_from_the_runtimes() {
    // On Intel's driver with no hardware, a polled event never completes.
    for setup in with_kernels().filter(|setup| !matches!(setup.device, Device::Intel(..))) {
        let run = record(&setup, "polls");
        let (events, mut polls) = (handles(&run, "event"), run.events(&["--kind", "poll"]));
        polls.as_array_mut().unwrap().truncate(3);
        assert_has!(polls, [
            {"detail": "event", "handle": events[0]},
            {},
            {"detail": "event, asked by the runtime", "handle": events[1]},
        ]);
        // It is the queue's last event, or the queue, that is asked.
        assert!(polls[1]["detail"] == "event" || polls[1]["detail"] == "queue");
    }
}

#[test]
fn an_upload_of_up_to_64_kib_gives_its_addresses() {
    for setup in with_kernels() {
        let run = record(&setup, "tables");
        let [a, b, table] = addresses(&run, [101, 102, 65544]);
        assert_has!(run.events(&["--kind", "address_table"]), [
            {"address": table, "work": {"addresses": [a, b]}},
            {"handle": run.events(&["--kind", "storage_create"])[0]["handle"], "work": {"addresses": [a]}},
        ]);
    }
}

#[test]
fn a_launch_that_is_refused_is_taken_back() {
    for setup in with_kernels().filter(|setup| setup.device == Device::Cpu) {
        let run = record(&setup, "refused");
        assert_has!(run.events(&["--kind", WORK]), [{"kind": "launch"}, {"kind": "refused"}]);
    }
}

#[test]
fn no_data_of_the_programs_reaches_the_journal() {
    for (setup, scenario) in with_kernels().filter(|setup| !setup.plain).zip(["arguments", "tables"].iter().cycle()) {
        // With no collector, the journal stays as it was written.
        let sandbox = Sandbox::new();
        output_of(setup.under_env(&sandbox, "").arg(setup.device.runnable(&program(&setup))).arg(scenario));
        let file = fs::read_dir(sandbox.path("syclscope/collector.sock.spool")).unwrap().next().unwrap().unwrap();
        let journal = fs::read(file.path()).unwrap();
        let has = |bytes: &[u8]| journal.windows(bytes.len()).any(|window| window == bytes);
        assert!(has(b"_ZTS"), "no kernel was recorded");
        assert!(!has(&0x5ec2_e75e_c2e7_5ec2u64.to_le_bytes()) && !has(&0x5ec2_e700_0000u64.to_le_bytes()));
    }
}

#[test]
fn dpnp_launches_have_their_arrays() {
    let Some(prefix) = Component::DPNP.available() else { return };
    let is_distinct = |setup: &Setup| setup.device == Device::Cpu || !setup.plain;
    for setup in Setup::all().filter(|setup| setup.runtime.release == "2026.2" && is_distinct(setup)) {
        let run = setup.record_path(&prefix.join("bin/python"), &[source_of("heat.py").to_str().unwrap(), "8", "1"]);
        let (launches, arrays) = (run.events(&["--kind", "launch"]), run.events(&["--kind", "alloc"]));
        assert!(launches.as_array().unwrap().len() >= 11 * 7);
        for launch in launches.as_array().unwrap() {
            let given = ["pointers", "addresses"].map(|list| launch["work"][list].as_array().unwrap());
            let is_given = |array: &Value| given.iter().any(|list| list.contains(&array["address"]));
            assert!(arrays.as_array().unwrap().iter().any(is_given), "{launch}");
            assert!(launch["function"].as_str().unwrap().contains("::"), "{launch}");
            assert!(launch["stack"][0]["file"].as_str().unwrap().ends_with("heat.py"), "{launch}");
        }
        assert_ne!(run.events(&["--kind", "wait"]), Value::Array(Vec::new()));
    }
}

#[test]
fn a_kernel_from_spirv_has_its_arguments_on_both_runtimes() {
    for setup in on_each_driver() {
        let run = setup.record("loop.cpp", &["launch", "1", "1"]);
        let (arrays, launches) = (run.events(&["--kind", "alloc"]), run.events(&["--kind", "launch"]));
        let arrays = Vec::from_iter(arrays.as_array().unwrap().iter().rev().map(|array| &array["address"]));
        assert_has!(launches[1000], {
            "function": "touch",
            "work": {"pointers": [arrays[2], arrays[1]], "addresses": [arrays[0]]},
        });
        assert_has!(run.process(), {"findings": []});
    }
}

#[test]
fn a_programs_own_level_zero_work_is_recorded_by_the_layer_and_by_the_tracer() {
    let Some(soft) = Setup::any_soft_gpu() else { return };
    let source = "tests/programs/native_work.cpp";
    let Some(alone) = soft.runtime.build_for_level_zero(source, &[]) else { return };
    let headers = format!("-I{}", syclscope_tests::level_zero_headers().unwrap().display());
    let libraries = format!("-L{}", Component::LEVEL_ZERO.prefix().join("lib").display());
    let with_sycl = soft.runtime.build(source, &["-DSTARTS_SYCL", &headers, &libraries, "-l:libze_loader.so.1"]);
    let intel = Setup::on_intel_driver().next().map(|setup| (setup, &alone, "layer"));
    for (setup, program, hook) in
        [(soft.clone(), &alone, "layer"), (soft, &with_sycl, "tracer")].into_iter().chain(intel)
    {
        let run = setup.record_with(|run| run.env("SYCLSCOPE_LEVEL_ZERO", hook).arg(setup.device.runnable(program)));
        assert_has!(run.process(), {"level_zero_hook": hook, "findings": []});
        let [a, b, c] = addresses(&run, [101, 102, 103]);
        let [events, lists, queues, fences] =
            ["event", "command_list", "queue", "fence"].map(|kind| handles_in(&run, "level_zero", kind));
        assert_has!(run.events(&["--kind", "launch,fill,copy,barrier,replay,address_table,wait"]), [
            {
                "kind": "launch", "function": "touch",
                "work": {"queue": lists[0], "addresses": [a, b], "signal": events[0]},
                "stack": [{"line": line_of("native_work.cpp", "launch")}],
            },
            {"kind": "copy", "address": b, "bytes": 24, "work": {"waits_for": [events[0]], "signal": events[1]}},
            {"kind": "address_table", "address": b, "work": {"addresses": [a, b, c]}},
            {"kind": "wait", "handle": events[1]},
            {"kind": "launch", "work": {"queue": lists[1], "addresses": [b, c]}},
            {"kind": "barrier", "work": {"queue": lists[1]}},
            {"kind": "fill", "address": c, "bytes": 103},
            {"kind": "replay", "handle": lists[1], "work": {"queue": queues[0], "signal": fences[0]}},
            {"kind": "wait", "handle": fences[0]},
            {"kind": "replay", "work": {"signal": null}},
            {"kind": "wait", "handle": queues[0], "detail": "queue"},
            {"kind": "fill", "address": a},
        ]);
        if matches!(setup.device, Device::Gpu(_)) {
            assert_has!(run.events(&["--kind", "poll"]), [{"handle": events[0]}, {"handle": events[1]}]);
        }
    }
}

/// Returns the bytes of the log, and by how many the program grew.
fn cost_of(setup: &Setup, work: &str, launches: u64) -> (u64, i64) {
    let program = setup.program("loop.cpp");
    let run =
        setup.record_with(|run| run.args(["--data-dir", "data"]).arg(program).args([work, &launches.to_string(), "1"]));
    assert_has!(run.process(), {"findings": []});
    let stored = output_of(run.sandbox.command("sh").args(["-c", "cat data/parts/*/segments/* | wc -c"]));
    (stored.trim().parse().unwrap(), json_lines(&run.stdout)[0]["grown_bytes"].as_i64().unwrap())
}

#[test]
fn a_loop_of_launches_takes_at_most_4_bytes_each_on_disk() {
    const LAUNCHES: u64 = 100_000;
    let is_distinct = |setup: &Setup| !setup.plain && setup.device == Device::Intel(IntelGpu::Max, 2);
    for setup in Setup::on_intel_driver().filter(is_distinct).chain(Setup::any_soft_gpu()) {
        let (stored, _) = cost_of(&setup, "launch", LAUNCHES);
        assert!(stored <= 4 * LAUNCHES, "{stored}");
    }
}

#[test]
fn launches_with_ever_new_pointers_do_not_grow_the_program() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    // The sender's buffers grow to the largest batch.
    let (_, grown) = cost_of(&setup, "launch-new-pointers", 1_000_000);
    assert!(grown < 6 << 20, "{grown}");
}
