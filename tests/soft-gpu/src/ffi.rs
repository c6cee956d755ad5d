//! The calling conventions that all entry points share.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};

use level_zero_sys::*;

/// A result parameter.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// An argument that this driver has no use for.
pub type Unused = *const c_void;

/// Entry points by name.
pub type EntryPoints = &'static [(&'static str, *const c_void)];

macro_rules! entry_points {
    ($($function:ident),* $(,)?) => {
        &[$((stringify!($function), $function as *const std::ffi::c_void)),*]
    };
}

/// Unwraps a `Result`, or returns its error from the entry point.
macro_rules! check {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(code) => return code,
        }
    };
}

/// Unwraps a handle that must not be null.
macro_rules! handle {
    ($handle:expr) => {
        check!($handle.ok_or(level_zero_sys::ZE_RESULT_ERROR_INVALID_NULL_HANDLE))
    };
}

/// Unwraps a pointer that must not be null.
macro_rules! pointer {
    ($pointer:expr) => {
        check!($pointer.ok_or(level_zero_sys::ZE_RESULT_ERROR_INVALID_NULL_POINTER))
    };
}

/// Stores a call's result.
pub fn answer<T>(out: Out<T>, value: T) -> ze_result_t {
    pointer!(out).write(value);
    ZE_RESULT_SUCCESS
}

/// Stores a result that the caller need not ask for.
pub fn answer_if_asked<T>(out: Out<T>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

pub fn create<T>(out: Out<Box<T>>, object: T) -> ze_result_t {
    answer(out, Box::new(object))
}

pub fn destroy<T>(object: Option<Box<T>>) -> ze_result_t {
    drop(handle!(object));
    ZE_RESULT_SUCCESS
}

/// Answers a call that is made twice: first for the count, then for at most that many items.
///
/// # Safety
/// `out` is null or has room for `*count` items.
pub unsafe fn enumerate<T>(
    count: Option<&mut u32>,
    out: *mut T,
    items: impl ExactSizeIterator<Item = T>,
) -> ze_result_t {
    let count = pointer!(count);
    let available = items.len() as u32;
    if *count == 0 || out.is_null() {
        *count = available;
        return ZE_RESULT_SUCCESS;
    }
    *count = available.min(*count);
    for (index, item) in items.take(*count as usize).enumerate() {
        // SAFETY: `index` is below the count that the caller passed.
        unsafe { out.add(index).write(item) };
    }
    ZE_RESULT_SUCCESS
}

/// Like [`enumerate`], for a string or a binary.
///
/// # Safety
/// `out` is null or has room for `*size` bytes.
pub unsafe fn answer_bytes(size: Option<&mut usize>, out: *mut u8, bytes: &[u8]) -> ze_result_t {
    let size = pointer!(size);
    if *size == 0 || out.is_null() {
        *size = bytes.len();
    } else {
        *size = bytes.len().min(*size);
        // SAFETY: no more bytes than the caller has room for.
        unsafe { out.copy_from_nonoverlapping(bytes.as_ptr(), *size) };
    }
    ZE_RESULT_SUCCESS
}

/// A C array as a slice.
///
/// # Safety
/// `items` is null or points to `count` items that outlive the slice.
pub unsafe fn array<'a, T>(items: *const T, count: usize) -> &'a [T] {
    if items.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(items, count) }
}

/// The first struct of one of `types` in a `pNext` chain.
///
/// # Safety
/// `next` is null or the head of a valid chain.
pub unsafe fn find_extension<T>(mut next: *mut c_void, types: &[u32]) -> Option<*mut T> {
    // SAFETY: every struct in a chain starts with its type and the next pointer.
    while let Some(header) = unsafe { next.cast::<ze_base_properties_t>().as_ref() } {
        if types.contains(&header.stype) {
            return Some(next.cast());
        }
        next = header.pNext;
    }
    None
}

/// `text` as a fixed-size C string.
pub fn c_text<const N: usize>(text: &str) -> [c_char; N] {
    let mut array = [0; N];
    for (slot, byte) in array[..N - 1].iter_mut().zip(text.bytes()) {
        *slot = byte as c_char;
    }
    array
}

/// A panic in an entry point aborts, so no lock is ever seen poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fills a properties struct but for its `stype` and `pNext`. Fields not named become zero.
macro_rules! describe {
    ($out:expr, $type:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let out: &mut $type = pointer!($out);
        *out = $type { stype: out.stype, pNext: out.pNext, ..Default::default() };
        $(out.$field = $value;)*
        level_zero_sys::ZE_RESULT_SUCCESS
    }};
}
