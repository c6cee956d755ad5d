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
/// A longer name of an allocation or of a scope is cut.
pub const MAX_NAME_BYTES: usize = 200;
/// Scopes that are nested deeper count as the one around them.
pub const MAX_SCOPE_DEPTH: usize = 16;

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
pub trait Fact: Copy + 'static {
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
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
            #[serde(default)]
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
    /// Describes a Level Zero device. The record's bytes are its UUID and then its name.
    5 => GpuDevice {
        device,
        /// One more than `domain << 24 | bus << 16 | device << 8 | function`.
        pci,
        /// One more than its number, for a tile.
        tile,
        integrated,
        memory_bytes,
        max_allocation_bytes,
        /// 1 if a pool's one-byte probe allocation must not give the device its index. Stored samples refer to devices
        /// by index, so older streams, which lack this field, keep their numbering.
        ignores_probes,
        /// 1 if the driver says that its kernels cannot reach ordinary host memory. 0 if they can, or it is not known,
        /// as for every device that has no such record.
        lacks_system_memory,
    }
    /// A UR device stands for this Level Zero device.
    6 => DeviceLink { device, gpu }
    /// How Level Zero is watched: a [`Hook`](crate::v1::Hook).
    7 => Hooked { hook }
    /// Defines a loaded file. The record's bytes are its build id and then its path.
    8 => Module {
        id,
        build_id_bytes,
        /// One of [`library`]. With 0, the collector goes by the file's name.
        library,
    }
    /// Defines a line of Python. `function` and `file` are texts.
    9 => PythonFrame { id, function, file, line }
    /// Defines a call stack. The record's bytes are its frames' words, innermost first.
    10 => Stack { id }
    /// Defines a stack that joins two others, by their ids: `inner` is a worker thread's, and `outer` is that of the
    /// thread that it works for.
    11 => JoinedStack { id, inner, outer }
    /// Whether launches and waits are recorded from here on. Without this record they are not. A stream begins with 1,
    /// and 0 follows if the runtime turns out to be one whose calls we cannot read. The program's own Level Zero calls
    /// are seen only where [`Hooked`] says so.
    14 => RecordsUses { is_recorded }
    // Kind 15 is reserved for the short form of a stack in a journal.

    /// Events were dropped before this point. This record stands where the first event of each class was dropped.
    16 => Dropped {
        /// Since the stream began.
        total,
        /// How many of them were only uses of memory.
        uses,
        /// A [`LossCause`](crate::v1::LossCause), if the library also misses events that it cannot count.
        blindness,
    }
    /// The runtime has torn itself down.
    17 => Teardown {}
    /// The program named this moment. The name is in the record's bytes.
    18 => Mark {}
    /// Something limits this recording. The record's bytes say what, in a sentence.
    19 => Caveat {
        /// 1 if findings may be missing as a result, so that the recording must not pass a gate.
        is_doubt,
    }

    /// An allocation returned. It failed if `result` is not 0.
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
        /// One of [`role`].
        role,
        /// How long the call took, for the few calls that are timed.
        nanos,
        pool,
        /// For an asynchronous allocation, which has no context or device of its own.
        queue,
    }
    /// A free is about to be made, or to be submitted to `queue`.
    21 => Free {
        origin,
        address,
        role,
        queue,
        /// 1 if the runtime frees its own memory, such as a reduction's, after checking that the work on it has ended.
        is_after_work,
    }
    /// The thread's latest free was refused, so it freed nothing.
    22 => FreeFailed { origin, address, result }
    /// How long the thread's latest free took, for the few that are timed.
    23 => FreeCost { nanos }

    /// The backend made storage for a buffer or image. It failed if `result` is not 0.
    24 => StorageCreate { origin, handle, bytes, kind, context, result, pixel_bytes, device }
    /// The runtime learnt the native pointer of some storage.
    25 => StorageNative { handle, pointer }
    26 => StorageRetain { handle }
    /// A reference to storage is about to be given up.
    27 => StorageRelease { origin, handle }
    /// Physical memory was mapped.
    28 => Map { origin, address, bytes, physical, offset }
    /// A range is about to be unmapped.
    29 => Unmap { origin, address, bytes }

    /// What this thread allocates from here on is a pool's, provided that a [`SegmentEnd`] follows.
    30 => SegmentBegin {}
    /// Closes the thread's innermost [`SegmentBegin`].
    31 => SegmentEnd {}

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

    /// The program already has this range, and says that it is a pool's.
    38 => SegmentDeclare { origin, address, bytes }

    /// Level Zero gave the process memory. For physical memory and images `address` is the handle.
    40 => SlabCreate {
        address,
        bytes,
        kind,
        device,
        id,
        page_bytes,
        /// Only for device memory that no [`Alloc`] follows, such as a buffer's.
        origin,
    }
    /// Level Zero is about to be given memory back.
    41 => SlabDestroy {
        origin,
        address,
        by_program,
        /// 1 if the program has asked the driver to wait for the work that uses it, or to free it after that work.
        is_after_work,
    }
    /// Level Zero refused the thread's latest `SlabDestroy`.
    42 => SlabKept { origin, address, by_program, result }
    /// An IPC handle was made. Its `file` and `digest` are what an importer's may match.
    43 => Export {
        address,
        bytes,
        file,
        digest,
        /// The allocation's offset in the file. Allocations from one of the driver's pools share a file.
        offset,
    }
    44 => Import {
        origin,
        address,
        /// From `address` to the end of what was opened.
        bytes,
        file,
        digest,
        device,
        /// As in [`Export`].
        offset,
        /// How much of what was opened lies before `address`.
        leading_bytes,
    }
    45 => ImportClose { address }
    /// A Level Zero call returned. Only those that fail are recorded, unless all are asked for.
    46 => NativeCall {
        origin,
        /// The id of a [`Text`] with the function's name.
        function,
        result,
        nanos,
        /// The memory or object that it made or was given.
        subject,
        context,
        device,
        bytes,
        alignment,
    }
    /// A call that is no allocation told the program that memory had run out, or that the device was lost.
    47 => CallFailed {
        origin,
        /// A text: the Level Zero function that failed, if one did.
        function,
        result,
        /// The Level Zero object that it acted on.
        subject,
        /// The UR object that it acted on.
        target,
        device,
        /// What it was to map or to make resident.
        bytes,
    }

    48 => ObjectCreate {
        origin,
        handle,
        /// An [`ObjectKind`](crate::v1::ObjectKind).
        kind,
        /// A [`Layer`](crate::v1::Layer).
        layer,
        /// The object that it was made in or from.
        parent,
        device,
    }
    49 => ObjectRetain { handle }
    /// A reference is about to be given up. A Level Zero object has only one.
    50 => ObjectRelease { handle, level_zero }
    /// The size of a new Level Zero module's binary, and how many hardware threads its device has.
    51 => ModuleSize { module, bytes, threads }
    /// A new kernel needs this much scratch space for each hardware thread. The record's bytes are its name.
    52 => KernelScratch { kernel, module, spill_bytes, private_bytes }
    /// Memory was made resident on a device, or evicted. Left out for a new allocation on its own device.
    53 => Residency {
        address,
        bytes,
        device,
        is_resident,
        /// Set if an adapter's new slab was refused residency on its own device. The program never gets that memory.
        result,
    }

    /// A fill or a copy is about to be given to `target`: a queue or a command buffer. See [`transfer::REFUSAL`].
    /// It is [work](crate::work), and the record's bytes are the events that it waits for.
    56 => Transfer {
        origin,
        target,
        /// Flags from [`transfer`].
        flags,
        /// The size in bytes, or in pixels for an image.
        bytes,
        destination,
        source,
        /// How far the transfer reaches from each pointer, where that differs from `bytes`.
        destination_span,
        source_span,
        result,
        /// As in [`Launch`].
        signal,
    }
    /// Other work was given to `target` while some graph was being recorded. Libraries now send [`Launch`] or
    /// [`Command`].
    57 => Node { target }
    /// The thread's next node is a kernel that is given this pointer. Libraries now send [`Launch`].
    58 => NodePointer { address }
    /// Work on `queue` is now recorded, not run. `graph` is 0 when the runtime has yet to name it.
    59 => CaptureBegin { queue, graph, joins }
    60 => CaptureEnd { queue, graph }
    /// A graph is about to be run. With a `result`, the thread's latest replay was refused, so it ran nothing.
    /// It is [work](crate::work), and the record's bytes are the events that it waits for.
    61 => Replay {
        origin,
        /// With [`work::LEVEL_ZERO`](crate::work::LEVEL_ZERO), a command list. Each of a call's lists has a record.
        graph,
        result,
        /// 0 in streams that lack [`RecordsUses`].
        queue,
        /// Some of [`work`](crate::work)'s flags.
        flags,
        /// As in [`Launch`], or a fence.
        signal,
    }
    /// A graph's kernels were given other arguments.
    62 => GraphUpdate { graph }

    /// A kernel is about to be given to `queue`. It is [work](crate::work), and the record's bytes are its
    /// [`Operands`](crate::work::Operands).
    63 => Launch {
        origin,
        /// A queue, a command buffer or a command list.
        queue,
        /// A text: the kernel's mangled name. 0 if it is not known.
        name,
        /// How the record's bytes divide into lists.
        counts,
        /// Some of [`work`](crate::work)'s flags.
        flags,
        /// The Level Zero event that is signalled when it ends. Always 0 for UR, whose events are made by the call.
        signal,
    }
    /// Any other [work](crate::work) is about to be given to `queue`. The record's bytes are the events that it waits
    /// for.
    64 => Command {
        /// 0 unless it uses memory.
        origin,
        queue,
        /// One of [`command`](crate::work::command).
        kind,
        /// Some of [`work`](crate::work)'s flags.
        flags,
        /// The memory that it uses, or 0: a pointer, or with [`work::ON_HANDLE`](crate::work::ON_HANDLE) a UR memory
        /// handle.
        memory,
        bytes,
        /// As in [`Launch`].
        signal,
    }
    /// The thread's latest [`Launch`] or [`Command`], which was for `queue`, was refused and will never run.
    65 => Refused { queue, result }
    /// A wait or a poll has confirmed that some [work](crate::work) has ended. There is no record for one that fails,
    /// times out or answers "not yet", nor for one that an adapter or the driver makes inside a call such as a free. A
    /// poll that is repeated with no work in between is not recorded every time.
    66 => Wait {
        /// One of [`wait`](crate::work::wait).
        scope,
        /// A call that waits for several events has a record for each.
        handle,
        /// Some of [`work`](crate::work)'s flags.
        flags,
    }
    /// How a new queue or command list orders its work. It follows the [`ObjectCreate`]. In Level Zero, only the queues
    /// and lists that the program created itself have this record.
    67 => QueueOrder {
        queue,
        /// Some of [`work`](crate::work)'s flags.
        flags,
    }
    /// Links a UR object to the backend's object behind it. A queue or an event is linked when the program asks for its
    /// native handle or creates it from one, since the program may then wait through either. A Level Zero context is
    /// also linked unasked, before its first [`Alloc`]. The link ends with the UR object. Several UR objects may share
    /// one `native`.
    68 => HandleLink {
        handle,
        /// The backend's handle. It may be an OpenCL handle, and OpenCL's calls are not recorded.
        native,
        /// An [`ObjectKind`](crate::v1::ObjectKind): a context, a queue or an event.
        kind,
    }
    /// Host memory of at most [`MAX_SCANNED_BYTES`](crate::work::MAX_SCANNED_BYTES) that holds addresses is being
    /// copied to `destination`. The record's bytes are those [`Words`](crate::work::Words) that lie in memory which is
    /// or was allocated. It follows the [`Transfer`], or the [`StorageCreate`] of a buffer that is made from host data.
    /// A long table takes several records, and an upload with no addresses has none.
    69 => AddressTable {
        /// 0 for a device global, which any kernel may read.
        destination,
        /// 1 if `destination` is a UR memory handle.
        is_handle,
    }
    /// `handle` is a sub-buffer: a new UR memory handle for a part of `parent`. It ends with a [`StorageRelease`].
    70 => StorageView { handle, parent }
    /// One of the program's own command lists was emptied.
    71 => ListReset { list }
    /// Kernels may be given addresses in this range, though it is no allocation: it is reserved virtual memory, or host
    /// memory that was imported into the driver. With `bytes` 0, the range that begins at `address` is about to end.
    72 => DeviceRange { address, bytes }

    /// The program named the allocation that has this address. The name is in the record's bytes.
    88 => Name {
        address,
        /// The size of the program's object, where that may be only a piece of an allocation.
        bytes,
    }
    /// What the thread does from here on is in these scopes. The record's bytes are their names, the outermost first,
    /// each ended by a zero.
    89 => Scopes {
        /// The thread that this one works for, if any. That thread's scopes enclose these.
        for_thread,
    }

    /// PyTorch's own totals for its device `index`, after the thread's latest block, which is at `address` or 0.
    96 => TensorTotals { index, address, allocated, reserved }
    /// PyTorch is about to raise its out-of-memory error.
    97 => TensorRefused { origin, index, bytes }

    /// From the collector: this many records never reached it.
    112 => Lost { count }
    /// From the collector: the process is gone, and all its records come before this one.
    113 => Ended {}
    /// From the collector: this signal ended the process.
    114 => Signalled { signal }
    /// From the collector: the process has stopped sending, and the collector cannot read its journal.
    115 => Silent {}
    /// From the collector: a silent stream spoke again.
    116 => Resumed {}
    /// From the collector: what a native frame is. The record's bytes are the function and then the
    /// file. `depth` counts the inlined frames before it.
    117 => Symbol { frame, depth, line, function_bytes }
    /// From the collector: what the kernel driver charges to the process on the device of this index.
    118 => DriverSample {
        device,
        device_bytes,
        system_bytes,
        /// 1 if the driver does not tell `system_bytes`.
        lacks_system,
    }
    /// From the collector: the device's state, and how much of it no recorded process accounts for.
    119 => DeviceSample { device, used_bytes, total_bytes, unexplained_bytes }
    /// From the collector: freed memory that `pid` still has open. `bytes` is 0 once `pid` has closed it.
    120 => Pinned { address, pid, bytes }
    /// From the sender: time has passed with no event.
    121 => Tick {}
    /// From the collector: somebody outside named this moment.
    122 => OutsideMark {}
    /// From the collector: the process exited with this status.
    123 => ExitCode { code }
    /// From the collector: what it knows of losses that lie somewhere after this point.
    124 => Dropping {
        /// As in [`Dropped`].
        total,
        uses,
        /// 1 if a [`Dropped`] will show where they begin. Otherwise they may begin here.
        is_marked,
        /// 1 if the collector has refused the next records, for one of its limits.
        is_refused,
        /// This many records from here on went to another recording, and `skipped_events` of them were events.
        skipped,
        skipped_events,
    }
}

