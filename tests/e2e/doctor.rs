//! `syclscope doctor` passes a healthy set-up, and names each fault with its remedy.

use crate::assert_has;
use crate::harness::{Daemon, Sandbox, Setup, has, json_lines};
use crate::modes::relabel_runtime;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use syclscope_tests::{Component, output_of, product, recording};

fn doctor(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.syclscope(&["doctor", "--json"]);
    // The machine's own Level Zero loader is not under test.
    command.env("ONEAPI_DEVICE_SELECTOR", "opencl:cpu");
    command
}

const THEN_DOCTOR: &str = r#"exec "$0" doctor --json"#;

/// `sh`, in a mount namespace of its own.
fn isolated_shell(sandbox: &Sandbox) -> Command {
    let mut shell = sandbox.command("unshare");
    shell.args(["--map-root-user", "--mount", "sh"]).env("ONEAPI_DEVICE_SELECTOR", "opencl:cpu");
    shell
}

/// Runs it in such a shell, after `script`.
fn doctor_after(sandbox: &Sandbox, script: &str) -> Command {
    let mut shell = isolated_shell(sandbox);
    shell.args(["-ec", &format!("{script}; {THEN_DOCTOR}")]).arg(product("syclscope"));
    shell
}

/// Asserts that some check has this subject and status, and says `words` in its detail or remedy.
#[track_caller]
fn expect(command: &mut Command, subject: &str, status: &str, words: &str) -> Value {
    let output = command.output().unwrap();
    let report = json_lines(&String::from_utf8(output.stdout).unwrap())[0].take();
    let checks = report["checks"].as_array().unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let fits = |check: &&Value| {
        has(check, &json!({"subject": subject, "status": status})) && check.to_string().contains(words)
    };
    assert!(checks.iter().any(|check| fits(&check)), "{report:#}");
    assert!(checks.iter().all(|check| check["remedy"].is_string() == (check["status"] != "ok")), "{report:#}");
    assert_eq!(output.status.code(), Some((report["faults"] != 0).into()));
    report
}

#[test]
fn a_healthy_set_up_passes_and_the_program_is_not_run() {
    for setup in Setup::all_and_intel_driver().filter(|setup| !setup.plain) {
        let (sandbox, release) = (Sandbox::new(), format!("DPC++ {}", setup.runtime.release));
        let mut command = doctor(&sandbox);
        setup.apply(&mut command).args(["--", "touch", "was-run"]).arg(setup.program("usm.cpp"));
        assert_has!(expect(&mut command, "runtime", "ok", &release), {"faults": 0});
        assert!(!sandbox.path("was-run").exists());
    }
    let sandbox = Sandbox::new();
    let _daemon = Daemon::start(&sandbox, &[]);
    let mut shell = sandbox.command("sh");
    recording(&mut shell, &[], r#""$0" doctor"#);
    let text = output_of(shell.env("ONEAPI_DEVICE_SELECTOR", "opencl:cpu"));
    assert!(
        text.contains("ok       variables   set, for direct mode") && text.contains("collector.sock answers"),
        "{text}"
    );
}

#[test]
fn a_python_environment_is_looked_into() {
    let Some(prefix) = Component::PTI.available() else { return };
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("train"), format!("#!/usr/bin/env {}\n", prefix.join("bin/python").display())).unwrap();
    fs::set_permissions(sandbox.path("train"), fs::Permissions::from_mode(0o755)).unwrap();
    expect(doctor(&sandbox).arg("./train"), "other tools", "warning", "--plain");
}

#[test]
fn faults_of_the_program_and_its_libraries() {
    let sandbox = Sandbox::new();
    expect(doctor(&sandbox).arg("./absent\x1b[2J"), "program", "fault", "is not found");
    assert!(!sandbox.syclscope(&["doctor", "./absent\x1b[2J"]).output().unwrap().stdout.contains(&0x1b));
    expect(doctor(&sandbox).arg("true"), "runtime", "warning", "not linked to SYCL");
    expect(doctor(&sandbox).env("SYCLSCOPE_LIBRARY", "/absent.so"), "library", "fault", "/absent.so");

    fs::write(sandbox.path("loader.c"), "void zeLoaderInit(void) {}").unwrap();
    output_of(sandbox.command("gcc").args(["-shared", "loader.c", "-o", "libze_loader.so.1.8.12"]));
    let mut on_gpu = doctor(&sandbox);
    on_gpu.env_remove("ONEAPI_DEVICE_SELECTOR").env("LD_LIBRARY_PATH", sandbox.path(""));
    expect(&mut on_gpu, "loader", "fault", "a newer one");

    let Some(setup) = Setup::any() else { return };
    for (version, status, words) in [("2024.2.1", "fault", "no Unified Runtime"), ("2031.1.0", "warning", "not tested")]
    {
        let sandbox = Sandbox::new();
        relabel_runtime(&setup, &sandbox, version);
        let mut command = doctor(&sandbox);
        expect(
            command.env("LD_LIBRARY_PATH", sandbox.path("")).arg(setup.program("usm.cpp")),
            "runtime",
            status,
            words,
        );
    }
}

