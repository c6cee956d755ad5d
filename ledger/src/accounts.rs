//! Running totals: of the process, of each device, and of each kind of memory on a device.

use super::histogram::Histograms;
use super::timeline::Timeline;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use syclscope_proto::v1::{MemoryKind, Totals};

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
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ClassId(u32);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Accounts {
    pub total: Totals,
    pub peak_time: u64,
    pub timeline: Timeline,
    by_device: Vec<Totals>,
    pub by_kind: Vec<(Option<u32>, MemoryKind, Totals)>,
    /// In the order of `by_kind`.
    pub histograms: Vec<Histograms>,
    /// Each with its place in `by_kind`.
    classes: Vec<(Class, usize)>,
    class_ids: HashMap<Class, ClassId>,
    last_class: usize,
}

impl Accounts {
    #[inline]
    pub fn class_id(&mut self, class: Class) -> ClassId {
        if self.classes.get(self.last_class).is_none_or(|(last, _)| *last != class) {
            self.last_class = self.class_ids.get(&class).copied().unwrap_or_else(|| self.add_class(class)).0 as usize;
        }
        ClassId(self.last_class as u32)
    }

    fn add_class(&mut self, class: Class) -> ClassId {
        let row = self.by_kind.iter().position(|&(device, kind, _)| (device, kind) == (class.device, class.kind));
        let row = row.unwrap_or_else(|| {
            self.by_kind.push((class.device, class.kind, Totals::default()));
            self.histograms.push(Histograms::default());
            self.by_kind.len() - 1
        });
        let devices = class.device.map_or(0, |index| index as usize + 1);
        self.by_device.resize(self.by_device.len().max(devices), Totals::default());
        let id = ClassId(self.classes.len() as u32);
        self.classes.push((class, row));
        self.class_ids.insert(class, id);
        id
    }

    pub fn class(&self, id: ClassId) -> Class {
        self.classes[id.0 as usize].0
    }

    #[inline]
    pub(super) fn histograms_of(&mut self, class: ClassId) -> &mut Histograms {
        &mut self.histograms[self.classes[class.0 as usize].1]
    }

    pub fn class_count(&self) -> usize {
        self.classes.len()
    }

    pub fn of_device(&self, index: u32) -> Totals {
        self.by_device.get(index as usize).copied().unwrap_or_default()
    }

    pub fn is_at_peak(&self) -> bool {
        self.total.live_bytes == self.total.peak_bytes
    }

    /// Counts a live allocation that had no device as if it had been on `device` from the start.
    pub fn move_to_device(&mut self, time: u64, from: ClassId, bytes: u64, device: u32) -> ClassId {
        let (class, row) = self.classes[from.0 as usize];
        if class.device.is_some() {
            return from;
        }
        for totals in [&mut self.total, &mut self.by_kind[row].2] {
            (totals.allocations, totals.live_bytes) = (totals.allocations - 1, totals.live_bytes.wrapping_sub(bytes));
        }
        let to = self.class_id(Class { device: Some(device), ..class });
        self.post(time, to, |totals| {
            (totals.allocations, totals.live_bytes) = (totals.allocations + 1, totals.live_bytes.wrapping_add(bytes))
        });
        to
    }

    /// Changes every total that `class` counts in.
    #[inline]
    pub fn post(&mut self, time: u64, class: ClassId, change: impl Fn(&mut Totals)) {
        let (class, row) = self.classes[class.0 as usize];
        let peak = self.total.peak_bytes;
        let device = class.device.map(|index| &mut self.by_device[index as usize]);
        for totals in [&mut self.total, &mut self.by_kind[row].2].into_iter().chain(device) {
            change(totals);
            totals.peak_bytes = totals.peak_bytes.max(totals.live_bytes);
        }
        if self.total.peak_bytes > peak {
            self.peak_time = time;
        }
        self.timeline.set(time, self.total.live_bytes);
    }
}
