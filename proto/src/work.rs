//! What the records of work and of waits have in common.
//!
//! *Work* is a `Launch`, a `Transfer`, a `Replay` or a `Command`. One call leaves these records on its thread, and
//! other threads' records may lie between them:
//!
//! 1. Before the call, which may crash or hang: the work. An `AddressTable` may follow a transfer. An asynchronous
//!    allocation or free is a `Command` and then its `Alloc` or `Free`.
//! 2. If the call fails: `Refused`, or the `Transfer` or `Replay` again with its `result`. Nothing else follows.
//! 3. If UR gives an event: an `ObjectCreate` of the runtime's layer, whose `parent` is the queue. It is the event of
//!    the thread's latest work, and has this meaning until its last `ObjectRelease`. Much work has no event.
//! 4. If the call blocks, as some copies and maps do: a `Wait` for [`wait::LATEST_WORK`].
//!
//! Work does not run if its queue is a command buffer, a queue between `CaptureBegin` and `CaptureEnd`, or a command
//! list that [`IS_REPLAYED`]. It runs at each `Replay` of that graph or list.
//!
//! SYCL's host tasks are no work. A thread of the runtime waits for what the task depends on, which is an ordinary
//! `Wait`, and then runs it. Work that depends on the task is recorded only when the runtime passes it on.
//!
//! Work, `Wait` and `AddressTable` are uses, and so are dropped first. The event of dropped work is dropped with it.

use crate::event::Launch;

/// On work: it begins only when all earlier work of its queue has ended, also where the queue is not [`IN_ORDER`].
pub const AFTER_EARLIER_WORK: u64 = 1;
/// On work: all later work of its queue begins only when this has ended.
pub const BEFORE_LATER_WORK: u64 = 2;
/// On a `Command`: its memory is a UR memory handle.
pub const ON_HANDLE: u64 = 4;
/// On any of these records, a `Transfer` too: the program called Level Zero itself, and all handles are Level Zero's.
pub const LEVEL_ZERO: u64 = 16;
/// On a `Launch`: not all arguments could be read, so the kernel may be given memory that its operands do not list.
pub const PARTLY_READ: u64 = 32;

/// On a `Wait`: the call only asked for the work's status, and did not block.
pub const POLL: u64 = 1;
/// On a `Wait` that is a [`POLL`]: the runtime asked for its own housekeeping, and the program was not told the answer.
pub const BY_RUNTIME: u64 = 2;

/// On a `QueueOrder`: each piece of work begins when the one before it has ended.
pub const IN_ORDER: u64 = 1;
/// On a `QueueOrder`: each call that gives it work returns when that work has ended. No `Wait` says so.
pub const SYNCHRONOUS: u64 = 2;
/// On a `QueueOrder`: it is a command list that keeps its work for each `Replay`, up to a `ListReset`.
pub const IS_REPLAYED: u64 = 4;

/// An aligned word of a by-value argument up to this size is likely to be a pointer, and not stale padding.
pub const SMALL_ARGUMENT_BYTES: usize = 64;
/// Larger uploads are not searched for addresses.
pub const MAX_SCANNED_BYTES: usize = 64 << 10;

/// What a `Command` is.
pub mod command {
    /// A barrier, a marker, a timestamp, or a copy of a device global. Only Level Zero's timestamps have memory.
    pub const ORDERING: u64 = 0;
    pub const PREFETCH: u64 = 1;
    pub const ADVISE: u64 = 2;
    /// A buffer is mapped for the host, as for a host accessor.
    pub const MAP: u64 = 3;
    pub const UNMAP: u64 = 4;
    /// Marks where the thread's next `Alloc` or `Free` lies in the queue. No `Refused` follows it, because `Alloc` and
    /// `FreeFailed` report a failure themselves.
    pub const ALLOC_OR_FREE: u64 = 5;
    /// The driver will call a function of the program on a driver thread. No `Wait` precedes that function's records.
    pub const HOST_FUNCTION: u64 = 6;
    /// It may use any memory: a native command, or a copy of a bindless image.
    pub const OPAQUE: u64 = 7;
}

/// The values of a `Wait`'s `scope`, which say what work has ended.
pub mod wait {
    /// The work that `handle` is the event or the fence of.
    pub const EVENT: u64 = 0;
    /// All work of the queue or immediate command list `handle`.
    pub const QUEUE: u64 = 1;
    /// All work on the device `handle`.
    pub const DEVICE: u64 = 2;
    /// The thread's latest work, which it gave to the queue `handle`.
    pub const LATEST_WORK: u64 = 3;
}

/// A list of handles or addresses in a record's bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Words<'a>(&'a [[u8; 8]]);

impl<'a> Words<'a> {
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        Self(bytes.as_chunks().0)
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = u64> + Clone + 'a {
        self.0.iter().map(|&word| u64::from_le_bytes(word))
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of a record that has these words.
    pub fn pack(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}

/// What a kernel waits for and is given. No list has a 0, and any may have repeats.
#[derive(Clone, Copy, Debug, Default)]
pub struct Operands<'a> {
    pub events: Words<'a>,
    /// Arguments that are pointers by their type, whatever they point at. Level Zero's arguments have no types, so a
    /// program's own launches have none of these.
    pub pointers: Words<'a>,
    /// The UR memory handles of its accessors.
    pub handles: Words<'a>,
    /// The aligned words of by-value arguments of at most [`SMALL_ARGUMENT_BYTES`], that lie in memory which is or was
    /// allocated. They have no type, and may be padding.
    pub likely_pointers: Words<'a>,
    /// The other words of by-value arguments that lie in such memory.
    pub possible_pointers: Words<'a>,
}

const COUNT_BITS: usize = 12;

impl<'a> Operands<'a> {
    #[inline]
    pub fn of(launch: Launch, bytes: &'a [u8]) -> Self {
        let mut rest = bytes.as_chunks().0;
        let [events, pointers, handles, likely_pointers] = std::array::from_fn(|list| {
            let count = (launch.counts >> (list * COUNT_BITS)) as usize % (1 << COUNT_BITS);
            Words(rest.split_off(..count.min(rest.len())).unwrap_or_default())
        });
        Self { events, pointers, handles, likely_pointers, possible_pointers: Words(rest) }
    }

    /// A launch's `counts`, from the lengths of all its lists but the last, in the order of the fields.
    #[inline]
    pub fn counts(lengths: [usize; 4]) -> u64 {
        lengths.iter().rev().fold(0, |counts, &length| counts << COUNT_BITS | length as u64)
    }

    /// A launch's `counts` and bytes, from its lists in the order of the fields.
    pub fn pack(lists: [&[u64]; 5]) -> (u64, Vec<u8>) {
        (Self::counts(std::array::from_fn(|list| lists[list].len())), Words::pack(&lists.concat()))
    }
}

#[test]
fn operands_come_back_in_their_lists_and_wrong_counts_do_no_harm() {
    let lists_of = |counts, bytes: &[u8]| {
        let found = Operands::of(Launch { counts, ..Launch::default() }, bytes);
        [found.events, found.pointers, found.handles, found.likely_pointers, found.possible_pointers]
            .map(|list| Vec::from_iter(list.iter()))
    };
    let lists: [&[u64]; 5] = [&[1], &[2, 3], &[], &[4], &[5, 6]];
    let (counts, bytes) = Operands::pack(lists);
    assert_eq!(lists_of(counts, &bytes), lists);
    assert_eq!(lists_of(u64::MAX, &bytes[..20]).concat(), [1, 2]);
}
