//! What tells one finding from all others.

use sha2::{Digest, Sha256};
use std::fmt;
use syclscope_proto::v1::{Finding, Process};
use syclscope_wording::frames;

/// It stays the same while the finding grows, and when the collector restarts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FindingId(u64);

impl FindingId {
    pub fn of(process: &Process, finding: &Finding) -> Self {
        let series = finding.growth.as_ref().map(|growth| &growth.of);
        // Only the line is part of the id, since a finding's stack and its part of the line may change.
        let line = finding.call_site.as_ref().map(frames::with_place);
        let facts = (&process.id, finding.kind, finding.object_kind, finding.layer, series, finding.device, line);
        let digest = Sha256::digest(serde_json::json!(facts).to_string());
        Self(u64::from_be_bytes(digest.as_chunks().0[0]))
    }
}

impl fmt::Display for FindingId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}
