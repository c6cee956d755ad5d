//! Jobs with ranks: which ranks are the worst, and which were not recorded.

use super::processes::{weight, worst};
use super::style::{DOUBTFUL, STRONG, paint_lines};
use super::text::user;
use super::{facts, fit};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use syclscope_proto::v1::{Job, Process};
use syclscope_wording::ranks::{self, Imbalance};
use syclscope_wording::{counted, printable};

const WORST_RANKS: usize = 5;
const DISTINCTION_COLUMNS: usize = 40;
/// Each rank costs `ps` a question.
const JOBS_IN_LISTING: usize = 5;

/// The ranks that were started together. A job may have many launches, and users may share a job's id.
pub struct Launch<'a> {
    job: &'a Job,
    /// What tells it from the others with its job's id.
    distinction: String,
    pub by_rank: BTreeMap<u32, Vec<&'a Process>>,
}

/// In the order of their first processes.
pub fn launches(processes: &[Process]) -> Vec<Launch<'_>> {
    let (mut launches, mut uids, mut places) = (Vec::new(), Vec::new(), HashMap::new());
    for process in processes {
        let Some((job, rank)) = process.job.as_ref().and_then(|job| Some((job, job.rank?))) else { continue };
        if job.ranks != Some(1) {
            let key = (&job.id, &job.launch, job.ranks, &job.namespace, process.uid);
            let place = *places.entry(key).or_insert_with(|| {
                launches.push(Launch { job, distinction: String::new(), by_rank: BTreeMap::new() });
                uids.push(process.uid);
                launches.len() - 1
            });
            launches[place].by_rank.entry(rank).or_default().push(process);
        }
    }
    let mut by_id = HashMap::<_, Vec<_>>::new();
    launches
        .iter()
        .zip(&uids)
        .for_each(|(launch, &uid)| by_id.entry(&launch.job.id).or_default().push((launch.job, uid)));
    for (launch, uid) in launches.iter_mut().zip(uids) {
        launch.distinction = distinction(launch.job, uid, &by_id[&launch.job.id]);
    }
    launches
}

/// ` (step 2, alice)`, with only the parts in which the launches of this id differ.
fn distinction(job: &Job, uid: u32, same_id: &[(&Job, u32)]) -> String {
    let parts = [
        same_id.iter().any(|(other, _)| other.launch != job.launch).then(|| job.launch.clone()),
        same_id.iter().any(|(other, _)| other.namespace != job.namespace).then(|| job.namespace.clone()),
        same_id.iter().any(|&(_, other)| other != uid).then(|| user(uid)),
    ];
    let text = Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty())).join(", ");
    if text.is_empty() { text } else { format!(" ({})", fit::start_of(&printable(&text), DISTINCTION_COLUMNS)) }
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
    let one = |launch: &Launch| {
        let difference = launch.difference(usize::MAX, usize::MAX);
        format!("\n{}{}{difference}", launch.coverage(usize::MAX), launch.worst(WORST_RANKS))
    };
    launches(processes).iter().map(one).collect()
}

impl<'a> Launch<'a> {
    pub fn id(&self) -> &'a str {
        &self.job.id
    }

    /// How many ranks are here, and which are not. The list of those takes at most `columns`.
    pub fn coverage(&self, columns: usize) -> String {
        let (Job { id, ranks, .. }, distinction) = (self.job, &self.distinction);
        let name = format!("job {}", fit::start_of(&printable(id), 24)).trim_end().to_owned() + distinction;
        let found = match ranks {
            Some(size) => format!("{} of {size} ranks", self.by_rank.len()),
            None => counted(self.by_rank.len() as u64, "rank"),
        };
        let troubled = self.by_rank.values().filter(|rank| rank.iter().any(|process| !process.findings.is_empty()));
        let heading =
            paint_lines(STRONG, &format!("{name}: {found} recorded here, {} with findings", troubled.count()));
        heading + &missing(&self.by_rank.keys().copied().collect(), *ranks, columns)
    }

    /// Each rank is shown by its worst process.
    pub fn worst(&self, most: usize) -> String {
        let each = self.by_rank.values().filter_map(|rank| rank.iter().copied().min_by_key(|process| weight(process)));
        let mut ranks: Vec<_> = each.collect();
        ranks.sort_by_cached_key(|process| weight(process));
        ranks.truncate(most);
        worst(&ranks)
    }

    /// `None` if no rank is above the median, or if the processes have no holders, as in a listing.
    pub fn imbalance(&self) -> Option<Imbalance> {
        ranks::imbalance(self.by_rank.iter().flat_map(|(&rank, all)| all.iter().map(move |&process| (rank, process))))
    }

    /// Up to `most` holders that make the fullest rank differ, in lines of up to `columns`.
    pub fn difference(&self, most: usize, columns: usize) -> String {
        let Some(imbalance) = self.imbalance() else { return String::new() };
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
