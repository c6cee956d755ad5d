//! The tokens and the certificates that a client of a collector over TCP needs.

use std::path::Path;
use std::{env, fs, io};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::transport::{Certificate, ClientTlsConfig};
use tonic::{Request, Status};

/// These two variables name files, because a token in the environment would leak to child processes and into logs.
pub const INGEST_TOKEN_VARIABLE: &str = "SYCLSCOPE_INGEST_TOKEN_FILE";
pub const QUERY_TOKEN_VARIABLE: &str = "SYCLSCOPE_QUERY_TOKEN_FILE";
/// The certificates to trust, in place of the system's.
pub const CA_VARIABLE: &str = "SYCLSCOPE_CA_FILE";

/// Adds a token to each request, if there is one.
#[derive(Clone, Default)]
pub struct Bearer(Option<AsciiMetadataValue>);

pub fn read_token(path: &Path) -> io::Result<String> {
    let text = fs::read_to_string(path).map_err(|error| about(path, error))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(about(path, "a token is one word of ASCII"));
    }
    Ok(token.into())
}

fn about(path: &Path, fault: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot read {}: {fault}", path.display()))
}

fn file_in(variable: &str) -> Option<std::path::PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(Into::into)
}

pub(crate) fn tls_from_env() -> io::Result<ClientTlsConfig> {
    let Some(path) = file_in(CA_VARIABLE) else { return Ok(ClientTlsConfig::new().with_native_roots()) };
    let certificates = fs::read(&path).map_err(|error| about(&path, error))?;
    Ok(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(certificates)))
}

impl Bearer {
    pub(crate) fn from_env(variable: &str) -> io::Result<Self> {
        let token = file_in(variable).map(|path| read_token(&path)).transpose()?;
        Ok(Self(token.and_then(|token| format!("Bearer {token}").parse().ok())))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(mut value) = self.0.clone() {
            value.set_sensitive(true);
            request.metadata_mut().insert("authorization", value);
        }
        Ok(request)
    }
}
