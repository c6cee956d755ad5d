//! Making a journal, and adding records and space to it.

use super::*;
use nix::libc;
use nix::sys::resource::{Resource, getrlimit};
use std::fs::{self, OpenOptions};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};
use syclscope_proto::event::{MAX_BYTES, MAX_WORDS, Record};

/// A journal grows only while its file system has this many times the journal's size free.
const FREE_SPACE_FACTOR: u64 = 8;
/// A chunk is reused only once the writers have moved on to the next. With a single chunk, a journal on a full disk
/// would stay full for ever.
const FIRST_CHUNKS: u64 = 2;
/// How many chunks the sender gets ready for a journal that is growing.
const SPARE_CHUNKS: u64 = 4;
const RETRY_GROWTH: Duration = Duration::from_millis(100);
/// Uses are refused once this many quarters of all that a journal can hold are waiting.
const QUARTERS_FOR_USES: u64 = 3;
/// The words at the end of the room that only [`Urgency::Last`] may use.
const RESERVE_WORDS: u64 = 64;

/// There is no room for a record.
#[derive(Debug, PartialEq, Eq)]
pub struct Full;

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// A use of memory. It is refused while other records still have room.
    Use,
    Ordinary,
    /// May use the reserve, so that a full journal can still say how the program ended.
    Last,
}

#[derive(Default)]
pub(super) struct Space {
    /// How many chunks of the file are in use.
    chunks: u64,
    /// How many chunks the sender has reserved ahead of need. It matters only while it is more than `chunks`.
    prepared: u64,
    /// How many chunks the file could grow to, as measured when it last grew.
    most: u64,
    /// The number, counted from the start of the stream, of the oldest chunk whose space has not been reused.
    oldest: u64,
    /// When the spool last had no room, so that not every dropped event asks again.
    refused: Option<Instant>,
}

impl Space {
    fn bytes_for_uses(&self) -> u64 {
        let capacity = if self.refused.is_some() { self.chunks } else { self.most.max(self.chunks) };
        // Leave out one chunk: the oldest cannot be reused until its last record is acknowledged.
        (capacity - 1) * CHUNK_WORDS * 8 * QUARTERS_FOR_USES / 4
    }

    fn is_running_out(&self) -> bool {
        self.chunks > FIRST_CHUNKS && self.prepared <= self.chunks + SPARE_CHUNKS / 2
    }
}

impl Journal {
    /// Makes a journal in `spool`. The file gets its final name only once it is locked and its header is written.
    pub fn create(spool: &Path, identity: &Identity) -> io::Result<Self> {
        let path = path_in(spool, &identity.stream_id);
        let draft = path.with_extension("draft");
        let file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&draft)?;
        let made = (|| {
            file.try_lock()?;
            overwrite_in_place(&file);
            let most = reserve(&file, FIRST_CHUNKS)?;
            let journal = Self::new(Mapping::shared(&file)?, Some(path.clone())).start(identity, most)?;
            fs::rename(&draft, &path)?;
            Ok(journal)
        })();
        made.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// Makes a journal that dies with the process.
    pub fn in_memory(identity: &Identity) -> io::Result<Self> {
        Self::new(Mapping::anonymous()?, None).start(identity, MAX_CHUNKS)
    }

    fn start(mut self, identity: &Identity, most: u64) -> io::Result<Self> {
        let encoded = identity.encode_to_vec();
        let room = &self.mapping.words()[IDENTITY..HEADER_WORDS as usize];
        if encoded.len() > room.len() * 8 {
            return Err(io::Error::other("the process's identity is too long"));
        }
        for (slot, word) in room.iter().zip(as_words(&encoded)) {
            slot.store(word, Relaxed);
        }
        self.header(IDENTITY_BYTES).store(encoded.len() as u64, Relaxed);
        self.header(MAGIC).store(MAGIC_WORD, Relaxed);
        self.header(VERSION).store(FORMAT_VERSION.into(), Relaxed);
        self.header(KEEPS_ACCOUNTS).store(1, Relaxed);
        (0..FIRST_CHUNKS).for_each(|chunk| self.table_entry(chunk).store(chunk, Relaxed));
        self.header(LIMIT).store(FIRST_CHUNKS * CHUNK_WORDS, Relaxed);
        self.space = Mutex::new(Space { chunks: FIRST_CHUNKS, most, ..Space::default() });
        Ok(self)
    }

