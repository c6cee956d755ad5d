//! Puts a recording's services on sockets, or on a pipe within this process.

use crate::Recording;
use crate::ingest::Ingest;
use crate::ingest::spool::Spool;
use crate::query::Query;
use crate::serving::access::{Access, Caller, Gate, Service};
use crate::serving::credentials::Credentials;
use crate::serving::lazy_service::LazyService;
use crate::serving::limits::{Limits, MAX_MESSAGE_BYTES};
use crate::serving::usage::Origin;
use crate::serving::{connections, listen, upkeep};
use anyhow::{Context, Result, ensure};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, io};
use syclscope_endpoint::secrets::Bearer;
use syclscope_endpoint::{Channel, Endpoint};
use syclscope_proto::v1::ingest_service_server::{self, IngestServiceServer};
use syclscope_proto::v1::query_service_server::{self, QueryServiceServer};
use tokio::net::{TcpStream, UnixStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{self, ServerTlsConfig, server::TcpIncoming};

const CALLS_PER_CONNECTION: u32 = 128;
/// The TCP keepalive time and the TLS handshake timeout. They free the slot of a host that has vanished or stalled.
const TCP_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Settings {
    pub access: Access,
    pub limits: Limits,
    /// For TCP.
    pub tls: Option<transport::Identity>,
}

impl Settings {
    /// For a collector whose socket is in a directory that only its own user can enter.
    pub fn private() -> Self {
        Self { access: Access { is_private: true, ..Access::default() }, ..Self::default() }
    }
}

/// A listening collector.
pub struct Server {
    endpoints: Vec<Endpoint>,
    serving: JoinSet<Result<(), transport::Error>>,
    upkeep: JoinHandle<()>,
    stop_upkeep: mpsc::Sender<()>,
}

impl Server {
    /// Needs a multi-threaded runtime.
    pub async fn start(recording: Arc<Recording>, endpoints: &[Endpoint], settings: Settings) -> Result<Self> {
        let mut spools = endpoints.iter().filter_map(Endpoint::spool);
        let spool = spools.next().map(|directory| Spool::new(directory, settings.access.is_private));
        ensure!(spools.next().is_none(), "a collector has one Unix socket at most");
        let routes = routes(&recording, spool.clone(), &settings).await;
        let (mut serving, mut bound) = (JoinSet::new(), Vec::new());
        for endpoint in endpoints {
            let served = serve(endpoint, routes.clone(), &settings, &mut serving).await;
            bound.push(served.with_context(|| format!("cannot listen on {endpoint}"))?);
        }
        let (stop_upkeep, stop) = mpsc::channel();
        let upkeep = tokio::task::spawn_blocking(move || upkeep::run(&recording, spool, &stop));
        Ok(Self { endpoints: bound, serving, upkeep, stop_upkeep })
    }

    /// Where it listens, with the ports that the system chose.
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    /// Stops listening, and takes in all that the journals hold.
    pub async fn stop(self) {
        drop(self.serving);
        for endpoint in &self.endpoints {
            if let Endpoint::Unix(path) = endpoint {
                let _ = fs::remove_file(path);
            }
        }
        drop(self.stop_upkeep);
        let _ = self.upkeep.await;
    }
}

/// Takes in what the journals beside `endpoint` hold, for the recording of a `run` that was killed.
pub fn recover(recording: &Recording, endpoint: &Endpoint) {
    upkeep::finish(recording, endpoint.spool().map(|directory| Spool::new(directory, true)));
}

async fn serve(
    endpoint: &Endpoint,
    routes: Routes,
    settings: &Settings,
    serving: &mut JoinSet<Result<(), transport::Error>>,
) -> Result<Endpoint> {
    let (mut server, limit) =
        (transport::Server::builder().max_concurrent_streams(CALLS_PER_CONNECTION), settings.limits.connections);
    match endpoint {
        Endpoint::Unix(path) => {
            let incoming =
                UnixListenerStream::new(listen::unix(path, &endpoint.spool().unwrap_or_default(), settings)?);
            let is_private = settings.access.is_private;
            let origin = move |socket: &UnixStream| Ok(Origin::User(Credentials::of_peer(socket, is_private)?.into()));
            serving.spawn(server.add_routes(routes).serve_with_incoming(connections::admit(incoming, origin, limit)));
            Ok(endpoint.clone())
        }
        Endpoint::Tcp(address) | Endpoint::Tls(address) => {
            ensure!(
                settings.tls.is_some() || matches!(endpoint, Endpoint::Tcp(_)),
                "https needs certificate_file and key_file under [tcp]"
            );
            if let Some(identity) = settings.tls.clone() {
                let tls = ServerTlsConfig::new().identity(identity).timeout(TCP_PATIENCE);
                server = server.tls_config(tls).context("the certificate and the key must be a pair, in PEM")?;
            }
            let listener = listen::tcp(address, settings).await?;
            let bound = listener.local_addr()?.to_string();
            let incoming = TcpIncoming::from(listener).with_nodelay(Some(true)).with_keepalive(Some(TCP_PATIENCE));
            let origin = |socket: &TcpStream| Ok(Origin::Host(socket.peer_addr()?.ip()));
            serving.spawn(server.add_routes(routes).serve_with_incoming(connections::admit(incoming, origin, limit)));
            Ok(if settings.tls.is_some() { Endpoint::Tls(bound) } else { Endpoint::Tcp(bound) })
        }
    }
}

async fn routes(recording: &Arc<Recording>, spool: Option<Spool>, settings: &Settings) -> Routes {
    let (health, health_service) = tonic_health::server::health_reporter();
    for service in [ingest_service_server::SERVICE_NAME, query_service_server::SERVICE_NAME] {
        health.set_service_status(service, tonic_health::ServingStatus::Serving).await;
    }
    // Build reflection lazily. Parsing its descriptors would be half of the time that `run` takes to start a program.
    let reflection_v1 = LazyService::new(|| reflection().build_v1().expect("the descriptors are built in"));
    let reflection_v1alpha = LazyService::new(|| reflection().build_v1alpha().expect("the descriptors are built in"));
    let (access, limits) = (Arc::new(settings.access.clone()), settings.limits);
    let gate = |service| Gate { access: access.clone(), service, refusals: recording.refusals.clone() };
    let query = QueryServiceServer::new(Query::new(recording, spool.clone(), limits.queries));
    let ingest = IngestServiceServer::new(Ingest { recording: recording.clone(), spool, limits });
    Routes::new(InterceptedService::new(query.max_decoding_message_size(MAX_MESSAGE_BYTES), gate(Service::Query)))
        .add_service(InterceptedService::new(
            ingest.max_decoding_message_size(MAX_MESSAGE_BYTES),
            gate(Service::Ingest),
        ))
        .add_service(InterceptedService::new(health_service, gate(Service::Other)))
        .add_service(InterceptedService::new(reflection_v1, gate(Service::Other)))
        .add_service(InterceptedService::new(reflection_v1alpha, gate(Service::Other)))
}

fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(syclscope_proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
}

/// A channel to the Query service of `recording`, with no socket. It sees every user's processes.
pub async fn connect_in_process(recording: Arc<Recording>) -> Result<Channel> {
    let connect = tower::service_fn(move |_| {
        let (client, server) = tokio::io::duplex(1 << 20);
        let service =
            QueryServiceServer::with_interceptor(Query::new(&recording, None, usize::MAX), Caller::within_the_process);
        tokio::spawn(
            transport::Server::builder().serve_with_incoming(service, tokio_stream::once(io::Result::Ok(server))),
        );
        async { io::Result::Ok(hyper_util::rt::TokioIo::new(client)) }
    });
    let channel = transport::Endpoint::from_static("http://in-process").connect_with_connector(connect).await?;
    Ok(Channel::new(channel, Bearer::default()))
}
