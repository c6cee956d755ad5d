//! Reads the file of `--suppress`.

use crate::toml_file;
use anyhow::Result;
use std::path::Path;
use syclscope_proto::v1::Rules;
use syclscope_rules::File;

pub fn read(path: Option<&Path>) -> Result<Rules> {
    let file = path.map(|path| toml_file::read_checked(path, |file: &File| file.fault())).transpose()?;
    Ok(file.unwrap_or_default().into())
}
