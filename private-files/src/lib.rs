//! Writes files that only their owner can read, and replaces them atomically.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// Makes a directory and its parents, for this user alone.
pub fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Replaces the file at `path` atomically. With `durable`, the file has reached the disk when this returns. Only one
/// writer at a time may use a directory.
pub fn replace(path: &Path, contents: &[u8], durable: bool) -> io::Result<()> {
    // Every write uses the same temporary name, so that crashes leave at most one stray file in a directory.
    let (directory, draft) = (path.parent().unwrap_or(path), path.with_file_name("draft"));
    let is_new = !directory.exists();
    make_private(directory)?;
    let sync = |path: &Path| if durable { File::open(path)?.sync_all() } else { Ok(()) };
    let written = (|| {
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?.write_all(contents)?;
        sync(&draft)?;
        fs::rename(&draft, path)
    })();
    written.inspect_err(|_| drop(fs::remove_file(&draft)))?;
    directory.ancestors().take(if is_new { 2 } else { 1 }).try_for_each(sync)
}
