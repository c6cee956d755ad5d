//! Chooses the few changes that lower a peak. Each figure is the highest level with the changes made, never a sum.

use super::levels::{Span, sums};
use itertools::izip;
use std::cmp::Reverse;

/// One change that was chosen.
pub struct Step {
    /// Its place among the candidates.
    pub candidate: usize,
    /// The most that it saves at one time.
    pub bytes: u64,
    /// The peak once it and the steps before it are made.
    pub peak_bytes: u64,
    /// The samples at which it must be in force, for this peak and the later ones to hold.
    pub needed_at: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Effort {
    /// A change that gains less is not worth anybody's time.
    pub least_bytes: u64,
    pub most_steps: usize,
}

pub fn peak(levels: &[u64]) -> u64 {
    levels.iter().copied().max().unwrap_or(0)
}

fn saved_by(spans: &[Span], length: usize) -> Vec<u64> {
    sums(length, spans.iter().map(|span| (span.samples.clone(), span.bytes)))
}

pub fn lower(levels: &mut [u64], spans: &[Span]) {
    let saved = saved_by(spans, levels.len());
    levels.iter_mut().zip(saved).for_each(|(level, saved)| *level = level.wrapping_sub(saved));
}

fn raised(levels: &[u64], saved: &[u64]) -> Vec<u64> {
    levels.iter().zip(saved).map(|(level, &saved)| level.wrapping_add(saved)).collect()
}

/// The largest first. Of candidates that would do equally well, the earlier is taken. `levels` is left with the steps made.
pub fn choose(levels: &mut Vec<u64>, candidates: &[&[Span]], effort: Effort) -> Vec<Step> {
    let (length, least) = (levels.len(), effort.least_bytes.max(1));
    let mut chosen = gather(levels, candidates, least, effort.most_steps);
    chosen.sort_by_key(|&(candidate, bytes)| (Reverse(bytes), candidate));

    // A change may have lowered only what a later one lowers too, or what was never going to be the last peak.
    let lowest = peak(levels);
    for place in (0..chosen.len()).rev() {
        let without = raised(levels, &saved_by(candidates[chosen[place].0], length));
        if peak(&without).saturating_sub(lowest) < least {
            *levels = without;
            chosen.remove(place);
        }
    }

    // From the last step back. `room` is how much each sample may rise without breaking a promise.
    let (mut then, mut room, mut steps) = (levels.clone(), vec![u64::MAX; length], Vec::new());
    for &(candidate, bytes) in chosen.iter().rev() {
        let (saved, peak_bytes, mut needed_at) = (saved_by(candidates[candidate], length), peak(&then), Vec::new());
        for (place, room, level, &saved) in izip!(0.., &mut room, &then, &saved) {
            *room = (peak_bytes - level).min(*room);
            match room.checked_sub(saved) {
                Some(left) => *room = left,
                None => needed_at.push(place),
            }
        }
        then = raised(&then, &saved);
        steps.push(Step { candidate, bytes, peak_bytes, needed_at });
    }
    steps.reverse();
    steps
}

/// Makes the change that saves most at the highest sample, until none saves anything there. No set of changes can go
/// lower than that sample then is. Returns each with the most that it saves.
fn gather(levels: &mut [u64], candidates: &[&[Span]], least: u64, most_steps: usize) -> Vec<(usize, u64)> {
    let mut chosen = Vec::<(usize, u64)>::new();
    while chosen.len() < most_steps
        && let Some(highest) = (0..levels.len()).max_by_key(|&place| levels[place])
    {
        let saves = |candidate: usize| {
            let there = candidates[candidate].iter().filter(|span| span.samples.contains(&highest));
            there.map(|span| span.bytes).fold(0, u64::saturating_add)
        };
        let open = (0..candidates.len()).filter(|&candidate| chosen.iter().all(|&(made, _)| made != candidate));
        let best = open.map(|candidate| (saves(candidate), Reverse(candidate))).max();
        let Some((_, Reverse(best))) = best.filter(|&(bytes, _)| bytes >= least) else { break };
        lower(levels, candidates[best]);
        chosen.push((best, peak(&saved_by(candidates[best], levels.len()))));
    }
    chosen
}
