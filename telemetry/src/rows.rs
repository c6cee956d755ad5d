//! The series of single processes, and how long ended ones keep theirs.

use crate::catalogue::Metric::{FindingCases, Killed, ProcessDropped};
use crate::catalogue::{Kind, Scope};
use crate::samples::{Labels, OTHER, Samples};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use syclscope_collector::Owner;
use syclscope_proto::names::Named;
use syclscope_proto::v1::FindingKind;
use syclscope_wording::findings;

/// How long an ended process keeps its series.
pub const LINGER: Duration = Duration::from_secs(300);
/// How many ended processes keep series of their own. As many more are kept of those that an alert may be about.
const MOST_ENDED: usize = 64;
/// The overflow ages out in steps of this length.
const OVERFLOW_STEP: Duration = Duration::from_secs(30);

/// One process's series.
#[derive(Default)]
pub struct Row {
    pub owner: Option<Owner>,
    pub labels: Labels,
    pub samples: Samples,
}

impl Row {
    pub fn show(&self, shown: &mut Samples) {
        for (metric, own, value) in self.samples.iter() {
            match (metric.definition().scope, metric.definition().kind) {
                (Scope::Node, _) => shown.merge(metric, own.clone(), value),
                // A process that fell silent and came back has two rows, of which the later has the whole count.
                (_, Kind::Counter) => shown.replace(metric, own.joined(&self.labels), value),
                _ => shown.merge(metric, own.joined(&self.labels), value),
            }
        }
    }

    /// Adds its gauges to the overflow. Its counters are left out, since the sum would fall when the process ages out.
    /// They are counted under its executable anyway.
    pub fn show_as_other(&self, shown: &mut Samples) {
        let other = Labels::of("executable", OTHER).and("pid", OTHER).and("process", OTHER);
        for (metric, own, value) in self.samples.iter() {
            match (metric.definition().scope, metric.definition().kind) {
                (Scope::Node, _) => shown.merge(metric, own.clone(), value),
                (_, Kind::Counter) => {}
                _ => shown.merge(metric, own.for_overflow().joined(&other), value),
            }
        }
    }

    fn is_troubled(&self) -> bool {
        self.samples.iter().any(|(metric, labels, value)| match metric {
            Killed => value.number > 0 && !labels.iter().any(|(_, signal)| ["SIGTERM", "SIGINT"].contains(&signal)),
            ProcessDropped => value.number > 0,
            FindingCases => labels.iter().any(|(name, kind)| name == "finding" && is_alerting(kind)),
            _ => false,
        })
    }
}

/// Whether the shipped rules alert on a finding of this kind.
fn is_alerting(name: &str) -> bool {
    let is_grave = |kind| findings::kind(kind).severity == findings::Severity::Grave;
    FindingKind::all().any(|kind| kind.name() == name && (is_grave(kind) || kind == FindingKind::OverCapacity))
}

/// The processes that have ended lately. None loses its place before [`LINGER`] is over, so a flood of short jobs goes
/// to the overflow instead of making new series all the time.
#[derive(Default)]
pub struct Ended {
    ordinary: VecDeque<(Instant, Row)>,
    troubled: VecDeque<(Instant, Row)>,
    overflow: VecDeque<(Instant, Samples)>,
}

impl Ended {
    pub fn add(&mut self, row: Row, now: Instant) {
        let rows = if row.is_troubled() { &mut self.troubled } else { &mut self.ordinary };
        if rows.len() < MOST_ENDED {
            return rows.push_back((now, row));
        }
        if self.overflow.back().is_none_or(|&(since, _)| now - since >= OVERFLOW_STEP) {
            self.overflow.push_back((now, Samples::default()));
        }
        if let Some((_, latest)) = self.overflow.back_mut() {
            row.show_as_other(latest);
        }
    }

    pub fn age_out(&mut self, now: Instant) {
        self.ordinary.retain(|&(ended, _)| now - ended < LINGER);
        self.troubled.retain(|&(ended, _)| now - ended < LINGER);
        self.overflow.retain(|&(since, _)| now - since < LINGER);
    }

    /// In the order that they ended.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        let mut rows: Vec<_> = self.ordinary.iter().chain(&self.troubled).collect();
        rows.sort_by_key(|(ended, _)| ended);
        rows.into_iter().map(|(_, row)| row)
    }

    pub fn show(&self, shown: &mut Samples) {
        self.rows().for_each(|row| row.show(shown));
        self.overflow.iter().for_each(|(_, samples)| shown.merge_all(samples, Labels::NONE));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn killed(pid: usize, signal: &str) -> Row {
        let mut row = Row { labels: Labels::of("pid", pid), ..Row::default() };
        row.samples.add(Killed, &Labels::of("signal", signal), 10);
        row
    }

    /// The number of series, and their sum.
    fn shown_at(ended: &mut Ended, now: Instant) -> (usize, u64) {
        let mut shown = Samples::default();
        ended.age_out(now);
        ended.show(&mut shown);
        (shown.iter().count(), shown.iter().map(|(_, _, value)| value.number).sum())
    }

    #[test]
    fn the_shipped_rules_name_each_kind_that_alerts() {
        let rules = include_str!("../../deploy/prometheus/syclscope.rules.yml");
        let lists = rules.split("{finding=").skip(1).filter_map(|rest| rest.split('"').nth(1));
        let named = Vec::from_iter(lists.flat_map(|list| list.split('|')));
        for name in FindingKind::all().map(|kind| kind.name()) {
            assert_eq!(named.contains(&&*name), is_alerting(&name), "{name}");
        }
    }

    #[test]
    fn a_flood_is_summed_hides_no_kill_and_ages_out() {
        let (mut ended, start) = (Ended::default(), Instant::now());
        (0..1000).for_each(|pid| ended.add(killed(pid, "SIGTERM"), start));
        let later = start + 2 * OVERFLOW_STEP;
        ended.add(killed(1000, "SIGTERM"), later);
        ended.add(killed(1001, "SIGKILL"), later);
        assert_eq!(shown_at(&mut ended, later), (MOST_ENDED + 2, 10_020));
        assert_eq!(shown_at(&mut ended, start + LINGER), (2, 20));
        assert_eq!(shown_at(&mut ended, later + LINGER), (0, 0));
    }
}
