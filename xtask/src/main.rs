//! `cargo xtask`: the commands that set up, test and measure syclscope.

mod application;
mod bench;
mod check;
mod demo;
mod fleet_bench;
mod install;
mod package;
mod runtimes;
mod scale_bench;
mod soak;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use std::process::Command;
use syclscope_tests::Component;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install a SYCL runtime into the cache, and run a leaky example under syclscope, on the CPU and on Intel's driver
    Demo,
    /// Install what the tests need into the cache
    Install,
    /// Install what the tests need, then run every check and test
    Test {
        /// Run only the tests whose names contain this, and no checks
        filter: Option<String>,
    },
    Application(application::Options),
    /// Measure what recording costs, beside Intel's framework
    Bench(bench::Options),
    FleetBench(fleet_bench::Options),
    Package(package::Options),
    Runtimes(runtimes::Options),
    ScaleBench(scale_bench::Options),
    Soak(soak::Options),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo => demo::run(),
        Task::Install => {
            install::all_of(&Component::all())?.iter().for_each(|line| eprintln!("Left out: {line}"));
            Ok(())
        }
        Task::Test { filter } => check::test(filter.as_deref()),
        Task::Application(options) => application::run(&options),
        Task::Runtimes(options) => runtimes::run(&options),
        Task::ScaleBench(options) => scale_bench::run(&options),
        Task::Soak(options) => soak::soak(&options),
        Task::Package(options) => package::run(&options),
        Task::FleetBench(options) => fleet_bench::run(&options),
        Task::Bench(options) => bench::run(&options),
    }
}

/// Runs a command on our own standard streams.
fn run(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let name = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let status = command.status().with_context(|| format!("cannot run `{name}`"))?;
    ensure!(status.success(), "`{name}` ended with {status}");
    Ok(())
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
