//! The holders that have one colour throughout a page.

use crate::gather::Subject;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use syclscope_proto::v1::{Holder, Process};
use syclscope_wording::processes::highest_peak;

/// There are ten colours. Each process's timeline gives the others to its own holders.
const SHARED_COLOURS: usize = 6;

/// The holders at the peak of the process's fullest device.
fn at_peak(process: &Process) -> impl Iterator<Item = &Holder> {
    highest_peak(process).into_iter().flat_map(|peak| &peak.holders).filter(|holder| holder.call_site.is_some())
}

/// The holders that had most at the processes' peaks, in the order of their colours.
pub fn holders<'a>(subjects: &[Subject<'a>]) -> Vec<&'a Holder> {
    let mut holders = BTreeMap::new();
    for holder in subjects.iter().flat_map(|subject| at_peak(subject.process)) {
        holders.entry(&holder.name).or_insert((holder, 0u128)).1 += u128::from(holder.bytes);
    }
    let mut holders: Vec<_> = holders.into_values().collect();
    holders.sort_by_key(|&(_, bytes)| Reverse(bytes));
    holders.into_iter().take(SHARED_COLOURS).map(|(holder, _)| holder).collect()
}

/// What a holder of that name had at this process's peak.
pub fn held_by(named: &Holder, process: &Process) -> u64 {
    at_peak(process)
        .filter(|holder| holder.name == named.name)
        .fold(0, |bytes, holder| bytes.saturating_add(holder.bytes))
}
