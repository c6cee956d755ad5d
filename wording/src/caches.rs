//! What is said of caches that we cannot see into.

use crate::{counted, processes, size};
use std::cmp::Reverse;
use syclscope_proto::v1::{CacheHolding, Process};

/// A cache gets a remark only if it holds at least a 20th of its process's highest peak.
const SHARE_OF_A_PEAK: u64 = 20;

fn bytes(cache: &CacheHolding) -> u64 {
    cache.peak_bytes.max(cache.live_bytes)
}

/// The caches that deserve a remark, each once, where it held the most. The largest is first.
pub fn notable<'a>(all: impl IntoIterator<Item = &'a Process>) -> Vec<&'a CacheHolding> {
    let mut caches = Vec::from_iter(all.into_iter().flat_map(|process| {
        let least = process.peaks.iter().map(|peak| peak.bytes).max().unwrap_or(0) / SHARE_OF_A_PEAK;
        process.caches.iter().filter(move |cache| bytes(cache) >= least.max(1))
    }));
    caches.sort_by_key(|cache| (&cache.name, Reverse(bytes(cache))));
    caches.dedup_by_key(|cache| &cache.name);
    caches.sort_by_key(|cache| Reverse(bytes(cache)));
    caches
}

fn advice(cache: &CacheHolding) -> &str {
    match (cache.advice.as_str(), cache.uncached.is_empty()) {
        ("", true) => "To see which line made each block, have it report them through syclscope.h.",
        ("", false) => "Record with --uncached to see which line made each block.",
        (own, _) => own,
    }
}

/// `19.2 GiB on device 0`
fn amount(cache: &CacheHolding) -> String {
    let place = if cache.host { "the host".into() } else { processes::space(cache.device, false) };
    format!("{} on {place}", size(bytes(cache)))
}

/// For each cache: how much is its own, and what to do about that.
pub fn remarks<'a>(all: impl IntoIterator<Item = &'a Process> + Clone) -> Vec<String> {
    let remark = |cache: &CacheHolding| {
        let places = all.clone().into_iter().flat_map(|process| &process.caches).filter(|it| it.name == cache.name);
        let others = match places.count() as u64 - 1 {
            0 => String::new(),
            count => format!(", which has memory in {}", counted(count, "more place")),
        };
        let (amount, name, advice) = (amount(cache), &cache.name, advice(cache));
        format!("{amount} is {name}{others}. Its stacks show where it grew, not what is in it. {advice}")
    };
    notable(all.clone()).into_iter().map(remark).collect()
}

/// The remarks for a diff of sides A and B. With `are_marks`, both sides are moments of the same processes.
pub fn remarks_on_diff(sides: [&[Process]; 2], are_marks: bool) -> Vec<String> {
    let by_side = sides.map(notable);
    let remark = |cache: &CacheHolding| {
        let held = match by_side.each_ref().map(|side| side.iter().find(|it| it.name == cache.name)) {
            _ if are_marks => format!("In this run, {}", amount(cache)),
            [Some(a), Some(b)] if amount(a) == amount(b) => format!("In both, {}", amount(cache)),
            [Some(a), Some(b)] => format!("{} in A, and {} in B,", amount(a), amount(b)),
            [Some(_), None] => format!("In A, {}", amount(cache)),
            [None, _] => format!("In B, {}", amount(cache)),
        };
        format!("{held} is {}. A change within it does not show here. {}", cache.name, advice(cache))
    };
    notable(sides.into_iter().flatten()).into_iter().map(remark).collect()
}
