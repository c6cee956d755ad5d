//! Installs components into the user's cache, with no need for root.

mod debian;

use crate::run;
use anyhow::{Context, Result};
use std::path::Path;
use std::process::Command;
use syclscope_tests::{Component, Source, in_ci};

pub fn ensure(component: Component) -> Result<()> {
    if component.is_installed() {
        return Ok(());
    }
    let prefix = component.prefix();
    eprintln!("Installing {} into {}", component.packages.join(" "), prefix.display());
    match component.source {
        Source::Pip => with_pip(component, Path::new("python3"))?,
        Source::PipFor(python) => {
            ensure(*python)?;
            with_pip(component, &python.prefix().join("bin/python"))?;
        }
        Source::CondaForge => {
            let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(|name| which::which(name).ok());
            let mut command = Command::new(conda.context("none of micromamba, mamba and conda is on PATH")?);
            // Whatever is there is from a failed attempt, or from other pins.
            let _ = std::fs::remove_dir_all(&prefix);
            command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
            run(command.arg(&prefix).args(component.packages))?;
        }
        Source::Debian | Source::PathOrDebian | Source::DebianUnstable => debian::unpack(component)?,
    }
    Ok(component.mark_installed()?)
}

fn with_pip(component: Component, python: &Path) -> Result<()> {
    let prefix = component.prefix();
    if !prefix.join("bin/pip").exists() {
        run(Command::new(python).args(["-m", "venv"]).arg(&prefix))?;
    }
    run(Command::new(prefix.join("bin/python")).args(["-m", "pip", "install", "--quiet"]).args(component.packages))
}

/// Installs what it can, and returns a line for each component that it could not. In CI that is an error.
pub fn all_of(components: &[Component]) -> Result<Vec<String>> {
    let mut left_out = Vec::new();
    for &component in components {
        match ensure(component) {
            Err(error) if !in_ci() => left_out.push(format!("what needs {}: {error:#}", component.name)),
            installed => installed.with_context(|| format!("cannot install {}", component.name))?,
        }
    }
    Ok(left_out)
}
