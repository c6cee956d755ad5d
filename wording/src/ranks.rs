//! The ranks of a job: which belong together, which are missing, and which holders make the fullest differ.

use crate::{counted, holders, processes, size};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use syclscope_proto::v1::{Holder, Job, MemoryKind, Process};

const HOLDERS: usize = 3;
/// A holder is named only if its difference is at least a 10th of the largest.
const LEAST_SHARE: u64 = 10;

/// How the fullest rank differs from the median rank. Each pair has the fullest rank's figure first.
#[derive(Serialize)]
pub struct Imbalance {
    pub ranks: [u32; 2],
    /// On each one's fullest device: at its peak, or at the moment that was asked for.
    pub bytes: [u64; 2],
    pub at_peak: bool,
    /// The largest difference first.
    pub holders: Vec<Difference>,
}

#[derive(Serialize)]
pub struct Difference {
    pub name: String,
    pub bytes: [u64; 2],
    /// It is not among the median rank's largest holders, so that figure is the most that it can have had.
    pub is_upper_bound: bool,
}

/// The ranks that were started together. A job may have many launches, and users may share a job's id.
pub struct Launch<'a> {
    pub job: &'a Job,
    pub uid: u32,
    pub by_rank: BTreeMap<u32, Vec<&'a Process>>,
}

/// Groups processes into launches, in the order of each launch's first process.
pub fn launches<'a>(processes: impl IntoIterator<Item = &'a Process>) -> Vec<Launch<'a>> {
    let (mut launches, mut places) = (Vec::new(), BTreeMap::new());
    for process in processes {
        let Some((job, rank)) = process.job.as_ref().and_then(|job| Some((job, job.rank?))) else { continue };
        if job.ranks != Some(1) {
            let key = (&job.id, &job.launch, job.ranks, &job.namespace, process.uid);
            let place = *places.entry(key).or_insert_with(|| {
                launches.push(Launch { job, uid: process.uid, by_rank: BTreeMap::new() });
                launches.len() - 1
            });
            launches[place].by_rank.entry(rank).or_default().push(process);
        }
    }
    launches
}

impl Launch<'_> {
    /// `6 of 8 ranks`
    pub fn recorded(&self) -> String {
        match self.job.ranks {
            Some(size) => format!("{} of {size} ranks", self.by_rank.len()),
            None => counted(self.by_rank.len() as u64, "rank"),
        }
    }

    /// `None` if no rank is above the median, or if the processes have no holders, as in a listing.
    pub fn imbalance(&self) -> Option<Imbalance> {
        imbalance(self.by_rank.iter().flat_map(|(&rank, all)| all.iter().map(move |&process| (rank, process))))
    }
}

/// `2, 5-7`: the ranks that were launched and not `found`. Empty if there can be none.
pub fn missing(found: &BTreeSet<u32>, size: Option<u32>) -> String {
    let starts = [0].into_iter().chain(found.iter().map(|rank| rank.saturating_add(1)));
    let gaps = starts.zip(found.iter().copied().chain(size)).map(|(start, end)| start..end.min(size.unwrap_or(end)));
    let gaps = gaps.filter(|gap| !gap.is_empty()).map(|gap| match gap.len() {
        1 => gap.start.to_string(),
        _ => format!("{}-{}", gap.start, gap.end - 1),
    });
    let beyond = found.last().filter(|_| size.is_none()).map(|last| format!("any above {last} (no count was given)"));
    gaps.chain(beyond).collect::<Vec<_>>().join(", ")
}

fn sum<'a>(holders: impl IntoIterator<Item = &'a Holder>) -> u64 {
    holders.into_iter().map(|holder| holder.bytes).fold(0, u64::saturating_add)
}

fn is_at_peak(process: &Process) -> bool {
    process.held.as_ref().is_none_or(|held| held.at_micros.is_none())
}

/// The holders of the process's fullest device. Host memory counts only if there is no other.
fn holders_of(process: &Process) -> Vec<&Holder> {
    let Some(held) = &process.held else {
        return processes::highest_peak(process)
            .or(process.peaks.first())
            .into_iter()
            .flat_map(|peak| &peak.holders)
            .collect();
    };
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for holder in &held.holders {
        by_place.entry((holder.kind() != MemoryKind::Host, holder.device)).or_default().push(holder);
    }
    let fullest = by_place.into_iter().max_by_key(|((is_device, _), all)| (*is_device, sum(all.iter().copied())));
    fullest.map(|(_, holders)| holders).unwrap_or_default()
}

