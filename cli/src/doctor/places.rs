//! The directories that journals and recordings go to: their permissions, and their room.

use super::{Check, Subject, variables};
use crate::state;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::{FsFlags, Statvfs, statvfs};
use nix::unistd::{AccessFlags, access};
use std::path::Path;
use syclscope_endpoint::{self as endpoint, Endpoint};
use syclscope_journal::MAX_JOURNAL_BYTES;
use syclscope_wording::size;

const JOURNALS: Subject = Subject("journals");
const RECORDINGS: Subject = Subject("recordings");
/// With less than this free, a journal does not start or a short run does not fit.
const LEAST_ROOM: u64 = 5 << 20;

pub fn checks() -> Vec<Check> {
    let mut checks = Vec::new();
    match endpoint::user_directory() {
        Ok(directory) => {
            checks.push(writable(JOURNALS, &directory, "set XDG_RUNTIME_DIR to another directory of your own"));
            if statvfs(&directory).is_ok_and(|volume| volume.flags().contains(FsFlags::ST_NOEXEC)) {
                checks.push(JOURNALS.warning(
                    format!(
                        "{} is mounted noexec, so our layer cannot load and Level Zero is seen only in part",
                        directory.display()
                    ),
                    "set XDG_RUNTIME_DIR to a directory of your own that allows execution",
                ));
            }
        }
        Err(error) => checks.push(JOURNALS.error(error)),
    }
    if let Some(spool) =
        Endpoint::from_env().ok().and_then(|endpoint| endpoint.spool()).filter(|_| variables::are_set())
    {
        checks.push(writable(JOURNALS, &spool, "move the collector's socket"));
    }
    if let Some((limit, _)) =
        getrlimit(Resource::RLIMIT_FSIZE).ok().filter(|&(limit, _)| limit < MAX_JOURNAL_BYTES as u64)
    {
        checks.push(
            JOURNALS.warning(
                format!("no file may grow past {}, so events may be dropped", size(limit)),
                "raise `ulimit -f`",
            ),
        );
    }
    checks.push(match state::directory() {
        Ok(directory) => writable(RECORDINGS, &directory, "set XDG_STATE_HOME, or pass --data-dir"),
        Err(error) => RECORDINGS.error(error),
    });
    checks
}

fn writable(subject: Subject, directory: &Path, otherwise: &str) -> Check {
    // What is not there yet will be made in the nearest directory that is.
    let existing = directory.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(directory);
    let free = |volume: Statvfs| volume.blocks_available().saturating_mul(volume.fragment_size());
    let name = directory.display();
    match access(&existing.join("."), AccessFlags::W_OK | AccessFlags::X_OK).and_then(|()| statvfs(existing)).map(free)
    {
        Err(error) => subject
            .fault(format!("cannot write in {name}: {}", error.desc()), format!("make it writable, or {otherwise}")),
        Ok(free) if free < LEAST_ROOM => {
            subject.fault(format!("{name} has only {} free", size(free)), format!("make room, or {otherwise}"))
        }
        Ok(free) => subject.ok(format!("{name} has {} free", size(free))),
    }
}
