//! Sharing an allocation with another process.
//!
//! On its first export an allocation moves, at the same address, into a memory file. An importer's
//! mapping keeps that file alive after the exporter has freed it.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use level_zero_sys::*;

use crate::arena::Block;
use crate::device::DeviceHandle;
use crate::ffi::*;
use crate::memory::{ALLOCATIONS, Allocation, Backing};
use crate::pages;
use crate::pool::POOL;

pub const ENTRY_POINTS: EntryPoints =
    entry_points![zeMemGetIpcHandle, zeMemPutIpcHandle, zeMemOpenIpcHandle, zeMemCloseIpcHandle];

pub const EXTENSION_FUNCTIONS: EntryPoints = entry_points![zexMemGetIpcHandles, zexMemOpenIpcHandles];

/// A `ze_ipc_mem_handle_t`, laid out as Intel's driver lays out its own.
#[repr(C, packed)]
#[derive(Clone, Copy, Default)]
struct IpcHandle {
    /// The exporter's descriptor. Libraries may replace it with their duplicate before opening.
    fd: u64,
    pool_offset: u64,
    pid: u32,
    handle_type: u8,
    is_host: u8,
    /// Tells whether `fd` has been replaced.
    exporters_fd: u64,
    unused: [u16; 17],
}

const _: () = assert!(size_of::<IpcHandle>() == size_of::<ze_ipc_mem_handle_t>());

impl IpcHandle {
    /// The exported file and its size.
    fn open(self) -> Option<(File, usize)> {
        let (fd, is_replaced) = (self.fd as i32, self.fd != self.exporters_fd);
        let pid = if is_replaced { std::process::id() } else { self.pid };
        let file = File::options().read(true).write(true).open(format!("/proc/{pid}/fd/{fd}")).ok()?;
        if is_replaced && self.is_host != 0 {
            // SAFETY: Intel's driver takes over the descriptor of host memory too, so the caller has given it up.
            unsafe { libc::close(fd) };
        }
        let size = file.metadata().ok()?.len() as usize;
        Some((file, size))
    }
}

fn move_to_file(block: &mut Block, size: usize) -> Result<File, ze_result_t> {
    let file = pages::memory_file(size)?;
    // SAFETY: the block holds `size` readable bytes.
    let contents = unsafe { array(block.address as *const u8, size) };
    file.write_all_at(contents, 0).map_err(|_| ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)?;
    block.share(&file, size)?;
    Ok(file)
}

extern "C" fn zeMemGetIpcHandle(_context: Unused, address: usize, out: Out<IpcHandle>) -> ze_result_t {
    let mut allocations = lock(&ALLOCATIONS);
    let Some((_, Allocation { memory_type, size, backing, .. })) = allocations.containing(address) else {
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    };
    let (fd, pool_offset) = match backing {
        _ if *memory_type == ZE_MEMORY_TYPE_SHARED => return ZE_RESULT_ERROR_INVALID_ARGUMENT,
        Backing::Owned { exported: Some(file), .. } => (file.as_raw_fd(), 0),
        Backing::Owned { block, exported, .. } => (exported.insert(check!(move_to_file(block, *size))).as_raw_fd(), 0),
        Backing::Pooled { offset, .. } => (POOL.file.as_raw_fd(), *offset as u64),
        Backing::Imported { .. } | Backing::Mapped { .. } => return ZE_RESULT_ERROR_INVALID_ARGUMENT,
    };
    let handle = IpcHandle {
        fd: fd as u64,
        pool_offset,
        pid: std::process::id(),
        is_host: (*memory_type == ZE_MEMORY_TYPE_HOST).into(),
        exporters_fd: fd as u64,
        ..IpcHandle::default()
    };
    answer(out, handle)
}

/// No allocation is spread over tiles, so each has one handle.
extern "C" fn zexMemGetIpcHandles(
    context: Unused,
    address: usize,
    count: Out<u32>,
    out: Out<IpcHandle>,
) -> ze_result_t {
    pointer!(count).write(1);
    if out.is_some() { zeMemGetIpcHandle(context, address, out) } else { ZE_RESULT_SUCCESS }
}

extern "C" fn zexMemOpenIpcHandles(
    context: Unused,
    device: DeviceHandle,
    count: u32,
    handles: Option<&IpcHandle>,
    flags: u32,
    out: Out<usize>,
) -> ze_result_t {
    match handles.filter(|handle| count == 1 && handle.is_host == 0) {
        Some(&handle) => zeMemOpenIpcHandle(context, device, handle, flags, out),
        None => ZE_RESULT_ERROR_INVALID_ARGUMENT,
    }
}

/// The descriptor belongs to the allocation and is closed with it.
extern "C" fn zeMemPutIpcHandle(_context: Unused, _handle: IpcHandle) -> ze_result_t {
    ZE_RESULT_SUCCESS
}

extern "C" fn zeMemOpenIpcHandle(
    _context: Unused,
    device: DeviceHandle,
    handle: IpcHandle,
    _flags: u32,
    out: Out<usize>,
) -> ze_result_t {
    let out = pointer!(out);
    let (memory_type, device) = match handle.is_host {
        0 => (ZE_MEMORY_TYPE_DEVICE, Some(handle!(device))),
        _ => (ZE_MEMORY_TYPE_HOST, None),
    };
    let (file, size) = check!(handle.open().ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT));
    let mut block = check!(Block::new(size.max(pages::DEVICE_PAGE)));
    check!(block.share(&file, size));
    let address = block.address;
    out.write(address + handle.pool_offset as usize);
    let imported = Allocation::new(memory_type, device, size, Backing::Imported { _block: block });
    lock(&ALLOCATIONS).insert("zeMemOpenIpcHandle", address, imported);
    ZE_RESULT_SUCCESS
}

extern "C" fn zeMemCloseIpcHandle(_context: Unused, address: usize) -> ze_result_t {
    let is_imported = |backing: &Backing| matches!(backing, Backing::Imported { .. });
    let mut allocations = lock(&ALLOCATIONS);
    let start = allocations.containing(address).map_or(address, |(start, _)| start);
    allocations.remove("zeMemCloseIpcHandle", start, is_imported)
}
