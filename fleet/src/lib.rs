//! Forwards to ClickHouse, and answers questions across nodes.
//!
//! A row may be sent more than once, and after a shard was added its copies may lie on different shards. Nothing is
//! doubled, because a row has a key that does not depend on when it is sent, and a version that only rises.

mod allocations;
mod client;
mod config;
mod destination;
pub mod questions;
mod rows;
mod schema;

pub use client::Client;
pub use config::Config;
pub use destination::forwarder;
pub use rows::add_process;
pub use schema::Schema;
