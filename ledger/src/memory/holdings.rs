//! What each site holds of each kind of memory on each device: now, at the peaks, and over time.
//!
//! Peaks are copied lazily. When a peak is fixed, nothing is copied. Each holding saves its amount at its first change
//! after that, so one that has not changed still holds what it held at the peak.
//!
//! Every name and scope gives a call path another site. Trends and churn must not depend on that, so such a path also
//! has a *path total*: one more holding that sums all its sites.

use super::accounts::{Account, Change};
use super::habits::Habits;
use crate::stacks::Site;
use crate::trends::History;
use foldhash::HashMap;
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

    #[inline(always)]
    fn after(self, change: Change, bytes: u64) -> Self {
        Self { bytes: change.applied_to(self.bytes, bytes), count: change.applied_to(self.count, 1) }
    }
}

/// The index of a holding, plus 1.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct HoldingId(NonZeroU32);

impl HoldingId {
    fn of(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// Whose peak is meant.
#[derive(Clone, Copy)]
pub(crate) enum PeakOf {
    Process = 0,
    Space = 1,
    Account = 2,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub site: Site,
    pub account: Account,
    pub now: Amount,
    /// The most bytes and the most allocations, perhaps not at one time.
    pub most: Amount,
    pub(crate) history: History,
    pub(crate) habits: Habits,
    /// Indexed by [`PeakOf`]: the number of a fixed peak, and what the holding had at that peak.
    pub(crate) at_peaks: [(u64, Amount); 3],
    /// It has had blocks of a pool.
    pub(crate) has_blocks: bool,
    /// The site's next holding, in another account.
    next: Option<HoldingId>,
    /// Its entry in `Holdings::path_totals`, if its call path has names or scopes.
    path_total: Option<HoldingId>,
}

impl Holding {
    /// False for a site whose allocations have all turned out to be segments, or storage for buffers.
    pub fn has_held(&self) -> bool {
        self.habits.allocated.count > 0 || self.now.count > 0
    }

    /// What it held at a peak. `fixed` is that peak's number, or `None` if the peak is now.
    pub(crate) fn at_peak(&self, of: PeakOf, fixed: Option<u64>) -> Amount {
        let (noted, then) = self.at_peaks[of as usize];
        if Some(noted) == fixed { then } else { self.now }
    }

    /// `peaks` has the numbers of the latest fixed peaks, in the order of [`PeakOf`].
    #[inline(always)]
    fn change(&mut self, time: u64, bytes: u64, change: Change, peaks: [u64; 3]) -> &mut Self {
        let before = self.now;
        for (noted, peak) in self.at_peaks.iter_mut().zip(peaks).filter(|((noted, _), peak)| noted != peak) {
            *noted = (peak, before);
        }
        let now = before.after(change, bytes);
        self.now = now;
        self.most = Amount { bytes: self.most.bytes.max(now.bytes), count: self.most.count.max(now.count) };
        self.history.record(time, now.bytes);
        self.habits.count(time, bytes, change);
        self
    }

    /// [`Self::change`] for the rare callers, so that the code which every allocation runs stays small.
    #[inline(never)]
    fn change_outlined(&mut self, time: u64, bytes: u64, change: Change, peaks: [u64; 3]) -> &mut Self {
        self.change(time, bytes, change, peaks)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holdings {
    all: Vec<Holding>,
    /// By site: the head of the list of its holdings.
    by_site: Vec<Option<HoldingId>>,
    /// For each site that has a name or a scope: the site of the same call path without them.
    plain_sites: HashMap<Site, Site>,
    /// What each of those call paths would hold if the program used no names.
    path_totals: Vec<Holding>,
    path_total_ids: HashMap<(Site, Account), HoldingId>,
    /// Rises whenever any holding changes.
    pub(crate) revision: u64,
    /// Each change with its bytes, while a digest is being recorded.
    #[serde(skip)]
    pub(crate) changed: Option<Vec<(HoldingId, Change, u64)>>,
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
        let id = HoldingId::of(self.all.len());
        let path_total = match self.plain_sites.get(&site) {
            Some(&plain) => Some(self.path_total_of(plain, account)),
            None => self.path_total_ids.get(&(site, account)).copied(),
        };
        self.by_site.resize(self.by_site.len().max(site.0 as usize + 1), None);
        let next = self.by_site[site.0 as usize].replace(id);
        self.all.push(Holding { site, account, next, path_total, ..Holding::default() });
        id
    }

    fn path_total_of(&mut self, site: Site, account: Account) -> HoldingId {
        let plain = self.find(site, account);
        *self.path_total_ids.entry((site, account)).or_insert_with(|| {
            let (id, plain) = (HoldingId::of(self.path_totals.len()), plain.map(|plain| &mut self.all[plain.index()]));
            self.path_totals.push(plain.as_deref().cloned().unwrap_or(Holding { site, account, ..Holding::default() }));
            plain.into_iter().for_each(|plain| plain.path_total = Some(id));
            id
        })
    }

    pub(crate) fn add_named_site(&mut self, site: Site, plain: Site) {
        self.plain_sites.insert(site, plain);
    }

    /// The holding that keeps the site's habits: its path total if there is one, or else its own.
    #[inline]
    pub(crate) fn of(&mut self, site: Site, account: Account) -> &mut Holding {
        let id = self.id_of(site, account);
        let holding = &mut self.all[id.index()];
        holding.path_total.map_or(holding, |path_total| &mut self.path_totals[path_total.index()])
    }

    #[inline(always)]
    fn note_change(&mut self, site: Site, account: Account, change: Change, bytes: u64) -> usize {
        let id = self.id_of(site, account);
        self.revision += 1;
        if let Some(changed) = &mut self.changed {
            changed.push((id, change, bytes));
        }
        id.index()
    }

    /// Changes the site's holding and its path total. Returns what [`Self::of`] would.
    #[inline(always)]
    pub(super) fn change(
        &mut self,
        time: u64,
        site: Site,
        account: Account,
        bytes: u64,
        change: Change,
        peaks: [u64; 3],
    ) -> &mut Holding {
        let index = self.note_change(site, account, change, bytes);
        let holding = self.all[index].change(time, bytes, change, peaks);
        holding.path_total.map_or(holding, |path_total| {
            self.path_totals[path_total.index()].change_outlined(time, bytes, change, peaks)
        })
    }

    /// Moves an allocation between two sites of one call path, at the peaks too. Each of `peaks` is the number of a
    /// fixed peak, and whether the allocation was live at it.
    pub(super) fn transfer(
        &mut self,
        time: u64,
        sites: [Site; 2],
        account: Account,
        bytes: u64,
        peaks: [(u64, bool); 3],
    ) {
        let from = self.note_change(sites[0], account, Change::UndoAllocate, bytes);
        let to = self.note_change(sites[1], account, Change::Allocate, bytes);
        let numbers = peaks.map(|(number, _)| number);
        self.all[from].change_outlined(time, bytes, Change::UndoAllocate, numbers);
        self.all[to].change_outlined(time, bytes, Change::Allocate, numbers);
        for (of, (_, was_live)) in peaks.into_iter().enumerate() {
            // `was_live` compares times, and can be wrong within a microsecond. So check that the peak really has these
            // bytes.
            let (_, then) = self.all[from].at_peaks[of];
            if was_live && then.count > 0 && then.bytes >= bytes {
                for (index, change) in [(from, Change::UndoAllocate), (to, Change::Allocate)] {
                    let (_, then) = &mut self.all[index].at_peaks[of];
                    *then = then.after(change, bytes);
                }
            }
        }
    }

    #[inline]
    pub fn get(&self, id: HoldingId) -> &Holding {
        &self.all[id.index()]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (HoldingId, &Holding)> {
        self.all.iter().enumerate().map(|(index, holding)| (HoldingId::of(index), holding))
    }

    /// Whether it has had blocks of a pool, under any name or in any scope.
    pub(crate) fn has_blocks(&self, holding: &Holding) -> bool {
        holding.path_total.map_or(holding, |path_total| &self.path_totals[path_total.index()]).has_blocks
    }

    /// The holdings as they would be if the program used no names or scopes.
    pub(crate) fn without_names(&self) -> impl Iterator<Item = &Holding> {
        self.all.iter().filter(|holding| holding.path_total.is_none()).chain(&self.path_totals)
    }
}
