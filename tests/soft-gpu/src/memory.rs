//! Device, shared and host allocations.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fs::File;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use level_zero_sys::*;

use crate::arena::Block;
use crate::config::{BackedAt, CONFIG};
use crate::device::{Charge, DeviceHandle};
use crate::ffi::*;
use crate::pages::{DEVICE_PAGE, HOST_PAGE};
use crate::{backing, log, pool};

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeMemAllocDevice,
    zeMemAllocShared,
    zeMemAllocHost,
    zeMemFree,
    zeMemFreeExt,
    zeMemGetAllocProperties,
    zeMemGetAddressRange,
    zeContextMakeMemoryResident,
    zeContextEvictMemory,
];

pub enum Backing {
    /// Memory that this process allocated, with a file behind it once it has been exported.
    Owned { block: Block, exported: Option<File>, charge: Charge },
    /// A piece of the [`pool`].
    Pooled { offset: usize, charge: Charge },
    /// Another process's memory, opened through an IPC handle.
    Imported { _block: Block },
    /// Physical memory mapped into a reserved range.
    Mapped { access: u32 },
}

pub struct Allocation {
    id: u64,
    pub memory_type: u32,
    pub device: DeviceHandle,
    pub size: usize,
    pub backing: Backing,
}

impl Allocation {
    pub fn new(memory_type: u32, device: DeviceHandle, size: usize, backing: Backing) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Self { id, memory_type, device, size, backing }
    }

    pub fn charge(&self) -> Option<&Charge> {
        match &self.backing {
            Backing::Owned { charge, .. } | Backing::Pooled { charge, .. } => Some(charge),
            Backing::Imported { .. } | Backing::Mapped { .. } => None,
        }
    }

    fn log(&self, call: &str, address: usize) {
        let kind = match (&self.backing, self.memory_type) {
            (Backing::Imported { .. }, _) => "imported",
            (Backing::Mapped { .. }, _) => "mapped",
            (_, ZE_MEMORY_TYPE_DEVICE) => "device",
            (_, ZE_MEMORY_TYPE_SHARED) => "shared",
            _ => "host",
        };
        log::record(call, self.device, kind, self.size, address);
    }
}

/// Every range that a device can address, by its start.
pub struct Allocations(BTreeMap<usize, Allocation>);

/// Changes are logged under this lock, so the log has them in their true order.
pub static ALLOCATIONS: Mutex<Allocations> = Mutex::new(Allocations(BTreeMap::new()));

impl Allocations {
    pub fn insert(&mut self, call: &str, address: usize, allocation: Allocation) {
        allocation.log(call, address);
        self.0.insert(address, allocation);
    }

    /// Removes the allocation that starts at `address`, if `call` is the way to release its backing.
    pub fn remove(&mut self, call: &str, address: usize, releases: fn(&Backing) -> bool) -> ze_result_t {
        match self.0.get(&address) {
            Some(allocation) if releases(&allocation.backing) => {
                allocation.log(call, address);
                self.0.remove(&address);
                ZE_RESULT_SUCCESS
            }
            _ => ZE_RESULT_ERROR_INVALID_ARGUMENT,
        }
    }

    /// The allocation that holds `address`, and its start.
    pub fn containing(&mut self, address: usize) -> Option<(usize, &mut Allocation)> {
        let (&start, allocation) = self.0.range_mut(..=address).next_back()?;
        (address - start < allocation.size).then_some((start, allocation))
    }

    pub fn all(&self) -> impl Iterator<Item = &Allocation> {
        self.0.values()
    }

    /// The starts of the allocations that overlap a range.
    pub fn overlapping(&self, address: usize, size: usize) -> Vec<usize> {
        let before_end = self.0.range(..address.saturating_add(size)).rev();
        let overlapping = before_end.take_while(|(start, found)| *start + found.size > address);
        overlapping.map(|(&start, _)| start).collect()
    }
}

fn page_size(memory_type: u32) -> usize {
    if memory_type == ZE_MEMORY_TYPE_HOST { HOST_PAGE } else { DEVICE_PAGE }
}

