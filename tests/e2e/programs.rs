//! Exact counts and bytes, on both runtimes and in both modes.

use crate::assert_has;
use crate::harness::{ABSENT, Setup, line_of, source_of};
use serde_json::{Value, json};
use syclscope_tests::{Component, Device};

fn at(program: &str, function: &str, name: &str) -> Value {
    json!({"function": function, "file": source_of(program), "line": line_of(program, name)})
}

#[test]
fn usm() {
    for setup in Setup::all_and_intel_driver() {
        let run = setup.record("usm.cpp", &[]);
        assert_has!(run.process(), {
            "end": "exited", "executable": "usm", "mode": if setup.plain { "plain" } else { "direct" },
            "allocations": 7, "frees": 3, "failed_allocations": 1,
            "peak_bytes": 200 + 30 + 3 * 4096, "live_bytes": 3 * 4096 + 77,
            "memory": [
                {"device": 0, "kind": "device", "allocations": 4, "peak_bytes": 3 * 4096},
                {"device": 0, "kind": "shared", "allocations": 2, "peak_bytes": 200, "live_bytes": 77},
                {"device": null, "kind": "host", "allocations": 1, "peak_bytes": 30, "live_bytes": 0},
            ],
            "findings": [
                {"kind": "failed_allocation", "bytes": 1u64 << 50},
                {"kind": "leak", "count": 3, "bytes": 3 * 4096, "call_site": at("usm.cpp", "load", "load")},
                {"kind": "leak", "count": 1, "bytes": 77, "call_site": at("usm.cpp", "main", "shared")},
            ],
        });
        assert!(run.process()["runtime"].as_str().unwrap().starts_with(setup.runtime.release));
        assert_ne!(run.process()["devices"][0]["name"], "");
        assert_has!(run.events(&["--kind", "alloc"])[0], {"bytes": 1000, "alignment": 128, "memory_kind": "device", "device": 0});
        let failures = run.events(&["--kind", "alloc_failed"]);
        assert_has!(failures, [{"bytes": 1u64 << 50, "stack": [at("usm.cpp", "main", "too-large")]}]);
        assert!(failures[0]["result"].as_u64().unwrap() > 0);
    }
}

#[test]
fn a_refused_free_frees_nothing() {
    for setup in Setup::on_cpu() {
        assert_has!(setup.record("refused_frees.cpp", &[]).process(), {
            "allocations": 1, "frees": 0, "failed_frees": 2,
            "findings": [{"kind": "invalid_free", "count": 2}, {"kind": "leak", "bytes": 500, "call_site": at("refused_frees.cpp", "main", "kept")}],
        });
    }
}

#[test]
fn buffers() {
    for setup in Setup::all_and_intel_driver() {
        let run = setup.record("buffers.cpp", &[]);
        assert_has!(run.process(), {
            "allocations": 2, "frees": 1, "peak_bytes": 4096, "live_bytes": 1200,
            "buffers": {"created": 8, "views": 2, "destroyed": 7},
            "images": {"created": 1, "destroyed": 1},
            "memory": [{"device": 0, "kind": "buffer"}],
            "findings": [{"kind": "leak", "count": 1, "bytes": 1200, "call_site": at("buffers.cpp", "main", "leaked")}],
        });
        let mut story = run.events(&["--buffer", "1"]);
        // On a GPU the host accessor gets host memory of its own, which is associated and released too.
        let known = [4, 5].map(|event| story[event]["handle"].clone());
        story.as_array_mut().unwrap().retain(|event| event["handle"].is_null() || known.contains(&event["handle"]));
        assert_has!(story, [
            {"kind": "buffer_create", "stack": [at("buffers.cpp", "main", "whole")],
             "buffer": {"id": 1, "element_type": "int", "element_size": 4, "range": [1024], "host_pointer": "0x0"}},
            {"kind": "view_create", "buffer": {"id": 2, "parent_id": 1, "range": [256]}, "stack": [at("buffers.cpp", "main", "part")]},
            {"kind": "view_create", "buffer": {"id": 3, "parent_id": 1, "element_type": "char", "range": [4096]}},
            {"kind": "accessor", "detail": "write on device"},
            {"kind": "associate", "bytes": 4096},
            {"kind": "associate", "bytes": ABSENT},
            {"kind": "accessor", "detail": "read_write on host"},
            {"kind": "release", "handle": story[4]["handle"]},
            {"kind": "storage_release", "bytes": 4096},
            {"kind": "release", "handle": story[5]["handle"]},
            {"kind": "destroy"},
        ]);
        assert!(story[4]["address"].is_string(), "the native pointer is missing");

        let created = run.events(&["--kind", "buffer_create,image_create"]);
        assert_has!(created[1], {"buffer": {"element_type": "double", "range": [2, 3]}});
        assert_ne!(created[1]["buffer"]["host_pointer"], "0x0");
        assert_has!(created[7], {"buffer": {"id": 10, "image": true, "range": [8, 4]}, "stack": [at("buffers.cpp", "main", "image")]});
    }
}

