//! `syclscope doctor --self-test` passes where the layers are right, and fails where one is wrong.

use crate::assert_has;
use crate::harness::{Sandbox, Setup, json_lines};
use serde_json::Value;
use std::process::Command;
use syclscope_tests::{Device, IntelGpu, product};

struct Tested {
    status: i32,
    report: Value,
}

impl Tested {
    fn of(command: &mut Command) -> Self {
        let output = command.arg("--json").output().unwrap();
        let report = json_lines(&String::from_utf8(output.stdout).unwrap())[0].take();
        println!("{report:#}\n{}", String::from_utf8_lossy(&output.stderr));
        Self { status: output.status.code().unwrap(), report }
    }

    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.report["checks"].as_array().unwrap().iter()
    }

    fn subjects(&self, status: &str) -> Vec<&str> {
        self.checks()
            .filter(|check| check["status"] == status)
            .map(|check| check["subject"].as_str().unwrap())
            .collect()
    }

    fn details(&self, subject: &str) -> Vec<&str> {
        self.checks()
            .filter(|check| check["subject"] == subject)
            .map(|check| check["detail"].as_str().unwrap())
            .collect()
    }

    #[track_caller]
    fn assert_ends(&self, result: &str, faults: &[&str], warnings: &[&str]) {
        assert_has!(self.report, {"result": result, "faults": faults.len()});
        assert_eq!(self.status, i32::from(result != "passed"));
        assert_eq!([self.subjects("fault"), self.subjects("warning")], [faults, warnings]);
    }
}

/// On the software GPU, with stand-ins for all that a kernel would tell.
fn self_test(setup: &Setup, sandbox: &Sandbox) -> Command {
    let mut command = sandbox.syclscope(&["doctor", "--self-test"]);
    setup.apply(&mut command).env("SOFT_GPU_SHARED_STATE", sandbox.path("gpu"));
    command.env("SOFT_GPU_PROC", sandbox.path("proc")).env("SYCLSCOPE_PROC", sandbox.path("proc"));
    command
}

fn on_soft_gpu(variables: &[(&str, &str)]) -> Option<Tested> {
    Some(Tested::of(self_test(&Setup::any_soft_gpu()?, &Sandbox::new()).envs(variables.iter().copied())))
}

#[test]
fn every_layer_of_every_card_and_tile_agrees() {
    let Some(tested) = on_soft_gpu(&[("SOFT_GPU_DEVICES", "2"), ("SOFT_GPU_TILES", "2")]) else { return };
    tested.assert_ends("passed", &[], &[]);
    assert!(tested.details("GPU")[3].starts_with("3: Soft GPU 1, 0000:04:00.0, tile 1, 8 GiB"));
    assert_eq!(tested.details("live")[..2], ["135 MiB, as allocated", "137 MiB, as allocated"]);
    assert_eq!(
        tested.details("driver"),
        [
            "went from 8 MiB to 272 MiB with 258 MiB more of device memory",
            "went from 8 MiB to 280 MiB with 266 MiB more of device memory",
        ]
    );
    assert_eq!(tested.details("device used")[1], "went from 4 MiB to 137 MiB with 130 MiB more of device memory");
    assert_eq!(tested.details("freed"), ["all 13 allocations, and nothing is left"]);
}

#[test]
fn the_text_ends_in_the_verdict_and_nothing_is_left_behind() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    for (percent, verdict) in [("100", "PASSED: every layer agrees"), ("50", "FAILED: 1 wrong figure.")] {
        let sandbox = Sandbox::new();
        std::fs::create_dir(sandbox.path("tmp")).unwrap();
        let mut command = self_test(&setup, &sandbox);
        let output = command.env("TMPDIR", sandbox.path("tmp")).env("SOFT_GPU_USED_PERCENT", percent).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.lines().last().unwrap().starts_with(verdict) && text.contains("libze_loader.so.1."), "{text}");
        assert_eq!(output.status.success(), percent == "100");
        assert!(["tmp", "syclscope"].iter().all(|left| sandbox.path(left).read_dir().unwrap().next().is_none()));
    }
}

#[test]
fn it_passes_on_intels_driver_and_says_what_only_hardware_can_tell() {
    // Neither the runtime, its adapter nor the mode takes part.
    let is_distinct =
        |setup: &Setup| setup.runtime.release == "2026.2" && !setup.plain && setup.device.adapter() == Some(1);
    for setup in Setup::on_intel_driver().filter(is_distinct) {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(setup.device.runnable(&product("syclscope")));
        setup.apply(&mut command).args(["doctor", "--self-test"]).env("SYCLSCOPE_LIBRARY", product("libsyclscope.so"));
        let tiles = if matches!(setup.device, Device::Intel(IntelGpu::Max, _)) { 2 } else { 1 };
        let tested = Tested::of(command.envs((tiles == 2).then_some(("CreateMultipleSubDevices", "2"))));
        tested.assert_ends("passed", &[], &["driver", "device used"].repeat(tiles));
        assert_eq!(tested.details("reserved"), ["135 MiB, as allocated", "137 MiB, as allocated"][..tiles]);
        assert!(tested.details("driver")[0].contains("no PCI address"));
    }
}

#[test]
fn a_wrong_figure_of_the_kernel_fails_it() {
    for (variable, percent, subject) in
        [("SOFT_GPU_USED_PERCENT", "200", "device used"), ("SOFT_GPU_CHARGED_PERCENT", "50", "driver")]
    {
        let Some(tested) = on_soft_gpu(&[(variable, percent)]) else { return };
        tested.assert_ends("failed", &[subject], &[]);
    }
}

#[test]
fn a_library_that_records_nothing_fails_it() {
    let other_library = product("libsoft_gpu.so");
    let Some(tested) = on_soft_gpu(&[("SYCLSCOPE_LIBRARY", other_library.to_str().unwrap())]) else { return };
    tested.assert_ends("failed", &["live"], &[]);
}

#[test]
fn a_layer_that_cannot_be_read_is_named_with_the_reason_and_fails_nothing() {
    let Some(tested) = on_soft_gpu(&[("SOFT_GPU_USED_PERCENT", "0"), ("SYCLSCOPE_PROC", "/proc")]) else { return };
    tested.assert_ends("passed", &[], &["driver", "device used"]);
    assert!(tested.details("driver")[0].contains("fdinfo") && tested.details("device used")[0].contains("CAP_PERFMON"));
}

#[test]
fn with_no_gpu_or_no_room_it_does_not_pass() {
    let full = (64 << 20).to_string();
    for (variable, words) in
        [(("SOFT_GPU_DEVICES", "0"), "no GPU"), (("SOFT_GPU_MEMORY", &full), "OUT_OF_DEVICE_MEMORY")]
    {
        let Some(tested) = on_soft_gpu(&[variable]) else { return };
        tested.assert_ends("not_run", &["self-test"], &[]);
        assert!(tested.details("self-test")[0].contains(words));
    }
}