#[test]
fn faults_of_the_variables() {
    let sandbox = Sandbox::new();
    for (change, status, words) in [
        ("unset XPTI_TRACE_ENABLE", "fault", "XPTI_TRACE_ENABLE is not 1"),
        ("unset XPTI_FRAMEWORK_DISPATCHER", "fault", "XPTI_FRAMEWORK_DISPATCHER is not set"),
        ("unset XPTI_SUBSCRIBERS", "fault", "XPTI_SUBSCRIBERS does not list"),
        ("XPTI_FRAMEWORK_DISPATCHER=/old/libsyclscope.so", "fault", "does not exist"),
        ("export SYCLSCOPE_ON_FULL=block", "fault", "wait or drop"),
        ("unset LD_PRELOAD", "warning", "Level Zero is seen only in part"),
    ] {
        let script = format!("{change}; {THEN_DOCTOR}");
        expect(recording(&mut isolated_shell(&sandbox), &[], &script), "variables", status, words);
    }
}

#[test]
fn faults_of_the_collector() {
    let sandbox = Sandbox::new();
    expect(&mut doctor(&sandbox), "collector", "ok", "needs none");
    expect(
        doctor(&sandbox).env("SYCLSCOPE_ENDPOINT", "unix:absent"),
        "collector",
        "fault",
        "start `syclscope collector`",
    );
    expect(doctor(&sandbox).env("SYCLSCOPE_ENDPOINT", "nonsense"), "collector", "fault", "is not an endpoint");
    let daemon = Daemon::start(&sandbox, &[]);
    daemon.suspend();
    expect(&mut doctor(&sandbox), "collector", "fault", "does not answer");

    // As an ordinary user, also where the tests run as root.
    let script = r#"chmod 0 syclscope/collector.sock; exec unshare --map-user=1000 "$0" doctor --json"#;
    expect(&mut doctor_after(&sandbox, script), "collector", "fault", "access to the socket");
}

#[test]
fn each_missing_token_is_named() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::over_tcp(&sandbox);
    let mut command = doctor(&sandbox);
    command.env("SYCLSCOPE_ENDPOINT", &daemon.endpoint);
    command.env_remove("SYCLSCOPE_INGEST_TOKEN_FILE").env_remove("SYCLSCOPE_QUERY_TOKEN_FILE");
    expect(&mut command, "collector", "fault", "SYCLSCOPE_INGEST_TOKEN_FILE");
    expect(command.env("SYCLSCOPE_INGEST_TOKEN_FILE", "ingest"), "collector", "warning", "SYCLSCOPE_QUERY_TOKEN_FILE");
    expect(command.env("SYCLSCOPE_QUERY_TOKEN_FILE", "query"), "collector", "ok", "answers");
    assert_has!(json_lines(&output_of(daemon.cli(&["ps", "--json"]).env("SYCLSCOPE_QUERY_TOKEN_FILE", "query"))), [{"processes": []}]);
}

#[test]
fn faults_of_the_directories() {
    for (options, variable, subject, status, words) in [
        ("size=1m", "XDG_RUNTIME_DIR", "journals", "fault", "has only"),
        ("noexec", "XDG_RUNTIME_DIR", "journals", "warning", "noexec"),
        ("ro", "XDG_STATE_HOME", "recordings", "fault", "cannot write"),
    ] {
        let script = format!("mkdir place; mount -t tmpfs -o {options} none place; export {variable}=$PWD/place");
        expect(&mut doctor_after(&Sandbox::new(), &script), subject, status, words);
    }
}
