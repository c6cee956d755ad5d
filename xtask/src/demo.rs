//! `cargo xtask demo`. Nearly all of its time is preparation, so it downloads while it compiles.

use crate::install;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::{self, ScopedJoinHandle};
use syclscope_tests::{Component, Device, IntelGpu, Runtime, cargo, target_directory};

/// The alias in `.cargo/config.toml` has built xtask in this profile, so their dependencies are compiled once.
const PROFILE: &str = "quick";

pub fn run() -> Result<()> {
    which::which("g++").context("the demo needs g++")?;
    let (syclscope, example, left_out) = thread::scope(|scope| {
        let example = scope.spawn(build_example);
        let left_out = scope.spawn(|| install::all_of(&[Component::LEVEL_ZERO, Component::INTEL_DRIVER]));
        (build_syclscope(), outcome_of(example), outcome_of(left_out))
    });
    let (syclscope, (runtime, example)) = (syclscope?, example?);
    record(&syclscope, &runtime, Device::Cpu, &example)?;

    eprintln!();
    if let Some(line) = left_out?.first() {
        eprintln!("Left out: {line}");
        return Ok(());
    }
    eprintln!("The same on Intel's GPU driver, with no hardware. Beneath SYCL there are now pools and Level Zero.");
    eprintln!("Nothing completes there, so buffers are released late. What only a real card can tell shows as `?`.");
    record(&syclscope, &runtime, Device::Intel(IntelGpu::Battlemage, 2), &example)?;
    eprintln!("\n$ syclscope show");
    crate::run(Command::new(&syclscope).arg("show"))?;
    eprintln!("\nThe demo's build of syclscope is not optimised. docs/install.md says how to install one that is.");
    Ok(())
}

fn build_syclscope() -> Result<PathBuf> {
    // The whole workspace is selected, as for xtask, so that the dependencies get the same features.
    crate::run(cargo().args([
        "build",
        "--locked",
        "--profile",
        PROFILE,
        "--workspace",
        "--lib",
        "--bin",
        "syclscope",
    ]))?;
    Ok(target_directory().join(PROFILE).join("syclscope"))
}

fn build_example() -> Result<(Runtime, PathBuf)> {
    install::ensure(Component::DPCPP_2026)?;
    let runtime = Runtime::v2026().context("the runtime is missing")?;
    eprintln!("Building examples/leaky.cpp");
    let example = runtime.build_alone("examples/leaky.cpp");
    Ok((runtime, example))
}

fn outcome_of<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn record(syclscope: &Path, runtime: &Runtime, device: Device, example: &Path) -> Result<()> {
    eprintln!("\n$ syclscope run -- leaky");
    crate::run(runtime.on(device, &mut Command::new(syclscope)).args(["run", "--"]).arg(device.runnable(example)))
}