#[test]
fn addresses_reused_across_threads() {
    for setup in Setup::all_and_intel_driver() {
        assert_has!(setup.record("threads.cpp", &[]).process(), {
            "allocations": 40_001, "frees": 40_000, "failed_frees": 0, "live_bytes": 64,
            "buffers": {"created": 40_000, "views": 0, "destroyed": 40_000},
            "findings": [{"kind": "leak", "count": 1, "call_site": {"line": line_of("threads.cpp", "last")}}, {"kind": "churn"}],
        });
    }
}

#[test]
fn a_long_loop_goes_round_the_journal_and_drops_nothing() {
    let Some(setup) = Setup::any() else { return };
    assert_has!(setup.record("loop.cpp", &["mixed", "1000000", "1"]).process(), {"allocations": 1_001_000, "frees": 1_001_000});
}

#[test]
fn kernels() {
    for setup in Setup::all_and_intel_driver().filter(|setup| setup.runtime.release == "2025.3") {
        let run = setup.record_path(&setup.runtime.build_with_kernels("tests/programs/kernels.cpp"), &[]);
        let runs_kernels =
            setup.device == Device::Cpu || matches!(setup.device, Device::Gpu(_)) && Device::is_real_gpu();
        assert_eq!(run.stdout == "130050\n", runs_kernels);
        assert_has!(run.process(), {
            "allocations": 3, "frees": 2, "peak_bytes": 2048, "live_bytes": 400,
            "buffers": {"created": 1, "destroyed": 1},
            "findings": [{"kind": "leak", "bytes": 400, "stack": [{"function": "main", "line": line_of("kernels.cpp", "scratch")}]}],
        });
    }
}

#[test]
fn images() {
    for setup in
        Setup::all_and_intel_driver().filter(|setup| setup.runtime.release == "2025.3" && setup.device.has_images())
    {
        assert_has!(setup.record_path(&setup.runtime.build_with_kernels("tests/programs/images.cpp"), &[]).process(), {
            "allocations": 2, "frees": 1, "peak_bytes": 1600 + 512,
            "memory": [{"kind": "image"}],
            "findings": [{"kind": "leak", "bytes": 1600, "call_site": {"function": "use"}}],
        });
    }
}

#[test]
fn dpnp() {
    let Some(prefix) = Component::DPNP.available() else { return };
    let script = source_of("arrays.py");
    for setup in Setup::all_and_intel_driver().filter(|setup| setup.runtime.release == "2026.2") {
        let run = setup.record_path(&prefix.join("bin/python"), &[script.to_str().unwrap(), "10", "3"]);
        assert!(run.stdout == "10000.0\n" || setup.device != Device::Cpu);
        assert_has!(run.process(), {
            "end": "exited",
            "memory": [
                {"kind": "device", "allocations": 10, "frees": 7, "live_bytes": 12_000},
                // One for each copy to NumPy, and two single bytes that dpctl keeps.
                {"kind": "host", "allocations": 12, "live_bytes": 2},
            ],
        });
    }
}
