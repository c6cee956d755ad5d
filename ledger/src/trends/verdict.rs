//! Whether a climb is growth, given what came before and after it.

use super::Rise;
use super::buckets::{Bucket, Buckets};
use super::climb::{Climb, MIN_RISING_SLICES};
use super::staircase::{Edge, staircase};

/// However short the climb, a program may take this long to get from its frees to its end.
pub const MIN_TEARDOWN_MICROS: u64 = 5_000_000;

pub fn judge(buckets: &Buckets, now: u64) -> Option<Rise> {
    if buckets.count() <= MIN_RISING_SLICES {
        return None;
    }
    let (widest_micros, buckets) = (buckets.widest_micros(), buckets.to_vec());
    let now = now.max(buckets.last()?.start);
    [Edge::Floor, Edge::Peak].into_iter().find_map(|edge| Series { buckets: &buckets, widest_micros, edge, now }.rise())
}

struct Series<'a> {
    buckets: &'a [Bucket],
    widest_micros: u64,
    edge: Edge,
    now: u64,
}

impl Series<'_> {
    /// A release flattens the staircase, so every bucket that is higher than all later ones is tried as the top.
    fn rise(&self) -> Option<Rise> {
        let mut highest_later = None;
        let tops = (0..self.buckets.len()).rev().filter(|&index| {
            let level = Some(self.edge.of(&self.buckets[index]));
            let is_top = level > highest_later;
            highest_later = highest_later.max(level);
            is_top
        });
        tops.filter_map(|top| self.rise_up_to(top)).max_by_key(|rise| rise.until_micros)
    }

    fn rise_up_to(&self, top: usize) -> Option<Rise> {
        let steps = staircase(&self.buckets[..=top], self.edge);
        let climb = Climb::longest(&steps)?;
        if climb.is_noise(&self.buckets[..=top], self.edge) || climb.is_slowing() || self.happened_before(&climb) {
            return None;
        }

        let half_way = climb.level_at_fraction(2);
        let last_high = self.buckets.iter().rposition(|bucket| self.edge.of(bucket) >= half_way)?;
        let held_until = self.held_until(last_high, half_way);
        let released_for = self.now - held_until;
        let levelled_off = held_until > climb.expires();
        let was_a_phase = released_for > climb.micros().max(MIN_TEARDOWN_MICROS);
        if levelled_off || was_a_phase {
            return None;
        }

        let is_held = self.buckets.last()?.last >= half_way;
        let awaits_next_block = self.edge == Edge::Peak && released_for <= climb.longest_pause();
        Some(Rise {
            since_micros: climb.since(),
            until_micros: climb.until(),
            gained: climb.gained(),
            per_second: climb.gained() as f64 * 1e6 / climb.micros() as f64,
            ongoing: is_held || awaits_next_block,
        })
    }

    /// Whether the series was once at a comparable height for a comparable time, and came down again: then the
    /// climb is one more epoch or request.
    fn happened_before(&self, climb: &Climb) -> bool {
        let level = climb.level_at_fraction(4);
        // Wide buckets can hide a whole build-up of this length above their floor.
        let edge = if self.widest_micros > climb.micros() / 8 { Edge::Peak } else { self.edge };
        let mut high_since = None;
        let earlier = self.buckets.iter().take_while(|bucket| bucket.start < climb.since());
        earlier.enumerate().any(|(index, bucket)| {
            if edge.of(bucket) < level {
                high_since = None;
                return false;
            }
            self.held_until(index, level) - *high_since.get_or_insert(bucket.start) >= climb.micros() / 6
        })
    }

    /// How long a bucket that reached `level` is known to have stayed there.
    fn held_until(&self, index: usize, level: u64) -> u64 {
        let bucket = &self.buckets[index];
        if bucket.last < level { bucket.start } else { self.buckets.get(index + 1).map_or(self.now, |next| next.start) }
    }
}
