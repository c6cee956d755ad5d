//! A file that `run` writes at its end.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

pub struct Output {
    file: File,
    path: PathBuf,
    is_new: bool,
}

impl Output {
    /// It keeps what it has until the program has started: in `run --json ./app input`, it is the program.
    pub fn open(path: &Path) -> Result<Self> {
        let is_new = path.symlink_metadata().is_err();
        let file = File::options().write(true).create(true).truncate(false).open(path);
        Ok(Self { file: file.with_context(|| cannot_write(path))?, path: path.into(), is_new })
    }

    /// So that an earlier run's result cannot pass for this one's. A pipe refuses, and needs it not.
    pub fn empty(&mut self) {
        let _ = self.file.set_len(0);
        self.is_new = false;
    }

    pub fn write(mut self, contents: &[u8]) -> Result<()> {
        self.file.write_all(contents).with_context(|| cannot_write(&self.path))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_new {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
