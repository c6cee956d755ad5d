//! Follows one open process, and works out what it has gained since the last look.

use crate::catalogue::Metric::{Findings, NodeEnded};
use crate::finding_id::FindingId;
use crate::measure::{Replays, counts, holdings, process_labels, sites};
use crate::rows::Row;
use crate::samples::{Labels, Samples};
use nix::time::ClockId;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use syclscope_collector::{Owner, Stream};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Process, Rules};

const DIAGNOSIS_INTERVAL: Duration = Duration::from_secs(2);
/// A diagnosis holds up its process's ingest, so it may take only a hundredth of the time.
const SHARE_OF_A_PROCESS: u32 = 100;
/// The diagnoses of all processes together may take a twentieth of a core.
const SHARE_OF_A_CORE: u32 = 20;

pub struct Watched {
    stream: Arc<Stream>,
    pub row: Row,
    /// When it was first seen not to run. A process that fell silent can come back.
    pub ended: Option<Instant>,
    /// Whether it has ended for good, so that nothing about it will change.
    pub is_settled: bool,
    seen_revision: Option<u64>,
    diagnosed_revision: Option<u64>,
    /// When the last diagnosis began, and the CPU time that it took.
    last_diagnosis: Option<(Instant, Duration)>,
    sites: Samples,
    /// The totals whose gains have been handed on.
    counted: Samples,
    replays: Replays,
    /// Each finding that has been counted.
    known_findings: HashSet<FindingId>,
    finding_counts: Samples,
}

/// What is new in a process.
pub struct Progress {
    pub executable: String,
    pub gains: Samples,
}

impl Watched {
    pub fn new(stream: Arc<Stream>) -> Self {
        Self {
            stream,
            row: Row::default(),
            ended: None,
            is_settled: false,
            seen_revision: None,
            diagnosed_revision: None,
            last_diagnosis: None,
            sites: Samples::default(),
            counted: Samples::default(),
            replays: Replays::default(),
            known_findings: HashSet::new(),
            finding_counts: Samples::default(),
        }
    }

    /// For a process that has been counted, before a restart or a long silence: what it has done so far is no gain.
    pub fn from_now_on(stream: Arc<Stream>, now: Instant) -> Self {
        let mut watched = Self::new(stream);
        watched.diagnose(None);
        watched.look(now, false);
        watched
    }

    /// Whether it has waited long enough for another diagnosis, as one of so many open processes.
    pub fn may_diagnose(&self, now: Instant, open: usize) -> bool {
        let share = SHARE_OF_A_PROCESS.max(SHARE_OF_A_CORE * open as u32);
        self.last_diagnosis.is_none_or(|(began, took)| now - began >= DIAGNOSIS_INTERVAL.max(took * share))
    }

    /// Brings its series up to date, and gives what it has gained. A settled process is diagnosed even without
    /// `may_diagnose`, since this is the last look at it.
    pub fn look(&mut self, now: Instant, may_diagnose: bool) -> Option<Progress> {
        // Read before the state, so that the state is at least this new.
        self.is_settled = self.stream.is_settled();
        let revision = Some(self.stream.revision());
        // Wait for symbols, or a finding would be counted again when they arrive and change its id.
        let is_due = may_diagnose && revision != self.diagnosed_revision && self.stream.has_symbols();
        if revision == self.seen_revision && !is_due && !self.is_settled {
            return None;
        }
        self.seen_revision = revision;
        let process = if is_due || self.is_settled { self.diagnose(revision) } else { self.stream.summary() };

        self.ended = (process.end() != End::Running).then(|| self.ended.unwrap_or(now));
        let owner = Some(Owner::of(&self.stream.identity));
        self.row =
            Row { owner, labels: process_labels(&process), samples: holdings(&process, self.stream.has_connected()) };
        self.row.samples.merge_all(&self.sites, Labels::NONE);
        let mut totals = counts(&process, &self.stream.histograms());
        self.replays.add_to(&mut totals);
        totals.merge_all(&self.finding_counts, Labels::NONE);
        if self.is_settled {
            totals.add(NodeEnded, &Labels::of("end", process.end().name()), 1);
        }
        Some(Progress { gains: self.counted.raise_to(totals), executable: process.executable })
    }

    fn diagnose(&mut self, revision: Option<u64>) -> Process {
        let (began, before) = (Instant::now(), thread_time());
        let process = self.stream.diagnosis(&Rules::default());
        self.last_diagnosis = Some((began, thread_time().saturating_sub(before)));
        self.diagnosed_revision = revision;
        self.sites = sites(&process);
        self.replays.update(&process.graphs);
        for finding in &process.findings {
            if self.known_findings.insert(FindingId::of(&process, finding)) {
                self.finding_counts.add(Findings, &Labels::of("finding", finding.kind().name()), 1);
            }
        }
        process
    }
}

fn thread_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}
