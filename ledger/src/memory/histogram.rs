//! How the sizes and the lifetimes of allocations are spread.

use serde::{Deserialize, Serialize};

/// Counts of values by their power of two.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Histogram {
    /// Entry `n` counts the values above `2^(n-1)` and up to `2^n`. Trailing zeros are left out.
    pub counts: Vec<u64>,
    pub sum: u64,
}

/// The histograms of one account.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Histograms {
    pub bytes: Histogram,
    /// Of the allocations that were freed.
    pub lifetime_micros: Histogram,
}

#[inline]
fn power_of(value: u64) -> usize {
    (u64::BITS - value.saturating_sub(1).leading_zeros()) as usize
}

impl Histogram {
    pub(super) fn remove(&mut self, value: u64) {
        if let Some(count) = self.counts.get_mut(power_of(value)) {
            (*count, self.sum) = (count.saturating_sub(1), self.sum.saturating_sub(value));
        }
        while self.counts.pop_if(|count| *count == 0).is_some() {}
    }

    #[inline]
    pub(super) fn add(&mut self, value: u64) {
        let power = power_of(value);
        if self.counts.len() <= power {
            self.counts.resize(power + 1, 0);
        }
        self.counts[power] += 1;
        self.sum = self.sum.saturating_add(value);
    }
}
