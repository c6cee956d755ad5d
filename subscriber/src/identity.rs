//! Who this process is, and which SYCL runtime it has loaded.

use crate::os;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::SystemTime;
use syclscope_proto::v1::Identity;
use syclscope_runtime_detection::{Kind, Release, version_of};

pub fn of_this_process(direct: bool) -> Identity {
    let executable = syclscope_stacks::executable();
    Identity {
        stream_id: uuid::Uuid::new_v4().simple().to_string(),
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        uid: nix::unistd::geteuid().as_raw(),
        executable: executable.file_name().unwrap_or_default().to_string_lossy().into(),
        host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into(),
        start_unix_micros: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
        runtime: version().into(),
        direct,
        job_variables: syclscope_endpoint::job::variables_here().collect(),
        remote: false,
        pid_namespace: std::fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino()),
        container: 0,
        node: syclscope_endpoint::job::node_here().unwrap_or_default(),
    }
}

/// The loaded SYCL runtime, or else UR, which a program can use alone.
pub fn runtime_path() -> Option<PathBuf> {
    os::loaded_library_path(Kind::Sycl).or_else(|| os::loaded_library_path(Kind::UrLoader))
}

/// The DPC++ version, such as `2026.2.1`. Empty if no runtime is loaded, or its file does not give a version.
pub fn version() -> &'static str {
    static VERSION: OnceLock<String> = OnceLock::new();
    let read =
        || runtime_path().map(|path| version_of(&path).unwrap_or_default()).map(|read| VERSION.get_or_init(|| read));
    VERSION.get().or_else(read).map_or("", String::as_str)
}

/// The loaded runtime's release, or `None` if there is no runtime or its release is not tested.
pub fn release() -> Option<Release> {
    Release::of(version())
}

/// Whether SYCL runtimes of different minor releases are loaded, as when a wheel brings its own.
pub fn has_several_releases() -> bool {
    let runtimes = syclscope_stacks::loaded(Kind::Sycl);
    runtimes.len() > 1 && runtimes.iter().any(|path| version_of(path).as_deref().and_then(Release::of) != release())
}
