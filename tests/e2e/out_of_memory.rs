//! A full device as drivers really show it, and what else fills a device beside the program's allocations.

use crate::assert_has;
use crate::harness::{Daemon, MIB, Puppet, Run, Sandbox, Setup, frame_at, line_of, single_spaced};
use serde_json::{Value, json};
use syclscope_tests::{Component, Device, IntelGpu, output_of};

const SYCL: &str = "full_device.cpp";
const NATIVE: &str = "native_calls.cpp";

type Variable = (&'static str, &'static str);
const SMALL: Variable = ("SOFT_GPU_MEMORY", "67108864");
const AT_USE: Variable = ("SOFT_GPU_BACKED_AT", "use");
const AT_RESIDENCY: Variable = ("SOFT_GPU_BACKED_AT", "residency");

/// Both runtimes and both adapters.
fn on_soft_gpu() -> impl Iterator<Item = Setup> {
    Setup::on_soft_gpu().filter(|setup| !setup.plain)
}

fn on_intel(gpu: IntelGpu, adapter: u8, release: &str) -> Option<Setup> {
    let is_it = |setup: &Setup| setup.device == Device::Intel(gpu, adapter) && setup.runtime.release == release;
    Setup::on_intel_driver().find(is_it)
}

fn through_sycl(setup: &Setup, scenario: &str, variables: &[Variable]) -> Run {
    setup.record_with(|run| run.envs([SMALL]).envs(variables.iter().copied()).arg(setup.program(SYCL)).arg(scenario))
}

fn natively(setup: &Setup, scenario: &str, variables: &[Variable]) -> Option<Run> {
    let program = setup.device.runnable(&setup.runtime.build_for_level_zero(&format!("tests/programs/{NATIVE}"), &[])?);
    Some(setup.record_with(|run| run.envs([SMALL]).envs(variables.iter().copied()).arg(program).arg(scenario)))
}

/// The summary, with its lines joined again.
fn said(run: &Run) -> String {
    single_spaced(&run.stderr)
}

#[test]
fn any_call_of_level_zero_that_runs_out_gets_the_post_mortem() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    for (name, call, mode, crossing, live) in [
        ("copy", "zeCommandListAppendMemoryCopy", AT_USE, "second", 80),
        ("launch", "zeCommandListAppendLaunchKernel", AT_USE, "second", 80),
        ("resident", "zeContextMakeMemoryResident", AT_RESIDENCY, "second", 80),
        ("map", "zeVirtualMemMap", AT_USE, "physical", 40),
    ] {
        // With two cards, the call's own object must say which is full.
        let Some(run) = natively(&setup, name, &[mode, ("SOFT_GPU_DEVICES", "2")]) else { return };
        assert_has!(run.process(), {"failed_allocations": 0, "findings": [
            {"kind": "failed_allocation", "count": 1, "device": 0, "call_site": frame_at(NATIVE, name), "failure": {
                "call": call, "error": "ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY", "live_bytes": live * MIB,
            }},
            {"kind": "over_capacity", "bytes": 16 * MIB, "call_site": frame_at(NATIVE, crossing)},
        ]});
        let holders = run.process()["findings"][0]["failure"]["holders"].as_array().unwrap();
        assert!(
            holders.iter().any(|it| it["call_site"]["line"] == line_of(NATIVE, "first") && it["bytes"] == 40 * MIB)
        );
        assert!(said(&run).contains("out of memory in 1 call on device 0"));
    }
}

#[test]
fn a_copy_or_a_residency_that_runs_out_under_sycl_gets_the_post_mortem() {
    for setup in on_soft_gpu() {
        assert_has!(through_sycl(&setup, "first-use", &[AT_USE]).process()["findings"], [
            {"kind": "failed_allocation", "count": 1, "device": 0, "call_site": frame_at(SYCL, "copy"), "failure": {
                "call": "zeCommandListAppendMemoryCopy", "live_bytes": 72 * MIB, "holders": [{"bytes": 36 * MIB}, {"bytes": 36 * MIB}],
            }},
            {"kind": "over_capacity", "call_site": frame_at(SYCL, "second")},
        ]);
        // The adapters make new memory resident, so it is the allocation that fails, and only once.
        assert_has!(through_sycl(&setup, "first-use", &[AT_RESIDENCY]).process()["findings"], [
            {"kind": "failed_allocation", "count": 1, "call_site": frame_at(SYCL, "second"), "failure": {
                "call": null, "idle_bytes": 0, "holders": [{"call_site": frame_at(SYCL, "first")}],
            }},
        ]);
    }
}

