//! A series in bounded space: when the buckets run out, the older ones merge.
//!
//! An interval without a change has no bucket. The newest buckets stay finer than the rest, so that a rise that
//! starts late in a long run shows early.

use super::Change;
use serde::{Deserialize, Serialize};

const MAX_BUCKETS: usize = 128;
/// The newest buckets, which a merge leaves alone.
const KEPT_FINE: usize = 32;
/// A merge frees at least this many, which spreads its cost.
const MIN_FREED: usize = 16;
/// A merged bucket spans two to this power fine ones.
const MERGE_SHIFT: u32 = 3;
/// About 4 ms, far below the shortest slice of a climb.
const FIRST_SHIFT: u32 = 12;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bucket {
    /// The time of its first change.
    pub start: u64,
    pub floor: u64,
    /// Includes the value carried in, so that the bucket of a free does not hide the block that it freed.
    pub peak: u64,
    pub last: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Buckets {
    closed: Vec<Bucket>,
    open: Bucket,
    /// The last microsecond of `open`.
    open_until: u64,
    /// A fine bucket's interval is two to this power, in microseconds.
    shift: u32,
}

impl Buckets {
    pub fn new(Change { time, value }: Change) -> Self {
        let open = Bucket { start: time, floor: value, peak: value, last: value };
        Self { closed: Vec::new(), open, open_until: interval_end(time, FIRST_SHIFT), shift: FIRST_SHIFT }
    }

    #[inline]
    pub fn record(&mut self, Change { time, value }: Change) {
        if time > self.open_until {
            self.open_next(time);
        }
        let open = &mut self.open;
        (open.floor, open.peak, open.last) = (open.floor.min(value), open.peak.max(value), value);
    }

    #[cold]
    fn open_next(&mut self, time: u64) {
        if self.closed.len() == MAX_BUCKETS {
            self.make_room();
        }
        self.closed.push(self.open);
        self.open = Bucket { start: time, floor: u64::MAX, peak: self.open.last, last: self.open.last };
        self.open_until = interval_end(time, self.shift);
    }

    /// Merges old buckets, with wider intervals until enough are free. The shift cannot overflow, since 64 intervals of
    /// 2^58 cover all time.
    fn make_room(&mut self) {
        let first_fine = self.closed[MAX_BUCKETS - KEPT_FINE].start;
        loop {
            let shift = self.shift + MERGE_SHIFT;
            self.closed.dedup_by(|later, earlier| {
                let merge = later.start < first_fine && later.start >> shift == earlier.start >> shift;
                if merge {
                    earlier.floor = earlier.floor.min(later.floor);
                    earlier.peak = earlier.peak.max(later.peak);
                    earlier.last = later.last;
                }
                merge
            });
            if self.closed.len() <= MAX_BUCKETS - MIN_FREED {
                return;
            }
            self.shift += 1;
        }
    }

    pub fn count(&self) -> usize {
        self.closed.len() + 1
    }

    /// The longest time that one bucket can cover.
    pub fn widest_micros(&self) -> u64 {
        1 << (self.shift + MERGE_SHIFT)
    }

    pub fn to_vec(&self) -> Vec<Bucket> {
        [&self.closed[..], &[self.open]].concat()
    }

    /// The floor of each bucket, and then the latest value.
    pub fn floors(&self) -> Vec<Change> {
        let floors =
            self.closed.iter().chain([&self.open]).map(|bucket| Change { time: bucket.start, value: bucket.floor });
        floors.chain([Change { time: self.open.start, value: self.open.last }]).collect()
    }

    #[cfg(test)]
    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.closed.capacity() * size_of::<Bucket>()
    }
}

fn interval_end(time: u64, shift: u32) -> u64 {
    time | ((1 << shift) - 1)
}