    /// Adds a record, with no lock, I/O or allocation. Bytes beyond [`MAX_BYTES`] are cut off.
    #[inline(always)]
    pub fn append(&self, record: Record, urgency: Urgency) -> Result<(), Full> {
        // The loops have fixed bounds, so that they unroll and each kind of record pays for its own fields alone.
        let words = *record.words;
        let used = (0..MAX_WORDS).fold(0, |used, index| if words[index] != 0 { index + 1 } else { used });
        let bytes = &record.bytes[..record.bytes.len().min(MAX_BYTES)];
        let label = Label { kind: record.kind, words: used, bytes: bytes.len() };
        let offset = self.claim(label.length(), urgency)?;
        let slots = self.rest_of_chunk(offset);
        let (list, odd_bytes) = bytes.as_chunks();
        if odd_bytes.is_empty() && MAX_WORDS + list.len() < slots.len() {
            mapping::fetch_beyond(&slots[0]);
            for index in 0..MAX_WORDS {
                if index < used {
                    slots[1 + index].store(words[index], Relaxed);
                }
            }
            for (slot, &word) in slots[1 + used..].iter().zip(list) {
                slot.store(u64::from_le_bytes(word), Relaxed);
            }
        } else {
            self.fill_across_chunks(offset + 1, &{ words }[..used], bytes);
        }
        slots[0].store(label.to_word(offset), Release);
        Ok(())
    }

    #[inline]
    pub(super) fn claim(&self, length: u64, urgency: Urgency) -> Result<u64, Full> {
        let (needed, limit) = match urgency {
            Urgency::Use => (length + RESERVE_WORDS, USE_LIMIT),
            Urgency::Ordinary => (length + RESERVE_WORDS, LIMIT),
            Urgency::Last => (length, LIMIT),
        };
        let advance = |head| (head + needed <= self.header(limit).load(Acquire)).then_some(head + length);
        self.header(HEAD).fetch_update(Relaxed, Relaxed, advance).map_err(|_| Full)
    }

    #[cold]
    #[inline(never)]
    fn fill_across_chunks(&self, offset: u64, words: &[u64], bytes: &[u8]) {
        for (offset, word) in (offset..).zip(words.iter().copied().chain(as_words(bytes))) {
            self.word(offset).store(word, Relaxed);
        }
    }

    /// Makes room after [`Full`], by reusing a chunk or else by taking a new one. Returns whether the sender should now
    /// call [`Self::prepare`].
    pub fn make_room(&self, urgency: Urgency) -> Result<bool, Full> {
        let mut space = self.space.lock().unwrap_or_else(PoisonError::into_inner);
        if urgency != Urgency::Use {
            return self.raise_limit(&mut space);
        }
        if self.backlog_bytes() > space.bytes_for_uses() {
            return Err(Full);
        }
        let is_running_out = self.raise_limit(&mut space)?;
        self.header(USE_LIMIT).store(self.header(LIMIT).load(Relaxed), Release);
        Ok(is_running_out)
    }

    fn raise_limit(&self, space: &mut Space) -> Result<bool, Full> {
        let limit = self.header(LIMIT).load(Relaxed);
        if limit - self.header(HEAD).load(Relaxed) > CHUNK_WORDS / 2 {
            return Ok(false); // Another thread has just made room.
        }
        let mut is_running_out = false;
        let place = if self.acknowledged().offset / CHUNK_WORDS > space.oldest {
            space.oldest += 1;
            self.table_entry(space.oldest - 1).load(Relaxed)
        } else if self.grow(space) {
            is_running_out = space.is_running_out();
            space.chunks - 1
        } else {
            return Err(Full);
        };
        self.table_entry(limit / CHUNK_WORDS).store(place, Relaxed);
        self.header(LIMIT).store(limit + CHUNK_WORDS, Release);
        Ok(is_running_out)
    }

