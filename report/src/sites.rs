//! The holders that have one colour throughout a page.

use crate::gather::Subject;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use syclscope_proto::v1::{Holder, Process};
use syclscope_wording::processes::highest_peak;

/// Of the ten colours, the rest are left to each process's timeline.
const SHARED_COLOURS: usize = 6;

/// Of the process's fullest device.
fn at_peak(process: &Process) -> impl Iterator<Item = &Holder> {
    highest_peak(process).into_iter().flat_map(|peak| &peak.holders).filter(|holder| holder.call_site.is_some())
}

/// Those that held most at the processes' peaks. The first has colour 0.
pub fn coloured<'a>(subjects: &[Subject<'a>]) -> Vec<&'a Holder> {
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
