//! The handles that the collector keeps for a process on this node, from the moment that the process connects.

use crate::serving::credentials::Credentials;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime};
use syclscope_host_probes::{Exits, Watch};
use syclscope_proto::v1::Identity;
use syclscope_symbols::View;

/// Overrides the path of `/proc`, for a collector whose container mounts the host's `/proc` elsewhere.
const PROC_VARIABLE: &str = "SYCLSCOPE_PROC";

static EXITS: LazyLock<Exits> = LazyLock::new(Exits::start);

pub struct LocalProcess {
    pub credentials: Arc<Credentials>,
    exit: Mutex<Option<Watch>>,
    pub root: Option<Root>,
}

/// The files as the process sees them.
#[derive(Clone)]
pub struct Root {
    pub view: View,
    /// The mount namespace, and the root directory's device and inode. Processes with equal ids see the same files.
    pub id: [u64; 3],
    /// Keeps a container's volumes mounted until the process's stacks have been symbolised.
    _mounts: Arc<File>,
}

pub fn directory_of(pid: u32) -> PathBuf {
    std::env::var_os(PROC_VARIABLE).map_or("/proc".into(), PathBuf::from).join(pid.to_string())
}

/// Starts to listen for exits, so that the status of a process that ends before it connects can still be found.
pub fn listen_for_exits() {
    LazyLock::force(&EXITS);
}

/// The exit status of a process that ended without connecting, and whether a missing status may still arrive.
pub fn status_of_unconnected(identity: &Identity) -> (Option<ExitStatus>, bool) {
    let started = SystemTime::UNIX_EPOCH + Duration::from_micros(identity.start_unix_micros);
    (EXITS.of_unwatched(identity.pid, identity.parent_pid, started), EXITS.was_listening_at(started))
}

impl LocalProcess {
    pub fn new(credentials: Arc<Credentials>) -> Self {
        let exit = credentials.pid.map(|pid| EXITS.watch(pid));
        Self { exit: exit.into(), root: Root::of(&credentials), credentials }
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.exit.lock().unwrap().as_ref()?.status()
    }

    pub fn may_get_status(&self) -> bool {
        self.exit.lock().unwrap().is_some()
    }

    /// Call this when another program connects with the same PID. If the PID has not exited, this program called
    /// `exec`, so stop watching: the exit status will belong to the new program.
    pub fn note_replaced(&self) {
        self.exit.lock().unwrap().take_if(|exit| exit.status().is_none());
    }
}

impl Root {
    fn of(credentials: &Credentials) -> Option<Self> {
        let process = directory_of(credentials.pid?);
        let view = View::of(&process.join("root"), false).ok()?;
        let (mounts, root) = (File::open(process.join("ns/mnt")).ok()?, process.join("root").metadata().ok()?);
        let id = [mounts.metadata().ok()?.ino(), root.dev(), root.ino()];
        // Check the owner last, since another user's process may have taken the PID meanwhile.
        (process.metadata().ok()?.uid() == credentials.uid).then(|| Self { view, id, _mounts: mounts.into() })
    }
}
