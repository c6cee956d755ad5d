//! Answers that are streams of messages.

use crate::serving::usage::Share;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::codegen::BoxStream;

/// Keeps a message well under the 4 MiB that gRPC clients take by default.
pub const MESSAGE_BYTES: usize = 128 << 10;

pub struct Feed<T>(mpsc::Sender<Result<T, Status>>);

/// Runs `work` on its own thread, since a follower or a slow reader could block a thread of the runtime for ever.
pub fn spawn<T: Send + 'static>(
    share: Share,
    work: impl FnOnce(&Feed<T>) -> Result<(), Status> + Send + 'static,
) -> Result<BoxStream<T>, Status> {
    let (sender, receiver) = mpsc::channel(2);
    std::thread::Builder::new().spawn(move || {
        let (feed, _share) = (Feed(sender), share);
        if let Err(status) = work(&feed) {
            let _ = feed.0.blocking_send(Err(status));
        }
    })?;
    Ok(Box::pin(ReceiverStream::new(receiver)))
}

impl<T> Feed<T> {
    /// Waits for a slow reader.
    pub fn send(&self, message: T) -> Result<(), Status> {
        self.0.blocking_send(Ok(message)).map_err(|_| gone())
    }

    pub fn check(&self) -> Result<(), Status> {
        if self.0.is_closed() { Err(gone()) } else { Ok(()) }
    }

    pub async fn closed(&self) -> Status {
        self.0.closed().await;
        gone()
    }
}

fn gone() -> Status {
    Status::cancelled("the reader has gone")
}
