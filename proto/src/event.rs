//! The facts that a stream is made of.
//!
//! A record is a kind, up to [`MAX_WORDS`] numbers and some bytes. The kinds' numbers and the order
//! of their fields are the stored format: add kinds, and add fields at the end with 0 for "unknown".
//! Readers skip kinds that they do not know.

/// The time, the thread, and up to 14 fields.
pub const MAX_WORDS: usize = 16;
/// The most bytes that a record can carry.
pub const MAX_BYTES: usize = (1 << 15) - 1;
/// Kinds are numbered below this.
pub const KIND_LIMIT: u8 = 128;

/// One record, as it is in a journal or a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub kind: u8,
    pub words: &'a [u64; MAX_WORDS],
    pub bytes: &'a [u8],
}

impl Record<'_> {
    /// Microseconds since the stream began. Order comes from the stream, never from this.
    pub fn time(&self) -> u64 {
        self.words[0]
    }

    pub fn thread(&self) -> u32 {
        self.words[1] as u32
    }

    /// Whether later records refer to this one, so that a collector cannot do without it.
    pub fn is_definition(&self) -> bool {
        self.kind < FIRST_ORDINARY_KIND
    }

    /// Whether it is something that the program did: no definition, and no note of the collector's.
    pub fn is_event(&self) -> bool {
        (FIRST_ORDINARY_KIND..FIRST_NOTE_KIND).contains(&self.kind)
    }
}

/// The fields of one kind of record.
pub trait Fact: Copy {
    const KIND: u8;

    /// The record's words, with trailing zeros where it has no fields.
    fn words(self, time: u64, thread: u32) -> [u64; MAX_WORDS];
}

const FIRST_ORDINARY_KIND: u8 = 16;
const FIRST_NOTE_KIND: u8 = 112;

macro_rules! events {
    ($($(#[$doc:meta])* $kind:literal => $name:ident { $($(#[$field_doc:meta])* $field:ident),* $(,)? })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $name { $($(#[$field_doc])* pub $field: u64),* }

            impl Fact for $name {
                const KIND: u8 = $kind;

                #[inline]
                fn words(self, time: u64, thread: u32) -> [u64; MAX_WORDS] {
                    let used = [time, thread.into(), $(self.$field),*];
                    let mut words = [0; MAX_WORDS];
                    words[..used.len()].copy_from_slice(&used);
                    words
                }
            }
        )*

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Event { $($name($name),)* Unknown }

        impl Record<'_> {
            #[inline]
            pub fn event(&self) -> Event {
                match self.kind {
                    $($kind => {
                        let [_, _, $($field,)* ..] = *self.words;
                        Event::$name($name { $($field),* })
                    })*
                    _ => Event::Unknown,
                }
            }
        }
    };
}

events! {
    /// Defines a string, held in the record's bytes. Id 0 is the empty string.
    1 => Text { id }
    /// Defines a source location that XPTI gave. `function` and `file` are texts.
    2 => Location { id, function, file, line }
    /// Names a UR device. The name is in the record's bytes.
    3 => DeviceName { device }
    /// One of the `count` devices of a new UR context.
    4 => ContextDevice { context, device, index, count }

    /// Events were dropped before this point: `total` since the stream began.
    16 => Dropped { total }
    /// The SYCL runtime has torn itself down.
    17 => Teardown {}

    /// A USM allocation returned. It failed if `result` is not 0.
    20 => Alloc {
        /// An [`Origin`].
        origin,
        address,
        bytes,
        /// A [`MemoryKind`](crate::v1::MemoryKind).
        kind,
        context,
        device,
        alignment,
        result,
    }
    /// A USM free is about to be made.
    21 => Free { origin, address }
    /// The thread's latest free was refused, so it freed nothing.
    22 => FreeFailed { origin, address, result }

    /// The backend made storage for a buffer or image. It failed if `result` is not 0.
    24 => StorageCreate { origin, handle, bytes, kind, context, result }
    /// The runtime learnt the native pointer of some storage.
    25 => StorageNative { handle, pointer }
    26 => StorageRetain { handle }
    /// A reference to storage is about to be given up.
    27 => StorageRelease { origin, handle }

    /// A buffer was constructed, or a view of one if `host_pointer` equals `object`.
    32 => BufferConstruct {
        origin,
        object,
        host_pointer,
        /// A text: the mangled name.
        element_type,
        element_size,
        dimensions,
        range0,
        range1,
        range2,
    }
    33 => ImageConstruct { origin, object, host_pointer, format, dimensions, range0, range1, range2 }
    /// `handle` is a UR memory handle or a plain host pointer.
    34 => Associate { object, handle }
    35 => Dissociate { object, handle }
    /// `target` is a `sycl::target`, and `mode` a `sycl::access_mode`.
    36 => Accessor { origin, object, target, mode }
    37 => Destruct { object }

    /// From the collector: this many records never reached it.
    112 => Lost { count }
    /// From the collector: the process is gone, and all that it wrote is above.
    113 => Ended {}
    /// From the collector: the process's parent saw this signal end it.
    114 => Signalled { signal }
    /// From the collector: nothing comes any more, and the journal is out of reach.
    115 => Silent {}
    /// From the collector: a silent stream spoke again.
    116 => Resumed {}
}

/// Where in the program something was done. Either part is 0 when unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The id of a [`Location`].
    pub location: u32,
    /// The id of a call stack.
    pub stack: u32,
}

impl From<Origin> for u64 {
    fn from(origin: Origin) -> u64 {
        u64::from(origin.stack) << 32 | u64::from(origin.location)
    }
}

impl From<u64> for Origin {
    fn from(word: u64) -> Origin {
        Origin { location: word as u32, stack: (word >> 32) as u32 }
    }
}
