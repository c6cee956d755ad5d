//! Puts the page's scripts in `OUT_DIR`, each with the hash by which the page's security policy allows it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, error::Error, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// In the `charming` crate. `assets/notices.txt` goes with this version.
const ECHARTS: &str = "src/asset/echarts-5.5.1.min.js";
const COMMON: &[&str] = &["dom", "format", "stacks", "page", "flame"];
const REPORT: &[&str] = &["series", "chart", "holders", "bars", "timeline", "table", "tables", "report"];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=assets");
    write("echarts", &fs::read_to_string(charming()?.join(ECHARTS))?)?;
    for (name, own) in [("report", REPORT), ("diff", &["diff"])] {
        let mut script = String::from("\"use strict\";\n");
        for file in COMMON.iter().chain(own) {
            script += &fs::read_to_string(format!("assets/{file}.js"))?;
        }
        write(name, &script)?;
    }
    Ok(())
}

/// The crate has ECharts as a file but does not export it, so cargo is asked where the crate is.
fn charming() -> Result<PathBuf> {
    let output = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version=1", "--features=charming", "--filter-platform", &env::var("HOST")?])
        .stderr(Stdio::inherit())
        .output()?;
    let metadata: Value = serde_json::from_slice(&output.stdout).map_err(|_| "`cargo metadata` failed")?;
    let package = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == "charming");
    let manifest = package.and_then(|package| package["manifest_path"].as_str()).ok_or("cargo lists no charming")?;
    Ok(Path::new(manifest).with_file_name(""))
}

fn write(name: &str, script: &str) -> Result<()> {
    // A browser does this before it takes the hash.
    let script = script.replace("\r\n", "\n");
    let path = Path::new(&env::var("OUT_DIR")?).join(name);
    fs::write(path.with_extension("sha256"), BASE64_STANDARD.encode(Sha256::digest(&script)))?;
    Ok(fs::write(path.with_extension("js"), script)?)
}
