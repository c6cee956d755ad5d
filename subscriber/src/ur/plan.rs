//! Reads the arguments of the calls in [`super::table`].
//!
//! Their positions change between releases, so on one that is not tested none of them is read.

use super::table::ROWS;
use crate::identity;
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
    /// A kernel, a barrier, or anything else that we do not look into.
    Work,
    /// A copy, or a fill if it has no source.
    Transfer,
    Replay,
    Alloc(MemoryKind),
    Free,
    Map,
    Unmap,
    PointerArgument,
    Finalize,
    Update,
    CaptureBegin,
    CaptureEnd,
    CaptureQuery,
}

#[derive(Clone, Copy)]
pub enum Slot {
    /// What the call acts on, or in.
    Target,
    /// Where it puts what it makes.
    Made,
    /// Where it puts its event.
    Event,
    Device,
    Pool,
    Destination,
    Source,
    /// Bytes, the bytes of a row, or the number of a kernel's arguments.
    Size,
    Offset,
    Rows,
    Region,
    DestinationPitch,
    SourcePitch,
    Arguments,
}

const SLOTS: usize = Slot::Arguments as usize + 1;

pub struct Row {
    pub id: usize,
    #[cfg(test)]
    pub name: &'static str,
    pub releases: RangeInclusive<Release>,
    pub role: Role,
    pub arguments: &'static [(Slot, u8, &'static str)],
}

#[derive(Clone, Copy)]
struct Plan {
    role: Role,
    positions: [Option<u8>; SLOTS],
    /// A bit for each slot that holds a handle, which UR names with an `h`.
    handles: u16,
}

/// By function id.
static PLANS: LazyLock<Vec<Option<Plan>>> = LazyLock::new(|| {
    let mut plans = Vec::new();
    let release = identity::release();
    for row in ROWS.iter().filter(|row| release.is_some_and(|release| row.releases.contains(&release))) {
        let mut plan = Plan { role: row.role, positions: [None; SLOTS], handles: 0 };
        for &(slot, position, name) in row.arguments {
            plan.positions[slot as usize] = Some(position);
            plan.handles |= u16::from(name.starts_with('h')) << slot as usize;
        }
        plans.resize(plans.len().max(row.id + 1), None);
        plans[row.id] = Some(plan);
    }
    plans
});

/// A `ur_exp_kernel_arg_properties_t`.
#[repr(C)]
struct KernelArgument {
    header: [u64; 2],
    kind: u32,
    index: u32,
    size: u64,
    value: [std::mem::MaybeUninit<u64>; 2],
}

const POINTER_ARGUMENT: u32 = 1;

/// A call in progress.
#[derive(Clone, Copy)]
pub struct Planned {
    plan: &'static Plan,
    arguments: *const *const c_void,
}

impl Planned {
    /// # Safety
    /// `arguments` is the parameter struct of the function `id`, for as long as the result is used.
    #[inline(always)]
    pub unsafe fn new(id: u32, arguments: *const c_void) -> Option<Self> {
        Some(Self { plan: PLANS.get(id as usize)?.as_ref()?, arguments: arguments.cast() })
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
    #[inline]
    unsafe fn read<T>(self, slot: Slot) -> Option<T> {
        // SAFETY: a parameter struct holds a pointer to each argument, and the table has its position.
        self.plan.positions[slot as usize]
            .map(|position| unsafe { self.arguments.add(position.into()).read().cast::<T>().read() })
    }

    /// A handle, a pointer or a size. 0 where the call has none.
    #[inline]
    pub fn word(self, slot: Slot) -> u64 {
        // SAFETY: every slot is one word, but for those that the methods below read.
        unsafe { self.read(slot) }.unwrap_or(0)
    }

    /// What a call that has succeeded put in [`Slot::Made`] or [`Slot::Event`].
    #[inline]
    pub fn output(self, slot: Slot) -> u64 {
        // SAFETY: those are null, or point to a handle or a pointer that the call has set.
        unsafe { (self.word(slot) as *const u64).as_ref() }.copied().unwrap_or(0)
    }

    /// The answer of a [`Role::CaptureQuery`] that has succeeded.
    pub fn answer(self) -> bool {
        // SAFETY: it points to the `bool` that the call has set.
        unsafe { (self.word(Slot::Made) as *const u8).as_ref() }.is_some_and(|&answer| answer != 0)
    }

    pub fn region(self) -> Option<[u64; 3]> {
        // SAFETY: a `ur_rect_region_t` is three words.
        unsafe { self.read(Slot::Region) }
    }

    /// The USM pointers among a kernel's arguments.
    pub fn kernel_pointers(self) -> impl Iterator<Item = u64> {
        // SAFETY: a call with arguments has their number, in 32 bits, as its size. The value of a
        // pointer argument begins with the pointer.
        unsafe {
            let arguments =
                self.read::<*const KernelArgument>(Slot::Arguments).filter(|arguments| !arguments.is_null());
            let arguments = arguments.map_or(&[][..], |arguments| {
                std::slice::from_raw_parts(arguments, self.read::<u32>(Slot::Size).unwrap_or(0) as usize)
            });
            arguments
                .iter()
                .filter(|argument| argument.kind == POINTER_ARGUMENT)
                .map(|argument| argument.value[0].assume_init())
        }
    }
}

#[cfg(test)]
pub fn conditions(release: Release) -> Vec<String> {
    let mut conditions = Vec::new();
    for Row { id, name, arguments, .. } in ROWS.iter().filter(|row| row.releases.contains(&release)) {
        conditions.push(format!("UR_FUNCTION_{} == {id}", name.to_uppercase()));
        for (_, position, argument) in *arguments {
            let bytes = match *argument {
                "region" => 24,
                "numArgs" => 4,
                _ => 8,
            };
            let params = format!("ur_{name}_params_t");
            conditions.push(format!(
                "offsetof({params}, p{argument}) == 8 * {position} && sizeof(*{params}::p{argument}) == {bytes}"
            ));
        }
    }
    if release >= Release::V2026_0 {
        let argument = "ur_exp_kernel_arg_properties_t";
        conditions.push(format!(
            "sizeof({argument}) == {} && offsetof({argument}, type) == {} && offsetof({argument}, value) == {} && UR_EXP_KERNEL_ARG_TYPE_POINTER == {POINTER_ARGUMENT}",
            size_of::<KernelArgument>(),
            std::mem::offset_of!(KernelArgument, kind),
            std::mem::offset_of!(KernelArgument, value),
        ));
    }
    conditions
}
