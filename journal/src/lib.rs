//! The queue between a program's threads and the collector: a mapped file that outlives a kill.
//!
//! Invariants:
//! - Records lie end to end in an unbounded sequence of words. A writer claims its words by moving `HEAD`,
//!   and that alone gives the stream its order.
//! - A record's first word is written last, and holds a hash of its position. So a stale or
//!   half-written record is never taken for a whole one, and used space needs no clearing.
//! - The sequence is cut into chunks, and a table says where in the file each one lies. A chunk is
//!   reused only when all of it is acknowledged, and the file grows only when no chunk can be reused.
//! - Records of uses, such as launches and copies, may take only part of the room, so they are refused first.
//! - Nothing is written beyond what is reserved in the file, so a full disk raises no `SIGBUS`.
//! - The mapping holds a lock on the file until the process exits or execs, whichever descriptors it closes.

mod mapping;
mod reader;
pub mod short_stack;
#[cfg(test)]
mod tests;
mod writer;

pub use reader::{BATCH_BYTES, Position, is_abandoned};
pub use writer::{Full, Urgency};

use mapping::Mapping;
use prost::Message;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use syclscope_proto::FORMAT_VERSION;
use syclscope_proto::event::Dropped;
use syclscope_proto::v1::Identity;

/// The largest size of a journal, both in the spool and in the program's memory.
pub const MAX_JOURNAL_BYTES: usize = 64 << 20;
/// What the name of a journal ends in, once it is ready to be read.
pub const EXTENSION: &str = "journal";

const CHUNK_WORDS: u64 = 1 << 15;
const TABLE_ENTRIES: u64 = 256;
const MAX_CHUNKS: u64 = (MAX_JOURNAL_BYTES as u64 / 8 - HEADER_WORDS) / CHUNK_WORDS;

// The header's fields, as word indices. Fields that different threads write are on separate cache lines.
const MAGIC: usize = 0;
const VERSION: usize = 1;
const IDENTITY_BYTES: usize = 2;
const LIMIT: usize = 3;
/// The offset up to which records of uses may be written. It falls behind `LIMIT` when the journal is nearly full.
const USE_LIMIT: usize = 4;
/// 1 if the writer marks its first drops and counts the acknowledged events. Journals of older libraries have 0.
const KEEPS_ACCOUNTS: usize = 5;
const HEAD: usize = 16;
/// The number of dropped events, not counting uses.
const DROPPED: usize = 32;
const DROPPED_USES: usize = 33;
/// A counter whose lowest bit says which of the two positions after it is current. The sender writes the other position
/// first, so a kill cannot leave the current one half written.
const ACKNOWLEDGED: usize = 48;
/// The number of events before each of those two positions.
const ACKNOWLEDGED_EVENTS: usize = 53;
const TABLE: usize = 64;
const IDENTITY: usize = TABLE + TABLE_ENTRIES as usize;
const HEADER_WORDS: u64 = 2048;

const MAGIC_WORD: u64 = u64::from_le_bytes(*b"syclsjnl");

pub struct Journal {
    mapping: Mapping,
    path: Option<PathBuf>,
    space: Mutex<writer::Space>,
    /// No batch goes beyond this offset.
    sealed_at: AtomicU64,
}

/// Where in `spool` the journal of a stream is.
pub fn path_in(spool: &Path, stream_id: &str) -> PathBuf {
    spool.join(stream_id).with_extension(EXTENSION)
}

impl Journal {
    fn new(mapping: Mapping, path: Option<PathBuf>) -> Self {
        Self { mapping, path, space: Mutex::default(), sealed_at: u64::MAX.into() }
    }

    /// Copies the header and the unacknowledged records of another process's journal, as they are at this moment.
    ///
    /// The file is not mapped, since a mapping would fault if the owner truncated the file.
    pub fn copy_of(file: &File) -> io::Result<Self> {
        let mut journal = Self::new(Mapping::anonymous()?, None);
        journal.mapping.copy_from(file, 0, HEADER_WORDS)?;
        if journal.header(MAGIC).load(Relaxed) != MAGIC_WORD {
            return Err(io::Error::other("it is not a journal"));
        }
        let version = journal.header(VERSION).load(Relaxed);
        if version != u64::from(FORMAT_VERSION) {
            return Err(io::Error::other(format!(
                "it has format {version}, and this syclscope reads format {FORMAT_VERSION}"
            )));
        }
        let (mut offset, head) = (journal.acknowledged().offset, journal.head());
        while offset < head {
            let count = (CHUNK_WORDS - offset % CHUNK_WORDS).min(head - offset);
            journal.mapping.copy_from(file, journal.chunk_start(offset) + offset % CHUNK_WORDS, count)?;
            offset += count;
        }
        Ok(journal)
    }

    /// The file, unless the journal is only in memory.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn identity(&self) -> io::Result<Identity> {
        let words = &self.mapping.words()[IDENTITY..HEADER_WORDS as usize];
        let bytes = words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
        let encoded: Vec<u8> = bytes.take(self.header(IDENTITY_BYTES).load(Relaxed) as usize).collect();
        Ok(Identity::decode(&encoded[..])?)
    }

    /// How many events were dropped since the stream began.
    pub fn dropped(&self) -> Dropped {
        let uses = self.header(DROPPED_USES).load(Relaxed);
        Dropped { total: self.header(DROPPED).load(Relaxed).saturating_add(uses), uses, blindness: 0 }
    }

    #[inline]
    fn header(&self, word: usize) -> &AtomicU64 {
        &self.mapping.words()[word]
    }

    #[inline]
    fn table_entry(&self, chunk: u64) -> &AtomicU64 {
        self.header(TABLE + (chunk % TABLE_ENTRIES) as usize)
    }

    /// The word of the file at which the chunk that contains `offset` begins.
    #[inline]
    fn chunk_start(&self, offset: u64) -> u64 {
        HEADER_WORDS + self.table_entry(offset / CHUNK_WORDS).load(Relaxed).min(MAX_CHUNKS - 1) * CHUNK_WORDS
    }

    /// The words from `offset` to the end of its chunk.
    #[inline]
    fn rest_of_chunk(&self, offset: u64) -> &[AtomicU64] {
        let start = self.chunk_start(offset);
        &self.mapping.words()[(start + offset % CHUNK_WORDS) as usize..(start + CHUNK_WORDS) as usize]
    }

    #[inline]
    fn word(&self, offset: u64) -> &AtomicU64 {
        &self.rest_of_chunk(offset)[0]
    }
}

/// What a record's first word says.
#[derive(Clone, Copy)]
struct Label {
    kind: u8,
    words: usize,
    bytes: usize,
}

impl Label {
    const BITS: u32 = 27;

    #[inline]
    fn stamp(offset: u64) -> u64 {
        (!offset).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> Self::BITS
    }

    #[inline]
    fn to_word(self, offset: u64) -> u64 {
        Self::stamp(offset) << Self::BITS | u64::from(self.kind) << 20 | (self.words as u64) << 15 | self.bytes as u64
    }

    #[inline]
    fn from_word(word: u64, offset: u64) -> Option<Self> {
        let label = Self {
            kind: (word >> 20) as u8 & 0x7f,
            words: (word >> 15) as usize & 0x1f,
            bytes: word as usize & 0x7fff,
        };
        (word >> Self::BITS == Self::stamp(offset) && label.kind != 0).then_some(label)
    }

    /// The words that the record takes, this one included.
    #[inline]
    fn length(self) -> u64 {
        (1 + self.words + self.bytes.div_ceil(8)) as u64
    }
}
