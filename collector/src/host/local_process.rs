//! What is held of a running process on this node, from the moment that it connects.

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

/// Where the files of processes are, for a collector whose container has the host's elsewhere.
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
    /// Equal for processes that see the same.
    pub id: [u64; 3],
    /// Keeps a container's volumes mounted until its stacks have their names.
    _mounts: Arc<File>,
}

pub fn directory_of(pid: u32) -> PathBuf {
    std::env::var_os(PROC_VARIABLE).map_or("/proc".into(), PathBuf::from).join(pid.to_string())
}

/// From now on, a process that ends before it has connected may still get its status.
pub fn listen_for_exits() {
    LazyLock::force(&EXITS);
}

/// The status of a process that has ended without having connected, and whether it may yet come.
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

    /// Another program has connected with its PID. If it has not ended, that was an `exec`, and the end is not its own.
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
        // Last, since the PID may have gone to somebody else meanwhile.
        (process.metadata().ok()?.uid() == credentials.uid).then(|| Self { view, id, _mounts: mounts.into() })
    }
}