/// Intel's driver gives large host allocations huge pages.
fn reported_page_size(allocation: &Allocation) -> usize {
    const HUGE_PAGE: usize = 2 << 20;
    let is_huge = allocation.memory_type == ZE_MEMORY_TYPE_HOST && allocation.size >= HUGE_PAGE;
    if is_huge { HUGE_PAGE } else { page_size(allocation.memory_type) }
}

struct Request {
    call: &'static str,
    memory_type: u32,
    device: DeviceHandle,
    size: usize,
    alignment: usize,
    extensions: *mut c_void,
}

/// # Safety
/// `request.extensions` is null or a valid `pNext` chain.
unsafe fn allocate(request: Request, out: Out<usize>) -> ze_result_t {
    let Request { call, memory_type, device, size, alignment, extensions } = request;
    let out = pointer!(out);
    let relaxing =
        [ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXT_DESC];
    // SAFETY: the caller's promise.
    let relaxed = unsafe { find_extension::<c_void>(extensions, &relaxing) }.is_some();
    if size == 0 || (size > CONFIG.max_alloc && !relaxed) {
        return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
    }
    if alignment != 0 && !alignment.is_power_of_two() {
        return ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT;
    }
    let charge = check!(Charge::new(device, size));
    let (address, backing) = match (memory_type == ZE_MEMORY_TYPE_DEVICE).then(|| pool::take(size, alignment)) {
        Some(Some(offset)) => (pool::POOL.block.address + offset, Backing::Pooled { offset, charge }),
        _ => {
            let block = check!(Block::new(size.max(alignment).max(page_size(memory_type))));
            (block.address, Backing::Owned { block, exported: None, charge })
        }
    };
    out.write(address);
    lock(&ALLOCATIONS).insert(call, address, Allocation::new(memory_type, device, size, backing));
    ZE_RESULT_SUCCESS
}

unsafe extern "C" fn zeMemAllocDevice(
    _context: Unused,
    desc: Option<&ze_device_mem_alloc_desc_t>,
    size: usize,
    alignment: usize,
    device: DeviceHandle,
    out: Out<usize>,
) -> ze_result_t {
    let request = Request {
        call: "zeMemAllocDevice",
        memory_type: ZE_MEMORY_TYPE_DEVICE,
        device: Some(handle!(device)),
        size,
        alignment,
        extensions: pointer!(desc).pNext,
    };
    // SAFETY: the API requires a valid chain.
    unsafe { allocate(request, out) }
}

unsafe extern "C" fn zeMemAllocShared(
    _context: Unused,
    desc: Option<&ze_device_mem_alloc_desc_t>,
    _host_desc: Unused,
    size: usize,
    alignment: usize,
    device: DeviceHandle,
    out: Out<usize>,
) -> ze_result_t {
    let request = Request {
        call: "zeMemAllocShared",
        memory_type: ZE_MEMORY_TYPE_SHARED,
        device,
        size,
        alignment,
        extensions: pointer!(desc).pNext,
    };
    // SAFETY: the API requires a valid chain.
    unsafe { allocate(request, out) }
}

unsafe extern "C" fn zeMemAllocHost(
    _context: Unused,
    desc: Option<&ze_host_mem_alloc_desc_t>,
    size: usize,
    alignment: usize,
    out: Out<usize>,
) -> ze_result_t {
    let request = Request {
        call: "zeMemAllocHost",
        memory_type: ZE_MEMORY_TYPE_HOST,
        device: None,
        size,
        alignment,
        extensions: pointer!(desc).pNext,
    };
    // SAFETY: the API requires a valid chain.
    unsafe { allocate(request, out) }
}

fn is_owned(backing: &Backing) -> bool {
    matches!(backing, Backing::Owned { .. } | Backing::Pooled { .. })
}

extern "C" fn zeMemFree(_context: Unused, address: usize) -> ze_result_t {
    lock(&ALLOCATIONS).remove("zeMemFree", address, is_owned)
}

