//! A place for a batch job's journals that is still there once the job has been killed.
//!
//! Slurm can give a job its own `/tmp` and `/dev/shm`, and deletes them at its end. Other sites empty them in an epilog,
//! and systemd removes `/run/user/UID` at the last logout.

use nix::sys::statfs::{self, FsType};
use std::fs;
use std::path::{Path, PathBuf};
use syclscope_endpoint::{job, make_private_directory};

const PARENT: &str = "/var/tmp";
const FLEETING: [&str; 2] = ["/run/user", "/dev/shm"];
/// A journal is mapped and locked, and a node without a disk may have `/var/tmp` on a server.
const LOCAL: [FsType; 5] = [
    statfs::EXT4_SUPER_MAGIC,
    statfs::XFS_SUPER_MAGIC,
    statfs::BTRFS_SUPER_MAGIC,
    statfs::TMPFS_MAGIC,
    statfs::OVERLAYFS_SUPER_MAGIC,
];

fn path() -> PathBuf {
    Path::new(PARENT).join(format!("syclscope-{}", nix::unistd::geteuid()))
}

/// `None` outside a batch job, if the user has chosen a place that lasts, or if there is no better one.
pub fn in_place_of(usual: &Path) -> Option<PathBuf> {
    let job = job::job_here().filter(|job| ["slurm", "pbs"].contains(&&*job.scheduler))?;
    let is_fleeting = usual.parent() == Some("/tmp".as_ref())
        || FLEETING.iter().any(|fleeting| usual.starts_with(fleeting))
        || is_mounted_for(&job.id, usual);
    let is_usable = || {
        statfs::statfs(PARENT)
            .is_ok_and(|volume| LOCAL.contains(&volume.filesystem_type()) && volume.blocks_available() > 0)
    };
    Some(path()).filter(|path| is_fleeting && is_usable() && make_private_directory(path).is_ok())
}

/// If a job of this user's has made it.
pub fn existing() -> Option<PathBuf> {
    Some(path()).filter(|path| path.exists() && make_private_directory(path).is_ok())
}

/// Slurm mounts a job's private directories from a folder that is named after the job.
fn is_mounted_for(job_id: &str, directory: &Path) -> bool {
    fs::read_to_string("/proc/self/mountinfo").unwrap_or_default().lines().any(|mount| {
        let mut fields = mount.split(' ').skip(3);
        let (source, place) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
        source.split('/').any(|folder| folder == job_id) && directory.starts_with(place)
    })
}