    fn grow(&self, space: &mut Space) -> bool {
        if space.chunks == MAX_CHUNKS || space.refused.is_some_and(|refused| refused.elapsed() < RETRY_GROWTH) {
            return false;
        }
        let grown = space.chunks < space.prepared || self.extend(space, space.chunks..space.chunks + 1);
        space.refused = (!grown).then(Instant::now);
        space.chunks += u64::from(grown);
        grown
    }

    /// Grows the journal ahead of need, so that the program's threads avoid the system calls and page faults. Only the
    /// sender calls this.
    pub fn prepare(&self) {
        let mut space = self.space.lock().unwrap_or_else(PoisonError::into_inner);
        let wanted = space.chunks.max(space.prepared)..MAX_CHUNKS.min(space.chunks + SPARE_CHUNKS);
        if space.is_running_out() && !wanted.is_empty() && self.extend(&mut space, wanted.clone()) {
            space.prepared = wanted.end;
        }
    }

    fn extend(&self, space: &mut Space, chunks: Range<u64>) -> bool {
        if let Some(path) = self.path() {
            // Open the file by name, since the program may close or reuse any descriptor that we keep.
            let file = OpenOptions::new().write(true).open(path);
            let Ok(most) = file.and_then(|file| reserve(&file, chunks.end)) else { return false };
            space.most = most;
        }
        self.mapping
            .prepare_to_write(HEADER_WORDS + chunks.start * CHUNK_WORDS, (chunks.end - chunks.start) * CHUNK_WORDS);
        true
    }

    /// Counts an event that found no room at this urgency.
    pub fn count_dropped(&self, urgency: Urgency) {
        self.header(if urgency == Urgency::Use { DROPPED_USES } else { DROPPED }).fetch_add(1, Relaxed);
    }
}

/// Turns off copy-on-write, with which Btrfs would need new space for each page that is written again. Other file
/// systems refuse the flag, which does no harm.
fn overwrite_in_place(empty: &File) {
    const FS_NOCOW_FL: libc::c_long = 0x0080_0000;
    // SAFETY: the request reads the flags that it is given, and nothing more.
    unsafe { libc::ioctl(empty.as_raw_fd(), libc::FS_IOC_SETFLAGS, &FS_NOCOW_FL) };
}

/// Allocates disk space for `chunks` chunks. Returns how many chunks the free space and the size limit allow in all.
fn reserve(file: &File, chunks: u64) -> io::Result<u64> {
    let bytes = (HEADER_WORDS + chunks * CHUNK_WORDS) * 8;
    let volume = nix::sys::statvfs::fstatvfs(file)?;
    let free = volume.blocks_available().saturating_mul(volume.fragment_size());
    if bytes * FREE_SPACE_FACTOR > free {
        return Err(io::ErrorKind::StorageFull.into());
    }
    // Going over this limit would raise SIGXFSZ in the program.
    let file_limit = getrlimit(Resource::RLIMIT_FSIZE)?.0;
    if bytes > file_limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let reserved = file.metadata()?.len().min(bytes - 1);
    nix::fcntl::posix_fallocate(file, reserved as i64, (bytes - reserved) as i64)?;
    let most_bytes = file_limit.min(free.saturating_add(reserved) / (FREE_SPACE_FACTOR + 1));
    Ok(MAX_CHUNKS.min((most_bytes / 8).saturating_sub(HEADER_WORDS) / CHUNK_WORDS))
}

fn as_words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks(8).map(|piece| {
        let mut word = [0; 8];
        word[..piece.len()].copy_from_slice(piece);
        u64::from_le_bytes(word)
    })
}
