//! The wheel's module, with dpnp.

use super::packages;
use crate::assert_has;
use crate::harness::{Puppet, Sandbox, Setup, eventually, json_of, source_of};
use crate::manual::Page;
use nix::sys::signal::Signal;
use serde_json::Value;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};
use syclscope_tests::components::report::python_with_browser;
use syclscope_tests::components::ship::JUPYTER;
use syclscope_tests::{Component, output_of, repository};

/// A user who has installed the wheel away from `PATH`, and has no collector.
struct User {
    sandbox: Sandbox,
    setup: Setup,
    python: PathBuf,
}

impl User {
    fn new() -> Option<Self> {
        let (sandbox, dpnp) = (Sandbox::new(), Component::DPNP.available()?);
        let python = packages()?.install(&sandbox, &dpnp.join("bin/python")).join("bin/python");
        Some(Self { sandbox, setup: Setup::any()?, python })
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let site = ["-c", "import site; print(site.getsitepackages()[0], end='')"];
        let sites = [Component::DPNP, JUPYTER].iter().filter_map(Component::available);
        let sites = sites.map(|prefix| output_of(Command::new(prefix.join("bin/python")).args(site)));
        let mut command = self.sandbox.command(program);
        command.env("PYTHONPATH", env::join_paths(sites).unwrap());
        command.envs(["IPYTHONDIR", "JUPYTER_DATA_DIR"].map(|name| (name, self.sandbox.path("jupyter"))));
        self.setup.apply(&mut command);
        command
    }

    fn script(&self, code: &str) -> Command {
        fs::write(self.sandbox.path("script.py"), code).unwrap();
        let mut command = self.command(&self.python);
        command.args(["-W", "error::ResourceWarning", "script.py"]);
        command
    }

    /// Waits until nothing that the user started is left, and returns the latest recording.
    fn recording(&self) -> Value {
        let ours = format!("XDG_STATE_HOME={}\0", self.sandbox.path("").to_str().unwrap().trim_end_matches('/'));
        let is_ours = |process: fs::DirEntry| {
            fs::read(process.path().join("environ")).is_ok_and(|all| String::from_utf8_lossy(&all).contains(&ours))
        };
        eventually(|| (!fs::read_dir("/proc").unwrap().flatten().any(is_ours)).then_some(()));
        json_of(&mut self.sandbox.syclscope(&["show", "--json"]))
    }
}

const KEEPS_AN_ARRAY: &str = r#"import syclscope
syclscope.start()
syclscope.start()
import dpnp
kept = dpnp.ones(250_000, dtype=dpnp.float32)
syclscope.mark("größe \0 'one'")
"#;

#[test]
fn start_records_to_the_end_and_leaves_no_process() {
    let Some(user) = User::new() else { return };
    let output = user.script(KEEPS_AN_ARRAY).output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(0), ""));
    let recording = user.recording();
    assert_has!(recording, {"processes": [{"end": "exited", "incomplete": false, "mode": "direct"}]});
    let process = &recording["processes"][0];
    assert_has!(process["marks"], [{"name": "größe \\0 'one'"}]);
    assert_eq!(process["marks"][0]["live_bytes"].as_u64().unwrap() / 1000, 1000);
}

#[test]
fn a_recording_outlives_an_interrupt_and_a_kill_of_the_kernel() {
    let Some(user) = User::new() else { return };
    // A shell starts its background jobs with SIGINT ignored.
    let interrupted = "import os, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    os.killpg(0, signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    more = dpnp.ones(500_000, dtype=dpnp.float32)
print('ready', flush=True)
input()";
    let mut kernel = Puppet::start(user.script(&format!("{KEEPS_AN_ARRAY}{interrupted}")).process_group(0));
    kernel.process.signal(Signal::SIGKILL);
    let recording = user.recording();
    let findings = recording["processes"][0]["findings"].as_array().unwrap();
    for (bytes, line) in [(1_000_000, 5), (2_000_000, 13)] {
        let held = findings.iter().find(|finding| finding["bytes"] == bytes).unwrap();
        assert_eq!(held["kind"], "held_at_death");
        let script = held["stack"].as_array().unwrap().iter().find(|frame| frame["function"] == "<module>");
        assert_has!(script.unwrap(), {"line": line});
    }
}

