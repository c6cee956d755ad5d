//! Jobs with ranks: which ranks are the worst, and which were not recorded.

use super::fit::{self, UNLIMITED};
use super::processes::worst;
use super::style::{DOUBTFUL, STRONG, paint_lines};
use super::text::{labelled, user};
use itertools::Itertools;
use std::collections::{BTreeSet, HashMap};
use syclscope_proto::v1::{Job, Process};
use syclscope_wording::processes::weight;
use syclscope_wording::{counted, printable, ranks};

const WORST_RANKS: usize = 5;
const DISTINCTION_COLUMNS: usize = 40;
/// `ps` has to ask for each rank's findings, so it sums up only this many of the latest jobs.
const JOBS_IN_LISTING: usize = 5;

/// The ranks that were started together.
pub struct Launch<'a> {
    pub ranks: ranks::Launch<'a>,
    /// Tells it from other launches with the same job id. Empty if there are none.
    distinction: String,
}

/// In the order of their first processes.
pub fn launches<'a>(processes: &'a [Process]) -> Vec<Launch<'a>> {
    let (all, mut by_id) = (ranks::launches(processes), HashMap::<_, Vec<_>>::new());
    all.iter().for_each(|launch| by_id.entry(&launch.job.id).or_default().push((launch.job, launch.uid)));
    let told_apart = |ranks: ranks::Launch<'a>| Launch {
        distinction: distinction(ranks.job, ranks.uid, &by_id[&ranks.job.id]),
        ranks,
    };
    all.into_iter().map(told_apart).collect()
}

/// ` (step 2, alice)`, with only the parts in which the launches of this id differ.
fn distinction(job: &Job, uid: u32, same_id: &[(&Job, u32)]) -> String {
    let parts = [
        same_id.iter().any(|(other, _)| other.launch != job.launch).then(|| job.launch.clone()),
        same_id.iter().any(|(other, _)| other.namespace != job.namespace).then(|| job.namespace.clone()),
        same_id.iter().any(|&(_, other)| other != uid).then(|| user(uid)),
    ];
    let text = parts.into_iter().flatten().filter(|part| !part.is_empty()).join(", ");
    if text.is_empty() { text } else { format!(" ({})", fit::start_of(&printable(&text), DISTINCTION_COLUMNS)) }
}

/// The ranks of the latest jobs, whose findings `ps` needs.
pub fn ranks_of_latest(processes: &[Process]) -> impl Iterator<Item = &Process> {
    launches(processes)
        .into_iter()
        .rev()
        .take(JOBS_IN_LISTING)
        .flat_map(|launch| launch.ranks.by_rank.into_values().flatten())
}

/// The line of `ps` about the earlier jobs.
pub fn left_out(processes: &[Process]) -> String {
    match launches(processes).len().saturating_sub(JOBS_IN_LISTING) as u64 {
        0 => String::new(),
        count => format!("\nand {}; `syclscope ps --job ID` shows one\n", counted(count, "earlier job")),
    }
}

pub fn of(processes: &[Process]) -> String {
    let one = |launch: &Launch| {
        let difference = launch.difference(UNLIMITED, UNLIMITED);
        format!("\n{}{}{difference}", launch.coverage(UNLIMITED), launch.worst(WORST_RANKS))
    };
    launches(processes).iter().map(one).collect()
}

impl<'a> Launch<'a> {
    pub fn id(&self) -> &'a str {
        &self.ranks.job.id
    }

    /// How many ranks are here, and which are not. The list of those takes at most `columns`.
    pub fn coverage(&self, columns: usize) -> String {
        let (Job { id, ranks, .. }, distinction) = (self.ranks.job, &self.distinction);
        let name = format!("job {}", fit::start_of(&printable(id), 24)).trim_end().to_owned() + distinction;
        let found = self.ranks.recorded();
        let troubled =
            self.ranks.by_rank.values().filter(|rank| rank.iter().any(|process| !process.findings.is_empty()));
        let heading =
            paint_lines(STRONG, &format!("{name}: {found} recorded here, {} with findings", troubled.count()));
        heading + &missing(&self.ranks.by_rank.keys().copied().collect(), *ranks, columns)
    }

    /// Each rank is shown by its worst process.
    pub fn worst(&self, most: usize) -> String {
        let each =
            self.ranks.by_rank.values().filter_map(|rank| rank.iter().copied().min_by_key(|process| weight(process)));
        let mut ranks: Vec<_> = each.collect();
        ranks.sort_by_cached_key(|process| weight(process));
        ranks.truncate(most);
        worst(&ranks)
    }

    /// Up to `most` holders that make the fullest rank differ, in lines of up to `columns`.
    pub fn difference(&self, most: usize, columns: usize) -> String {
        let Some(imbalance) = self.ranks.imbalance() else { return String::new() };
        let lines = imbalance.holders.iter().take(most).map(|holder| {
            let line = format!("    {} by {}", holder.amount(), printable(&holder.name));
            fit::start_of(&line, columns) + "\n"
        });
        format!("  {}{}\n", imbalance.headline(), if imbalance.holders.is_empty() { "" } else { ":" })
            + &String::from_iter(lines)
    }
}

/// A line that names the ranks that were launched and not `found`, if there can be any. Its list takes at most `columns`.
pub fn missing(found: &BTreeSet<u32>, size: Option<u32>, columns: usize) -> String {
    let mut list = ranks::missing(found, size);
    // Cut between two ranges, since "12" cut from "123" would name the wrong rank.
    if let Some((start, _)) = list.get(..columns).and_then(|fitting| fitting.rsplit_once(", ")) {
        list = format!("{start}, ...");
    }
    if list.is_empty() { list } else { paint_lines(DOUBTFUL, &labelled("missing", &list, fit::COLUMNS)) }
}
