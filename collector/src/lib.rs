//! The collector: events come in through [`ingest`] and [`spool`], rest in the [`store`], and make
//! up a [`ledger`] per process, which [`findings`], [`query`] and [`metrics`] read.

mod findings;
mod ingest;
mod ledger;
mod metrics;
mod pins;
mod query;
mod recording;
mod sampler;
mod server;
mod spool;
mod store;
mod symbols;
mod upkeep;

pub use recording::Recording;
pub use server::{Server, connect_in_process, serve_metrics};
pub use store::is_being_written;