#[test]
fn a_lost_device_is_out_of_memory_only_if_it_was_nearly_full() {
    for setup in on_soft_gpu() {
        let run = through_sycl(&setup, "first-use", &[AT_USE, ("SOFT_GPU_LOST_WHEN_FULL", "1")]);
        assert_has!(run.process()["findings"], [
            {"kind": "failed_allocation", "call_site": frame_at(SYCL, "copy"), "failure": {
                "error": "ZE_RESULT_ERROR_DEVICE_LOST", "holders": [{}, {}],
            }},
            {"kind": "over_capacity"},
        ]);
        assert!(said(&run).contains("was nearly full"));
        assert_has!(through_sycl(&setup, "fatal-fill", &[("SOFT_GPU_FATAL_FILL", "666")]).process()["findings"], [
            {"kind": "device_lost", "count": 1, "device": 0, "call_site": frame_at(SYCL, "fatal"), "device_loss": {
                "call": "zeCommandListAppendMemoryFill", "live_bytes": 4 * MIB, "device_total_bytes": 64 * MIB,
            }},
        ]);
    }
}

#[test]
fn a_retry_that_succeeds_is_no_failure() {
    for setup in on_soft_gpu() {
        assert_has!(through_sycl(&setup, "physical-retry", &[]).process(), {"failed_allocations": 1, "findings": []});
        assert_has!(through_sycl(&setup, "retry", &[AT_RESIDENCY]).process(), {"failed_allocations": 1, "findings": []});
    }
    let Some(setup) = Setup::any_soft_gpu() else { return };
    for (name, mode) in [("map-retry", AT_USE), ("resident-retry", AT_RESIDENCY)] {
        let Some(run) = natively(&setup, name, &[mode]) else { return };
        assert_has!(run.process()["findings"], [{"kind": "over_capacity"}]);
        assert_has!(run.events(&["--kind", "call_failed"]), [{"bytes": 40 * MIB}]);
    }
}

#[test]
fn over_capacity_names_the_line_that_crossed_the_limit_and_the_holders() {
    let intel = [on_intel(IntelGpu::Max, 1, "2025.3"), on_intel(IntelGpu::Battlemage, 2, "2026.2")];
    for setup in Setup::any_soft_gpu().into_iter().chain(intel.into_iter().flatten()) {
        let run = through_sycl(&setup, "over", &[AT_USE]);
        assert_has!(run.process()["findings"], [{"kind": "over_capacity", "device": 0, "call_site": frame_at(SYCL, "cache"), "excess": {
            "spilled_bytes": 0, "holders": [{"count": 3, "call_site": frame_at(SYCL, "weights")}, {"call_site": frame_at(SYCL, "cache")}],
        }}]);
        // All was live at once, and the pools rounded up a little.
        let [peak, total] =
            ["peak_bytes", "device_total_bytes"].map(|it| run.process()["devices"][0][it].as_u64().unwrap());
        assert!((0..16 * MIB).contains(&(run.process()["findings"][0]["bytes"].as_u64().unwrap() + total - peak)));
        assert!(said(&run).contains("too much on device 0") && said(&run).contains("HELD THEN"));
        for near_miss in ["fits", "shared-over"] {
            assert_has!(through_sycl(&setup, near_miss, &[AT_USE]).process(), {"allocations": 5, "findings": []});
        }
    }
    let Some(setup) = Setup::any_soft_gpu() else { return };
    assert_has!(through_sycl(&setup, "over", &[AT_USE, ("SOFT_GPU_INTEGRATED", "1")]).process(), {"findings": []});
    for setup in on_soft_gpu() {
        assert_has!(through_sycl(&setup, "buffer-over", &[AT_USE]).process()["findings"], [
            {"kind": "over_capacity", "call_site": frame_at(SYCL, "buffer"), "excess": {"live_bytes": 68 * MIB}},
        ]);
    }
}

