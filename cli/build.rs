//! `cargo install` installs binaries alone, so the binary has to carry `libsyclscope.so`.
//!
//! Stable cargo cannot depend on a `cdylib`, so this builds it. The checkout's `.cargo/config.toml` switches that off,
//! since there the library lands beside the binary. `cargo install --git` does not read that file.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

const SWITCH: &str = "SYCLSCOPE_EMBED_LIBRARY";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={SWITCH}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let embedded = out.join("embedded.so");
    if env::var_os(SWITCH).is_some_and(|switch| switch == "0") {
        return Ok(std::fs::write(embedded, [])?);
    }
    let (target, profile, directory) = (env::var("TARGET")?, env::var("PROFILE")?, out.join("target"));
    // Cargo takes the files of its git checkouts for unchanged, so it would give another revision's library.
    let (checkout, built_from) = (env::var("CARGO_MANIFEST_DIR")?, out.join("checkout"));
    if directory.exists() && std::fs::read_to_string(&built_from).ok().as_ref() != Some(&checkout) {
        std::fs::remove_dir_all(&directory)?;
    }
    std::fs::write(built_from, checkout)?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--locked", "--package", "syclscope-subscriber", "--target", &target]);
    cargo.args((profile == "release").then_some("--release"));
    // The outer cargo holds the lock on its own directories.
    cargo.env("CARGO_TARGET_DIR", &directory).env("CARGO_BUILD_BUILD_DIR", &directory);
    if !cargo.status()?.success() {
        return Err("cannot build libsyclscope.so".into());
    }
    let library = directory.join(target).join(profile).join("libsyclscope.so");
    std::fs::copy(&library, embedded)?;

    // One line, `LIBRARY: SOURCE SOURCE`, with a backslash before each space in a path.
    let sources = std::fs::read_to_string(library.with_extension("d"))?.replace("\\ ", "\0");
    for source in sources.split_whitespace().skip(1).chain(["../Cargo.lock"]) {
        // Generated files are newer than this script's start, and would make it run every time.
        let source = PathBuf::from(source.replace('\0', " "));
        if !source.starts_with(&out) {
            println!("cargo::rerun-if-changed={}", source.display());
        }
    }
    Ok(())
}
