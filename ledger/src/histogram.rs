//! How the sizes and the lifetimes of allocations are spread.

use serde::{Deserialize, Serialize};

/// Counts of values by their power of two.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Histogram {
    /// The `n`th counts the values above `2^(n-1)` and up to `2^n`. It ends with the last that is not 0.
    pub counts: Vec<u64>,
    pub sum: u64,
}

/// Of one kind of memory on one device.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Histograms {
    pub bytes: Histogram,
    /// Of the allocations that were freed.
    pub lifetime_micros: Histogram,
}

impl Histogram {
    #[inline]
    pub(super) fn add(&mut self, value: u64) {
        let power = (u64::BITS - value.saturating_sub(1).leading_zeros()) as usize;
        if self.counts.len() <= power {
            self.counts.resize(power + 1, 0);
        }
        self.counts[power] += 1;
        self.sum = self.sum.saturating_add(value);
    }
}
