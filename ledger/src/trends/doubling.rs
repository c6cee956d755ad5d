//! Growth in steps that are ever larger, as of a cache that doubles whenever it is full.
//!
//! A leak uses each step up at the same rate, so the wait after a step is in proportion to its size. A warm-up takes
//! its steps in a burst, or at times that have nothing to do with their sizes.

use super::Rise;
use super::buckets::Bucket;
use super::climb::{MIN_MICROS, MIN_PATIENCE_MICROS};
use super::staircase::{Edge, staircase};
use super::verdict::MIN_TEARDOWN_MICROS;
use itertools::Itertools;

/// How many steps in a row must each be [`MIN_ENLARGEMENT`] times the one before.
const MIN_STEPS: usize = 5;
const MIN_ENLARGEMENT: f64 = 1.4;
/// How many of the last steps must have been used up at about one rate. The last of all is still being used.
const MIN_STEADY_STEPS: usize = 3;
/// The highest of those rates may be this many times the lowest.
const MAX_RATE_SPREAD: f64 = 2.5;
/// The next step may be this many times as long in coming as the rate predicts.
const PATIENCE: f64 = 1.3;

/// One step by which the cache grew.
#[derive(Clone, Copy)]
struct Extension {
    time: u64,
    bytes: u64,
}

pub fn judge(buckets: &[Bucket], now: u64) -> Option<Rise> {
    let top = buckets.iter().position_max_by_key(|bucket| bucket.peak)?;
    let mut level = 0;
    let all = Vec::from_iter(
        staircase(&buckets[..=top], Edge::Peak)
            .iter()
            .map(|step| Extension { time: step.time, bytes: step.level - std::mem::replace(&mut level, step.level) }),
    );
    // Near its limit a cache takes what is left, so smaller steps may follow the largest.
    let largest = all.iter().position_max_by_key(|step| step.bytes)?;
    let is_enlarged = |pair: &&[Extension]| pair[1].bytes as f64 >= pair[0].bytes as f64 * MIN_ENLARGEMENT;
    let last = (0..largest).rfind(|&before| is_enlarged(&&all[before..before + 2]))? + 1;
    let enlarged = all[..=last].windows(2).rev().take_while(is_enlarged);
    let steady = steady_count(enlarged.clone().map(|pair| pair[0].bytes as f64 / (pair[1].time - pair[0].time) as f64));
    if enlarged.count() + 1 < MIN_STEPS || steady < MIN_STEADY_STEPS {
        return None;
    }

    let bytes_of = |steps: &[Extension]| steps.iter().map(|step| step.bytes).sum::<u64>();
    let (since, until) = (all[last - steady].time, all[last].time);
    let (used_up, room) = (bytes_of(&all[last - steady..last]), bytes_of(&all[last..]));
    let per_micro = used_up as f64 / (until - since) as f64;
    let gained = bytes_of(&all[last - steady + 1..]);
    let released = buckets[top..].iter().find(|bucket| bucket.last < level - gained / 2).map(|bucket| bucket.start);
    let held_until = released.unwrap_or(now).max(until);
    let patience = (room as f64 / per_micro * PATIENCE) as u64;

    let is_brief = until - since < MIN_MICROS / 2 || held_until - since < MIN_MICROS;
    let has_levelled_off = held_until - until > patience.saturating_add(MIN_PATIENCE_MICROS);
    let was_a_phase = now.saturating_sub(held_until) > (held_until - since).max(MIN_TEARDOWN_MICROS);
    (!is_brief && !has_levelled_off && !was_a_phase).then_some(Rise {
        since_micros: since,
        until_micros: until,
        gained,
        per_second: per_micro * 1e6,
        ongoing: released.is_none(),
    })
}

/// How many of the first `rates` are about the same.
fn steady_count(rates: impl Iterator<Item = f64>) -> usize {
    let (mut lowest, mut highest) = (f64::MAX, 0f64);
    let is_near = |&rate: &f64| {
        (lowest, highest) = (lowest.min(rate), highest.max(rate));
        highest <= lowest * MAX_RATE_SPREAD
    };
    rates.take_while(is_near).count()
}
