//! Takes connections, notes who is at the other end, and limits how many each of them has.

use crate::serving::usage::{Origin, Share, Usage};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};
use tokio_stream::{Stream, StreamExt};
use tonic::Status;
use tonic::transport::server::Connected;

/// This many connections over the limit stay open just long enough to get an error. Any more are closed at once.
const MAX_AWAITING_REFUSAL: usize = 64;
const TIME_TO_TELL: Duration = Duration::from_secs(2);
/// How long to wait after `accept` fails, as it does when file descriptors have run out.
const PAUSE: Duration = Duration::from_millis(100);

/// Who is at the other end of a connection, or why it was refused. Each request carries a copy.
#[derive(Clone)]
pub struct Peer {
    pub admitted: Result<Origin, Status>,
}

pub struct Connection<Io> {
    io: Io,
    peer: Peer,
    closing: Option<Pin<Box<Sleep>>>,
    _share: Share,
}

pub fn admit<Io>(
    incoming: impl Stream<Item = io::Result<Io>>,
    origin_of: impl Fn(&Io) -> io::Result<Origin>,
    limit: usize,
) -> impl Stream<Item = io::Result<Connection<Io>>> {
    let usage = Usage::default();
    let paced = incoming.then(async |accepted| {
        if accepted.is_err() {
            sleep(PAUSE).await;
        }
        accepted.ok()
    });
    paced.filter_map(move |io| {
        let io = io?;
        let origin = origin_of(&io).ok()?;
        let share =
            Some(usage.take(&origin)).filter(|share| share.count <= limit.saturating_add(MAX_AWAITING_REFUSAL))?;
        let admitted = Some(origin).filter(|_| share.count <= limit).ok_or_else(|| {
            Status::resource_exhausted(format!(
                "the collector takes {limit} connections from each user or host (connections under [limits])"
            ))
        });
        let closing = admitted.is_err().then(|| Box::pin(sleep(TIME_TO_TELL)));
        Some(Ok(Connection { io, peer: Peer { admitted }, closing, _share: share }))
    })
}

impl<Io> Connected for Connection<Io> {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for Connection<Io> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.closing.as_mut().is_some_and(|closing| closing.as_mut().poll(context).is_ready()) {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        Pin::new(&mut self.io).poll_read(context, buffer)
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for Connection<Io> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
