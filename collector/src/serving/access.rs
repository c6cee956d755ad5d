//! Who may see and write what. `docs/safety.md` states the rules.

use crate::host::container::Container;
use crate::serving::connections::Peer;
use crate::serving::credentials::Credentials;
use crate::serving::refusals::Refusals;
use crate::serving::usage::Origin;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::sync::Arc;
use subtle::ConstantTimeEq;
use syclscope_endpoint::secrets::{INGEST_TOKEN_VARIABLE, QUERY_TOKEN_VARIABLE};
use syclscope_proto::v1::Identity;
use tonic::service::Interceptor;
use tonic::{Request, Status};

const MIN_TOKEN_BYTES: usize = 16;

#[derive(Clone, Default)]
pub struct Access {
    /// The members of this group may read every user's processes.
    pub readers_gid: Option<u32>,
    /// A service that has no token is closed over TCP.
    pub ingest_token: Option<String>,
    pub query_token: Option<String>,
    /// Grants access to all of `/metrics`, as the query token does, but to nothing else.
    pub metrics_token: Option<String>,
    /// Set for the collector of a `run`. Only its own user can reach it, and sees every process from any container.
    pub is_private: bool,
}

/// Whose a process is.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Owner {
    User(u32),
    /// A user in a container. Two containers are different owners even if they share a UID, as most share root's.
    Contained {
        uid: u32,
        container: Container,
    },
    /// The process connected over TCP, where its user cannot be verified.
    Remote,
}

/// Who makes a call.
#[derive(Clone)]
pub struct Caller {
    pub origin: Origin,
    reads_all: bool,
    marks_all: bool,
}

/// Who reads `/metrics`.
pub enum Scraper {
    Trusted,
    Local(Caller),
    Stranger,
}

#[derive(Clone, Copy)]
pub enum Service {
    Ingest,
    Query,
    /// Health and reflection, which take either token.
    Other,
}

/// An interceptor that authenticates each request to a service, and attaches its [`Caller`].
#[derive(Clone)]
pub struct Gate {
    pub access: Arc<Access>,
    pub service: Service,
    pub refusals: Refusals,
}

impl Access {
    pub(crate) fn check_for_tcp(&self) -> Result<()> {
        ensure!(
            self.ingest_token.is_some() || self.query_token.is_some(),
            "gRPC over TCP needs a token: set ingest_token_file or query_token_file under [tcp] in the file of --config"
        );
        self.check_tokens()
    }

    pub fn check_tokens(&self) -> Result<()> {
        let readers = [&self.query_token, &self.metrics_token];
        ensure!(
            readers.into_iter().chain([&self.ingest_token]).flatten().all(|token| token.len() >= MIN_TOKEN_BYTES),
            "a token needs {MIN_TOKEN_BYTES} characters or more; `openssl rand -hex 32` makes one"
        );
        ensure!(
            self.ingest_token.is_none() || !readers.contains(&&self.ingest_token),
            "the ingest token must differ from the query and the metrics token, or every program could read everything"
        );
        Ok(())
    }

    /// Identifies who reads `/metrics`. `ends` are the server's and the client's address, or `None` if the client is a
    /// proxy. Finding the client may scan much of `/proc`.
    pub fn scraper(&self, authorization: Option<&str>, ends: Option<(SocketAddr, SocketAddr)>) -> Scraper {
        if [&self.query_token, &self.metrics_token].into_iter().any(|token| bears(authorization, token)) {
            return Scraper::Trusted;
        }
        let user = ends.and_then(|(server, client)| Credentials::of_client(server, client));
        match user.map(|user| self.local_caller(user.into())) {
            Some(caller) if caller.reads_all => Scraper::Trusted,
            Some(caller) => Scraper::Local(caller),
            None => Scraper::Stranger,
        }
    }

    fn local_caller(&self, user: Arc<Credentials>) -> Caller {
        // Whoever starts a container chooses its user and its groups, so those grant no privileges.
        let is_on_the_node = user.container == Some(Container::NONE);
        // The collector's own user can read its files anyway.
        let marks_all = is_on_the_node && (user.uid == 0 || user.are_ours());
        let is_reader = self.readers_gid.is_some_and(|gid| user.gid == gid || user.groups.contains(&gid));
        Caller { origin: Origin::User(user), reads_all: marks_all || is_on_the_node && is_reader, marks_all }
    }
}

