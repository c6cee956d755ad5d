//! `cargo xtask demo`.

use crate::install;
use anyhow::{Context, Result};
use std::process::Command;
use syclscope_tests::{Component, Device, IntelGpu, Runtime, product};

pub fn run() -> Result<()> {
    which::which("g++").context("the demo needs g++")?;
    install::ensure(Component::DPCPP_2026)?;
    let runtime = Runtime::v2026().context("the runtime is missing")?;
    let syclscope = product("syclscope");
    eprintln!("Building examples/leaky.cpp");
    let example = runtime.build("examples/leaky.cpp", &[]);
    let record = |device: Device| {
        eprintln!("\n$ syclscope run -- leaky");
        crate::run(runtime.on(device, &mut Command::new(&syclscope)).args(["run", "--"]).arg(device.runnable(&example)))
    };
    record(Device::Cpu)?;

    eprintln!();
    if let Some(line) = install::all_of(&[Component::LEVEL_ZERO, Component::INTEL_DRIVER])?.first() {
        eprintln!("Left out: {line}");
        return Ok(());
    }
    eprintln!("The same on Intel's GPU driver, with no hardware. Beneath SYCL there are now pools and Level Zero.");
    eprintln!("Nothing completes there, so buffers are released late. What only a real card can tell shows as `?`.");
    record(Device::Intel(IntelGpu::Battlemage, 2))?;
    eprintln!("\n$ syclscope show");
    crate::run(Command::new(&syclscope).arg("show"))
}
