//! Builds and runs the programs in `tests/programs`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

pub fn probe() -> PathBuf {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        drop(run(syclscope_tests::cargo().args(["build", "--package", "syclscope-stacks", "--example", "stack_probe"])))
    });
    syclscope_tests::target_directory().join("debug/examples/libstack_probe.so")
}

/// Optimises and leaves out frame pointers, but keeps each call a call.
pub fn compiler(source: &str, output: &Path) -> Command {
    let mut command = Command::new("g++");
    command.args(["-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread"]);
    command.arg(program(source)).arg("-o").arg(output);
    command
}

/// Returns the standard output of a command that must succeed.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}