/// `processes` have their holders, and each comes with its rank. `None` if no rank is above the median.
fn imbalance<'a>(processes: impl Iterator<Item = (u32, &'a Process)>) -> Option<Imbalance> {
    let (mut by_rank, mut at_peak) = (BTreeMap::<u32, (u64, Vec<&Holder>)>::new(), true);
    for (rank, process) in processes {
        let (holders, known) = (holders_of(process), by_rank.entry(rank).or_default());
        *known = std::cmp::max_by_key(std::mem::take(known), (sum(holders.iter().copied()), holders), |it| it.0);
        at_peak &= is_at_peak(process);
    }
    let mut ranks = Vec::from_iter(by_rank);
    ranks.sort_by_key(|(rank, (bytes, _))| (Reverse(*bytes), *rank));
    let ((worst, (most, ours)), (median, (usual, theirs))) = (ranks.first()?, &ranks[ranks.len() / 2]);
    (most > usual).then(|| Imbalance {
        ranks: [*worst, *median],
        bytes: [*most, *usual],
        at_peak,
        holders: differences(ours, theirs),
    })
}

fn differences(worst: &[&Holder], median: &[&Holder]) -> Vec<Difference> {
    let mut lines = BTreeMap::<String, [Vec<&Holder>; 2]>::new();
    for (side, all) in [worst, median].into_iter().enumerate() {
        for holder in all.iter().filter(|holder| holder.others.is_none()) {
            lines.entry(holders::name(holder.call_site.as_ref(), None)).or_default()[side].push(holder);
        }
    }
    let smallest = lines.values().map(|[_, theirs]| sum(theirs.iter().copied())).filter(|&bytes| bytes > 0).min();
    let unlisted =
        sum(median.iter().copied().filter(|holder| holder.others.is_some())).min(smallest.unwrap_or(u64::MAX));
    let mut differences = Vec::new();
    for (line, [ours, theirs]) in &lines {
        let is_upper_bound = theirs.is_empty() && unlisted > 0;
        let mut add = |name: &str, is_it: &dyn Fn(&Holder) -> bool| {
            let [ours, theirs] = [ours, theirs].map(|all| sum(all.iter().copied().filter(|holder| is_it(holder))));
            let bytes = [ours, if is_upper_bound { unlisted } else { theirs }];
            differences.extend((bytes[0] > bytes[1]).then(|| Difference { name: name.into(), bytes, is_upper_bound }));
        };
        // Each rank splits a line by its own shares, so the parts can be compared only where both made the same ones.
        if theirs.iter().all(|their| ours.iter().any(|our| our.name == their.name)) {
            let names = BTreeSet::from_iter(ours.iter().map(|holder| &holder.name));
            names.into_iter().for_each(|name| add(name, &|holder| holder.name == *name));
        } else {
            add(line, &|_| true);
        }
    }
    differences.sort_by_key(|it| Reverse(it.bytes[0] - it.bytes[1]));
    let least = differences.first().map_or(0, |it| (it.bytes[0] - it.bytes[1]) / LEAST_SHARE);
    differences.into_iter().take(HOLDERS).filter(|it| it.bytes[0] - it.bytes[1] >= least).collect()
}

impl Imbalance {
    /// `Rank 3 peaked at 120 MiB, 80 MiB above the median (rank 5)`
    pub fn headline(&self) -> String {
        let ([worst, median], [most, usual]) = (self.ranks, self.bytes);
        let verb = if self.at_peak { "peaked at" } else { "held" };
        format!("Rank {worst} {verb} {}, {} above the median (rank {median})", size(most), size(most - usual))
    }
}

impl Difference {
    /// `+80 MiB (100 MiB against 20 MiB)`
    pub fn amount(&self) -> String {
        let [more, worst, median] = [self.bytes[0] - self.bytes[1], self.bytes[0], self.bytes[1]].map(size);
        match self.bytes[1] {
            0 => format!("+{more} (the median has none)"),
            _ if self.is_upper_bound => format!("+{more} ({worst} against at most {median})"),
            _ => format!("+{more} ({worst} against {median})"),
        }
    }
}
