//! Jobs with ranks: which ranks are the worst, and which were not recorded.

use super::processes::{weight, worst};
use super::style::{DOUBTFUL, STRONG, paint_lines};
use super::{facts, fit};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use syclscope_proto::v1::Process;
use syclscope_wording::{counted, printable};

const WORST_RANKS: usize = 5;
/// Each rank costs `ps` a question.
const JOBS_IN_LISTING: usize = 5;

/// The processes that have one job id and one number of ranks. A job's steps may differ in size.
pub struct Launch<'a> {
    id: &'a str,
    size: Option<u32>,
    pub by_rank: BTreeMap<u32, Vec<&'a Process>>,
}

/// In the order of their first processes.
pub fn launches(processes: &[Process]) -> Vec<Launch<'_>> {
    let (mut launches, mut places) = (Vec::new(), HashMap::new());
    for process in processes {
        let Some((job, rank)) = process.job.as_ref().and_then(|job| Some((job, job.rank?))) else { continue };
        let place = *places.entry((&job.id, job.ranks)).or_insert_with(|| {
            launches.push(Launch { id: &job.id, size: job.ranks, by_rank: BTreeMap::new() });
            launches.len() - 1
        });
        launches[place].by_rank.entry(rank).or_default().push(process);
    }
    launches.retain(|launch| launch.size != Some(1));
    launches
}

/// What `ps` needs the findings of.
pub fn ranks_of_latest(processes: &[Process]) -> impl Iterator<Item = &Process> {
    launches(processes)
        .into_iter()
        .rev()
        .take(JOBS_IN_LISTING)
        .flat_map(|launch| launch.by_rank.into_values().flatten())
}

/// What `ps` says of the other jobs.
pub fn left_out(processes: &[Process]) -> String {
    match launches(processes).len().saturating_sub(JOBS_IN_LISTING) as u64 {
        0 => String::new(),
        count => format!("\nand {}; `syclscope ps --job ID` shows one\n", counted(count, "earlier job")),
    }
}

pub fn of(processes: &[Process]) -> String {
    let one = |launch: &Launch| format!("\n{}{}", launch.coverage(usize::MAX), launch.worst(WORST_RANKS));
    launches(processes).iter().map(one).collect()
}

impl Launch<'_> {
    /// How many ranks are here, and which are not. The list of those takes at most `columns`.
    pub fn coverage(&self, columns: usize) -> String {
        let name =
            if self.id.is_empty() { "job".into() } else { format!("job {}", fit::start_of(&printable(self.id), 24)) };
        let found = match self.size {
            Some(size) => format!("{} of {size} ranks", self.by_rank.len()),
            None => counted(self.by_rank.len() as u64, "rank"),
        };
        let troubled = self.by_rank.values().filter(|rank| rank.iter().any(|process| !process.findings.is_empty()));
        let heading =
            paint_lines(STRONG, &format!("{name}: {found} recorded here, {} with findings", troubled.count()));
        heading + &missing(&self.by_rank.keys().copied().collect(), self.size, columns)
    }

    /// Each rank is shown by its worst process.
    pub fn worst(&self, most: usize) -> String {
        let each = self.by_rank.values().filter_map(|rank| rank.iter().copied().min_by_key(|process| weight(process)));
        let mut ranks: Vec<_> = each.collect();
        ranks.sort_by_cached_key(|process| weight(process));
        ranks.truncate(most);
        worst(&ranks)
    }
}

/// A line that names the ranks that were launched and not `found`, if there can be any. Its list takes at most `columns`.
pub fn missing(found: &BTreeSet<u32>, size: Option<u32>, columns: usize) -> String {
    let starts = [0].into_iter().chain(found.iter().map(|rank| rank.saturating_add(1)));
    let gaps = starts.zip(found.iter().copied().chain(size)).map(|(start, end)| start..end.min(size.unwrap_or(end)));
    let gaps = gaps.filter(|gap| !gap.is_empty()).map(|gap| match gap.len() {
        1 => gap.start.to_string(),
        _ => format!("{}-{}", gap.start, gap.end - 1),
    });
    let beyond = found.last().filter(|_| size.is_none()).map(|last| format!("any above {last} (no count was given)"));
    let mut list = gaps.chain(beyond).collect::<Vec<_>>().join(", ");
    // Between two ranges, since a part of a number is another number.
    if let Some((start, _)) = list.get(..columns).and_then(|fitting| fitting.rsplit_once(", ")) {
        list = format!("{start}, ...");
    }
    if list.is_empty() { list } else { paint_lines(DOUBTFUL, &facts::labelled("missing", &list, fit::COLUMNS)) }
}
