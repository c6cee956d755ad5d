//! Sharing an allocation with another process.
//!
//! On its first export an allocation moves, at the same address, into a memory file. An importer's
//! mapping keeps that file alive after the exporter has freed it.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use level_zero_sys::*;

use crate::arena::Block;
use crate::device::DeviceHandle;
use crate::ffi::*;
use crate::memory::{ALLOCATIONS, Allocation, Backing};
use crate::pages;

pub const ENTRY_POINTS: EntryPoints =
    entry_points![zeMemGetIpcHandle, zeMemPutIpcHandle, zeMemOpenIpcHandle, zeMemCloseIpcHandle];

/// A `ze_ipc_mem_handle_t`. Up to `is_host` it is laid out as Intel's driver lays out its own.
#[repr(C)]
#[derive(Default)]
struct IpcHandle {
    /// The exporter's descriptor. Libraries may replace it with their duplicate before opening.
    fd: u64,
    pool_offset: u64,
    pid: u32,
    handle_type: u8,
    is_host: u8,
    padding: [u8; 2],
    /// Tells whose descriptor `fd` is.
    inode: u64,
    unused: [u64; 4],
}

const _: () = assert!(size_of::<IpcHandle>() == size_of::<ze_ipc_mem_handle_t>());

impl IpcHandle {
    /// The exported file and its size.
    fn open(&self) -> Option<(File, usize)> {
        [std::process::id(), self.pid].into_iter().find_map(|pid| {
            let path = format!("/proc/{pid}/fd/{}", self.fd);
            let metadata = std::fs::metadata(&path).ok().filter(|found| found.ino() == self.inode)?;
            let file = File::options().read(true).write(true).open(path).ok()?;
            Some((file, metadata.len() as usize))
        })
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

unsafe extern "C" fn zeMemGetIpcHandle(_context: Unused, address: usize, out: *mut IpcHandle) -> ze_result_t {
    let out = pointer!(std::ptr::NonNull::new(out));
    let mut allocations = lock(&ALLOCATIONS);
    let Some((
        _,
        Allocation {
            memory_type: memory_type @ (ZE_MEMORY_TYPE_DEVICE | ZE_MEMORY_TYPE_HOST),
            size,
            backing: Backing::Owned { block, exported, .. },
            ..
        },
    )) = allocations.containing(address)
    else {
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    };
    let file = match exported {
        Some(file) => file,
        None => exported.insert(check!(move_to_file(block, *size))),
    };
    let handle = IpcHandle {
        fd: file.as_raw_fd() as u64,
        pid: std::process::id(),
        is_host: (*memory_type == ZE_MEMORY_TYPE_HOST).into(),
        inode: check!(file.metadata().map_err(|_| ZE_RESULT_ERROR_UNKNOWN)).ino(),
        ..IpcHandle::default()
    };
    // SAFETY: the API requires room for a handle, which is a byte array of any alignment.
    unsafe { out.write_unaligned(handle) };
    ZE_RESULT_SUCCESS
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
    let address = *out.write(block.address);
    let imported = Allocation::new(memory_type, device, size, Backing::Imported { _block: block });
    lock(&ALLOCATIONS).insert("zeMemOpenIpcHandle", address, imported);
    ZE_RESULT_SUCCESS
}

extern "C" fn zeMemCloseIpcHandle(_context: Unused, address: usize) -> ze_result_t {
    let is_imported = |backing: &Backing| matches!(backing, Backing::Imported { .. });
    lock(&ALLOCATIONS).remove("zeMemCloseIpcHandle", address, is_imported)
}
