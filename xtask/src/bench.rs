//! `cargo xtask bench`. `docs/performance.md` gives the method and the current figures.

mod applications;
mod calls;
mod case;
mod upkeep;
mod whole;

use crate::install;
use anyhow::Result;
use syclscope_tests::{Application, Component, PyTorch};

#[derive(clap::Args)]
pub struct Options {
    /// How often each case runs. The cases take turns, and the median counts
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Only the rows whose names contain this
    filter: Option<String>,
}

impl Options {
    fn wants(&self, row: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| row.to_lowercase().contains(&filter.to_lowercase()))
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut needed = vec![Component::DPCPP_2025, Component::DPCPP_2026, Component::DPNP, PyTorch::COMPONENT];
    needed.extend(Application::LLAMA_CPP.needs());
    for line in install::all_of(&needed)? {
        eprintln!("Left out: {line}");
    }
    calls::against_framework(options)?;
    applications::against_untraced(options)?;
    applications::against_torch_profiler(options)?;
    whole::against_checkers(options)?;
    whole::start_and_exit(options)?;
    whole::short_processes(options)?;
    upkeep::per_event(options)?;
    upkeep::per_launch(options)?;
    upkeep::host_memory(options)?;
    upkeep::idle(options)
}

/// Markdown, printed as it is measured. A table with no rows has no heading.
struct Table(Option<String>);

impl Table {
    /// The first two columns name the row and the runtime, and `figures` follow.
    fn new(title: &str, figures: &[&str]) -> Self {
        Self(Some(format!(
            "\n| {title} | Runtime | {} |\n| --- | --- |{}",
            figures.join(" | "),
            " --: |".repeat(figures.len())
        )))
    }

    fn row(&mut self, name: &str, release: &str, figures: std::fmt::Arguments) {
        self.0.take().inspect(|heading| println!("{heading}"));
        println!("| {name} | {release} | {figures} |");
    }
}
