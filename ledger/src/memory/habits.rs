//! How much a site has allocated in all, and how often it allocates a size that it has just freed. `churn` uses this.

use super::accounts::Change;
use super::holdings::Amount;
use serde::{Deserialize, Serialize};

/// How many different freed sizes a site remembers.
const RECENT_SIZES: usize = 8;

/// What one site has allocated over the whole run.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Habits {
    pub first_time: u64,
    pub allocated: Amount,
    /// Created at the site's first free, since many sites never free.
    pub reuse: Option<Box<Reuse>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reuse {
    /// Allocations of a size that the site had freed shortly before.
    pub repeats: Amount,
    /// A ring of the different sizes that were freed last.
    pub freed_sizes: [u64; RECENT_SIZES],
    /// The position in that ring.
    pub frees: usize,
    pub allocation_cost: Cost,
    pub free_cost: Cost,
}

/// The time that calls took. Only some calls are timed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cost {
    nanos: u64,
    calls: u64,
}

impl Cost {
    #[inline]
    pub fn add(&mut self, nanos: u64) {
        self.nanos = self.nanos.saturating_add(nanos);
        self.calls += u64::from(nanos > 0);
    }

    pub fn mean_nanos(&self) -> Option<u64> {
        self.nanos.checked_div(self.calls)
    }
}

impl Habits {
    /// Notes an allocation that went to the runtime or the driver. `nanos` is 0 if it was not timed.
    #[inline]
    pub(super) fn requested(&mut self, bytes: u64, nanos: u64) {
        if let Some(reuse) = &mut self.reuse {
            reuse.allocation_cost.add(nanos);
            if reuse.freed_sizes.contains(&bytes) {
                reuse.repeats = reuse.repeats.plus(Amount { bytes, count: 1 });
            }
        }
    }

    #[inline]
    pub(super) fn freed(&mut self, bytes: u64) {
        let reuse = self.reuse.get_or_insert_default();
        if !reuse.freed_sizes.contains(&bytes) {
            reuse.frees = reuse.frees.wrapping_add(1);
            reuse.freed_sizes[reuse.frees % RECENT_SIZES] = bytes;
        }
    }

    #[inline]
    pub(super) fn count(&mut self, time: u64, bytes: u64, change: Change) {
        let Amount { bytes: all, count } = self.allocated;
        if change == Change::Allocate {
            self.first_time = if count == 0 { time } else { self.first_time };
            self.allocated = self.allocated.plus(Amount { bytes, count: 1 });
        } else if change == Change::UndoAllocate {
            self.allocated = Amount { bytes: all.saturating_sub(bytes), count: count.saturating_sub(1) };
        }
    }
}
