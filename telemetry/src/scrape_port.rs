//! The port of `/metrics`, and who is at the other end of a request.

use anyhow::{Context, Result};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, FORWARDED, VIA};
use axum::serve::Listener;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use syclscope_collector::{Access, Scraper};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

pub struct ScrapePort {
    listener: TcpListener,
    access: Arc<Access>,
    tls: Option<TlsAcceptor>,
}

/// The other end of one connection.
#[derive(Clone)]
pub struct Client {
    access: Arc<Access>,
    tls: Option<TlsAcceptor>,
    /// The server's address and the client's, from which the user of a local client is found.
    ends: Option<(SocketAddr, SocketAddr)>,
}

pub trait Transport: AsyncRead + AsyncWrite + Unpin + Send {}
impl<Io: AsyncRead + AsyncWrite + Unpin + Send> Transport for Io {}

impl ScrapePort {
    /// With `tls_pem`, which has a key and its certificates, the port speaks TLS to those who ask for it.
    pub fn new(listener: TcpListener, access: Access, tls_pem: Option<&[u8]>) -> Result<Self> {
        access.check_tokens()?;
        let tls = tls_pem
            .map(acceptor)
            .transpose()
            .context("the TLS file of the metrics needs a key and its certificate, in PEM")?;
        Ok(Self { listener, access: access.into(), tls })
    }

    pub(crate) async fn accept(&mut self) -> (TcpStream, Client) {
        let (socket, client) = Listener::accept(&mut self.listener).await;
        let ends = socket.local_addr().ok().map(|server| (server, client));
        (socket, Client { access: self.access.clone(), tls: self.tls.clone(), ends })
    }
}

fn acceptor(pem: &[u8]) -> Result<TlsAcceptor> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?;
    #[expect(deprecated, reason = "the provider that tonic uses too; the other one is a large C build")]
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates, PrivateKeyDer::from_pem_slice(pem)?)?;
    Ok(Arc::new(config).into())
}

impl Client {
    /// Plain HTTP stays open, so that a scraper that was set up without TLS still gets the node's health.
    pub async fn transport(&self, socket: TcpStream) -> io::Result<Box<dyn Transport>> {
        let mut first = [0];
        socket.peek(&mut first).await?;
        Ok(match &self.tls {
            Some(tls) if first == [HANDSHAKE] => Box::new(tls.accept(socket).await?),
            _ => Box::new(socket),
        })
    }

    pub fn scraper(&self, headers: &HeaderMap) -> Scraper {
        // A proxy on this node must not lend its user's rights to those that it serves.
        let is_proxy =
            [FORWARDED.as_str(), VIA.as_str(), "x-forwarded-for"].into_iter().any(|name| headers.contains_key(name));
        let authorization = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        self.access.scraper(authorization, self.ends.filter(|_| !is_proxy))
    }
}
