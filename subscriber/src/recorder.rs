//! The life of this process's recording, and the one way into its journal.

use crate::guard::{self, Notice};
use crate::sender::{self, Sender};
use crate::{identity, os};
use std::error::Error;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::*};
use std::time::{Duration, Instant};
use syclscope_proto::endpoint::{self, Endpoint};
use syclscope_proto::event::{Dropped, Fact, Record, Teardown, Tick};
use syclscope_proto::journal::{Journal, Urgency};

/// The longest that a program waits for room at a time, when it waits at all.
const PATIENCE: Duration = Duration::from_secs(10);

/// Each batch costs a trip to the disk, so the sender is woken only for this much.
const WORTH_SENDING_BYTES: u64 = 2 << 20;

// The states. `STOPPED` is final: in a forked child, after a fault, or when no journal can be made.
const IDLE: u8 = 0;
const RECORDING: u8 = 1;
const STOPPED: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(IDLE);
static RECORDER: OnceLock<Option<Recorder>> = OnceLock::new();
static EXPECTS_TEARDOWN: AtomicBool = AtomicBool::new(false);

pub struct Recorder {
    journal: &'static Journal,
    sender: &'static Sender,
    start_nanos: u64,
    waits_when_full: bool,
    /// The acknowledged sequence at which a wait last ran out. We wait again once it has moved.
    gave_up_at: AtomicU64,
}

#[inline(always)]
pub fn get() -> Option<&'static Recorder> {
    if STATE.load(Acquire) == RECORDING { RECORDER.get()?.as_ref() } else { None }
}

/// Starts recording, unless that has been tried before.
pub fn start(direct: bool) {
    if STATE.load(Acquire) != IDLE {
        return;
    }
    // Outside the lock below, since it takes the dynamic loader's.
    let identity = identity::of_this_process(direct);
    let recorder = RECORDER.get_or_init(|| {
        guard::quieten_panics();
        os::after_fork_in_child(detach);
        Recorder::new(identity).inspect_err(|error| guard::say(format_args!("not recording: {error}"))).ok()
    });
    let _ = STATE.compare_exchange(IDLE, if recorder.is_some() { RECORDING } else { STOPPED }, AcqRel, Acquire);
}

/// SYCL will announce its teardown. Without SYCL, the exit handlers stand for one.
pub fn expect_teardown() {
    EXPECTS_TEARDOWN.store(true, Relaxed);
}

/// A forked child has no journal mapped, and the handles that it releases are its parent's.
extern "C" fn detach() {
    STATE.store(STOPPED, Release);
}

/// Stops for good, and leaves the recording marked as incomplete.
#[cold]
pub fn abandon() {
    if let Some(recorder) = get() {
        recorder.journal.count_dropped();
    }
    detach();
}

impl Recorder {
    fn new(identity: syclscope_proto::v1::Identity) -> Result<Self, Box<dyn Error>> {
        let start_nanos = os::monotonic_nanos();
        let endpoint = Endpoint::from_env()?;
        let in_spool = endpoint.spool().and_then(|spool| {
            // A collector for several users has made it already, with its own permissions.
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
        Ok(Self {
            journal,
            sender: sender::start(journal, endpoint, identity)?,
            start_nanos,
            waits_when_full: std::env::var_os(endpoint::ON_FULL_VARIABLE).is_some_and(|policy| policy == "wait"),
            gave_up_at: AtomicU64::new(u64::MAX),
        })
    }

    #[inline(always)]
    pub fn record(&self, fact: impl Fact) {
        self.record_with(fact, &[]);
    }

    /// Returns whether the record was kept.
    #[inline(always)]
    pub fn record_with<F: Fact>(&self, fact: F, bytes: &[u8]) -> bool {
        let record = Record { kind: F::KIND, words: &fact.words(self.micros(), os::thread_id()), bytes };
        self.journal.append(record, Urgency::Ordinary).is_ok() || self.record_in_new_room(record)
    }

    #[inline(always)]
    pub fn micros(&self) -> u64 {
        os::monotonic_nanos().saturating_sub(self.start_nanos) / 1000
    }

    #[cold]
    fn record_in_new_room(&self, record: Record) -> bool {
        if self.journal.backlog_bytes() > WORTH_SENDING_BYTES {
            self.sender.wake();
        }
        let began = Instant::now();
        loop {
            if self.journal.make_room().is_ok() {
                self.mark_gap();
                if self.journal.append(record, Urgency::Ordinary).is_ok() {
                    return true;
                }
                continue;
            }
            self.sender.wake();
            if self.may_wait(began) {
                std::thread::sleep(Duration::from_micros(500));
            } else {
                static FULL: Notice = Notice::new();
                FULL.say(format_args!(
                    "the journal is full, so events are being dropped; check that the collector is running and has disk space"
                ));
                self.journal.count_dropped();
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

    /// Puts the count of dropped events into the stream, if it has risen.
    pub fn mark_gap(&self) {
        static MARKED: AtomicU64 = AtomicU64::new(0);
        let total = self.journal.dropped();
        if total > MARKED.load(Relaxed) && self.journal.make_room().is_ok() && self.record_last(Dropped { total }) {
            MARKED.fetch_max(total, Relaxed);
        }
    }

    /// Notes that events went unseen for a reason other than a full journal.
    pub fn admit_blindness(&self) {
        self.journal.count_dropped();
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
        let _ = self.journal.make_room().is_ok() && self.record_last(Tick {});
    }

    /// The last thing that the process does.
    pub fn finish(&self) {
        if !EXPECTS_TEARDOWN.load(Relaxed) {
            self.note_teardown();
        }
        self.sender.flush();
    }
}
