//! Who may see and write what. `docs/safety.md` states the rules.

use crate::serving::connections::Peer;
use crate::serving::limits::Refusals;
use crate::serving::usage::Origin;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use subtle::ConstantTimeEq;
use syclscope_endpoint::secrets::{INGEST_TOKEN_VARIABLE, QUERY_TOKEN_VARIABLE};
use syclscope_proto::v1::Identity;
use tonic::service::Interceptor;
use tonic::{Request, Status};

const MIN_TOKEN_BYTES: usize = 16;

#[derive(Clone, Default)]
pub struct Access {
    /// Its members read every user's processes.
    pub readers_gid: Option<u32>,
    /// With none, that service is closed over TCP.
    pub ingest_token: Option<String>,
    pub query_token: Option<String>,
}

/// Whose a process is.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Owner {
    User(u32),
    /// It came over TCP, where nothing proves a user.
    Remote,
}

/// Who makes a call.
#[derive(Clone)]
pub struct Caller {
    pub origin: Origin,
    reads_all: bool,
    marks_all: bool,
}

#[derive(Clone, Copy)]
pub enum Service {
    Ingest,
    Query,
    /// Health and reflection, which take either token.
    Other,
}

/// Stands before a service, and gives each request its [`Caller`].
#[derive(Clone)]
pub struct Gate {
    pub access: Arc<Access>,
    pub service: Service,
    pub refusals: Refusals,
}

impl Access {
    pub(crate) fn check_for_tcp(&self) -> Result<()> {
        let tokens: Vec<_> = self.ingest_token.iter().chain(&self.query_token).collect();
        ensure!(
            !tokens.is_empty(),
            "gRPC over TCP needs a token: set ingest_token_file or query_token_file under [tcp] in the file of --config"
        );
        ensure!(
            tokens.iter().all(|token| token.len() >= MIN_TOKEN_BYTES),
            "a token needs {MIN_TOKEN_BYTES} characters or more; `openssl rand -hex 32` makes one"
        );
        ensure!(
            self.ingest_token != self.query_token,
            "the ingest and the query token must differ, or every program could read everything"
        );
        Ok(())
    }
}

impl Owner {
    pub fn of(identity: &Identity) -> Self {
        if identity.remote { Self::Remote } else { Self::User(identity.uid) }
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
            Origin::User(credentials) => Owner::User(credentials.uid),
            Origin::Host(_) | Origin::Within => Owner::Remote,
        }
    }

    pub fn may_read(&self, owner: Owner) -> bool {
        self.reads_all || owner == self.owner()
    }

    pub fn may_mark(&self, owner: Owner) -> bool {
        self.marks_all || owner == self.owner()
    }
}

impl Gate {
    fn admit(&self, request: &Request<()>) -> Result<Caller, Status> {
        let peer: &Peer = request.extensions().get().ok_or_else(|| Status::internal("the peer is not known"))?;
        let origin = peer.admitted.clone()?;
        let Origin::User(user) = &origin else {
            self.check_token(request)?;
            return Ok(Caller { origin, reads_all: true, marks_all: true });
        };
        // The collector's own user can read its files anyway.
        let marks_all = user.uid == 0 || user.uid == nix::unistd::geteuid().as_raw();
        let is_reader = self.access.readers_gid.is_some_and(|gid| user.gid == gid || user.groups.contains(&gid));
        Ok(Caller { origin, reads_all: marks_all || is_reader, marks_all })
    }

    fn check_token(&self, request: &Request<()>) -> Result<(), Status> {
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token);
        let fits = |token: &Option<String>| {
            token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(given.as_bytes()).into())
        };
        let (ingest, query) = (fits(&self.access.ingest_token), fits(&self.access.query_token));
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
