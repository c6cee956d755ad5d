//! `export --format pytorch`, read back with PyTorch's own code.

use crate::assert_has;
use crate::harness::{MIB, Run, Setup, json_of, line_of};
use crate::pytorch;
use serde_json::Value;
use syclscope_tests::components::applications::PYTORCH;
use syclscope_tests::repository;

/// What `snapshot.py` found, with what `export` said as `remarks`.
fn read_back(run: &Run) -> Option<Value> {
    let exported = run.sandbox.syclscope(&["export", "--format", "pytorch", "--output", "s.pickle"]).output().unwrap();
    assert!(exported.status.success(), "{exported:?}");
    let mut python = run.sandbox.command(PYTORCH.available()?.join("bin/python"));
    let mut found = json_of(python.arg(repository().join("tests/e2e/export/snapshot.py")).arg("s.pickle"));
    found["remarks"] = String::from_utf8(exported.stderr).unwrap().into();
    Some(found)
}

#[track_caller]
fn assert_contains(text: &Value, phrase: &str) {
    assert!(text.as_str().unwrap().contains(phrase), "{phrase} is not in {text}");
}

#[test]
fn plain_allocations_are_segments_of_their_own_with_their_names_and_stacks() {
    // Its addresses have their highest bits set.
    let Some(setup) = Setup::on_intel_driver().next().or_else(Setup::any) else { return };
    let Some(found) = read_back(&setup.record("named.cpp", &["solver"])) else { return };
    let actions = serde_json::json!({"segment_alloc": 4, "alloc": 4, "free_completed": 3, "segment_free": 3});
    assert_has!(found["devices"][0], {"peak": 14 * MIB, "live": 8 * MIB, "reserved": 8 * MIB, "actions": actions});
    assert_contains(&found["segsum"], "total_allocated: 8.0MiB");
    assert_contains(&found["trace"], "c = cudaMalloc(");
    assert_contains(&found["flame"], "active_allocated;:0:in scope \"setup\";");
    assert_contains(
        &found["flame"],
        &format!("named.cpp:{}:field;:0:named \"pressure\" 8388608", line_of("named.cpp", "field")),
    );
}

#[test]
fn a_pools_blocks_lie_in_its_segment() {
    let Some(setup) = Setup::any() else { return };
    let Some(found) = read_back(&setup.record("own_pool.cpp", &["3"])) else { return };
    assert_has!(found, {"remarks": "", "devices": [{"peak": 1768, "live": 768, "reserved": 8 * MIB}]});
    assert_contains(&found["trace"], "c = a[1000:256.0B]");
}

#[test]
fn buffers_and_host_memory_are_there_too() {
    let Some(setup) = Setup::any() else { return };
    for program in ["buffers.cpp", "usm.cpp"] {
        let run = setup.record(program, &[]);
        let Some(found) = read_back(&run) else { return };
        let figures = |all: &Value, key| Vec::from_iter(all.as_array().unwrap().iter().map(|it| it[key].clone()));
        assert_eq!(figures(&found["devices"], "peak"), figures(&run.process()["peaks"], "bytes"));
        assert_eq!(found["remarks"].as_str().unwrap().contains("'s host memory"), program == "usm.cpp");
    }
}

#[test]
fn pytorchs_tensors_and_segments_come_back_with_its_own_totals_and_its_error() {
    for (options, action) in [("", "segment_alloc"), ("is_expandable", "segment_map")] {
        let Some(run) = pytorch::record("pytorch/named.py", &[], options) else { return };
        let (found, told) = (read_back(&run).unwrap(), pytorch::told(&run));
        let device = &found["devices"][0];
        assert_has!(device, {"peak": told["peak"], "live": told["allocated"], "reserved": told["reserved"], "actions": {"oom": 1}});
        assert!(device["actions"][action].as_u64() > Some(1));
        assert_contains(&found["trace"], "raise OutOfMemoryError # 64.0MiB requested");
    }
}
