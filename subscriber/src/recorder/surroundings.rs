//! The facts that are recorded once and stay true: devices, contexts, the hook and caveats. They are kept so that a
//! forked child can record them again in its own stream.

use super::Recorder;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use syclscope_journal::Urgency;
use syclscope_proto::event::{Caveat, ContextDevice, Fact, MAX_WORDS, Record};

/// Where a record's first field is, after the time and the thread.
const SUBJECT: usize = 2;

#[derive(Default)]
pub struct Surroundings(Mutex<Known>);

#[derive(Clone, Default)]
struct Known {
    facts: Vec<Kept>,
    /// Each context's devices.
    contexts: BTreeMap<u64, Vec<u64>>,
}

#[derive(Clone, PartialEq)]
struct Kept {
    kind: u8,
    words: [u64; MAX_WORDS],
    bytes: Vec<u8>,
}

impl Recorder {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.surroundings.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a fact of this kind has been stated, with `subject` as its first field.
    pub fn has_stated<F: Fact>(&self, subject: u64) -> bool {
        self.known().facts.iter().any(|kept| kept.kind == F::KIND && kept.words[SUBJECT] == subject)
    }

    /// Records a fact, unless that has been done.
    pub fn state<F: Fact>(&self, fact: F, bytes: &[u8]) {
        let kept = Kept { kind: F::KIND, words: fact.words(0, 0), bytes: bytes.into() };
        let mut known = self.known();
        if !known.facts.contains(&kept) && self.record_with(fact, bytes) {
            known.facts.push(kept);
        }
    }

    /// Puts a sentence into the notes of this process's summary.
    pub fn caveat(&self, sentence: &str) {
        self.state(Caveat::default(), sentence.as_bytes());
    }

    /// Adds a note on why findings may be missing, with the remedy. The recording then passes no gate such as
    /// `--fail-on`.
    pub fn doubt(&self, sentence: &str) {
        self.state(Caveat { is_doubt: 1 }, sentence.as_bytes());
    }

    pub fn add_context(&self, context: u64, devices: &[u64]) {
        for (index, &device) in (0..).zip(devices) {
            self.record(ContextDevice { context, device, index, count: devices.len() as u64 });
        }
        self.known().contexts.insert(context, devices.into());
    }

    pub fn has_several_devices(&self, context: u64) -> bool {
        self.known().contexts.get(&context).is_some_and(|devices| devices.len() > 1)
    }

    /// Records the parent's facts again in a forked child. If a thread held the lock at the fork, nobody will release
    /// it. Nothing is inherited then, and the child's devices have no names.
    pub(super) fn inherit(&self, parent: &Surroundings) {
        let Ok(Known { facts, contexts }) = parent.0.try_lock().map(|known| known.clone()) else { return };
        for Kept { kind, words, bytes } in &facts {
            self.append(Record { kind: *kind, words, bytes }, Urgency::Ordinary);
        }
        self.known().facts = facts;
        contexts.iter().for_each(|(&context, devices)| self.add_context(context, devices));
    }
}