/// No work is ever in flight, so every policy frees at once.
extern "C" fn zeMemFreeExt(_context: Unused, _policy: Unused, address: usize) -> ze_result_t {
    lock(&ALLOCATIONS).remove("zeMemFreeExt", address, is_owned)
}

extern "C" fn zeMemGetAllocProperties(
    _context: Unused,
    address: usize,
    out: Option<&mut ze_memory_allocation_properties_t>,
    device: Out<DeviceHandle>,
) -> ze_result_t {
    let mut allocations = lock(&ALLOCATIONS);
    let Some((_, found)) = allocations.containing(address) else {
        answer_if_asked(device, None);
        return describe!(out, ze_memory_allocation_properties_t { r#type: ZE_MEMORY_TYPE_UNKNOWN });
    };
    answer_if_asked(device, found.device);
    describe!(
        out,
        ze_memory_allocation_properties_t {
            r#type: found.memory_type,
            id: found.id,
            pageSize: reported_page_size(found) as u64,
        }
    )
}

extern "C" fn zeMemGetAddressRange(
    _context: Unused,
    address: usize,
    base: Out<usize>,
    size: Out<usize>,
) -> ze_result_t {
    let mut allocations = lock(&ALLOCATIONS);
    let (start, found) = check!(allocations.containing(address).ok_or(ZE_RESULT_ERROR_ADDRESS_NOT_FOUND));
    answer_if_asked(base, start);
    answer_if_asked(size, found.size);
    ZE_RESULT_SUCCESS
}

extern "C" fn zeContextMakeMemoryResident(
    _context: Unused,
    _device: Unused,
    address: usize,
    _size: usize,
) -> ze_result_t {
    let mut allocations = lock(&ALLOCATIONS);
    let (_, found) = check!(allocations.containing(address).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT));
    check!(found.charge().filter(|_| CONFIG.backed_at == BackedAt::Residency).map_or(Ok(()), backing::back));
    ZE_RESULT_SUCCESS
}

/// Memory that is backed stays so, and only the address is checked.
extern "C" fn zeContextEvictMemory(_context: Unused, _device: Unused, address: usize, _size: usize) -> ze_result_t {
    match lock(&ALLOCATIONS).containing(address) {
        Some(_) => ZE_RESULT_SUCCESS,
        None => ZE_RESULT_ERROR_INVALID_ARGUMENT,
    }
}

#[cfg(test)]
mod tests {
    use std::mem::MaybeUninit;
    use std::ptr::null;

    use super::*;
    use crate::device::DEVICES;

    fn allocate_on_device(size: usize) -> Result<usize, ze_result_t> {
        let (desc, mut address) = (ze_device_mem_alloc_desc_t::default(), MaybeUninit::new(0));
        // SAFETY: the descriptor has no extensions, and the address starts initialised.
        unsafe {
            match zeMemAllocDevice(null(), Some(&desc), size, 0, DEVICES.first(), Some(&mut address)) {
                ZE_RESULT_SUCCESS => Ok(address.assume_init()),
                code => Err(code),
            }
        }
    }

    #[test]
    fn limits_hold_and_bad_frees_change_nothing() {
        let too_large = allocate_on_device(CONFIG.max_alloc + 1);
        assert_eq!(too_large, Err(ZE_RESULT_ERROR_UNSUPPORTED_SIZE));
        let held: Vec<_> = std::iter::from_fn(|| allocate_on_device(CONFIG.max_alloc).ok()).collect();
        assert_eq!(held.len(), CONFIG.memory / CONFIG.max_alloc);
        assert_eq!(allocate_on_device(1), Err(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY));

        assert_eq!(zeMemFree(null(), held[0] + 1), ZE_RESULT_ERROR_INVALID_ARGUMENT);
        assert_eq!(zeMemFree(null(), held[0]), ZE_RESULT_SUCCESS);
        assert_eq!(zeMemFree(null(), held[0]), ZE_RESULT_ERROR_INVALID_ARGUMENT);
        assert_eq!(DEVICES[0].free_bytes(), CONFIG.max_alloc);
    }
}
