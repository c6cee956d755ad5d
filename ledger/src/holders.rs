//! What each site holds: now, at the process's peak, and over time.

use super::places::Site;
use super::trend::History;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Amount {
    pub bytes: u64,
    pub count: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub now: Amount,
    pub most_count: u64,
    /// The device of its latest allocation.
    pub device: Option<u32>,
    pub history: History,
    pub habits: Habits,
    /// What it held at the peak numbered `peak`, noted at its first change after that.
    at_peak: Amount,
    peak: u64,
}

/// How a site repeats itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    pub first_time: u64,
    pub allocations: u64,
    pub allocated_bytes: u64,
    /// Allocations of a size that the site had freed shortly before.
    pub repeats: u64,
    pub repeated_bytes: u64,
    freed_sizes: [u64; 8],
    frees: usize,
    pub allocation_cost: Cost,
    pub free_cost: Cost,
}

/// The calls that were timed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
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

impl Holding {
    /// False for a site that has only made storage for buffers, which passes to them at once.
    pub fn has_held(&self) -> bool {
        self.now.count > 0 || self.habits.frees > 0
    }
}

impl Habits {
    #[inline]
    pub(super) fn allocated(&mut self, time: u64, bytes: u64, nanos: u64) {
        if self.allocations == 0 {
            self.first_time = time;
        }
        self.allocations += 1;
        self.allocated_bytes = self.allocated_bytes.saturating_add(bytes);
        self.allocation_cost.add(nanos);
        if self.freed_sizes.contains(&bytes) {
            self.repeats += 1;
            self.repeated_bytes = self.repeated_bytes.saturating_add(bytes);
        }
    }

    /// Takes back its latest allocation, which is another site's.
    pub(super) fn passed_on(&mut self, bytes: u64) {
        self.allocations = self.allocations.saturating_sub(1);
        self.allocated_bytes = self.allocated_bytes.saturating_sub(bytes);
        if self.freed_sizes.contains(&bytes) {
            self.repeats = self.repeats.saturating_sub(1);
            self.repeated_bytes = self.repeated_bytes.saturating_sub(bytes);
        }
    }

    #[inline]
    pub(super) fn freed(&mut self, bytes: u64) {
        if !self.freed_sizes.contains(&bytes) {
            self.frees = self.frees.wrapping_add(1);
            self.freed_sizes[self.frees % 8] = bytes;
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holders {
    by_site: Vec<Holding>,
    /// How many peaks there have been. A new one costs no more than counting it.
    peak: u64,
}

impl Holders {
    #[inline]
    pub(super) fn of(&mut self, site: Site) -> &mut Holding {
        if self.by_site.len() <= site.0 as usize {
            self.by_site.resize_with(site.0 as usize + 1, Holding::default);
        }
        &mut self.by_site[site.0 as usize]
    }

    #[inline]
    pub(super) fn add(&mut self, time: u64, site: Site, bytes: u64) -> &mut Holding {
        self.change(time, site, |now| Amount { bytes: now.bytes.wrapping_add(bytes), count: now.count + 1 })
    }

    #[inline]
    pub(super) fn remove(&mut self, time: u64, site: Site, bytes: u64) -> &mut Holding {
        self.change(time, site, |now| Amount { bytes: now.bytes.wrapping_sub(bytes), count: now.count - 1 })
    }

    #[inline]
    fn change(&mut self, time: u64, site: Site, change: impl FnOnce(Amount) -> Amount) -> &mut Holding {
        let peak = self.peak;
        let holding = self.of(site);
        if holding.peak != peak {
            (holding.peak, holding.at_peak) = (peak, holding.now);
        }
        holding.now = change(holding.now);
        holding.most_count = holding.most_count.max(holding.now.count);
        holding.history.record(time, holding.now.bytes);
        holding
    }

    pub(super) fn note_peak(&mut self) {
        self.peak += 1;
    }

    pub fn iter(&self) -> impl Iterator<Item = (Site, &Holding)> {
        (0..).map(Site).zip(&self.by_site)
    }

    pub fn now(&self) -> impl Iterator<Item = (Site, Amount)> {
        self.iter().map(|(site, holding)| (site, holding.now)).filter(|(_, amount)| amount.count > 0)
    }

    pub fn allocated(&self) -> impl Iterator<Item = (Site, Amount)> {
        let all = |habits: &Habits| Amount { bytes: habits.allocated_bytes, count: habits.allocations };
        self.iter().map(move |(site, holding)| (site, all(&holding.habits))).filter(|(_, amount)| amount.count > 0)
    }

    pub fn at_peak(&self) -> impl Iterator<Item = (Site, Amount)> {
        let then = |holding: &Holding| if holding.peak == self.peak { holding.at_peak } else { holding.now };
        self.iter().map(move |(site, holding)| (site, then(holding))).filter(|(_, amount)| amount.count > 0)
    }
}
