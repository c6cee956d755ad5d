//! Work that is given the wrong memory or loses it too early, what was in flight at the end, and last uses.

use crate::assert_has;
use crate::harness::{MIB, Puppet, Run, Sandbox, Setup, frame_at, json_lines};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use syclscope_tests::{Device, level_zero_headers, output_of};

const ORDERING: &str = "in_flight.cpp";
const POINTERS: &str = "kernel_pointers.cpp";

/// A real GPU faults on these mistakes.
fn setups() -> impl Iterator<Item = Setup> {
    Setup::on_cpu().chain(Setup::on_soft_gpu()).chain(Setup::on_intel_driver())
}

/// Without a compiler for kernels, the work of `in_flight.cpp` is fills.
fn build(setup: &Setup, name: &str) -> Option<PathBuf> {
    let (source, headers) = (format!("tests/programs/{name}"), level_zero_headers()?);
    let flags = ["-Iinclude", "-I", headers.to_str().unwrap()];
    match setup.has_compiler() {
        true => Some(setup.runtime.build_with_kernels_and(&source, &flags)),
        false => (name == ORDERING).then(|| setup.runtime.build(&source, &flags)),
    }
}

fn with_kernels(setups: impl Iterator<Item = Setup>) -> impl Iterator<Item = (Setup, PathBuf)> {
    setups.filter_map(|setup| build(&setup, POINTERS).map(|program| (setup, program)))
}

fn one_gpu() -> Option<(Setup, PathBuf)> {
    with_kernels(Setup::on_soft_gpu().filter(|setup| !setup.plain)).last()
}

/// Runs the scenarios whose names begin with `prefix` in one process. Returns those that the device has, too.
fn run_all(setup: &Setup, program: &Path, prefix: &str) -> (Run, Vec<String>) {
    let listed = output_of(std::process::Command::new(program).arg("list"));
    let names = Vec::from_iter(listed.lines().filter(|name| name.starts_with(prefix)));
    let run = setup.record_path(program, &names);
    let (skipped, ran): (Vec<_>, _) = names.iter().partition(|name| run.stdout.contains(&format!("skipped {name}\n")));
    for name in skipped {
        assert!(may_lack(setup, name), "{name} did not run");
    }
    (run, ran.into_iter().map(|name| name.to_string()).collect())
}

fn may_lack(setup: &Setup, scenario: &str) -> bool {
    let needs = |features: &[&str]| features.iter().any(|feature| scenario.contains(feature));
    match setup.device {
        Device::Cpu => needs(&["level-zero", "native", "-free", "unmap", "virtual", "imported", "device"]),
        // Only the second adapter has immediate command lists throughout, and waits on a device.
        Device::Gpu(_) => needs(&["refused", "level-zero-queue", "device"]),
        Device::Intel(..) => needs(&["polled", "unmap", "virtual", "level-zero-queue", "device"]),
    }
}

fn findings(run: &Run) -> &[Value] {
    run.report["processes"][0]["findings"].as_array().unwrap()
}

#[test]
fn each_free_that_comes_too_early_is_found() {
    for setup in setups() {
        let Some(program) = build(&setup, ORDERING) else { return };
        let (run, ran) = run_all(&setup, &program, "early-");
        let early = Vec::from_iter(findings(&run).iter().filter(|it| it["kind"] == "freed_in_flight"));
        // Each scenario has one free that can be blamed.
        assert_eq!(early.iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), ran.len() as u64, "{ran:?}");
        assert_has!(run.process(), {"findings": early, "in_flight": null});

        let (call, kernel) = if setup.has_compiler() { ("kernel", "Clear") } else { ("fill", "") };
        let first = early.iter().min_by_key(|it| it["since_micros"].as_u64()).unwrap();
        assert_has!(first, {"call_site": frame_at(ORDERING, "free"), "misuse": {"call": call, "kernel": kernel}});
        assert_has!(first["launched_at"][0], frame_at(ORDERING, call));
        assert_has!(first["allocated_at"][0], frame_at(ORDERING, "allocate"));
    }
}

#[test]
fn each_way_to_wait_makes_a_free_safe() {
    for setup in setups() {
        let Some(program) = build(&setup, ORDERING) else { return };
        assert_has!(run_all(&setup, &program, "safe-").0.process(), {"findings": []});
    }
}

