//! Opens files as another process sees them: under its root, and never through a link that only we could follow.
//!
//! Paths are resolved here, one component at a time. The kernel would resolve a container's absolute link against our
//! own root, and `/proc/self/fd` to files that we have open for other users. `openat2` can prevent both, but the older
//! kernels of many clusters lack it.

use rustix::fs::{AtFlags, FileType, Mode, OFlags, fstat, openat, readlinkat, statat};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

#[derive(Clone)]
pub struct View {
    root: Arc<OwnedFd>,
    only_public: bool,
}

impl View {
    /// With `only_public`, the view opens only files that every user could. Otherwise it has the calling thread's
    /// rights.
    pub fn of(root: &Path, only_public: bool) -> io::Result<Self> {
        Ok(Self { root: rustix::fs::open(root, DIRECTORY, Mode::empty())?.into(), only_public })
    }

    /// Opens a regular file, and gives its path with no links in it.
    pub(crate) fn open(&self, path: &Path) -> Option<(File, PathBuf)> {
        let names = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut ahead, mut links) = (names(path), 0);
        let (mut directories, mut real_path) = (Vec::<OwnedFd>::new(), PathBuf::from("/"));
        while let Some(name) = ahead.pop() {
            let here = directories.last().unwrap_or(&self.root);
            if name == "/" {
                (directories, real_path) = (Vec::new(), name.into());
            } else if name == ".." {
                directories.pop();
                real_path.pop();
            } else if let Ok(target) = readlinkat(here, &name, Vec::new()) {
                links = Some(links + 1).filter(|&links| links <= MAX_LINKS)?;
                ahead.extend(names(OsString::from_vec(target.into_bytes()).as_ref()));
            } else if ahead.is_empty() {
                // Check the type first, since merely opening a device can have effects. The flags limit the harm if the
                // file is swapped after the check.
                let kind = FileType::from_raw_mode(statat(here, &name, AtFlags::SYMLINK_NOFOLLOW).ok()?.st_mode);
                let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
                let file = kind.is_file().then(|| self.step(here, &name, flags, Mode::ROTH))??;
                return Some((file.into(), real_path.join(name)));
            } else if name != "." {
                directories.push(self.step(here, &name, DIRECTORY, Mode::XOTH)?);
                real_path.push(name);
            }
        }
        None
    }

    fn step(&self, from: &OwnedFd, name: &OsString, flags: OFlags, public: Mode) -> Option<OwnedFd> {
        let next = openat(from, name, flags | OFlags::NOFOLLOW, Mode::empty()).ok()?;
        (!self.only_public || Mode::from_raw_mode(fstat(&next).ok()?.st_mode).contains(public)).then_some(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn links_stay_under_the_root_and_private_files_are_not_public() {
        let root = tempfile::tempdir().unwrap();
        for (directory, mode) in [("lib", 0o755), ("home", 0o700)] {
            let directory = root.path().join(directory);
            fs::create_dir(&directory).unwrap();
            for (file, mode) in [("open", 0o644), ("closed", 0o600)] {
                fs::write(directory.join(file), "").unwrap();
                fs::set_permissions(directory.join(file), Permissions::from_mode(mode)).unwrap();
            }
            fs::set_permissions(directory, Permissions::from_mode(mode)).unwrap();
        }
        for (link, target) in
            [("absolute", "/lib/open"), ("up", "../../../lib/./open"), ("out", "/etc/passwd"), ("loop", "loop")]
        {
            symlink(target, root.path().join("lib").join(link)).unwrap();
        }
        let found = |path: &str, only_public| {
            View::of(root.path(), only_public).unwrap().open(path.as_ref()).map(|(_, path)| path)
        };
        for path in ["/lib/open", "/lib/absolute", "/lib/up"] {
            assert_eq!(found(path, true), Some("/lib/open".into()));
        }
        for path in ["/lib/out", "/lib/loop", "/lib", ""] {
            assert_eq!(found(path, false), None);
        }
        for path in ["/lib/closed", "/home/open"] {
            assert_eq!((found(path, false), found(path, true)), (Some(path.into()), None));
        }
    }
}
