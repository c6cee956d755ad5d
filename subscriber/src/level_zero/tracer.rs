//! The loader's documented tracing API, for when our layer is not in place: the library was not
//! preloaded, or the loader is one that we do not know. It misses the start and the teardown.

use super::calls::Call;
use super::roles::{self, CORE, Role};
use super::{WORDS, Words, ask, loader_path};
use crate::recorder::Recorder;
use crate::{blind_spots, guard, os, ur};
use level_zero_sys::{CORE_TABLES, Function};
use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use syclscope_proto::event::Hooked;
use syclscope_proto::v1::Hook;

/// Takes a pointer to each argument, the result, the tracer's data, and a word kept for this call.
type Callback = unsafe extern "C" fn(*const *const u64, u32, *mut c_void, *mut u64);

/// `zel_tracer_desc_t`
#[repr(C)]
struct Description {
    kind: u32,
    next: usize,
    /// The loader refuses null.
    data: usize,
}

pub fn start_unless_hooked(recorder: &Recorder) {
    // Try only once: the search takes the dynamic loader's lock, and UR has loaded all its adapters by the first
    // context.
    static LOOKED: AtomicBool = AtomicBool::new(false);
    if LOOKED.swap(true, Relaxed) || super::is_hooked() {
        return;
    }
    let Some(loader) = loader_path() else { return };
    let traced = (!super::is_chosen("off") && super::claim_hook()).then(|| start(&loader).is_some());
    if traced == Some(true) {
        recorder.state(Hooked { hook: Hook::Tracer as u64 }, &[]);
    }
    blind_spots::check_without_layer(recorder, traced == Some(false));
}

fn start(loader: &std::path::Path) -> Option<()> {
    let loader = os::open_library(loader).ok()?;
    let succeeded = |result: u32| (result == 0).then_some(());
    // SAFETY: the types are those of `zel_tracing_api.h`, `zel_tracing_register_cb.h` and `ze_loader.h`.
    unsafe {
        let create: unsafe extern "C" fn(&Description, &mut usize) -> u32 = os::function(loader, "zelTracerCreate")?;
        let set_enabled: unsafe extern "C" fn(usize, u8) -> u32 = os::function(loader, "zelTracerSetEnabled")?;
        let enable_layer: unsafe extern "C" fn() -> u32 = os::function(loader, "zelEnableTracingLayer")?;
        let mut tracer = 0;
        // Fails when Level Zero is loaded but was never started.
        succeeded(create(&Description { kind: 1, next: 0, data: 1 }, &mut tracer))?;
        for (number, function) in Function::ALL.iter().enumerate() {
            // The loader traces no call made within a callback, so its exports can serve as the driver's functions.
            ask::DRIVER[number].store(os::function(loader, function.name()).unwrap_or(std::ptr::null_mut()), Relaxed);
            let name = format!("zelTracer{}RegisterCallback", &function.name()[2..]);
            if let Some(register) = os::function::<unsafe extern "C" fn(usize, u32, Callback) -> u32>(loader, &name) {
                for (when, callback) in (0..).zip(CALLBACKS[number]) {
                    register(tracer, when, callback);
                }
            }
        }
        succeeded(set_enabled(tracer, 1))?;
        succeeded(enable_layer())
    }
}

unsafe extern "C" fn callback<const FUNCTION: usize, const AFTER: bool>(
    arguments: *const *const u64,
    result: u32,
    _: *mut c_void,
    began: *mut u64,
) {
    // SAFETY: this callback is registered for `FUNCTION`.
    unsafe { observe(FUNCTION, arguments, AFTER.then_some(result), began) }
}

/// # Safety
/// `arguments` and `began` are what the loader passed for a call to `function`.
#[inline(never)]
unsafe fn observe(function: usize, arguments: *const *const u64, result: Option<u32>, began: *mut u64) {
    static COUNTS: LazyLock<Vec<usize>> =
        LazyLock::new(|| CORE_TABLES.iter().flat_map(|table| table.slots).map(|slot| slot.args.into()).collect());
    // SAFETY: each argument is on the loader's stack, so a whole word can be read even of a smaller
    // one. The third argument of an import is the 64-byte handle.
    guard::with_recorder(|recorder| unsafe {
        let mut words: Words = [0; WORDS];
        let role = roles::role(function);
        let action = roles::action(function).filter(|_| !ur::is_inside());
        let is_other = role == Role::Other && action.is_none();
        // For a call with no role and no action, only the first argument is needed, and only if the call has failed.
        let is_needed = !is_other || result.is_some_and(|result| result != 0);
        let most = if is_other { 1 } else { WORDS };
        for (position, word) in
            words.iter_mut().enumerate().take(if is_needed { COUNTS[function].min(most) } else { 0 })
        {
            *word = arguments.add(position).read().read_unaligned();
        }
        // A struct passed by value is one argument here, but several words in `Words`. Move the three event arguments
        // that follow it to their positions as words.
        if let Some((_, count)) = action.filter(|&(_, count)| count > COUNTS[function]) {
            words.copy_within(COUNTS[function] - 3..COUNTS[function], count - 3);
        }
        if role == Role::Import {
            words[3] = words[4];
            words[6..].copy_from_slice(&arguments.add(2).read().cast::<[u64; 8]>().read_unaligned());
        }
        if matches!(role, Role::Alloc { .. }) && result == Some(0) && !ur::is_inside() {
            blind_spots::note_traced_allocation(recorder);
        }
        let call = Call::new(recorder, function, &words);
        match result {
            None => began.write(call.begin()),
            Some(result) => call.end(result, began.read()),
        }
    });
}

macro_rules! callbacks {
    ($($export:ident { $($function:ident $numbers:tt)* })*) => {
        static CALLBACKS: [[Callback; 2]; CORE] =
            [$($([callback::<{ Function::$function as usize }, false>, callback::<{ Function::$function as usize }, true>],)*)*];
    };
}

level_zero_sys::with_core_tables!(callbacks);
