//! Who this process is, and which SYCL runtime it has loaded.

use crate::os;
use elf::{ElfStream, endian::AnyEndian};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use syclscope_proto::v1::Identity;

pub fn of_this_process(direct: bool) -> Identity {
    let executable = std::env::current_exe().unwrap_or_default();
    Identity {
        stream_id: uuid::Uuid::new_v4().simple().to_string(),
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        uid: nix::unistd::geteuid().as_raw(),
        executable: executable.file_name().unwrap_or_default().to_string_lossy().into(),
        host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into(),
        start_unix_micros: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
        runtime: libsycl().and_then(|path| release_of(&path)).unwrap_or_default(),
        direct,
    }
}

pub fn libsycl() -> Option<PathBuf> {
    os::loaded_library_path(&["libsycl.so", "libsycl-preview.so"])
}

/// The DPC++ release, such as `2026.2.1`.
///
/// Four releases share one soname and one XPTI version. The compiler's note tells them apart, since
/// each release builds its own runtime.
pub fn release_of(libsycl: &Path) -> Option<String> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(libsycl).ok()?).ok()?;
    let section = *elf.section_header_by_name(".comment").ok()??;
    let notes = String::from_utf8_lossy(elf.section_data(&section).ok()?.0);
    let (_, rest) = notes.split_once("oneAPI DPC++/C++ Compiler ")?;
    rest.split([' ', '\0']).next().map(str::to_owned)
}
