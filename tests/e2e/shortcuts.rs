//! The calls that go past the Unified Runtime's tracing layer.

use crate::assert_has;
use crate::harness::Setup;

const RELEASES: [&str; 2] = ["2025.3", "2026.2"];

#[test]
fn direct_mode_takes_the_shortcuts_and_records_the_same() {
    for setup in Setup::on_cpu() {
        let run = setup.record("shortcut.cpp", &[]);
        let is_taken = !setup.plain && RELEASES.contains(&setup.runtime.release);
        assert_eq!(run.stdout, if is_taken { "shortcut\n" } else { "no shortcut\n" });
        assert_has!(run.process(), {"allocations": 1, "frees": 1, "transfers": {"fill_bytes": 4096}, "findings": []});
    }
}

#[test]
fn the_runtimes_own_trace_still_has_every_call() {
    for setup in Setup::on_cpu() {
        let run = setup.record_with(|run| run.env("SYCL_UR_TRACE", "2").arg(setup.program("shortcut.cpp")));
        for function in ["urUSMDeviceAlloc", "urEnqueueUSMFill", "urUSMFree"] {
            assert!(run.stdout.contains(function), "{function}");
        }
        assert_has!(run.process(), {"allocations": 1, "frees": 1});
    }
}
