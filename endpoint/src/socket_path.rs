//! Reaches a Unix socket whose path is too long for an address, through a descriptor of its directory.

use nix::libc;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

/// A name for a socket that can be bound or connected to, for as long as this lives.
pub struct SocketPath {
    path: PathBuf,
    _directory: Option<File>,
}

pub(crate) fn fits(socket: &Path) -> bool {
    SocketAddr::from_pathname(socket).is_ok()
}

impl SocketPath {
    pub fn new(socket: &Path) -> io::Result<Self> {
        let Some((directory, name)) = socket.parent().zip(socket.file_name()).filter(|_| !fits(socket)) else {
            return Ok(Self { path: socket.into(), _directory: None });
        };
        let directory = File::options().read(true).custom_flags(libc::O_PATH | libc::O_DIRECTORY).open(directory)?;
        // The library's sender thread has its own table of descriptors, which `/proc/self` does not list.
        let link = PathBuf::from(format!("/proc/thread-self/fd/{}", directory.as_raw_fd()));
        let path = link.join(name);
        if !fits(&path) || !link.exists() {
            let remedy = format!("set XDG_RUNTIME_DIR or {} to a shorter one", super::ENDPOINT_VARIABLE);
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("the path is too long for a socket; {remedy}"),
            ));
        }
        Ok(Self { path, _directory: Some(directory) })
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
