//! A gRPC service that is made at its first call.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use tonic::server::NamedService;
use tower::util::Oneshot;
use tower::{Service, ServiceExt};

#[derive(Clone)]
pub struct LazyService<S>(Arc<LazyLock<S>>);

impl<S> LazyService<S> {
    pub fn new(make: fn() -> S) -> Self {
        Self(LazyLock::new(make).into())
    }
}

impl<S: NamedService> NamedService for LazyService<S> {
    const NAME: &'static str = S::NAME;
}

impl<S: Service<R> + Clone, R> Service<R> for LazyService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Oneshot<S, R>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        S::clone(&self.0).oneshot(request)
    }
}
