//! Counts the requests that were refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tonic::Status;

#[derive(Clone, Default)]
pub struct Refusals(Arc<AtomicU64>);

impl Refusals {
    pub fn count(&self, refusal: Status) -> Status {
        self.0.fetch_add(1, Relaxed);
        refusal
    }

    pub fn total(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