fn bears(authorization: Option<&str>, token: &Option<String>) -> bool {
    let header = authorization.and_then(|value| value.split_once(' '));
    let given = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token);
    token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(given.as_bytes()).into())
}

impl Scraper {
    pub fn sees(&self, owner: Owner) -> bool {
        match self {
            Self::Trusted => true,
            Self::Local(caller) => caller.may_read(owner),
            Self::Stranger => false,
        }
    }
}

impl Owner {
    pub fn of(identity: &Identity) -> Self {
        if identity.remote { Self::Remote } else { Self::local(identity.uid, Container(identity.container)) }
    }

    pub(crate) fn of_user(user: &Credentials) -> Self {
        Self::local(user.uid, user.container.unwrap_or(Container::UNSEEN))
    }

    fn local(uid: u32, container: Container) -> Self {
        if container == Container::NONE { Self::User(uid) } else { Self::Contained { uid, container } }
    }

    pub(crate) fn uid(self) -> Option<u32> {
        match self {
            Self::User(uid) | Self::Contained { uid, .. } => Some(uid),
            Self::Remote => None,
        }
    }

    /// `None` unless it is in a container that the collector has seen.
    pub(crate) fn known_container(self) -> Option<Container> {
        match self {
            Self::Contained { container, .. } if container.is_known() => Some(container),
            _ => None,
        }
    }

    /// Whether both owners could be those of one process, whose container may have been unknown at one of the times.
    pub(crate) fn may_be(self, other: Self) -> bool {
        let containers = self.known_container().zip(other.known_container());
        self.uid() == other.uid() && containers.is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// The owner that limits are counted for. A user's containers count together, since a user can start any number.
    /// Root's containers count separately, since they belong to different tenants.
    pub(crate) fn account(self) -> Self {
        match self {
            Self::Contained { uid: uid @ 1.., .. } => Self::User(uid),
            _ => self,
        }
    }
}

impl Caller {
    /// The collector itself, or a command that has opened the files of a recording.
    pub fn within_the_process(mut request: Request<()>) -> Result<Request<()>, Status> {
        request.extensions_mut().insert(Self { origin: Origin::Within, reads_all: true, marks_all: true });
        Ok(request)
    }

    pub fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::internal("the caller is not known"))
    }

    pub fn owner(&self) -> Owner {
        match &self.origin {
            Origin::User(user) => Owner::of_user(user),
            Origin::Host(_) | Origin::Within => Owner::Remote,
        }
    }

    pub fn may_read(&self, owner: Owner) -> bool {
        self.reads_all || self.owns(owner)
    }

    pub fn may_mark(&self, owner: Owner) -> bool {
        self.marks_all || self.owns(owner)
    }

    /// A user on the node owns what runs in their containers too, such as an Apptainer job.
    fn owns(&self, owner: Owner) -> bool {
        let Origin::User(user) = &self.origin else { return false };
        match user.container {
            Some(Container::NONE) => owner.uid() == Some(user.uid),
            Some(_) => owner == self.owner(),
            None => false,
        }
    }
}

impl Gate {
    fn admit(&self, request: &Request<()>) -> Result<Caller, Status> {
        let peer: &Peer = request.extensions().get().ok_or_else(|| Status::internal("the peer is not known"))?;
        match peer.admitted.clone()? {
            Origin::User(user) => Ok(self.access.local_caller(user)),
            origin => self.check_token(request).map(|()| Caller { origin, reads_all: true, marks_all: true }),
        }
    }

    fn check_token(&self, request: &Request<()>) -> Result<(), Status> {
        let authorization = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let [ingest, query] =
            [&self.access.ingest_token, &self.access.query_token].map(|token| bears(authorization, token));
        let needs = |token, variable| {
            Err(Status::unauthenticated(format!(
                "this needs the collector's {token} token; name its file in {variable}"
            )))
        };
        match self.service {
            Service::Ingest if !ingest => needs("ingest", INGEST_TOKEN_VARIABLE),
            Service::Query if !query => needs("query", QUERY_TOKEN_VARIABLE),
            Service::Other if !ingest && !query => needs("query", QUERY_TOKEN_VARIABLE),
            _ => Ok(()),
        }
    }
}

impl Interceptor for Gate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let caller = self.admit(&request).map_err(|refusal| self.refusals.count(refusal))?;
        request.extensions_mut().insert(caller);
        Ok(request)
    }
}
