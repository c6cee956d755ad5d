//! Reserved address ranges, physical memory, and mappings between them.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Mutex;

use level_zero_sys::*;
use libc::PROT_NONE;

use crate::device::{Charge, DeviceHandle};
use crate::ffi::*;
use crate::memory::{ALLOCATIONS, Allocation, Backing};
use crate::pages::{self, DEVICE_PAGE};
use crate::{backing, log};

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zePhysicalMemCreate,
    zePhysicalMemDestroy,
    zeVirtualMemQueryPageSize,
    zeVirtualMemReserve,
    zeVirtualMemFree,
    zeVirtualMemMap,
    zeVirtualMemUnmap,
    zeVirtualMemSetAccessAttribute,
    zeVirtualMemGetAccessAttribute,
];

/// Sizes of reserved ranges, by their start. Taken before [`ALLOCATIONS`].
static RESERVATIONS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

struct PhysicalMemory {
    file: File,
    charge: Charge,
}

impl PhysicalMemory {
    fn log(&self, call: &str) {
        let handle = std::ptr::from_ref(self) as usize;
        log::record(call, self.charge.device, "physical", self.charge.size, handle);
    }
}

fn whole_pages(size: usize) -> Result<usize, ze_result_t> {
    let valid = size != 0 && size.is_multiple_of(DEVICE_PAGE);
    valid.then_some(size).ok_or(ZE_RESULT_ERROR_UNSUPPORTED_SIZE)
}

/// Whether `size` bytes at `offset` fit in `total`.
fn fits(offset: usize, size: usize, total: usize) -> bool {
    offset.checked_add(size).is_some_and(|end| end <= total)
}

extern "C" fn zePhysicalMemCreate(
    _context: Unused,
    device: DeviceHandle,
    desc: Option<&ze_physical_mem_desc_t>,
    out: Out<Box<PhysicalMemory>>,
) -> ze_result_t {
    let (desc, out) = (pointer!(desc), pointer!(out));
    let device = match desc.flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST {
        0 => Some(handle!(device)),
        _ => None,
    };
    let charge = check!(Charge::new(device, check!(whole_pages(desc.size))));
    let file = check!(pages::memory_file(desc.size));
    out.write(Box::new(PhysicalMemory { file, charge })).log("zePhysicalMemCreate");
    ZE_RESULT_SUCCESS
}

extern "C" fn zePhysicalMemDestroy(_context: Unused, memory: Option<Box<PhysicalMemory>>) -> ze_result_t {
    handle!(memory).log("zePhysicalMemDestroy");
    ZE_RESULT_SUCCESS
}

extern "C" fn zeVirtualMemQueryPageSize(
    _context: Unused,
    _device: Unused,
    _size: usize,
    out: Out<usize>,
) -> ze_result_t {
    answer(out, DEVICE_PAGE)
}

extern "C" fn zeVirtualMemReserve(_context: Unused, _start_hint: Unused, size: usize, out: Out<usize>) -> ze_result_t {
    let out = pointer!(out);
    let start = check!(pages::reserve(check!(whole_pages(size)), DEVICE_PAGE, PROT_NONE));
    lock(&RESERVATIONS).insert(start, size);
    out.write(start);
    ZE_RESULT_SUCCESS
}

extern "C" fn zeVirtualMemFree(_context: Unused, start: usize, size: usize) -> ze_result_t {
    let mut reservations = lock(&RESERVATIONS);
    if reservations.get(&start) != Some(&size) {
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    }
    reservations.remove(&start);
    unmap("zeVirtualMemFree", start, size);
    // SAFETY: the range was reserved here and its owner has given it up.
    unsafe { libc::munmap(start as _, size) };
    ZE_RESULT_SUCCESS
}

extern "C" fn zeVirtualMemMap(
    _context: Unused,
    address: usize,
    size: usize,
    memory: Option<&PhysicalMemory>,
    offset: usize,
    access: u32,
) -> ze_result_t {
    let PhysicalMemory { file, charge } = handle!(memory);
    check!(whole_pages(size));
    if !address.is_multiple_of(DEVICE_PAGE) || !offset.is_multiple_of(DEVICE_PAGE) {
        return ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT;
    }
    let reservations = lock(&RESERVATIONS);
    let mut allocations = lock(&ALLOCATIONS);
    let nearest = reservations.range(..=address).next_back();
    let reserved = nearest.is_some_and(|(start, &total)| fits(address - start, size, total));
    let vacant = allocations.overlapping(address, size).is_empty();
    if !(reserved && vacant && fits(offset, size, charge.size)) {
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    }
    check!(backing::back(charge));
    // SAFETY: the range is reserved and nothing is mapped in it.
    check!(unsafe { pages::share(address, size, file, offset) });
    let memory_type = charge.device.map_or(ZE_MEMORY_TYPE_HOST, |_| ZE_MEMORY_TYPE_DEVICE);
    let mapping = Allocation::new(memory_type, charge.device, size, Backing::Mapped { access });
    allocations.insert("zeVirtualMemMap", address, mapping);
    ZE_RESULT_SUCCESS
}

/// Removes every mapping that overlaps a range, and tells whether there was one.
fn unmap(call: &str, address: usize, size: usize) -> bool {
    let mut allocations = lock(&ALLOCATIONS);
    let mut any = false;
    for start in allocations.overlapping(address, size) {
        if let Some((_, Allocation { size, backing: Backing::Mapped { .. }, .. })) = allocations.containing(start) {
            // SAFETY: a mapping lies in a reserved range, and its owner has given it up.
            unsafe { pages::clear(start, *size, PROT_NONE) };
            allocations.remove(call, start, |_| true);
            any = true;
        }
    }
    any
}

extern "C" fn zeVirtualMemUnmap(_context: Unused, address: usize, size: usize) -> ze_result_t {
    match unmap("zeVirtualMemUnmap", address, size) {
        true => ZE_RESULT_SUCCESS,
        false => ZE_RESULT_ERROR_INVALID_ARGUMENT,
    }
}

extern "C" fn zeVirtualMemSetAccessAttribute(
    _context: Unused,
    address: usize,
    size: usize,
    new_access: u32,
) -> ze_result_t {
    let mut allocations = lock(&ALLOCATIONS);
    let mut result = ZE_RESULT_ERROR_INVALID_ARGUMENT;
    for start in allocations.overlapping(address, size) {
        if let Some((_, Allocation { backing: Backing::Mapped { access }, .. })) = allocations.containing(start) {
            *access = new_access;
            result = ZE_RESULT_SUCCESS;
        }
    }
    result
}

extern "C" fn zeVirtualMemGetAccessAttribute(
    _context: Unused,
    address: usize,
    _size: usize,
    access_out: Out<u32>,
    size_out: Out<usize>,
) -> ze_result_t {
    match lock(&ALLOCATIONS).containing(address) {
        Some((start, Allocation { size, backing: Backing::Mapped { access }, .. })) => {
            pointer!(size_out).write(start + *size - address);
            answer(access_out, *access)
        }
        _ => ZE_RESULT_ERROR_INVALID_ARGUMENT,
    }
}
