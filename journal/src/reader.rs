//! Taking batches out of a journal: by the sender, or by the collector once the process is gone.

use super::short_stack::ShortStack;
use super::*;
use std::sync::atomic::Ordering::{Acquire, Release};
use syclscope_proto::event::{Fact, MAX_WORDS, Record, Stack};
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::Batch;

/// A batch ends with the record that takes it past this size.
pub const BATCH_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub(super) offset: u64,
    /// How many records lie before this position.
    pub sequence: u64,
    /// How many of those records are events.
    events: u64,
}

/// Whether the process that wrote this journal is gone. This tests the file's lock, so it works across PID namespaces.
pub fn is_abandoned(file: &File) -> bool {
    file.try_lock_shared().is_ok()
}

impl Journal {
    /// Where the records begin that no collector has acknowledged.
    pub fn acknowledged(&self) -> Position {
        let [offset, sequence, events] = self.position_words(self.header(ACKNOWLEDGED).load(Acquire));
        Position { offset: offset.load(Acquire), sequence: sequence.load(Relaxed), events: events.load(Relaxed) }
    }

    /// The offset at which the records end. It is bounded, so that a damaged header cannot keep a collector scanning.
    pub(super) fn head(&self) -> u64 {
        let reach = self.acknowledged().offset.min(u64::MAX / 2) + MAX_CHUNKS * CHUNK_WORDS;
        self.header(HEAD).load(Relaxed).min(reach)
    }

    /// How many bytes of records are not yet acknowledged.
    pub fn backlog_bytes(&self) -> u64 {
        8 * self.header(HEAD).load(Relaxed).saturating_sub(self.acknowledged().offset)
    }

    /// Frees what lies before `position`. Only the sender calls this.
    pub fn acknowledge(&self, position: Position) {
        let turn = self.header(ACKNOWLEDGED).load(Relaxed) + 1;
        let [offset, sequence, events] = self.position_words(turn);
        offset.store(position.offset, Release);
        sequence.store(position.sequence, Relaxed);
        events.store(position.events, Relaxed);
        self.header(ACKNOWLEDGED).store(turn, Release);
    }

    fn position_words(&self, turn: u64) -> [&AtomicU64; 3] {
        let side = (turn % 2) as usize;
        [ACKNOWLEDGED + 1 + 2 * side, ACKNOWLEDGED + 2 + 2 * side, ACKNOWLEDGED_EVENTS + side]
            .map(|word| self.header(word))
    }

    /// Ends the stream at its current head, for a process that is exiting. The journal can then be read as `abandoned`.
    /// If that skips a thread's unfinished record, the thread's later records are left out too.
    pub fn seal(&self) {
        self.sealed_at.fetch_min(self.header(HEAD).load(Acquire), Relaxed);
    }

    /// Packs the records at `position`, shows each to `inspect`, and moves `position` past them.
    ///
    /// An unfinished record ends the batch. If the journal is `abandoned`, the record will never be finished, so it is
    /// skipped instead.
    pub fn next_batch(&self, position: &mut Position, abandoned: bool, mut inspect: impl FnMut(Record)) -> Batch {
        let first = *position;
        let head = self.head().min(self.sealed_at.load(Relaxed));
        let mut packer = Packer::default();
        let (mut bytes, mut frames) = (Vec::new(), Vec::new());
        while position.offset < head && packer.packed().len() < BATCH_BYTES {
            let offset = position.offset;
            let slots = self.rest_of_chunk(offset);
            let Some(label) = Label::from_word(slots[0].load(Acquire), offset) else {
                if !abandoned {
                    break;
                }
                position.offset += 1;
                continue;
            };
            let read =
                |index: usize| slots.get(index).unwrap_or_else(|| self.word(offset + index as u64)).load(Relaxed);
            let mut words = [0; MAX_WORDS];
            for (index, word) in words.iter_mut().enumerate().take(label.words) {
                *word = read(1 + index);
            }
            bytes.clear();
            for index in 1 + label.words..label.length() as usize {
                bytes.extend(read(index).to_le_bytes());
            }
            let mut record = Record { kind: label.kind, words: &words, bytes: &bytes[..label.bytes] };
            if record.kind == ShortStack::KIND {
                frames.clear();
                short_stack::expand(record.bytes, &mut frames);
                (record.kind, record.bytes) = (Stack::KIND, &frames);
            }
            inspect(record);
            packer.push(record);
            position.offset += label.length();
            position.sequence = position.sequence.wrapping_add(1);
            position.events = position.events.wrapping_add(record.is_event().into());
        }
        let (dropped, keeps_accounts) = (self.dropped(), self.header(KEEPS_ACCOUNTS).load(Relaxed) == 1);
        Batch {
            first_sequence: first.sequence,
            count: position.sequence.wrapping_sub(first.sequence),
            packed: packer.finish(),
            dropped: dropped.total,
            dropped_uses: dropped.uses,
            drops_are_marked: keeps_accounts,
            events_before: keeps_accounts.then_some(first.events),
        }
    }
}