/// What `show` gives of `native_calls hold`, as JSON and as text, once the kernel driver has charged it so many MiB.
fn when_charged(on_device: u64, in_system: u64, variables: &[Variable]) -> Option<(Value, String)> {
    let (setup, sandbox) = (Setup::any_soft_gpu()?, Sandbox::new());
    let program = setup.runtime.build_for_level_zero(&format!("tests/programs/{NATIVE}"), &[])?;
    let daemon = Daemon::start_with(&sandbox, |collector| _ = collector.env("SYCLSCOPE_PROC", sandbox.path("proc")));
    let puppet = Puppet::start(setup.under_env(&sandbox, "").envs(variables.iter().copied()).arg(program).arg("hold"));
    daemon.wait_for(puppet.pid(), json!({"allocations": 2}));
    sandbox.charge(puppet.pid(), &format!("drm-total-gtt:\t{in_system} MiB\ndrm-total-vram0:\t{on_device} MiB\n"));
    let process = daemon.wait_for(puppet.pid(), json!({"devices": [{"driver_device_bytes": on_device * MIB}]}));
    let text = output_of(&mut daemon.cli(&["show"]));
    println!("{text}");
    Some((process, text))
}

#[test]
fn memory_has_spilled_only_if_it_is_in_the_system_and_the_device_has_no_room() {
    let snug = [("SOFT_GPU_MEMORY", "671088640")];
    let Some((process, text)) = when_charged(400, 300, &snug) else { return };
    assert_has!(process["findings"], [{"kind": "over_capacity", "bytes": 200 * MIB, "call_site": frame_at(NATIVE, "hold"), "excess": {
        "spilled_first": true, "holders": [{"bytes": 600 * MIB}],
    }}]);
    assert!(text.contains("200 MiB spilled to the system on device 0"));
    // Memory that is not backed yet, beside the program's own host memory; and a large card that has gone to sleep.
    for (on_device, in_system, variables) in [(400, 110, &snug[..]), (0, 700, &[])] {
        assert_has!(when_charged(on_device, in_system, variables).unwrap().0, {"findings": []});
    }
}

#[test]
fn a_kernel_is_named_where_its_scratch_space_explains_unexplained_bytes() {
    // The software GPU has 256 hardware threads.
    let Some((process, text)) = when_charged(700, 100, &[("SOFT_GPU_SPILL", "262144")]) else { return };
    assert_has!(process["devices"], [{
        "module_bytes": 120, "scratch_kernels": [{"name": "nop", "spill_bytes": 256 << 10, "bytes": 64 * MIB}],
    }]);
    assert!(
        text.contains(
            "The 100 MiB unexplained on device 0 may include up to 64 MiB of scratch space for the kernel nop"
        )
    );
    assert!(!when_charged(700, 100, &[("SOFT_GPU_SPILL", "64")]).unwrap().1.contains("may include"));

    let Some(setup) = on_intel(IntelGpu::Battlemage, 2, "2025.3") else { return };
    let run = setup.record_path(&setup.runtime.build_with_kernels("tests/programs/scratch_kernel.cpp"), &[]);
    let kernels = &run.process()["devices"][0]["scratch_kernels"];
    assert_has!(kernels, [{"name": "Greedy"}]);
    // Each of a thread's 16 or more work-items has an array of 4 KiB.
    let [private, all] = ["private_bytes", "bytes"].map(|field| kernels[0][field].as_u64().unwrap());
    assert!(private >= 16 * 4096 && all >= 128 * private, "{kernels}");
    assert!(run.events(&["--kind", "module_size"])[0]["bytes"].as_u64().unwrap() > 1000);
}

