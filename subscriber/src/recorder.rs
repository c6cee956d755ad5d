//! One process's recording, and the one way into its journal.

mod gaps;
mod life;
mod surroundings;

pub use life::{abandon, get, has_stopped, start, start_in_child, stop};

use crate::definitions::SharedTables;
use crate::level_zero::NativeKernels;
use crate::pytorch::backward::Callers;
use crate::sender::{self, Sender};
use crate::ur::Housekeeping;
use crate::uses::{KernelNames, KnownMemory};
use crate::{clock, guard, os};
use gaps::Gaps;
use std::error::Error;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use surroundings::Surroundings;
use syclscope_endpoint::{self as endpoint, Endpoint};
use syclscope_journal::{Journal, Urgency};
use syclscope_proto::event::{Fact, Record, RecordsUses, Teardown, Tick};
use syclscope_proto::v1::Identity;

/// The longest that a program waits for room at a time, when it waits at all.
const PATIENCE: Duration = Duration::from_secs(10);

/// Each batch costs the collector a disk write, so the sender is woken early only for a backlog of this size, or to
/// prepare more space.
const WORTH_SENDING_BYTES: u64 = 2 << 20;

const FORKED: &str = "It was forked from a recorded process. What it inherited counts in that process alone.";

static EXPECTS_TEARDOWN: AtomicBool = AtomicBool::new(false);

pub struct Recorder {
    journal: &'static Journal,
    sender: &'static Sender,
    start_nanos: u64,
    waits_when_full: bool,
    /// The acknowledged sequence number when a wait for room last timed out. No thread waits again until the collector
    /// has acknowledged more.
    gave_up_at: AtomicU64,
    gaps: Gaps,
    is_direct: bool,
    pub tables: SharedTables,
    pub backward_callers: Callers,
    pub known_memory: KnownMemory,
    pub kernel_names: KernelNames,
    pub native_kernels: NativeKernels,
    pub housekeeping: Housekeeping,
    surroundings: Surroundings,
}

/// Notes that SYCL will announce its teardown. Without SYCL, [`Recorder::finish`] records the teardown at exit.
pub fn expect_teardown() {
    EXPECTS_TEARDOWN.store(true, Relaxed);
}

/// Whether XPTI has started any of the runtime's streams.
#[inline]
pub fn expects_teardown() -> bool {
    EXPECTS_TEARDOWN.load(Relaxed)
}

impl Recorder {
    fn new(identity: Identity, parent: Option<&Self>) -> Result<Self, Box<dyn Error>> {
        let start_nanos = os::monotonic_nanos();
        let endpoint = Endpoint::from_env()?;
        let in_spool = endpoint.spool().and_then(|spool| {
            // A collector for several users has made the directory already, with its own permissions.
            let _ = endpoint::make_private_directory(&spool);
            let journal = Journal::create(&spool, &identity);
            let complain = |error: &_| {
                guard::say(format_args!(
                    "cannot keep a journal in {}: {error}; a kill will lose the last events until that directory is writable and has room",
                    spool.display()
                ));
            };
            journal.inspect_err(complain).ok()
        });
        let journal = Box::leak(Box::new(in_spool.map_or_else(|| Journal::in_memory(&identity), Ok)?));
        let recorder = Self {
            journal,
            is_direct: identity.direct,
            sender: sender::start(journal, endpoint, identity)?,
            start_nanos,
            waits_when_full: std::env::var_os(endpoint::ON_FULL_VARIABLE).is_some_and(|policy| policy == "wait"),
            gave_up_at: AtomicU64::new(u64::MAX),
            gaps: Gaps::default(),
            tables: SharedTables::default(),
            backward_callers: Callers::default(),
            known_memory: KnownMemory::default(),
            kernel_names: KernelNames::default(),
            native_kernels: NativeKernels::default(),
            housekeeping: Housekeeping::default(),
            surroundings: Surroundings::default(),
        };
        if let Some(parent) = parent {
            recorder.inherit(&parent.surroundings);
            recorder.caveat(FORKED);
        }
        recorder.state(RecordsUses { is_recorded: 1 }, &[]);
        Ok(recorder)
    }

    #[inline(always)]
    pub fn record(&self, fact: impl Fact) {
        self.record_with(fact, &[]);
    }

    /// Returns whether the record was kept.
    #[inline(always)]
    pub fn record_with(&self, fact: impl Fact, bytes: &[u8]) -> bool {
        self.known_memory.learn_from(fact);
        self.record_at(self.micros(), fact, bytes, Urgency::Ordinary)
    }

    /// Records a use of memory or a wait, which are the first to be dropped. Returns whether the record was kept.
    #[inline(always)]
    pub fn record_use(&self, fact: impl Fact) -> bool {
        self.record_at(self.micros(), fact, &[], Urgency::Use)
    }

    /// Records a fact at a given time, so that several can share one reading of the clock. It does not update
    /// `known_memory`, so a fact that announces new memory must not be passed here directly.
    #[inline(always)]
    pub fn record_at<F: Fact>(&self, micros: u64, fact: F, bytes: &[u8], urgency: Urgency) -> bool {
        self.append(Record { kind: F::KIND, words: &fact.words(micros, os::thread_id()), bytes }, urgency)
    }

    #[inline(always)]
    fn append(&self, record: Record, urgency: Urgency) -> bool {
        // The slow path gets a copy of the words, so that the fast path can keep them in registers.
        self.journal.append(record, urgency).is_ok()
            || self.record_in_new_room(Record { words: &{ *record.words }, ..record }, urgency)
    }

    #[inline(always)]
    pub fn micros(&self) -> u64 {
        clock::nanos().saturating_sub(self.start_nanos) / 1000
    }

    #[cold]
    #[inline(never)]
    fn record_in_new_room(&self, record: Record, urgency: Urgency) -> bool {
        if self.journal.backlog_bytes() > WORTH_SENDING_BYTES {
            self.sender.wake();
        }
        let began = Instant::now();
        loop {
            if let Ok(is_running_out) = self.journal.make_room(urgency) {
                if is_running_out {
                    self.sender.wake();
                }
                self.mark_gap();
                if self.journal.append(record, urgency).is_ok() {
                    return true;
                }
                continue;
            }
            self.sender.wake();
            if self.may_wait(began) {
                std::thread::sleep(Duration::from_micros(500));
            } else {
                // A definition does not count as dropped, since it is written again when it is next needed.
                if record.is_event() {
                    self.count_dropped(urgency);
                }
                return false;
            }
        }
    }

    fn may_wait(&self, began: Instant) -> bool {
        let progress = self.journal.acknowledged().sequence;
        if began.elapsed() > PATIENCE {
            self.gave_up_at.store(progress, Relaxed);
        }
        self.waits_when_full && !self.sender.is_cut_off() && self.gave_up_at.load(Relaxed) != progress
    }

    fn record_last<F: Fact>(&self, fact: F) -> bool {
        let record = Record { kind: F::KIND, words: &fact.words(self.micros(), os::thread_id()), bytes: &[] };
        self.journal.append(record, Urgency::Last).is_ok()
    }

    pub fn note_teardown(&self) {
        self.mark_gap();
        self.record_last(Teardown {});
    }

    /// Lets the collector see that an idle program's memory has stopped growing.
    pub fn tick(&self) {
        let _ = self.journal.make_room(Urgency::Ordinary).is_ok() && self.record_last(Tick {});
    }

    /// The last thing that the process does.
    pub fn finish(&self) {
        if !expects_teardown() {
            self.note_teardown();
        }
        self.sender.flush();
    }
}
