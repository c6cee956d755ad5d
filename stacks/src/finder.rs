//! Finds the module at an address. With glibc 2.35 or later this does not take the dynamic loader's lock.
//!
//! A thread that holds that lock may be waiting for the one that captures. A `dl_iterate_phdr` callback written in
//! Python, as threadpoolctl has, holds it while it waits for the GIL.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

use crate::image::Image;
use crate::loader;

const PAGE: u64 = 4096;

/// `struct dl_find_object`
#[repr(C)]
struct Found {
    flags: u64,
    start: *const libc::Elf64_Ehdr,
    end: usize,
    module: *const LinkMap,
    rest: [u64; 8],
}

/// The start of a `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
}

type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

static FIND_OBJECT: OnceLock<FindObject> = OnceLock::new();

/// Looks up `_dl_find_object` at run time, so that one build serves every glibc.
pub fn locate() {
    if let Some(function) = loader::find_image(|image| image.export("_dl_find_object")) {
        // SAFETY: that is its signature, and the C library is never unloaded.
        FIND_OBJECT.get_or_init(|| unsafe { std::mem::transmute::<usize, FindObject>(function.start) });
    }
}

/// Calls `visit` with the module at `address`. The address must come from a frame on this thread's stack, which keeps
/// the module loaded. The fallback offers every module, so `visit` must check the address itself.
pub fn with_image_at<T>(address: usize, visit: impl Fn(&Image) -> Option<T>) -> Option<T> {
    let Some(find_object) = FIND_OBJECT.get() else { return loader::find_image(visit) };
    // SAFETY: the struct is plain data, which a call that succeeds fills in for a loaded module.
    unsafe {
        let mut found: Found = std::mem::zeroed();
        if find_object(address, &mut found) != 0 {
            return None;
        }
        describe(&found).and_then(|info| visit(&Image::new(&info))).or_else(|| loader::find_image(visit))
    }
}

/// `None` for a library whose program headers are not in its first page.
///
/// # Safety
/// `_dl_find_object` has filled `found`, and the module is still loaded.
unsafe fn describe(found: &Found) -> Option<libc::dl_phdr_info> {
    // SAFETY: promised by the caller. A module's first page is mapped, and only that is read.
    unsafe {
        let LinkMap { bias, name } = *found.module;
        let (headers, count) = if *name == 0 {
            // For the executable, `start` may be that of a later segment, so take the headers from the auxiliary
            // vector.
            (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM) as u16)
        } else {
            let file = found.start.as_ref().filter(|file| file.e_ident.starts_with(&elf::abi::ELFMAGIC))?;
            let bytes = u64::from(file.e_phnum) * size_of::<libc::Elf64_Phdr>() as u64;
            (file.e_phoff.saturating_add(bytes) <= PAGE).then(|| (found.start as u64 + file.e_phoff, file.e_phnum))?
        };
        let mut info: libc::dl_phdr_info = std::mem::zeroed();
        (info.dlpi_addr, info.dlpi_name, info.dlpi_phdr, info.dlpi_phnum) = (bias, name, headers as _, count);
        Some(info)
    }
}