#[test]
fn under_run_start_adds_no_second_recording() {
    let Some(user) = User::new() else { return };
    let mut run = user.command(user.python.with_file_name("syclscope"));
    output_of(run.args(["run", "--"]).arg(&user.python).args(["-c", KEEPS_AN_ARRAY]));
    assert_has!(user.recording(), {"processes": [{"end": "exited", "marks": [{}]}]});
    assert_eq!(fs::read_dir(user.sandbox.path("syclscope/runs")).unwrap().count(), 1);
}

#[test]
fn each_mistake_is_named_with_its_remedy() {
    let Some(user) = User::new() else { return };
    for (code, message) in [
        ("import dpctl; syclscope.start()", "call syclscope.start() before importing dpnp"),
        ("syclscope.mark('ignored'); syclscope.report()", "call syclscope.start() first"),
        ("syclscope.start(); syclscope.report()", "has not used SYCL yet"),
        ("os.environ['XDG_STATE_HOME'] = '/dev/null'; syclscope.start()", "XDG_STATE_HOME"),
    ] {
        let script = format!("import os, syclscope\ntry: {code}\nexcept syclscope.Error as error: print(error)");
        let said = output_of(&mut user.script(&script));
        assert!(said.contains(message), "{code}: {said}");
    }
}

#[test]
fn the_module_finds_its_binary_after_pip_install_target() {
    let (Some(packages), sandbox) = (packages(), Sandbox::new()) else { return };
    // The oldest Python that the tests have.
    let Some(python) = Component::PYTHONS[0].available().map(|prefix| prefix.join("bin/python")) else { return };
    let install = ["-m", "pip", "install", "--no-index", "--target", "my packages"];
    output_of(sandbox.command(&python).args(install).arg(&packages.wheel));
    let script = "import os, syclscope; syclscope.start(); print(os.environ['XPTI_SUBSCRIBERS'], end='')";
    let library = output_of(sandbox.command(python).env("PYTHONPATH", "my packages").args(["-c", script]));
    assert_eq!(PathBuf::from(library), sandbox.path("my packages/bin/libsyclscope.so"));
}

#[test]
fn a_notebook_displays_the_report_up_to_the_last_allocation() {
    let (Some(user), Some(_)) = (User::new(), JUPYTER.available()) else { return };
    let last = "def load_weights():
    return dpnp.ones(3 << 20, dtype=dpnp.float32)
more = load_weights()
syclscope.mark('\"></iframe><img src=x>')
report = syclscope.report(height=500)
report.save('saved.html')
report";
    let mut notebook = user.command(&user.python);
    notebook.arg(source_of("notebook.py")).args(Page::read("docs/python.md").blocks("python")).arg(last);
    let shown = json_of(&mut notebook);
    let text = shown["text/plain"].as_str().unwrap();
    assert!(text.contains("weights loaded") && text.contains("load_weights"), "{text}");
    assert!(fs::read_to_string(user.sandbox.path("saved.html")).unwrap().contains("load_weights"));
    assert_has!(user.recording(), {"processes": [{"incomplete": false}]});

    let Some(mut python) = python_with_browser() else { return };
    let cell = user.sandbox.path("cell.html");
    fs::write(&cell, format!("<meta charset=utf-8><body>{}", shown["text/html"].as_str().unwrap())).unwrap();
    python.env("PYTHONPATH", repository().join("tests/e2e/report")).arg("-B");
    output_of(python.arg(repository().join("tests/e2e/packages/cell.py")).arg(cell));
}
