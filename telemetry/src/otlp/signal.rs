//! The standard variables that the exporters do not read by themselves: whether to export, and TLS.

use anyhow::{Context, Result, bail};
use opentelemetry_otlp::OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT;
use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use reqwest::blocking::Client;
use std::time::Duration;

/// A kind of telemetry, as the variables spell it.
#[derive(Clone, Copy)]
pub struct Signal(&'static str);

pub enum Transport {
    Grpc(Option<Box<ClientTlsConfig>>),
    Http(Client),
}

/// The contents of PEM files.
struct Pems {
    authority: Option<Vec<u8>>,
    /// The certificate, and its key.
    client: Option<(Vec<u8>, Vec<u8>)>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is(value: Option<String>, word: &str) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case(word))
}

impl Signal {
    pub const METRICS: Self = Self("METRICS");
    pub const LOGS: Self = Self("LOGS");

    pub fn is_wanted(self) -> bool {
        let is_named = |exporters: String| exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"));
        let exporters = variable(&format!("OTEL_{}_EXPORTER", self.0));
        !is(variable("OTEL_SDK_DISABLED"), "true") && exporters.map_or(self.setting("ENDPOINT").is_some(), is_named)
    }

    pub fn transport(self) -> Result<Transport> {
        let endpoint = self.setting("ENDPOINT").unwrap_or("http://".into()).to_ascii_lowercase();
        if is(self.setting("PROTOCOL"), "grpc") {
            let is_plain =
                endpoint.starts_with("http://") || !endpoint.contains("://") && is(self.setting("INSECURE"), "true");
            return Ok(Transport::Grpc((!is_plain).then(|| self.grpc_tls().map(Box::new)).transpose()?));
        }
        if !["http://", "https://"].iter().any(|scheme| endpoint.starts_with(scheme)) {
            bail!("the endpoint must begin with http:// or https://");
        }
        self.http_client(endpoint.starts_with("https://")).map(Transport::Http)
    }

    fn grpc_tls(self) -> Result<ClientTlsConfig> {
        let Pems { authority, client } = self.pems()?;
        let mut tls = match authority {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some((certificate, key)) = client {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        Ok(tls)
    }

    fn http_client(self, has_tls: bool) -> Result<Client> {
        // It fails only if a provider is installed already.
        #[expect(deprecated, reason = "the provider that tonic uses too; the other one is a large C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let timeout = self.setting("TIMEOUT").and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
        let mut builder = Client::builder().timeout(timeout.unwrap_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT));
        let Pems { authority, client } = self.pems()?;
        // Plain HTTP has to work on a system that has no certificates.
        if let Some(pem) = authority.or((!has_tls).then(Vec::new)) {
            builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
        }
        if let Some((certificate, key)) = client {
            builder = builder.identity(reqwest::Identity::from_pem(&[certificate, key].join(&b'\n'))?);
        }
        Ok(builder.build()?)
    }

    fn pems(self) -> Result<Pems> {
        let read = |name| {
            let contents = |path| std::fs::read(&path).with_context(|| format!("cannot read {path}"));
            self.setting(name).map(contents).transpose()
        };
        let (certificate, key) = (read("CLIENT_CERTIFICATE")?, read("CLIENT_KEY")?);
        if certificate.is_some() != key.is_some() {
            bail!("CLIENT_CERTIFICATE and CLIENT_KEY go together");
        }
        Ok(Pems { authority: read("CERTIFICATE")?, client: certificate.zip(key) })
    }

    /// This signal's own, or else the one for all signals.
    fn setting(self, name: &str) -> Option<String> {
        variable(&format!("OTEL_EXPORTER_OTLP_{}_{name}", self.0))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }
}
