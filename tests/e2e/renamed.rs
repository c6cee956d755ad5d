//! The runtime's libraries are known by what they are, also after a tool such as auditwheel has renamed them.

use crate::assert_has;
use crate::harness::{Sandbox, Setup, json_of, line_of};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use syclscope_journal::Journal;
use syclscope_proto::event::{Event, library};
use syclscope_tests::{Component, Device, output_of};

/// As long as `libsycl.so`, so that it can take that name's place inside a file.
const SYCL: &str = "lib1a2b.so";

/// Copies a file into the sandbox, and makes it call the runtime by its new name.
fn copy_renaming(sandbox: &Sandbox, file: &Path, name: &str) -> PathBuf {
    fs::copy(file, sandbox.path(name)).unwrap();
    output_of(sandbox.command("sed").env("LC_ALL", "C").args(["-i", &format!(r"s/libsycl\.so/{SYCL}/g"), name]));
    sandbox.path(name)
}

/// The words of a command that runs `endings leak` on the software GPU, with no library under its own name.
fn renamed_program(setup: &Setup, sandbox: &Sandbox) -> Vec<String> {
    let (runtime, level_zero) = (&setup.runtime, Component::LEVEL_ZERO.prefix().join("lib"));
    let major = if runtime.release.starts_with("2025") { 8 } else { 9 };
    copy_renaming(sandbox, &runtime.library("libsycl.so"), &format!("{SYCL}.{major}"));
    let copy = |file: PathBuf, name| copy_renaming(sandbox, &file, name).display().to_string();
    let suffix = if setup.device == Device::Gpu(2) { "_v2" } else { "" };
    let adapter = copy(runtime.library(&format!("libur_adapter_level_zero{suffix}.so.0")), "libadapter.so");
    // Once loaded, these answer to their sonames.
    let preloaded =
        [copy(level_zero.join("libze_loader.so.1"), "libgpu.so"), copy(runtime.library("libumf.so.1"), "libpools.so")];
    let path = std::env::join_paths([sandbox.path(""), level_zero, runtime.library("")]).unwrap();
    let script = format!(
        r#"LD_PRELOAD="$LD_PRELOAD:{}" LD_LIBRARY_PATH={} UR_ADAPTERS_FORCE_LOAD={adapter} exec "$0" leak"#,
        preloaded.join(":"),
        path.display()
    );
    vec!["sh".into(), "-c".into(), script, copy(setup.program("endings.cpp"), "endings")]
}

#[test]
fn a_leak_is_found_and_the_slabs_are_not_the_programs() {
    for setup in Setup::on_soft_gpu() {
        let sandbox = Sandbox::new();
        let run = setup.record_with(|run| run.args(renamed_program(&setup, &sandbox)));
        assert_has!(run.process(), {
            "mode": if setup.plain { "plain" } else { "direct" },
            "level_zero_hook": "layer",
            "allocations": 1,
            "doubts": [],
            "findings": [{"kind": "leak", "bytes": 1000}],
        });
        assert!(run.process()["runtime"].as_str().unwrap().starts_with(&setup.runtime.release[..6]));
        let stack = run.process()["findings"][0]["stack"].as_array().unwrap();
        assert!(stack.iter().any(|frame| frame["line"] == line_of("endings.cpp", "held")));
    }
}

#[test]
fn each_module_is_defined_as_what_it_is() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    // The loader only jumps, but its tracing layer has frames.
    output_of(setup.under_env(&sandbox, "export ZE_ENABLE_TRACING_LAYER=1;").args(renamed_program(&setup, &sandbox)));
    let file = fs::read_dir(sandbox.path("syclscope/collector.sock.spool")).unwrap().next().unwrap().unwrap();
    let journal = Journal::copy_of(&fs::File::open(file.path()).unwrap()).unwrap();
    let mut modules = BTreeMap::new();
    journal.next_batch(&mut journal.acknowledged(), true, |record| {
        if let Event::Module(module) = record.event() {
            let name = record.bytes.rsplit(|&byte| byte == b'/').next().unwrap();
            modules.insert(String::from_utf8_lossy(name).split('.').next().unwrap().to_owned(), module.library);
        }
    });
    let seen =
        ["lib1a2b", "libadapter", "libze_tracing_layer", "endings", "libc"].map(|name| modules.get(name).copied());
    assert_eq!(seen, [library::RUNTIME, library::RUNTIME, library::LEVEL_ZERO, 0, 0].map(Some), "{modules:?}");
}

#[test]
fn doctor_finds_the_runtime_of_a_program_and_of_a_wheel() {
    let Some(setup) = Setup::any_soft_gpu() else { return };
    let sandbox = Sandbox::new();
    let program = renamed_program(&setup, &sandbox).pop().unwrap();
    let bundled = sandbox.path("venv/lib/python3.13/site-packages/app.libs");
    fs::create_dir_all(&bundled).and_then(|()| fs::create_dir(sandbox.path("venv/bin"))).unwrap();
    fs::copy(setup.runtime.library("libsycl.so"), bundled.join("libsycl-1a2b3c.so.9")).unwrap();
    fs::copy("/bin/true", sandbox.path("venv/bin/python")).unwrap();
    for (command, name) in [(program.as_str(), SYCL), ("venv/bin/python", "libsycl-1a2b3c")] {
        let mut doctor = sandbox.syclscope(&["doctor", "--json", command]);
        doctor.env("LD_LIBRARY_PATH", std::env::join_paths([sandbox.path(""), setup.runtime.library("")]).unwrap());
        let report = json_of(doctor.env("ONEAPI_DEVICE_SELECTOR", "opencl:cpu"));
        let check = report["checks"].as_array().unwrap().iter().find(|check| check["subject"] == "runtime").unwrap();
        let detail = check["detail"].as_str().unwrap();
        assert!(check["status"] == "ok" && detail.starts_with("DPC++ 202") && detail.contains(name), "{report:#}");
    }
}
