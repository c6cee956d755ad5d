//! What `run` prints at its end: one screen, with the verdict first and the next command last.

use super::findings::{self, Room};
use super::fit::{self, COLUMNS, rows};
use super::style::{STRONG, paint, paint_lines};
use super::text::headline;
use super::{advice, facts, in_flight, jobs, processes};
use syclscope_proto::v1::{Process, ProcessAdvice};
use syclscope_wording::processes::weight;
use syclscope_wording::{counted, printable};

/// A screen has 24 rows. Two are left for the verdict of `--fail-on` and for the prompt.
const ROWS: usize = 22;
const WORST: usize = 3;
const JOBS: usize = 2;
/// How many findings to show, and how many frames of each. They are tried in turn until the summary fits.
const CUTS: [(usize, usize); 7] = [(4, 3), (4, 2), (3, 2), (3, 1), (2, 2), (2, 1), (1, 1)];
const PREFIX: &str = "syclscope: ";

/// `is_one_rank` says that each rank has its own `run`, so the ranks that are not here are not missing.
/// `uncached` is the line that tells how to record without a framework's cache.
pub fn of_run(
    processes: &[Process],
    advice: Option<&ProcessAdvice>,
    is_one_rank: bool,
    uncached: Option<&str>,
    next_command: &str,
) -> String {
    if processes.is_empty() {
        let why = "No process on this node started SYCL or Level Zero with our variables set. Either the program ended \
                   before it used them, or a launcher (sudo, env -i, ssh, a container) dropped LD_PRELOAD and the \
                   XPTI_* variables.";
        let what = paint_lines(STRONG, "syclscope: nothing was recorded, which is not a clean result");
        return what + &fit::wrapped("  ", why, COLUMNS) + "Next: syclscope doctor\n";
    }
    let uncached = uncached.map(|line| format!("{}\n", printable(line))).unwrap_or_default();
    let hint = advice::hint(advice, processes.len() > 1);
    let next = format!("{hint}{uncached}Next: {}\n", paint(STRONG, &printable(next_command)));

    let mut worst_first = Vec::from_iter(processes);
    worst_first.sort_by_cached_key(|process| weight(process));
    let mut text = overview(processes, &worst_first, is_one_rank);
    let left = |text: &str| ROWS.saturating_sub(rows(text) + rows(&next));
    text += &fitted_or_cut(worst_first[0], left(&text));
    for process in worst_first[1..].iter().take_while(|process| !process.findings.is_empty() || process.incomplete) {
        let Some(more) = fitted(process, left(&text)) else { break };
        text += &more;
    }
    text + &next
}

/// The lines about all processes together. Empty for a single process outside a job.
fn overview(all: &[Process], worst_first: &[&Process], is_one_rank: bool) -> String {
    let launches = if is_one_rank { Vec::new() } else { jobs::launches(all) };
    let mut text = String::new();
    if all.len() > 1 {
        let troubled = all.iter().filter(|process| !process.findings.is_empty()).count();
        let gaps = match all.iter().filter(|process| process.incomplete).count() {
            0 => String::new(),
            count => format!(", {count} incomplete"),
        };
        let count = counted(all.len() as u64, "process");
        text += &paint_lines(STRONG, &format!("{PREFIX}{count}, {troubled} with findings{gaps}; the worst first"));
    }
    text.extend(launches.iter().rev().take(JOBS).rev().map(|launch| launch.coverage(64)));
    match &launches[..] {
        _ if all.len() == 1 => text,
        [launch] if super::text::rank(worst_first[0]).is_some() => {
            text + &launch.worst(WORST) + &launch.difference(1, COLUMNS)
        }
        _ => text + &processes::worst(&worst_first[..WORST.min(all.len())]),
    }
}

/// Like [`fitted`], but if even the shortest form is too long, its last lines are dropped.
fn fitted_or_cut(process: &Process, room: usize) -> String {
    fitted(process, room).unwrap_or_else(|| {
        let mut taken = 0;
        let fits = |line: &&str| {
            taken += rows(line);
            taken <= room
        };
        brief(process, CUTS[CUTS.len() - 1], false).split_inclusive('\n').take_while(fits).collect()
    })
}

/// The fullest form of the summary that takes at most `room` rows.
fn fitted(process: &Process, room: usize) -> Option<String> {
    let briefs = CUTS.into_iter().flat_map(|cut| [true, false].map(|is_roomy| (cut, is_roomy)));
    briefs.map(|(cut, is_roomy)| brief(process, cut, is_roomy)).find(|text| rows(text) <= room)
}

/// Unless `is_roomy`, it leaves out last uses and the line that says that no work was in flight.
fn brief(process: &Process, (findings, frames): (usize, usize), is_roomy: bool) -> String {
    let has_work = process.in_flight.as_ref().is_some_and(|all| all.count > 0);
    [
        paint_lines(STRONG, &fit::wrapped(PREFIX, &headline(process, 32), COLUMNS)),
        facts::verdict(process, COLUMNS),
        if is_roomy || has_work { in_flight::of(process, findings, COLUMNS) } else { String::new() },
        findings::of(process, false, Room { findings, frames, columns: COLUMNS, has_last_uses: is_roomy }),
        facts::caches(process, COLUMNS),
        facts::suppressed(process),
        facts::peaks(process, findings, frames > 1, COLUMNS),
        facts::totals(process, COLUMNS),
        facts::pins(process, frames, COLUMNS),
        facts::notes(process, COLUMNS),
    ]
    .concat()
}