#[test]
fn a_kernel_that_is_given_the_wrong_memory_is_named_with_its_line() {
    let [add, clear, free, replay] = ["add", "clear", "free", "replay"].map(|name| frame_at(POINTERS, name));
    let misuse = |by_value: bool| json!({"call": "kernel", "by_value": by_value, "allocation_bytes": 1024});
    let early = |by_value| json!({"kind": "freed_in_flight", "call_site": free, "misuse": misuse(by_value)});
    let late = |line: &Value| json!({"kind": "use_after_free", "call_site": line, "misuse": misuse(*line == clear)});
    let invalid = |line: &Value, bytes: Option<u64>| json!({"kind": "invalid_pointer", "call_site": line, "misuse": {"kernel": "Add", "allocation_bytes": bytes}});
    for (setup, program) in with_kernels(setups()) {
        // The CPU device reaches the heap, which may have taken a freed address over.
        for (name, expected, is_found_on_cpu) in [
            ("not-waited-for", early(false), true),
            ("neighbour-not-waited-for", early(false), true),
            ("word-not-waited-for", early(true), true),
            ("freed", late(&add), false),
            ("freed-shared", late(&add), false),
            ("freed-word", late(&clear), false),
            ("heap", invalid(&add, None), false),
            ("stack", invalid(&add, None), false),
            ("heap-in-a-graph", invalid(&replay, None), false),
            ("other-context", invalid(&add, Some(1024)), true),
        ] {
            let run = setup.record_path(&program, &[name]);
            let expected = Vec::from_iter((is_found_on_cpu || setup.device != Device::Cpu).then_some(expected));
            assert_has!(run.process(), {"findings": expected});
            for finding in findings(&run) {
                assert_has!(finding, {"count": 1});
                if !finding["misuse"]["allocation_bytes"].is_null() {
                    assert_has!(finding["allocated_at"][0], frame_at(POINTERS, "allocate"));
                }
                if finding["kind"] == "use_after_free" {
                    assert_has!(finding["freed_at"][0], free);
                }
            }
        }
    }
}

#[test]
fn pointers_that_only_look_wrong_stay_silent() {
    for (setup, program) in with_kernels(setups()) {
        assert_has!(run_all(&setup, &program, "silent-").0.process(), {"findings": []});
    }
}

#[test]
fn the_new_findings_fail_a_gate_unless_a_rule_hides_them() {
    let Some((setup, program)) = one_gpu() else { return };
    let files = Sandbox::new();
    let (rules, page) = (files.path("known.toml"), files.path("report.html"));
    for (name, kind, function, words) in [
        ("not-waited-for", "freed_in_flight", "release", "kernel Add at kernel_pointers.cpp"),
        ("heap", "invalid_pointer", "add", "kernel Add was given 0x"),
    ] {
        fs::write(&rules, format!("suppress = [{{ kind = '{kind}', function = '{function}' }}]")).unwrap();
        let found = setup.record_with(|run| run.args(["--fail-on", kind, "--html"]).arg(&page).arg(&program).arg(name));
        assert!(found.status == 3 && found.stderr.contains(words));
        assert!(fs::read_to_string(&page).unwrap().contains(&words[1..]));
        let hidden =
            setup.record_with(|run| run.args(["--fail-on", kind, "--suppress"]).arg(&rules).arg(&program).arg(name));
        assert_has!(hidden.process(), {"findings": [], "suppressed": [{"kind": kind}]});
    }
}

fn line(name: &str, count: u64) -> Value {
    json!({"count": count, "newest": {"kind": "kernel", "call_site": frame_at(POINTERS, name)}, "device": 0})
}

