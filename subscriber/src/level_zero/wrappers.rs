//! The wrappers that replace Level Zero's functions in the loader's dispatch tables.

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
/// can be read and passed on without effect. A driver may throw, and the loader above us catches that.
type Entry = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
/// For the functions whose arguments are all in registers.
type ShortEntry = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64) -> u64;
const REGISTERS: usize = 6;

/// What each wrapper calls.
static NEXT: [AtomicPtr<c_void>; FUNCTIONS] = [const { AtomicPtr::new(null_mut()) }; FUNCTIONS];

pub fn is_wrapper(function: usize, entry: *mut c_void) -> bool {
    entry == WRAPPERS[function] as *mut c_void
}

/// Returns the wrapper of `function`, and makes that wrapper call `entry`.
pub fn wrap(function: usize, entry: *mut c_void) -> *mut c_void {
    calls::note_if_routine(function);
    NEXT[function].store(entry, Relaxed);
    WRAPPERS[function] as *mut c_void
}

/// The function takes `COUNT` words, or fewer.
#[allow(clippy::too_many_arguments)]
#[rustfmt::skip]
unsafe extern "C-unwind" fn wrapper<const FUNCTION: usize, const COUNT: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64, m: u64, n: u64,
) -> u64 {
    let passed = [a, b, c, d, e, f, g, h, i, j, k, l, m, n];
    let words = || std::array::from_fn(|index| if index < COUNT { passed[index] } else { 0 });
    // SAFETY: this wrapper stands in the slot of that function.
    unsafe {
        if !calls::is_routine(FUNCTION) {
            return intercept(FUNCTION, &words());
        }
        let result = if COUNT <= REGISTERS {
            std::mem::transmute::<*mut c_void, ShortEntry>(NEXT[FUNCTION].load(Relaxed))(a, b, c, d, e, f)
        } else {
            call_next(FUNCTION, &words())
        };
        if result as u32 != 0 {
            record_end(FUNCTION, &words(), result as u32, 0);
        }
        result
    }
}

/// # Safety
/// `words` are the arguments of a call to `function`.
#[inline(always)]
unsafe fn call_next(function: usize, &[a, b, c, d, e, f, g, h, i, j, k, l, m, n]: &Words) -> u64 {
    // SAFETY: a wrapper is handed out only after its next function is stored.
    unsafe {
        std::mem::transmute::<*mut c_void, Entry>(NEXT[function].load(Relaxed))(
            a, b, c, d, e, f, g, h, i, j, k, l, m, n,
        )
    }
}

/// # Safety
/// As for [`call_next`].
#[inline(never)]
unsafe fn intercept(function: usize, words: &Words) -> u64 {
    // SAFETY: promised by the caller.
    unsafe {
        let began = guard::contain(|| recorded(function, words).map(|call| call.begin())).flatten();
        let result = call_next(function, words);
        if let Some(began) = began {
            record_end(function, words, result as u32, began);
        }
        if result as u32 == 0 {
            guard::contain(|| {
                if roles::role(function) == Role::FindExtension {
                    // Word 1 is the extension's name, and the call has stored the function where word 2 points.
                    wrap_extension(os::c_bytes(words[1] as _), &mut *(words[2] as *mut *mut c_void));
                }
            });
        }
        result
    }
}

/// # Safety
/// As for [`call_next`].
#[inline(never)]
unsafe fn record_end(function: usize, words: &Words, result: u32, began: u64) {
    // SAFETY: promised by the caller.
    guard::contain(|| unsafe { recorded(function, words) }.map(|call| call.end(result, began)));
}

/// The call, if this process is being recorded. A forked child's recording starts when it takes memory.
///
/// # Safety
/// As for [`call_next`].
#[inline(always)]
unsafe fn recorded(function: usize, words: &Words) -> Option<Call<'_>> {
    let takes_memory = || {
        matches!(
            roles::role(function),
            Role::Alloc { .. } | Role::Map | Role::Create { kind: Image | PhysicalMemory, .. }
        )
    };
    let recorder = recorder::get().or_else(|| recorder::start_in_child(takes_memory))?;
    // SAFETY: promised by the caller.
    Some(unsafe { Call::new(recorder, function, words) })
}

fn wrap_extension(name: &[u8], entry: &mut *mut c_void) {
    let Some(extension) = EXTENSIONS.iter().position(|known| known.as_bytes() == name) else { return };
    // A wrapper can call only one function, so the same extension of a second driver is not wrapped.
    let is_ours = NEXT[CORE + extension]
        .compare_exchange(null_mut(), *entry, Relaxed, Relaxed)
        .map_or_else(|stored| stored == *entry, |_| true);
    if is_ours && !entry.is_null() {
        calls::note_if_routine(CORE + extension);
        *entry = WRAPPERS[CORE + extension] as *mut c_void;
    }
}

macro_rules! wrappers {
    ($($export:ident { $($function:ident(since $since:literal, args $args:tt, words $words:tt))* })*) => {
        const _: () = { $($(assert!($words <= WORDS);)*)* };
        static WRAPPERS: [Entry; FUNCTIONS] =
            seq_macro::seq!(N in 0..17 { [$($(wrapper::<{ Function::$function as usize }, $words>,)*)* #(wrapper::<{ CORE + N }, WORDS>,)*] });
    };
}

level_zero_sys::with_core_tables!(wrappers);
