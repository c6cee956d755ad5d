//! Where a collector listens, and where the journals of its programs wait.

pub mod job;
pub mod secrets;
mod socket_path;

pub use socket_path::SocketPath;

use nix::unistd::geteuid;
use secrets::Bearer;
use std::fs::{self, DirBuilder};
use std::net::ToSocketAddrs;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fmt, io, str::FromStr, time::Duration};

/// Names the collector for the library and the CLI alike.
pub const ENDPOINT_VARIABLE: &str = "SYCLSCOPE_ENDPOINT";
/// When `wait`, a program waits for room in a full journal before it drops events.
pub const ON_FULL_VARIABLE: &str = "SYCLSCOPE_ON_FULL";
/// When `1`, every Level Zero call is recorded.
pub const CALLS_VARIABLE: &str = "SYCLSCOPE_CALLS";
/// Set to `tracer` to watch Level Zero through the loader's tracing API instead of our layer, or to `off`.
pub const HOOK_VARIABLE: &str = "SYCLSCOPE_LEVEL_ZERO";

/// Names the machine, for a collector or a program whose host name is its container's.
pub const NODE_VARIABLE: &str = "SYCLSCOPE_NODE";

/// Made by an administrator, for the collector of the whole node.
const SYSTEM_DIRECTORY: &str = "/run/syclscope";
const OTHERS_WRITE: u32 = 0o002;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A connection to a collector.
pub type Channel = tonic::service::interceptor::InterceptedService<tonic::transport::Channel, Bearer>;
pub type QueryClient = syclscope_proto::v1::query_service_client::QueryServiceClient<Channel>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Unix(PathBuf),
    /// `HOST:PORT`
    Tcp(String),
    Tls(String),
}

