//! `cargo xtask application`.

use crate::install;
use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use std::process::Command;
use syclscope_tests::{Application, product};

/// Run one of the tests' real applications under syclscope, on the device that it is tested on
#[derive(clap::Args)]
pub struct Options {
    #[arg(value_parser = PossibleValuesParser::new(Application::ALL.map(|application| application.name)))]
    name: String,
    /// Arguments for its script
    arguments: Vec<String>,
    /// What starts it, in place of this checkout's `syclscope run`
    #[arg(last = true)]
    wrapper: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let application = Application::ALL.into_iter().find(|known| known.name == options.name).context("no such name")?;
    application.needs().into_iter().try_for_each(install::ensure)?;
    let runtime = application.runtime().context("it is not installed")?;
    let mut command = Command::new("env");
    match options.wrapper.as_slice() {
        [] => command.arg(product("syclscope")).arg("run"),
        wrapper => command.args(wrapper),
    };
    crate::run(application.add_to(&runtime, &mut command).args(&options.arguments))
}
