//! What stands in the loader's dispatch tables in place of each function.

use super::calls::{self, Call};
use super::roles::{self, CORE, EXTENSIONS, FUNCTIONS, Role};
use super::{WORDS, Words};
use crate::{guard, os, recorder};
use level_zero_sys::Function;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use syclscope_proto::v1::ObjectKind::{Image, PhysicalMemory};

/// One type serves every function: all take integers, and on x86-64 words that a caller did not pass
/// can be read and passed on without effect.
type Entry = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// What each wrapper calls.
static NEXT: [AtomicPtr<c_void>; FUNCTIONS] = [const { AtomicPtr::new(null_mut()) }; FUNCTIONS];

pub fn is_wrapper(function: usize, entry: *mut c_void) -> bool {
    entry == WRAPPERS[function] as *mut c_void
}

/// Gives what to call in place of `entry`.
pub fn wrap(function: usize, entry: *mut c_void) -> *mut c_void {
    NEXT[function].store(entry, Relaxed);
    WRAPPERS[function] as *mut c_void
}

#[allow(clippy::too_many_arguments)]
#[rustfmt::skip]
unsafe extern "C" fn wrapper<const FUNCTION: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64, m: u64, n: u64,
) -> u64 {
    // SAFETY: this wrapper stands in the slot of that function.
    unsafe { intercept(FUNCTION, &[a, b, c, d, e, f, g, h, i, j, k, l, m, n]) }
}

/// # Safety
/// `words` are the arguments of a call to `function`.
#[inline(never)]
unsafe fn intercept(function: usize, words: &Words) -> u64 {
    let takes = || {
        matches!(
            roles::role(function),
            Role::Alloc { .. } | Role::Map | Role::Create { kind: Image | PhysicalMemory, .. }
        )
    };
    let recorder = || recorder::get().or_else(|| recorder::start_in_child(takes));
    // SAFETY: promised by the caller.
    let call = || recorder().map(|recorder| unsafe { Call::new(recorder, function, words) });
    let is_routine = guard::contain(|| calls::is_routine(function)) == Some(true);
    let began = if is_routine { Some(0) } else { guard::contain(|| call().map(|call| call.begin())).flatten() };
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = *words;
    // SAFETY: a wrapper is handed out only after its next function is stored.
    let result = unsafe {
        std::mem::transmute::<*mut c_void, Entry>(NEXT[function].load(Relaxed))(
            a, b, c, d, e, f, g, h, i, j, k, l, m, n,
        )
    };
    if is_routine && result as u32 == 0 {
        return result;
    }
    guard::contain(|| {
        call().zip(began).inspect(|(call, began)| call.end(result as u32, *began));
        if result as u32 == 0 && roles::role(function) == Role::FindExtension {
            // SAFETY: that call takes a name, and has put a function where its last argument points.
            unsafe { wrap_extension(os::c_bytes(b as _), &mut *(c as *mut *mut c_void)) };
        }
    });
    result
}

fn wrap_extension(name: &[u8], entry: &mut *mut c_void) {
    let Some(extension) = EXTENSIONS.iter().position(|known| known.as_bytes() == name) else { return };
    // A second driver's function is left as it is.
    let is_ours = NEXT[CORE + extension]
        .compare_exchange(null_mut(), *entry, Relaxed, Relaxed)
        .map_or_else(|stored| stored == *entry, |_| true);
    if is_ours && !entry.is_null() {
        *entry = WRAPPERS[CORE + extension] as *mut c_void;
    }
}

macro_rules! wrappers {
    ($($export:ident { $($function:ident(since $since:literal, args $args:tt, words $words:tt))* })*) => {
        const _: () = { $($(assert!($words <= WORDS);)*)* };
        static WRAPPERS: [Entry; FUNCTIONS] =
            seq_macro::seq!(N in 0..17 { [$($(wrapper::<{ Function::$function as usize }>,)*)* #(wrapper::<{ CORE + N }>,)*] });
    };
}

level_zero_sys::with_core_tables!(wrappers);
