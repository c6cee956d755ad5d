//! Reads the TOML files that users write. A fault is one line that says where it is.

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use std::path::Path;

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read_checked(path, |_| None)
}

/// `find_fault` checks the parsed contents, and gives the byte offset and the message of any error.
pub fn read_checked<T: DeserializeOwned>(path: &Path, find_fault: impl Fn(&T) -> Option<(usize, &str)>) -> Result<T> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let fault = |offset: usize, words: &str| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        anyhow!("{}:{line}: {words}", path.display())
    };
    let contents =
        toml::from_str(&text).map_err(|error| fault(error.span().map_or(0, |span| span.start), error.message()))?;
    match find_fault(&contents) {
        Some((offset, words)) => Err(fault(offset, words)),
        None => Ok(contents),
    }
}
