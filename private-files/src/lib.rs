//! Files that are private, and are whole or absent after a crash.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// Makes a directory and its parents, for this user alone.
pub fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// With `durable`, it has reached the disk when this returns. A directory has one writer at a time.
pub fn replace(path: &Path, contents: &[u8], durable: bool) -> io::Result<()> {
    // One name for all, so that crashes leave no litter.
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
