//! What the tests and `cargo xtask` share: the installed runtimes, and programs built against them.

mod application;
pub mod clickhouse;
mod component;
pub mod components;
mod intel_driver;
mod process;
mod pytorch;
mod runtime;

pub use application::Application;
pub use component::{Component, Source, in_ci, level_zero_headers};
pub use intel_driver::IntelGpu;
pub use process::{http_get, http_get_with, memory_kibibytes, recording};
pub use pytorch::PyTorch;
pub use runtime::{Device, Runtime};

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn target_directory() -> PathBuf {
    repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(repository());
    // What the outer cargo set would make build scripts run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// A file of the release build, which is brought up to date first.
pub fn product(file: &str) -> PathBuf {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        let built = cargo().args(["build", "--release", "--workspace", "--locked"]).status();
        assert!(built.is_ok_and(|status| status.success()), "the release build failed");
    });
    target_directory().join("release").join(file)
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}:\n{out}{errors}", output.status);
    out.into_owned()
}
