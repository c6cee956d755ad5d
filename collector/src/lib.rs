//! The collector. Events arrive through `ingest` and are kept in the `store`. `recording` adds them up to one ledger
//! for each process, and `query` answers questions from the ledgers and the store.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod heap;
mod host;
mod ingest;
mod query;
mod recording;
mod serving;
mod store;

pub use heap::limit_idle_heap;
pub use host::sampler::Sampler;
pub use recording::{Arrivals, Health, Recording, Retention, Stream};
pub use serving::access::{Access, Owner, Scraper};
pub use serving::limits::Limits;
pub use serving::server::{Server, Settings, connect_in_process, recover};
pub use store::{is_being_written, size_and_time};
pub use syclscope_ledger::memory::{Histogram, Histograms};
