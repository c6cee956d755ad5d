//! Reads the arguments of the calls in [`super::table`].
//!
//! The arguments' positions change between releases, so none is read on a release that is not tested.

use super::abi::{self, QueueProperties};
use super::table::ROWS;
use crate::uses::{self, Word};
use crate::{identity, os};
use std::ffi::c_void;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use syclscope_proto::v1::{MemoryKind, ObjectKind};
use syclscope_runtime_detection::Release;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Create(ObjectKind),
    Retain,
    Release,
    ReleaseEvent,
    Launch,
    SetArgument,
    /// One of [`command`](syclscope_proto::work::command).
    Command(u64),
    /// A command that waits for its events, or for all earlier work if it has none.
    Marker,
    /// A marker that later work waits for.
    Barrier,
    WriteGlobal,
    /// A wait on the host, whose scope is one of [`wait`](syclscope_proto::work::wait).
    Wait(u64),
    /// A query about an event or a queue, which may ask whether its work has ended.
    Poll(u64),
    NativeOf(ObjectKind),
    View,
    AddRange,
    RemoveRange,
    /// A copy, or a fill if it has no source.
    Transfer,
    Replay,
    Alloc(MemoryKind),
    Free,
    Map,
    Unmap,
    Finalize,
    Update,
    CaptureBegin,
    CaptureEnd,
    CaptureQuery,
}

#[derive(Clone, Copy)]
pub enum Slot {
    /// The object that the call acts on, such as its queue or context.
    Target,
    /// The output pointer for the call's new handle, address or answer.
    Made,
    /// The output pointer for the call's event.
    Event,
    Device,
    Pool,
    Destination,
    Source,
    /// Bytes, or the bytes of a row.
    Size,
    Offset,
    Rows,
    Region,
    DestinationPitch,
    SourcePitch,
    Kernel,
    Name,
    Native,
    Properties,
    Index,
    Question,
    Blocking,
    /// The number of events to wait for. Their array follows.
    Dependencies,
    /// The number of a kernel's arguments. Their array follows.
    Arguments,
}

const SLOTS: usize = Slot::Arguments as usize + 1;
/// Every function's id is below this.
pub const IDS: usize = 512;

pub struct Row {
    pub id: usize,
    #[cfg(test)]
    pub name: &'static str,
    pub releases: RangeInclusive<Release>,
    pub role: Role,
    pub arguments: &'static [(Slot, u8, &'static str)],
}

/// A [`Row`], in the form that is quickest to read a call with.
#[derive(Clone, Copy, PartialEq)]
pub struct Plan {
    role: Role,
    positions: [Option<u8>; SLOTS],
    /// A bit for each slot that holds a handle, which UR names with an `h`.
    handles: u32,
}

impl Plan {
    /// The plan of the function `id` in the loaded release.
    #[inline(always)]
    pub fn loaded(id: u32) -> Option<&'static Self> {
        static BY_ID: LazyLock<[Option<Plan>; IDS]> =
            LazyLock::new(|| std::array::from_fn(|id| Plan::of(id as u32, identity::release()?)));
        BY_ID.get(id as usize)?.as_ref()
    }

    pub const fn of(id: u32, release: Release) -> Option<Self> {
        let mut index = 0;
        while index < ROWS.len() {
            let row = &ROWS[index];
            let (first, last) = (*row.releases.start() as u8, *row.releases.end() as u8);
            if row.id == id as usize && first <= release as u8 && release as u8 <= last {
                return Some(Self::from_row(row));
            }
            index += 1;
        }
        None
    }

    const fn from_row(row: &Row) -> Self {
        let (mut plan, mut index) = (Self { role: row.role, positions: [None; SLOTS], handles: 0 }, 0);
        while index < row.arguments.len() {
            let (slot, position, name) = row.arguments[index];
            plan.positions[slot as usize] = Some(position);
            plan.handles |= ((name.as_bytes()[0] == b'h') as u32) << slot as usize;
            index += 1;
        }
        plan
    }
}

/// A `ur_exp_kernel_arg_properties_t`.
#[repr(C)]
struct ArgumentProperties {
    header: [u64; 2],
    kind: u32,
    index: u32,
    size: u64,
    value: [std::mem::MaybeUninit<u64>; 2],
}