#[test]
fn memory_that_is_resident_on_another_card_is_shown_as_mirrored() {
    // The adapters mirror only for cards that have peer access.
    let cards =
        [("SOFT_GPU_DEVICES", "2"), ("CreateMultipleRootDevices", "2"), ("ForceZeDeviceCanAccessPerReturnValue", "1")];
    let tiles = [("SOFT_GPU_TILES", "2")];
    let peak = |run: &Run| run.process()["devices"][0]["peak_mirrored_bytes"].as_u64().unwrap() / MIB;
    let remedy = |run: &Run| said(run).contains("Give each card a context of its own");
    if let Some(setup) = Setup::any_soft_gpu() {
        let Some(run) = natively(&setup, "peer", &cards) else { return };
        assert_has!(run.process(), {"devices": [{"mirrored_bytes": 0, "peak_mirrored_bytes": 24 * MIB}], "findings": []});
        assert!(remedy(&run));
        let run = natively(&setup, "peer", &tiles).unwrap();
        assert_eq!((peak(&run), remedy(&run)), (0, false));
    }
    for setup in on_soft_gpu().chain(on_intel(IntelGpu::Max, 1, "2025.3")) {
        let [shared, apart] = ["one-context", "own-context"].map(|name| through_sycl(&setup, name, &cards));
        assert_eq!([(peak(&shared), remedy(&shared)), (peak(&apart), remedy(&apart))], [(32, true), (0, false)]);
    }
}

#[test]
fn a_free_inside_an_allocation_leaks_it_only_if_the_driver_refuses() {
    let invalid = json!({"kind": "invalid_free", "count": 1, "call_site": frame_at(NATIVE, "interior"), "misuse": {"start": 512}});
    for setup in
        [on_intel(IntelGpu::Max, 1, "2026.2"), on_intel(IntelGpu::Battlemage, 1, "2026.2")].into_iter().flatten()
    {
        let Some(run) = natively(&setup, "interior", &[]) else { return };
        assert_eq!(run.stdout, "");
        assert_has!(run.process(), {"live_bytes": 0, "reserved_bytes": 0, "findings": [invalid]});
    }
    let Some(run) = Setup::any_soft_gpu().and_then(|setup| natively(&setup, "interior", &[])) else { return };
    assert_eq!(run.stdout, "refused\n");
    assert_has!(run.process(), {"reserved_bytes": 8 * MIB, "findings": [invalid, {"kind": "leak", "bytes": 8 * MIB}]});
}

#[test]
fn intels_answer_that_nothing_is_being_captured_is_no_failed_call() {
    let Some(setup) = on_intel(IntelGpu::Battlemage, 2, "2026.2") else { return };
    let asked = |flags: &[&str]| {
        let run = setup.record_with(|run| run.args(flags).arg(setup.program("buffers.cpp")));
        run.events(&["--function", "zeCommandListIsGraphCaptureEnabled*"]).as_array().unwrap().len()
    };
    assert!(asked(&["--calls"]) > 0 && asked(&[]) == 0);
}

#[test]
fn the_layer_is_taken_when_the_loader_is_told_where_its_layers_are() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let libraries = Component::LEVEL_ZERO.prefix().join("lib");
    for has_own_layer in [false, true] {
        let run = setup.record_with(|run| {
            let own = has_own_layer.then_some(("UR_L0_LEAKS_DEBUG", "1"));
            run.env("ZEL_LIBRARY_PATH", &libraries).envs(own).arg(setup.program(SYCL)).arg("fits")
        });
        assert_has!(run.process(), {"level_zero_hook": "layer", "reserved_bytes": 0, "findings": []});
        assert_eq!(run.stderr.contains("zeContextCreate"), has_own_layer);
    }
}

#[test]
fn the_tracing_api_sees_a_call_that_runs_out_too() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let run = setup.record_with(|run| {
        run.envs([SMALL, AT_USE]).args(["env", "-u", "LD_PRELOAD"]).arg(setup.program(SYCL)).arg("first-use")
    });
    assert_has!(run.process(), {"level_zero_hook": "tracer", "findings": [
        {"device": 0, "call_site": frame_at(SYCL, "copy"), "failure": {"call": "zeCommandListAppendMemoryCopy"}},
        {"kind": "over_capacity"},
    ]});
}
