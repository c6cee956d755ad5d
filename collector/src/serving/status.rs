//! The store's failures, as a client is told of them.

use tonic::Status;

pub fn unstored(error: anyhow::Error) -> Status {
    Status::unavailable(format!("{error:#}"))
}

pub fn unreadable(error: anyhow::Error) -> Status {
    Status::data_loss(format!("{error:#}"))
}
