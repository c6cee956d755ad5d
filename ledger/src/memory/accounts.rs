//! Running totals: of the process, of each device and the host, and of each kind of memory there.

use super::allocation::Allocation;
use super::histogram::Histograms;
use super::peaks::{Gauge, When};
use super::tracks::Tracks;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use syclscope_proto::v1::{MemoryKind, Peak, Totals};

/// A device, or pinned host memory. Each fills up separately, and so has its own peak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Space {
    Device(u32),
    /// The device is not known yet, as for a buffer in a context of several devices before its first use.
    UnknownDevice,
    Host,
}

/// One kind of memory on one device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub device: Option<u32>,
    pub kind: MemoryKind,
}

/// What many allocations have in common, kept once so that each of them stays small.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Class {
    pub kind: MemoryKind,
    pub device: Option<u32>,
    pub context: u64,
    pub alignment: u64,
    pub pool: u64,
    /// The program got it from Level Zero itself.
    pub native: bool,
    /// It is a block of PyTorch's cache.
    pub is_tensor: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ClassId(pub(crate) u32);

/// What happens to an allocation in the totals.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Allocate,
    Free,
    /// The allocation should never have counted here: it is a pool's segment, or belongs to another site or device.
    UndoAllocate,
    /// The runtime refused the free.
    UndoFree,
}

/// The totals of one account.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub account: Account,
    pub gauge: Gauge,
    pub histograms: Histograms,
    /// The index of its space in [`Accounts::spaces`].
    space: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Accounts {
    pub total: Gauge,
    pub tracks: Tracks,
    pub(crate) spaces: Vec<(Space, Gauge)>,
    pub rows: Vec<Row>,
    /// How many marks there have been.
    pub(crate) marks: u64,
    /// Indexed by [`ClassId`]. Each class comes with the index of its account in `rows`.
    classes: Vec<(Class, usize)>,
    class_ids: HashMap<Class, ClassId>,
    /// The class that was looked up last. Most allocations have the same, which saves hashing it.
    last_class: usize,
}

impl Space {
    pub fn of_peak(peak: &Peak) -> Self {
        if peak.host { Self::Host } else { peak.device.map_or(Self::UnknownDevice, Self::Device) }
    }

    /// Whether memory in `other` may lie in this space. The unknown device may be any device.
    pub(crate) fn may_include(self, other: Self) -> bool {
        other == self || self == Self::UnknownDevice && other != Self::Host
    }

    pub fn device(self) -> Option<u32> {
        if let Self::Device(index) = self { Some(index) } else { None }
    }
}

impl Account {
    pub fn space(self) -> Space {
        match (self.device, self.kind) {
            (Some(index), _) => Space::Device(index),
            (None, MemoryKind::Host) => Space::Host,
            (None, _) => Space::UnknownDevice,
        }
    }
}

impl Class {
    #[inline]
    pub fn account(self) -> Account {
        Account { device: self.device, kind: self.kind }
    }
}

impl Change {
    #[inline]
    pub fn is_rise(self) -> bool {
        matches!(self, Self::Allocate | Self::UndoFree)
    }

    #[inline]
    pub fn applied_to(self, total: u64, amount: u64) -> u64 {
        if self.is_rise() { total.wrapping_add(amount) } else { total.wrapping_sub(amount) }
    }

    #[inline]
    pub fn allocations(self) -> i64 {
        i64::from(self == Self::Allocate) - i64::from(self == Self::UndoAllocate)
    }

    #[inline]
    pub fn frees(self) -> i64 {
        i64::from(self == Self::Free) - i64::from(self == Self::UndoFree)
    }
}

impl Accounts {
    #[inline]
    pub(crate) fn class_id(&mut self, class: Class) -> ClassId {
        if self.classes.get(self.last_class).is_none_or(|(last, _)| *last != class) {
            self.last_class = self.class_ids.get(&class).copied().unwrap_or_else(|| self.add_class(class)).0 as usize;
        }
        ClassId(self.last_class as u32)
    }

    fn add_class(&mut self, class: Class) -> ClassId {
        let account = class.account();
        let row = self.rows.iter().position(|row| row.account == account).unwrap_or_else(|| self.add_row(account));
        let id = ClassId(self.classes.len() as u32);
        self.classes.push((class, row));
        self.class_ids.insert(class, id);
        id
    }

    fn add_row(&mut self, account: Account) -> usize {
        let space = self.spaces.iter().position(|&(space, _)| space == account.space()).unwrap_or(self.spaces.len());
        self.spaces.extend((space == self.spaces.len()).then(|| (account.space(), Gauge::default())));
        self.rows.push(Row { account, gauge: Gauge::default(), histograms: Histograms::default(), space });
        self.tracks.add_row(&Vec::from_iter(self.rows.iter().map(|row| row.account)));
        self.rows.len() - 1
    }

    #[inline]
    pub(crate) fn class(&self, id: ClassId) -> Class {
        self.classes[id.0 as usize].0
    }

    pub fn class_count(&self) -> usize {
        self.classes.len()
    }

    pub fn of_space(&self, space: Space) -> Option<&Gauge> {
        self.spaces.iter().find(|&&(known, _)| known == space).map(|(_, gauge)| gauge)
    }

    pub fn of_device(&self, index: u32) -> Totals {
        self.of_space(Space::Device(index)).map(Gauge::totals).unwrap_or_default()
    }

    /// The gauges that count this class: that of the process, of its space and of its account.
    #[inline]
    fn gauges(&mut self, class: ClassId) -> [&mut Gauge; 3] {
        let row = &mut self.rows[self.classes[class.0 as usize].1];
        [&mut self.total, &mut self.spaces[row.space].1, &mut row.gauge]
    }

    pub(super) fn count_failed_allocation(&mut self, class: ClassId) {
        self.gauges(class).into_iter().for_each(Gauge::count_failed_allocation);
    }

    pub(super) fn count_failed_free(&mut self) {
        self.total.count_failed_free();
    }

    /// Returns how many peaks the process, the space and the account have had fixed. See [`super::peaks`].
    #[inline(always)]
    pub(super) fn post(&mut self, time: u64, allocation: Allocation, change: Change) -> [u64; 3] {
        let Allocation { bytes, since, class, .. } = allocation;
        let (when, place) = (When { time, marks: self.marks }, self.classes[class.0 as usize].1);
        let [process, space, row] = self.gauges(class);
        let peaks = [process.post(when, bytes, change), space.post(when, bytes, change), row.post(when, bytes, change)];
        let histograms = &mut self.rows[place].histograms;
        match change {
            Change::Allocate => histograms.bytes.add(bytes),
            Change::Free => histograms.lifetime_micros.add(time.saturating_sub(since)),
            Change::UndoAllocate => histograms.bytes.remove(bytes),
            Change::UndoFree => {}
        }
        self.tracks.post(place, when, since, bytes, change);
        peaks
    }
}
