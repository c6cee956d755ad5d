//! Forwards to ClickHouse, and answers questions across nodes.
//!
//! Query's answers become rows, wait in an outbox on disk, and are inserted from there.
//!
//! Nothing is lost, because each step is on disk before the one before it lets go: rows are in the outbox before the
//! position moves, and on their shard before they leave the outbox. Nothing is doubled, because a row has a key that
//! does not depend on when or how often it is sent, and a version that only rises.

mod allocations;
mod client;
mod config;
mod forwarder;
mod outbox;
mod position;
pub mod questions;
mod rows;
mod schema;

pub use client::Client;
pub use config::Config;
pub use forwarder::{Forwarder, Forwarding};
pub use rows::{Batch, Reading, Table};
pub use schema::Schema;
