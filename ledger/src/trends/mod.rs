//! Whether a series keeps rising, judged by the level that it never falls back below.
//!
//! A series is kept as the floor and the peak of about 100 intervals (`buckets`). The lowest floor from each
//! moment onwards makes a staircase that temporaries, noise and sawteeth do not move (`staircase`). A *climb* is
//! the longest final part of it that lasts a second and goes up in most of its 16 slices (`climb`). A climb is
//! growth unless it is slowing down, has stopped, or repeats an earlier build-up (`verdict`). The peaks are then
//! tried in the same way, for a block that is freed and replaced by a larger one.
//!
//! A first ramp that is still going cannot be told from a leak: a kill at that moment would leave the same
//! history. So it is reported once it has lasted a second, and withdrawn when it levels off. Nothing is latched.
//!
//! A cache that doubles has too few steps for a climb, and is judged by how fast it uses each of them up (`doubling`).

mod buckets;
mod climb;
mod doubling;
mod staircase;
#[cfg(test)]
mod tests;
mod verdict;

use buckets::Buckets;
use serde::{Deserialize, Serialize};

/// The past of one series: 40 bytes for two changes, and about 4 KiB at most.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History(Changes);

/// Most series are one allocation and its free, which need no heap.
#[derive(Clone, Default, Serialize, Deserialize)]
enum Changes {
    #[default]
    None,
    One(Change),
    Two(Change, Change),
    Many(Box<Buckets>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Change {
    time: u64,
    value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rise {
    pub since_micros: u64,
    pub until_micros: u64,
    /// In the unit of the series, without a load at the start or temporaries at the end that would dwarf it.
    pub gained: u64,
    pub per_second: f64,
    /// False once most of the gain has been released.
    pub ongoing: bool,
}

impl Rise {
    /// The rise of the sum of two series.
    pub fn beside(self, other: Self) -> Self {
        let since_micros = self.since_micros.min(other.since_micros);
        let until_micros = self.until_micros.max(other.until_micros);
        let length = |rise: Self| rise.until_micros.saturating_sub(rise.since_micros) as f64;
        // The time in which either was rising, without a pause between the two.
        let rising = (length(self) + length(other)).min(until_micros.saturating_sub(since_micros) as f64).max(1.);
        Self {
            since_micros,
            until_micros,
            gained: self.gained.saturating_add(other.gained),
            per_second: (self.per_second * length(self) + other.per_second * length(other)) / rising,
            ongoing: self.ongoing || other.ongoing,
        }
    }
}

impl History {
    /// `time_micros` never goes back.
    #[inline]
    pub fn record(&mut self, time_micros: u64, value: u64) {
        let change = Change { time: time_micros, value };
        match &mut self.0 {
            Changes::Many(buckets) => buckets.record(change),
            _ => self.record_early(change),
        }
    }

    #[cold]
    fn record_early(&mut self, change: Change) {
        match self.0 {
            Changes::None => self.0 = Changes::One(change),
            Changes::One(first) => self.0 = Changes::Two(first, change),
            Changes::Two(first, second) => {
                let mut buckets = Box::new(Buckets::new(first));
                buckets.record(second);
                buckets.record(change);
                self.0 = Changes::Many(buckets);
            }
            Changes::Many(ref mut buckets) => buckets.record(change),
        }
    }

    /// The history of the sum of several series. It is built from their floors, so it lacks their short peaks.
    pub fn sum<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let mut steps = Vec::new();
        for history in all {
            let changes = match history.0 {
                Changes::None => Vec::new(),
                Changes::One(only) => vec![only],
                Changes::Two(first, second) => vec![first, second],
                Changes::Many(ref buckets) => buckets.floors(),
            };
            let mut before = 0;
            steps.extend(
                changes.iter().map(|now| (now.time, now.value.wrapping_sub(std::mem::replace(&mut before, now.value)))),
            );
        }
        steps.sort_by_key(|&(time, _)| time);
        let (mut sum, mut value) = (Self::default(), 0u64);
        for (time, step) in steps {
            value = value.wrapping_add(step);
            sum.record(time, value);
        }
        sum
    }

    /// `now_micros` is the time of the process's latest event of any kind.
    pub fn rise(&self, now_micros: u64) -> Option<Rise> {
        match &self.0 {
            Changes::Many(buckets) => verdict::judge(buckets, now_micros),
            _ => None,
        }
    }

    /// Like [`Self::rise`], for the size of a cache, which may also grow in a few steps that are ever larger.
    pub fn rise_of_cache(&self, now_micros: u64) -> Option<Rise> {
        let Changes::Many(buckets) = &self.0 else { return None };
        verdict::judge(buckets, now_micros).or_else(|| doubling::judge(&buckets.to_vec(), now_micros))
    }
}
