//! Binds the sockets, and makes the spool, with the permissions that the access rules need.

use crate::Settings;
use crate::serving::credentials::can_serve_others;
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use syclscope_endpoint as endpoint;
use tokio::net::{TcpListener, UnixListener};

/// Anybody may add a file. Nobody may list them, or remove another's.
const SHARED_SPOOL: u32 = 0o1733;

pub fn unix(socket: &Path, spool: &Path, settings: &Settings) -> Result<UnixListener> {
    let address = endpoint::SocketPath::new(socket)?;
    if fs::symlink_metadata(socket).is_ok_and(|status| status.file_type().is_socket()) {
        match std::os::unix::net::UnixStream::connect(&address) {
            Ok(_) => bail!("a collector is listening there already"),
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(socket)?,
            Err(error) => return Err(error.into()),
        }
    }
    let serves_others = can_serve_others();
    let spool_mode = Permissions::from_mode(if serves_others { SHARED_SPOOL } else { 0o700 });
    let made = endpoint::make_private_directory(spool).and_then(|()| fs::set_permissions(spool, spool_mode));
    made.with_context(|| format!("cannot use {}", spool.display()))?;
    let listener = UnixListener::bind(&address)?;
    let is_open = serves_others || settings.access.readers_gid.is_some();
    fs::set_permissions(socket, Permissions::from_mode(if is_open { 0o666 } else { 0o600 }))?;
    Ok(listener)
}

pub async fn tcp(address: &str, settings: &Settings) -> Result<TcpListener> {
    let addresses: Vec<_> = tokio::net::lookup_host(address).await?.collect();
    ensure!(
        settings.tls.is_some() || addresses.iter().all(|address| address.ip().is_loopback()),
        "off loopback gRPC needs TLS and a token: set certificate_file, key_file and a token's file under [tcp] in the file of --config"
    );
    settings.access.check_for_tcp()?;
    Ok(TcpListener::bind(&addresses[..]).await?)
}
