//! The part of a staircase that goes up steadily, and its measures.

use super::buckets::Bucket;
use super::staircase::{Edge, Step};

pub const MIN_MICROS: u64 = 1_000_000;
/// However short the climb, a program may take this long to get from its loop to its frees.
pub const MIN_PATIENCE_MICROS: u64 = 500_000;
const SLICES: usize = 16;
/// Independent noise sets a lasting new floor in this many slices about once in 2,000 tries.
pub const MIN_RISING_SLICES: usize = 9;
/// A climb that is small beside the level of the series needs this many.
const MIN_RISING_SLICES_IF_FAINT: usize = 12;

pub struct Climb<'a> {
    steps: &'a [Step],
    /// The level at the start, and at the end of each slice.
    levels: [u64; SLICES + 1],
}

impl<'a> Climb<'a> {
    /// The longest steady climb that ends at the top of `steps`. Only the longest is judged, since a short enough
    /// piece of any curve looks straight.
    pub fn longest(steps: &'a [Step]) -> Option<Self> {
        (0..steps.len().saturating_sub(MIN_RISING_SLICES)).find_map(|first| Self::if_steady(&steps[first..]))
    }

    fn if_steady(steps: &'a [Step]) -> Option<Self> {
        let since = steps.first()?.time;
        let micros = steps.last()?.time - since;
        // A long wait before the second step is no part of the climb.
        if micros < MIN_MICROS || steps.get(1)?.time - since > micros / 6 || longest_gap(steps) > micros / 3 {
            return None;
        }
        let slice_end = |slice| since + (u128::from(micros) * slice as u128 / SLICES as u128) as u64;
        let climb = Self { steps, levels: std::array::from_fn(|slice| level_at(steps, slice_end(slice))) };
        (climb.rising_slices() >= MIN_RISING_SLICES).then_some(climb)
    }

    /// Counts the slices with a typical gain. One that gains far less is noise, and one that gains far more is a jump.
    fn rising_slices(&self) -> usize {
        let gains = || (0..SLICES).map(|slice| self.gain_over(slice, 1)).filter(|&gain| gain > 0);
        let typical = median(gains());
        gains().filter(|&gain| gain > typical / 8 && gain / 8 < typical).count()
    }

    fn gain_over(&self, first_slice: usize, slices: usize) -> u64 {
        self.levels[first_slice + slices] - self.levels[first_slice]
    }

    pub fn since(&self) -> u64 {
        self.steps[0].time
    }

    pub fn until(&self) -> u64 {
        self.steps[self.steps.len() - 1].time
    }

    pub fn micros(&self) -> u64 {
        self.until() - self.since()
    }

    /// The whole height, unless a jump makes it far more than the typical slope explains.
    pub fn gained(&self) -> u64 {
        let half = SLICES / 2;
        let typical = median((0..=half).map(|slice| self.gain_over(slice, half))).saturating_mul(2);
        let height = self.gain_over(0, SLICES);
        if height > typical.saturating_add(typical / 2) { typical } else { height }
    }

    /// The level at `1 / divisor` of the gain, counted from where the steady part starts.
    pub fn level_at_fraction(&self, divisor: u64) -> u64 {
        let base = self.levels[SLICES / 2].saturating_sub(self.gained() / 2).max(self.levels[0]);
        base.saturating_add(self.gained().div_ceil(divisor))
    }

    /// Compares the second half with the first. The outer slices are left out: the first may hold a load, and the
    /// last hold temporaries that have not been freed yet.
    pub fn is_slowing(&self) -> bool {
        let per_slice = |first_slice, slices| self.gain_over(first_slice, slices) as f64 / slices as f64;
        let slow = 0.6 * per_slice(2, 6).min(per_slice(4, 4));
        // A pause or bad luck lowers the mean too, but leaves some late stretch at the old pace.
        per_slice(8, 6) < slow && (10..13).all(|slice| per_slice(slice, 2) < slow)
    }

    /// When the climb counts as over if it goes no higher. The wait starts where it came close to its top, since
    /// churn in a full cache keeps adding small steps.
    pub fn expires(&self) -> u64 {
        let near_top = self.levels[SLICES] - self.gained() / 20;
        let steps = &self.steps[..=self.steps.partition_point(|step| step.level < near_top)];
        let arrived = steps[steps.len() - 1].time;
        let patience = ((arrived - self.since()) / 3).max(longest_gap(steps) / 2 * 3).max(MIN_PATIENCE_MICROS);
        arrived.saturating_add(patience)
    }

    pub fn longest_pause(&self) -> u64 {
        longest_gap(self.steps)
    }

    /// Whether the series' ups and downs around the climb could have made it by chance.
    pub fn is_noise(&self, buckets: &[Bucket], edge: Edge) -> bool {
        let within = buckets.iter().filter(|bucket| (self.since()..=self.until()).contains(&bucket.start));
        let excess = median(within.map(|bucket| edge.of(bucket) - level_at(self.steps, bucket.start)));
        // Peaks far above the climb mean that it is noise. Floors are exempt, since a leak can lie far below a
        // sawtooth.
        let lost_among_peaks = edge == Edge::Peak && excess > self.gained() / 2;
        // Churn in a full cache is a random walk, which drifts upwards far more often than independent noise.
        let is_faint = self.gained() < self.levels[SLICES / 2] / 8;
        lost_among_peaks || (is_faint && excess > 0 && self.rising_slices() < MIN_RISING_SLICES_IF_FAINT)
    }
}

fn level_at(steps: &[Step], time: u64) -> u64 {
    steps[steps.partition_point(|step| step.time <= time) - 1].level
}

fn longest_gap(steps: &[Step]) -> u64 {
    steps.windows(2).map(|pair| pair[1].time - pair[0].time).max().unwrap_or(0)
}

fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values: Vec<u64> = values.collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or(0)
}