#[test]
fn a_crash_lists_the_work_in_flight_and_whois_gives_the_last_use() {
    for (setup, program) in with_kernels(setups()) {
        let run = setup.record_path(&program, &["crash"]);
        assert_has!(run.report["processes"], [{"signal": 11, "in_flight": {"count": 4, "lines": [line("add", 3), line("clear", 1)]}}]);
        assert!(run.stderr.contains("4 commands were in flight at the end") && run.stderr.contains("kernel Add at"));

        let printed = &json_lines(&run.stdout)[0];
        let address = |name: &str| u64::from_str_radix(&printed[name].as_str().unwrap()[2..], 16).unwrap();
        let whois = |address: u64, flags: &[&str]| {
            let output = run.sandbox.syclscope(&["whois", &format!("{address:#x}")]).args(flags).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        let json = |address| json_lines(&whois(address, &["--json"]))[0].take();
        let last_use = json!({"kind": "kernel", "kernel": "Add", "call_site": frame_at(POINTERS, "add")});
        assert_has!(json(address("used") + 8), {"owners": [{"last_use": last_use, "never_used": false}], "nearest": null});
        assert_has!(json(address("unused")), {"owners": [{"last_use": null, "never_used": true}]});

        let beyond = address("used") + 16 * MIB + 4 + 64;
        let owner = json!({"allocation": {"address": printed["used"]}, "last_use": last_use});
        assert_has!(json(beyond)["nearest"], {"distance_bytes": 64, "is_before": false, "owner": owner});
        assert!(whois(beyond, &[]).contains("is 64 bytes past the end of a live device allocation of 16.0 MiB"));
    }
}

#[test]
fn a_hang_that_is_killed_lists_the_work_in_flight() {
    for (setup, program) in with_kernels(Setup::all().filter(|setup| !setup.plain)) {
        let sandbox = Sandbox::new();
        let mut run = sandbox.syclscope(&["run", "--json", "report.json", "--html", "report.html"]);
        Puppet::start(setup.apply(&mut run).arg(&program).arg("hang")).process.signal(Signal::SIGTERM);
        assert_has!(sandbox.read_json("report.json")["processes"], [{"in_flight": {"lines": [line("clear", 1), line("add", 2)]}}]);
        assert!(
            fs::read_to_string(sandbox.path("report.html")).unwrap().contains("3 commands were in flight at the end")
        );
    }
}

#[test]
fn a_lost_device_lists_the_work_that_was_in_flight_then() {
    for (setup, program) in with_kernels(Setup::on_soft_gpu()) {
        let run = setup.record_with(|run| run.env("SOFT_GPU_FATAL_FILL", "77").arg(&program).arg("lost-device"));
        let fatal = json!({"newest": {"kind": "fill", "call_site": frame_at(POINTERS, "fatal")}});
        assert_has!(run.process()["in_flight"], {"at_device_loss": true, "lines": [fatal, line("clear", 1), line("add", 2)]});
        assert!(findings(&run)[0]["kind"] == "device_lost" && run.stderr.contains("when the device was lost"));
    }
}

#[test]
fn growth_leaks_and_post_mortems_say_when_each_holder_was_last_used() {
    let Some((setup, program)) = one_gpu() else { return };
    let run = setup.record_path(&program, &["keep"]);
    let last_use = json!({"kernel": "Add", "call_site": frame_at(POINTERS, "add")});
    assert_has!(run.process()["findings"], [{"kind": "growth", "idleness": {"last_use": last_use, "until_freed": true}}]);
    let figure = |name| findings(&run)[0]["idleness"][name].as_u64().unwrap();
    assert!(
        figure("untouched_bytes") > MIB && figure("untouched_micros") > 500_000 && run.stderr.contains("untouched for")
    );

    let run = setup.record_with(|run| run.env("SOFT_GPU_MEMORY", (64 * MIB).to_string()).arg(&program).arg("run-out"));
    assert_has!(run.process()["findings"], [
        {"failure": {"holders": [{"never_used": false}, {"never_used": true}, {"never_used": false}, {"never_used": true}]}},
        {"kind": "leak", "idleness": {"last_use": last_use, "untouched_bytes": 16 * MIB}},
        {"kind": "leak", "idleness": {"last_use": null}},
        {"kind": "leak", "idleness": {"last_use": {"call_site": frame_at(POINTERS, "clear")}}},
    ]);
    let unused = |holder: usize| findings(&run)[0]["failure"]["holders"][holder]["unused_micros"].as_u64().unwrap();
    assert!(unused(0) > unused(2) + 1_000_000 && run.stderr.contains("LAST USED"));
}