/// The values of `role` in an [`Alloc`] or a [`Free`], which say what kind of allocation it is.
pub mod role {
    pub const USM: u64 = 0;
    /// The program asked Level Zero itself.
    pub const NATIVE: u64 = 1;
    /// Memory that the program's own pool will hand out in blocks. Libraries now send [`super::SegmentBegin`].
    pub const SEGMENT: u64 = 2;
    pub const BLOCK: u64 = 3;
}

/// How PyTorch's XPU allocator shows in a stream.
pub mod pytorch {
    /// The `pool` of an [`Alloc`](super::Alloc) of one of its blocks.
    pub const POOL: u64 = 1;
    /// The innermost frame of a tensor's stack, which is given as a [`Location`](super::Location) with no line.
    pub const TENSOR_FUNCTION: &str = "c10::reportMemoryUsageToProfiler";
    pub const ALLOCATOR_LIBRARY: &str = "libc10_xpu.so";
}

/// What a [`Module`] is, whatever its file is called.
pub mod library {
    /// SYCL, UR and its adapters, UMF, or XPTI's framework.
    pub const RUNTIME: u64 = 1;
    /// The Level Zero loader, or one of its layers.
    pub const LEVEL_ZERO: u64 = 2;
}

/// The flags of a [`Transfer`].
pub mod transfer {
    pub const FILL: u64 = 1;
    /// The destination, or for `FROM_HANDLE` the source, is a UR memory handle and not a pointer.
    pub const TO_HANDLE: u64 = 2;
    pub const FROM_HANDLE: u64 = 4;
    /// The thread's latest transfer, which this record repeats with its `result`, was refused and moved nothing.
    /// Without this flag, a record that has a `result` is the only one of its call.
    pub const REFUSAL: u64 = 8;
    pub use crate::work::LEVEL_ZERO;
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