const VALUE_ARGUMENT: u32 = 0;
const POINTER_ARGUMENT: u32 = 1;
const HANDLE_ARGUMENT: u32 = 2;

/// One of a kernel's arguments that may lead to memory.
pub enum KernelArgument<'a> {
    Value(&'a [u8]),
    Pointer(u64),
    Handle(u64),
}

impl KernelArgument<'_> {
    /// # Safety
    /// `address` is null, or points to `bytes` bytes for as long as the result is used.
    #[inline(always)]
    unsafe fn value(address: u64, bytes: u64) -> Self {
        // SAFETY: promised by the caller.
        Self::Value(if address == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address as _, bytes as _) } })
    }
}

/// A call in progress.
#[derive(Clone, Copy)]
pub struct Planned {
    plan: &'static Plan,
    arguments: *const *const c_void,
}

impl Planned {
    /// # Safety
    /// `arguments` is the parameter struct of the plan's function, for as long as the result is used.
    #[inline(always)]
    pub unsafe fn new(plan: &'static Plan, arguments: *const c_void) -> Self {
        Self { plan, arguments: arguments.cast() }
    }

    pub fn role(self) -> Role {
        self.plan.role
    }

    pub fn has(self, slot: Slot) -> bool {
        self.plan.positions[slot as usize].is_some()
    }

    pub fn is_handle(self, slot: Slot) -> bool {
        self.plan.handles >> slot as usize & 1 != 0
    }

    /// # Safety
    /// `T` is the argument's type.
    #[inline(always)]
    unsafe fn read<T>(self, slot: Slot) -> Option<T> {
        // SAFETY: a parameter struct holds a pointer to each argument, and the table has its position.
        self.plan.positions[slot as usize]
            .map(|position| unsafe { self.arguments.add(position.into()).read().cast::<T>().read() })
    }

    /// A handle, a pointer or a size. 0 where the call has none.
    #[inline(always)]
    pub fn word(self, slot: Slot) -> u64 {
        // SAFETY: every slot is one word, but for those that the methods below read.
        unsafe { self.read(slot) }.unwrap_or(0)
    }

    /// What a call that has succeeded put in [`Slot::Made`] or [`Slot::Event`].
    #[inline(always)]
    pub fn output(self, slot: Slot) -> u64 {
        // SAFETY: those two slots are null, or point to a handle or a pointer that the call has set.
        unsafe { (self.word(slot) as *const u64).as_ref() }.copied().unwrap_or(0)
    }

    /// Reads a 32-bit argument: [`Slot::Index`], [`Slot::Question`] or the length of an array.
    #[inline(always)]
    pub fn number(self, slot: Slot) -> u32 {
        // SAFETY: those slots have 32 bits.
        unsafe { self.read(slot) }.unwrap_or(0)
    }

    #[inline(always)]
    pub fn is_blocking(self) -> bool {
        // SAFETY: `Slot::Blocking` is a `bool`.
        unsafe { self.read::<u8>(Slot::Blocking) }.is_some_and(|is_blocking| is_blocking != 0)
    }

    /// The lowest byte of the answer to a question that has succeeded, unless only its size was asked for.
    #[inline(always)]
    pub fn answer(self) -> Option<u8> {
        // SAFETY: `Slot::Made` is null, or points to the answer that the call has set.
        unsafe { (self.word(Slot::Made) as *const u8).as_ref() }.copied()
    }

    /// The array whose length is in `slot`, and that length.
    #[inline(always)]
    fn array(self, slot: Slot) -> (u64, u32) {
        match (self.plan.positions[slot as usize], self.number(slot)) {
            // SAFETY: the pointer to the array is the next argument.
            (Some(position), count @ 1..) => unsafe {
                (self.arguments.add(usize::from(position) + 1).read().cast::<u64>().read(), count)
            },
            _ => (0, 0),
        }
    }

    #[inline(always)]
    pub fn dependencies(&self) -> &[Word] {
        let (first, count) = self.array(Slot::Dependencies);
        // SAFETY: by UR's contract, `first` points to `count` events.
        unsafe { uses::handles(first, count) }
    }

    pub fn name(&self) -> &[u8] {
        // SAFETY: `Slot::Name` is null or a C string.
        unsafe { os::c_bytes(self.word(Slot::Name) as _) }
    }

