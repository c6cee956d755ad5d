//! Totals with their peak.
//!
//! A peak becomes final, or *fixed*, only when a free lowers the live bytes from it. Until then an allocation can be
//! taken back without a trace, as when the program declares it a pool's segment. Fixed peaks are numbered from 1.

use super::accounts::Change;
use serde::{Deserialize, Serialize};
use syclscope_proto::v1::Totals;

/// A moment in a process's life.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct When {
    pub time: u64,
    /// How many marks there had been.
    pub marks: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gauge {
    /// Its `peak_bytes` is the latest peak that was fixed.
    totals: Totals,
    fixed_at: When,
    risen_at: When,
    /// How many peaks have been fixed. A holding notes what it had at its first change after each.
    fixed_peaks: u64,
}

impl Gauge {
    pub(crate) fn from_totals(totals: Totals, peak_time: u64, fixed_peaks: u64) -> Self {
        let peak = When { time: peak_time, marks: 0 };
        Self { totals, fixed_at: peak, risen_at: peak, fixed_peaks }
    }

    /// Returns the number of the latest fixed peak.
    #[inline]
    pub(super) fn post(&mut self, when: When, bytes: u64, change: Change) -> u64 {
        if change == Change::Free && self.is_above_fixed_peak() {
            (self.totals.peak_bytes, self.fixed_at) = (self.totals.live_bytes, self.risen_at);
            self.fixed_peaks += 1;
        } else if change.is_rise() && bytes > 0 {
            self.risen_at = when;
        }
        let totals = &mut self.totals;
        totals.live_bytes = change.applied_to(totals.live_bytes, bytes);
        totals.allocations = totals.allocations.wrapping_add_signed(change.allocations());
        totals.frees = totals.frees.wrapping_add_signed(change.frees());
        self.fixed_peaks
    }

    pub(super) fn count_failed_allocation(&mut self) {
        self.totals.failed_allocations += 1;
    }

    pub(super) fn count_failed_free(&mut self) {
        self.totals.failed_frees += 1;
    }

    #[inline]
    fn is_above_fixed_peak(&self) -> bool {
        self.totals.live_bytes > self.totals.peak_bytes
    }

    #[inline]
    pub fn live_bytes(&self) -> u64 {
        self.totals.live_bytes
    }

    pub(crate) fn is_used(&self) -> bool {
        self.totals.allocations > 0 || self.totals.failed_allocations > 0
    }

    pub fn totals(&self) -> Totals {
        Totals { peak_bytes: self.totals.peak_bytes.max(self.totals.live_bytes), ..self.totals }
    }

    pub fn peaked(&self) -> When {
        if self.is_above_fixed_peak() { self.risen_at } else { self.fixed_at }
    }

    /// The number of the latest fixed peak, and whether a live allocation that was made at `since` was part of it.
    pub(super) fn fixed_peak_since(&self, since: u64) -> (u64, bool) {
        (self.fixed_peaks, since <= self.fixed_at.time)
    }

    /// The number of the fixed peak, unless what is live now is higher.
    pub(crate) fn past_peak(&self) -> Option<u64> {
        (!self.is_above_fixed_peak()).then_some(self.fixed_peaks)
    }
}
