//! What each site holds of each kind of memory on each device: now, at the peaks, and over time.

use super::accounts::{Account, Change};
use crate::stacks::Site;
use crate::trends::History;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Amount {
    pub bytes: u64,
    pub count: u64,
}

impl Amount {
    pub fn plus(self, more: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(more.bytes), count: self.count.saturating_add(more.count) }
    }
}

/// They count from 1.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct HoldingId(NonZeroU32);

impl HoldingId {
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// Whose peak is meant.
#[derive(Clone, Copy)]
pub(crate) enum PeakOf {
    Process = 0,
    Space = 1,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub site: Site,
    pub account: Account,
    pub now: Amount,
    /// The most bytes and the most allocations, perhaps not at one time.
    pub most: Amount,
    /// The time of the latest use of any of its allocations.
    pub(crate) last_used: Option<u64>,
    pub(crate) history: History,
    pub(crate) habits: Habits,
    /// By [`PeakOf`]: the number of a fixed peak, and what it held then.
    pub(crate) at_peaks: [(u64, Amount); 2],
    /// Another of the same site.
    next: Option<HoldingId>,
}

/// How a site repeats itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Habits {
    pub first_time: u64,
    pub allocated: Amount,
    /// From its first free on, which many sites never have.
    pub reuse: Option<Box<Reuse>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reuse {
    /// Allocations of a size that the site had freed shortly before.
    pub repeats: Amount,
    pub freed_sizes: [u64; 8],
    pub frees: usize,
    pub allocation_cost: Cost,
    pub free_cost: Cost,
}

/// The calls that were timed.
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

impl Holding {
    /// False for a site whose allocations have all turned out to be segments, or storage for buffers.
    pub fn has_held(&self) -> bool {
        self.habits.allocated.count > 0 || self.now.count > 0
    }

    /// `fixed` is the number of that peak, or `None` if the peak is now.
    pub(crate) fn at_peak(&self, of: PeakOf, fixed: Option<u64>) -> Amount {
        let (noted, then) = self.at_peaks[of as usize];
        if Some(noted) == fixed { then } else { self.now }
    }
}

impl Habits {
    /// The runtime or the driver was called for these bytes.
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
            reuse.freed_sizes[reuse.frees % 8] = bytes;
        }
    }

    #[inline]
    fn count(&mut self, time: u64, bytes: u64, change: Change) {
        let Amount { bytes: all, count } = self.allocated;
        if change == Change::Allocate {
            self.first_time = if count == 0 { time } else { self.first_time };
            self.allocated = self.allocated.plus(Amount { bytes, count: 1 });
        } else if change == Change::UndoAllocate {
            self.allocated = Amount { bytes: all.saturating_sub(bytes), count: count.saturating_sub(1) };
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holdings {
    all: Vec<Holding>,
    /// By site: the latest of its holdings.
    by_site: Vec<Option<HoldingId>>,
    /// How often any has changed.
    pub(crate) revision: u64,
    /// Each that has changed, for a replay that asks for them by setting this.
    #[serde(skip)]
    pub changed: Option<Vec<HoldingId>>,
}

impl Holdings {
    #[inline]
    pub(crate) fn find(&self, site: Site, account: Account) -> Option<HoldingId> {
        let latest = *self.by_site.get(site.0 as usize)?;
        std::iter::successors(latest, |&id| self.get(id).next).find(|&id| self.get(id).account == account)
    }

    #[inline]
    pub(crate) fn id_of(&mut self, site: Site, account: Account) -> HoldingId {
        self.find(site, account).unwrap_or_else(|| self.add(site, account))
    }

    #[cold]
    fn add(&mut self, site: Site, account: Account) -> HoldingId {
        let id = HoldingId(NonZeroU32::MIN.saturating_add(self.all.len() as u32));
        self.by_site.resize(self.by_site.len().max(site.0 as usize + 1), None);
        let next = self.by_site[site.0 as usize].replace(id);
        self.all.push(Holding { site, account, next, ..Holding::default() });
        id
    }

    #[inline]
    pub(crate) fn of(&mut self, site: Site, account: Account) -> &mut Holding {
        let id = self.id_of(site, account);
        &mut self.all[id.index()]
    }

    /// `peaks` are the numbers of the latest fixed ones.
    #[inline(always)]
    pub(super) fn change(
        &mut self,
        time: u64,
        site: Site,
        account: Account,
        bytes: u64,
        change: Change,
        peaks: [u64; 2],
    ) -> &mut Holding {
        let id = self.id_of(site, account);
        self.revision += 1;
        if let Some(changed) = &mut self.changed {
            changed.push(id);
        }
        let holding = &mut self.all[id.index()];
        let before = holding.now;
        for (noted, peak) in holding.at_peaks.iter_mut().zip(peaks).filter(|((noted, _), peak)| noted != peak) {
            *noted = (peak, before);
        }
        let now = Amount { bytes: change.applied_to(before.bytes, bytes), count: change.applied_to(before.count, 1) };
        holding.now = now;
        holding.most = Amount { bytes: holding.most.bytes.max(now.bytes), count: holding.most.count.max(now.count) };
        holding.history.record(time, now.bytes);
        holding.habits.count(time, bytes, change);
        holding
    }

    #[inline]
    pub fn get(&self, id: HoldingId) -> &Holding {
        &self.all[id.index()]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (HoldingId, &Holding)> {
        let id = |index| HoldingId(NonZeroU32::MIN.saturating_add(index as u32));
        self.all.iter().enumerate().map(move |(index, holding)| (id(index), holding))
    }
}
