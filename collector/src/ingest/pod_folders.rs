//! The pods' folders within the spool. Each pod mounts one as its whole spool, so that root in one pod cannot reach the
//! journals of another.

use crate::host::procfs;
use foldhash::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A folder younger than this is kept, because the kubelet creates a folder a moment before it mounts it.
const GRACE: Duration = Duration::from_secs(600);

/// Lists the folders that the collector's user owns. Another user could swap a folder for a link during a sweep.
pub fn all(spool: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_ours = |entry: &fs::DirEntry| {
        entry.file_type().is_ok_and(|kind| kind.is_dir())
            && entry.metadata().is_ok_and(|status| status.is_dir() && status.uid() == nix::unistd::geteuid().as_raw())
    };
    fs::read_dir(spool).into_iter().flatten().flatten().filter(is_ours).map(|entry| entry.path())
}

/// Removes the folders that are empty and mounted nowhere. A pod could not create a journal in a removed folder.
pub fn remove_unused(spool: &Path) {
    let age = |folder: &PathBuf| folder.metadata().and_then(|status| status.modified()).ok()?.elapsed().ok();
    let idle = Vec::from_iter(all(spool).filter(|folder| age(folder) > Some(GRACE)));
    if !idle.is_empty() {
        let mounted = names_of_mounted_folders();
        let is_mounted =
            |folder: &PathBuf| folder.file_name().is_some_and(|name| mounted.contains(&*name.to_string_lossy()));
        idle.into_iter().filter(|folder| !is_mounted(folder)).for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

/// The names of the folders that are mounted in any process's mount namespace.
fn names_of_mounted_folders() -> HashSet<String> {
    let (mut seen, mut names) = (HashSet::default(), HashSet::default());
    for pid in procfs::pids() {
        let namespace = fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
        if namespace.as_ref().is_none_or(|namespace| !seen.contains(namespace))
            && let Some(mounts) = procfs::text(pid, "mountinfo")
        {
            seen.extend(namespace);
            let sources = mounts.lines().filter_map(|mount| mount.split(' ').nth(3)?.rsplit('/').next());
            names.extend(sources.map(String::from));
        }
    }
    names
}