#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("{0:?} is not an endpoint: write unix:PATH, HOST:PORT or https://HOST:PORT")]
    Malformed(String),
    #[error("cannot use {0}: {1}; set {ENDPOINT_VARIABLE}=unix:PATH to a directory of your own")]
    Directory(PathBuf, io::Error),
    #[error("other users could put their own socket in {SYSTEM_DIRECTORY}; run `chmod 755 {SYSTEM_DIRECTORY}` as root")]
    Unsafe,
    #[error("a token for {0} would cross the network in the clear; write https://{0}")]
    InTheClear(String),
    #[error(transparent)]
    Secret(#[from] io::Error),
    #[error(transparent)]
    Transport(#[from] tonic::transport::Error),
}

impl Endpoint {
    /// The endpoint that the environment names, else the default socket.
    pub fn from_env() -> Result<Self, EndpointError> {
        match env::var_os(ENDPOINT_VARIABLE).filter(|value| !value.is_empty()) {
            Some(value) => value.to_string_lossy().parse(),
            None => Self::default_socket(),
        }
    }

    pub fn default_socket() -> Result<Self, EndpointError> {
        match fs::metadata(SYSTEM_DIRECTORY).ok().filter(fs::Metadata::is_dir) {
            Some(status) if status.mode() & OTHERS_WRITE != 0 => Err(EndpointError::Unsafe),
            Some(_) => Ok(Self::socket_in(SYSTEM_DIRECTORY.as_ref())),
            None => Ok(Self::socket_in(&user_directory()?)),
        }
    }

    pub fn socket_in(directory: &Path) -> Self {
        Self::Unix(directory.join("collector.sock"))
    }

    /// The directory for journals. `None` for TCP, since a remote collector could not read them.
    pub fn spool(&self) -> Option<PathBuf> {
        let Self::Unix(socket) = self else { return None };
        let mut spool = socket.clone().into_os_string();
        spool.push(".spool");
        Some(spool.into())
    }

    /// Connects to the Query service.
    pub async fn connect(&self) -> Result<Channel, EndpointError> {
        self.connect_with(secrets::QUERY_TOKEN_VARIABLE).await
    }

    pub async fn connect_to_ingest(&self) -> Result<Channel, EndpointError> {
        self.connect_with(secrets::INGEST_TOKEN_VARIABLE).await
    }

    async fn connect_with(&self, token_variable: &str) -> Result<Channel, EndpointError> {
        let target = tonic::transport::Endpoint::from_shared(self.to_string())?.connect_timeout(CONNECT_TIMEOUT);
        let (target, bearer) = match self {
            Self::Unix(socket) if !socket_path::fits(socket) => return connect_by_long_path(socket.clone()).await,
            Self::Unix(_) => (target, Bearer::default()),
            Self::Tcp(address) if !address.to_socket_addrs()?.all(|address| address.ip().is_loopback()) => {
                return Err(EndpointError::InTheClear(address.clone()));
            }
            Self::Tcp(_) => (target, Bearer::from_env(token_variable)?),
            Self::Tls(_) => (target.tls_config(secrets::tls_from_env()?)?, Bearer::from_env(token_variable)?),
        };
        Ok(Channel::new(target.connect().await?, bearer))
    }
}

async fn connect_by_long_path(socket: PathBuf) -> Result<Channel, EndpointError> {
    let connect = tower::service_fn(move |_| {
        let short = SocketPath::new(&socket);
        async { tokio::net::UnixStream::connect(&short?).await.map(hyper_util::rt::TokioIo::new) }
    });
    let target = tonic::transport::Endpoint::from_static("http://localhost").connect_timeout(CONNECT_TIMEOUT);
    Ok(Channel::new(target.connect_with_connector(connect).await?, Bearer::default()))
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, EndpointError> {
        let malformed = || EndpointError::Malformed(text.to_owned());
        if let Some(path) = text.strip_prefix("unix:") {
            // Make the path absolute, since a program may change its working directory.
            let path = std::path::absolute(path.strip_prefix("//").unwrap_or(path));
            return path.map(Self::Unix).map_err(|_| malformed());
        }
        let secure = text.strip_prefix("https://");
        let address = secure.or(text.strip_prefix("http://")).unwrap_or(text).trim_end_matches('/');
        match address.parse::<tonic::codegen::http::uri::Authority>() {
            Ok(authority) if authority.port().is_some() && !authority.host().is_empty() => {
                Ok(if secure.is_some() { Self::Tls(address.into()) } else { Self::Tcp(address.into()) })
            }
            _ => Err(malformed()),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Tcp(address) => write!(f, "http://{address}"),
            Self::Tls(address) => write!(f, "https://{address}"),
        }
    }
}

/// This user's private directory for sockets and journals, made if need be.
///
/// `TMPDIR` is not consulted: batch systems give each job its own, which would hide the collector.
pub fn user_directory() -> Result<PathBuf, EndpointError> {
    let directory = match env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from) {
        Some(runtime) if runtime.is_absolute() && is_ours(&runtime) => runtime.join("syclscope"),
        _ => format!("/tmp/syclscope-{}", geteuid()).into(),
    };
    match make_private_directory(&directory) {
        Ok(()) => Ok(directory),
        Err(error) => Err(EndpointError::Directory(directory, error)),
    }
}

/// Makes `path` for this user alone, and refuses one that somebody else made first.
pub fn make_private_directory(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ if is_ours(path) => Ok(()),
        _ => Err(io::Error::other("it is not a directory of this user's")),
    }
}

fn is_ours(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|status| status.is_dir() && status.uid() == geteuid().as_raw())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_reads_back_from_its_display() {
        for (text, shown) in [
            ("unix:/a/b.sock", "unix:/a/b.sock"),
            ("unix:///a/b.sock", "unix:/a/b.sock"),
            ("localhost:4000", "http://localhost:4000"),
            ("http://[::1]:4000/", "http://[::1]:4000"),
            ("https://node:4000", "https://node:4000"),
        ] {
            let endpoint: Endpoint = text.parse().unwrap();
            assert_eq!(endpoint.to_string(), shown);
            assert_eq!(shown.parse::<Endpoint>().unwrap(), endpoint);
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "unix:", "/a/b.sock", "localhost", ":4000", "ftp://a:1", "a:port"] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_link_is_not_a_private_directory() {
        let scratch = tempfile::tempdir().unwrap();
        let link = scratch.path().join("link");
        std::os::unix::fs::symlink(scratch.path(), &link).unwrap();
        assert!(make_private_directory(&link).is_err());
    }
}
