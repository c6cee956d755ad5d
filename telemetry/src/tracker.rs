//! Folds the collector's processes into a bounded set of series.
//!
//! Counters start at 0 with the collector, and take only what is stored after that. So none falls while it runs, and
//! nothing is counted on both sides of a restart.

use crate::catalogue::Metric::{Overflow, Restricted};
use crate::catalogue::Scope;
use crate::measure::health;
use crate::programs::Programs;
use crate::rows::{Ended, LINGER};
use crate::samples::{Labels, Samples};
use crate::watched::Watched;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};
use syclscope_collector::{Arrivals, Recording, Scraper};

/// How many open processes have series of their own.
const MOST_OPEN: usize = 128;

/// What a process's counters have gained, and the label of the executable that it was counted under.
pub type CountedGains = (Samples, Labels);

pub struct Tracker {
    recording: Arc<Recording>,
    started: SystemTime,
    state: Mutex<State>,
}

struct State {
    arrivals: Arrivals,
    /// Oldest first, so that a process that has series keeps them.
    open: Vec<Watched>,
    ended: Ended,
    programs: Programs,
    gains: Sender<CountedGains>,
}

impl Tracker {
    pub fn new(recording: Arc<Recording>, gains: Sender<CountedGains>) -> Self {
        let (mut arrivals, now) = (recording.arrivals(), Instant::now());
        let stored = arrivals.take().into_iter().filter(|stream| !stream.is_settled());
        let open = stored.map(|stream| Watched::from_now_on(stream, now)).collect();
        let state = State { arrivals, open, ended: Ended::default(), programs: Programs::default(), gains };
        Self { recording, started: SystemTime::now(), state: state.into() }
    }

    pub fn poll(&self) {
        self.state.lock().unwrap().poll(true);
    }

    /// Every series. Totals are as of now, and call sites and findings as of the last poll.
    pub fn snapshot(&self) -> Samples {
        self.snapshot_for(&Scraper::Trusted)
    }

    /// Those of the node, and of the processes that the scraper may see.
    pub fn snapshot_for(&self, scraper: &Scraper) -> Samples {
        let mut state = self.state.lock().unwrap();
        state.poll(false);
        let mut shown = health(self.recording.health(), self.started);
        state.programs.show(&mut shown);
        state.ended.show(&mut shown);
        let (running, stopped): (Vec<_>, Vec<_>) = state.open.iter().partition(|watched| watched.ended.is_none());
        let lingering = stopped.into_iter().filter(|watched| watched.ended.is_some_and(|at| at.elapsed() < LINGER));
        let rows: Vec<_> = running.into_iter().chain(lingering).map(|watched| &watched.row).collect();
        let (own, overflow) = rows.split_at(rows.len().min(MOST_OPEN));
        // Reversed, so that a process that has come back to life overwrites the counters of its own earlier row.
        own.iter().rev().for_each(|row| row.show(&mut shown));
        overflow.iter().for_each(|row| row.show_as_other(&mut shown));
        shown.add(Overflow, Labels::NONE, overflow.len() as u64);
        let is_restricted = !matches!(scraper, Scraper::Trusted);
        if is_restricted {
            // The sums by executable and the overflow mix users, so only whole processes are added back.
            shown = only(&shown, Scope::Node);
            let rows = state.ended.rows().chain(own.iter().rev().copied());
            let mut theirs = Samples::default();
            rows.filter(|row| row.owner.is_some_and(|owner| scraper.sees(owner))).for_each(|row| row.show(&mut theirs));
            shown.merge_all(&only(&theirs, Scope::Process), Labels::NONE);
        }
        shown.add(Restricted, Labels::NONE, is_restricted.into());
        shown
    }
}

fn only(samples: &Samples, scope: Scope) -> Samples {
    let mut kept = Samples::default();
    for (metric, labels, value) in samples.iter().filter(|(metric, ..)| metric.definition().scope == scope) {
        kept.merge(metric, labels.clone(), value);
    }
    kept
}

impl State {
    fn poll(&mut self, diagnoses: bool) {
        let now = Instant::now();
        self.ended.age_out(now);
        for stream in self.arrivals.take() {
            self.open.push(if stream.has_returned() {
                Watched::from_now_on(stream, now)
            } else {
                Watched::new(stream)
            });
        }
        let open = self.open.len();
        self.open.retain_mut(|watched| {
            if let Some(progress) = watched.look(now, diagnoses && watched.may_diagnose(now, open)) {
                let executable = self.programs.count(&progress.executable, &progress.gains, now);
                // Without OpenTelemetry nobody listens.
                let _ = self.gains.send((progress.gains, executable));
            }
            if watched.is_settled {
                self.ended.add(std::mem::take(&mut watched.row), now);
            }
            !watched.is_settled
        });
    }
}
