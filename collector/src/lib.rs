//! The collector: events come in through [`ingest`] and [`spool`], rest in the [`store`], and make
//! up a [`ledger`] per process, which [`findings`] and [`query`] read.

mod access;
mod connections;
mod credentials;
mod findings;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod ingest;
mod lazy_service;
mod ledger;
mod limits;
mod listen;
mod local_process;
mod pins;
mod query;
mod recording;
mod sampler;
mod server;
mod spool;
mod status;
mod store;
mod symbols;
mod upkeep;
mod usage;
mod window;

pub use access::Access;
pub use findings::as_read;
pub use ledger::{Histogram, Histograms};
pub use limits::Limits;
pub use recording::{Arrivals, Health, Recording, Retention, Stream};
pub use server::{Server, Settings, connect_in_process, recover};
pub use store::{is_being_written, size_and_time};