    /// The flags of a new queue. For a queue made from a native handle, they are further down the chain of properties.
    pub fn queue_flags(self) -> u32 {
        let mut next = self.word(Slot::Properties) as *const QueueProperties;
        // SAFETY: properties are a chain of structs that begin alike, and the type says which each is.
        unsafe {
            while !next.is_null() && (*next).kind != abi::QUEUE_PROPERTIES {
                next = (*next).next as _;
            }
            if next.is_null() { 0 } else { (*next).flags }
        }
    }

    pub fn region(self) -> Option<[u64; 3]> {
        // SAFETY: a `ur_rect_region_t` is three words.
        unsafe { self.read(Slot::Region) }
    }

    /// The kernel argument that a [`Role::SetArgument`] call sets.
    #[inline(always)]
    pub fn argument_to_set(&self) -> KernelArgument<'_> {
        match self.word(Slot::Source) {
            // SAFETY: UR's contract gives a value that many bytes.
            address if self.has(Slot::Size) => unsafe { KernelArgument::value(address, self.word(Slot::Size)) },
            handle if self.is_handle(Slot::Source) => KernelArgument::Handle(handle),
            pointer => KernelArgument::Pointer(pointer),
        }
    }

    /// The kernel's arguments, for a launch that carries them in [`Slot::Arguments`].
    #[inline(always)]
    pub fn kernel_arguments(&self) -> impl Iterator<Item = KernelArgument<'_>> {
        let (first, count) = self.array(Slot::Arguments);
        // SAFETY: by UR's contract, `first` points to `count` arguments. For these three kinds, the first word of
        // `value` is set.
        (0..if first == 0 { 0 } else { count as usize }).filter_map(move |index| unsafe {
            let ArgumentProperties { kind, size, value: [word, _], .. } =
                *(first as *const ArgumentProperties).add(index);
            match kind {
                VALUE_ARGUMENT => Some(KernelArgument::value(word.assume_init(), size)),
                POINTER_ARGUMENT => Some(KernelArgument::Pointer(word.assume_init())),
                HANDLE_ARGUMENT => Some(KernelArgument::Handle(word.assume_init())),
                _ => None,
            }
        })
    }
}

#[cfg(test)]
pub fn conditions(release: Release) -> Vec<String> {
    let mut conditions = Vec::new();
    for Row { id, name, arguments, .. } in ROWS.iter().filter(|row| row.releases.contains(&release)) {
        conditions.push(format!("UR_FUNCTION_{} == {id}", name.to_uppercase()));
        let mut require = |argument: &str, position: u8, bytes: usize| {
            let params = format!("ur_{name}_params_t");
            conditions.push(format!(
                "offsetof({params}, p{argument}) == 8 * {position} && sizeof(*{params}::p{argument}) == {bytes}"
            ));
        };
        for &(slot, position, argument) in *arguments {
            let (bytes, array) = match slot {
                Slot::Region => (24, None),
                Slot::Blocking => (1, None),
                Slot::Index | Slot::Question => (4, None),
                Slot::Dependencies => (4, Some("phEventWaitList")),
                Slot::Arguments => (4, Some("pArgs")),
                _ => (8, None),
            };
            require(argument, position, bytes);
            array.inspect(|array| require(array, position + 1, 8));
        }
    }
    if release >= Release::V2026_0 {
        use std::mem::offset_of;
        let argument = "ur_exp_kernel_arg_properties_t";
        conditions.extend([
            format!("sizeof({argument}) == {}", size_of::<ArgumentProperties>()),
            format!("offsetof({argument}, type) == {}", offset_of!(ArgumentProperties, kind)),
            format!("offsetof({argument}, size) == {}", offset_of!(ArgumentProperties, size)),
            format!("offsetof({argument}, value) == {}", offset_of!(ArgumentProperties, value)),
            "offsetof(ur_exp_kernel_arg_mem_obj_tuple_t, hMem) == 0".into(),
            format!("UR_EXP_KERNEL_ARG_TYPE_VALUE == {VALUE_ARGUMENT}"),
            format!("UR_EXP_KERNEL_ARG_TYPE_POINTER == {POINTER_ARGUMENT}"),
            format!("UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ == {HANDLE_ARGUMENT}"),
        ]);
    }
    conditions
}
