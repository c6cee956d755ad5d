//! Lets the most frequent UR calls bypass UR's tracing layer, which costs more than recording them does.
//!
//! In direct mode nobody else listens to that layer. So its entries in the loader's table are replaced by *shortcuts*:
//! functions that record the call, and then call what the layer would have called. A call that has no shortcut still
//! arrives on `ur.call`.

mod loader;

use super::plan::Plan;
use super::{NativeHandle, UrCall};
use crate::{guard, identity, os, recorder, xpti};
use loader::Loader;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use syclscope_runtime_detection::Release::{self, *};

/// The releases on which the tests check what [`loader`] assumes about UR's private data.
const RELEASES: [Release; 2] = [V2025_3, V2026_2];
/// The id of `urContextCreate`. UR has filled its tables by the time of that call.
const CONTEXT_CREATE: u32 = 1;
/// `UR_RESULT_ERROR_UNKNOWN`
const ERROR_UNKNOWN: u32 = 0x7fff_fffe;
/// With this set the tracing layer prints every call. `SYCL_UR_TRACE` sets it.
const TRACING_LOG: &[u8] = b"UR_LOG_TRACING";

struct Shortcut {
    id: u32,
    name: &'static str,
    /// The argument positions that `entry` was compiled with. The shortcut is installed only if the loaded release has
    /// the same.
    plan: Option<&'static Plan>,
    entry: fn() -> usize,
    /// What `entry` calls.
    next: &'static AtomicUsize,
    #[cfg(test)]
    arguments: usize,
}

const fn newest_plan(id: u32) -> Option<Plan> {
    match Plan::of(id, RELEASES[1]) {
        None => Plan::of(id, RELEASES[0]),
        plan => plan,
    }
}

/// Each row is a function's id, its name, and a letter for each argument. Every argument must be an integer or a
/// pointer.
macro_rules! shortcuts {
    (@word $argument:ident) => { u64 };
    ($($id:literal $name:ident($($argument:ident)*))*) => {
        [$({
            static NEXT: AtomicUsize = AtomicUsize::new(0);
            const PLAN: Option<&Plan> = newest_plan($id).as_ref();
            // An adapter may throw a C++ exception, which must unwind through us to the loader that catches it.
            type Entry = unsafe extern "C-unwind" fn($(shortcuts!(@word $argument)),*) -> u32;

            #[allow(clippy::too_many_arguments)]
            unsafe extern "C-unwind" fn entry($($argument: u64),*) -> u32 {
                let parameters = [$(&raw const $argument),*];
                let call = || UrCall { id: $id, plan: PLAN, arguments: parameters.as_ptr().cast() };
                // SAFETY: `install` stores `NEXT` before it puts this function into the table.
                record_around(call, || unsafe { std::mem::transmute::<usize, Entry>(NEXT.load(Relaxed))($($argument),*) })
            }

            Shortcut {
                id: $id,
                name: stringify!($name),
                plan: PLAN,
                entry: || entry as Entry as usize,
                next: &NEXT,
                #[cfg(test)]
                arguments: [$(stringify!($argument)),*].len(),
            }
        }),*]
    };
}

static SHORTCUTS: [Shortcut; 26] = shortcuts! {
    9 urDeviceGetInfo(a b c d e)
    17 urEnqueueKernelLaunch(a b c d e f g h i j k)
    20 urEnqueueMemBufferRead(a b c d e f g h i)
    21 urEnqueueMemBufferWrite(a b c d e f g h i)
    32 urEnqueueUSMFill(a b c d e f g h)
    33 urEnqueueUSMMemcpy(a b c d e f g h)
    40 urEventGetInfo(a b c d e)
    42 urEventWait(a b)
    43 urEventRetain(a)
    44 urEventRelease(a)
    49 urKernelSetArgValue(a b c d e)
    52 urKernelGetGroupInfo(a b c d e f)
    56 urKernelSetArgPointer(a b c d)
    59 urKernelSetArgMemObj(a b c d)
    64 urMemBufferCreate(a b c d e)
    66 urMemRelease(a)
    68 urMemGetNativeHandle(a b c)
    91 urQueueGetInfo(a b c d e)
    97 urQueueFinish(a)
    107 urUSMHostAlloc(a b c d e)
    108 urUSMDeviceAlloc(a b c d e f)
    109 urUSMSharedAlloc(a b c d e f)
    110 urUSMFree(a b)
    111 urUSMGetMemAllocInfo(a b c d e f)
    295 urEnqueueKernelLaunchWithArgsExp(a b c d e f g h i j k l)
    304 urQueueIsGraphCaptureEnabledExp(a b)
};

/// Runs `next`, and records the call before and after it. `call` is a closure so that each shortcut's id and plan stay
/// compile-time constants, even where the compiler does not inline.
#[inline(always)]
fn record_around(call: impl Fn() -> UrCall, next: impl FnOnce() -> u32) -> u32 {
    guard::contain(
        #[inline(always)]
        || {
            if let Some(recorder) = recorder::get().or_else(|| recorder::start_in_child(|| call().takes_something())) {
                call().began(recorder);
            }
        },
    );
    let if_thrown = EndsAsFailed(&call);
    let result = next();
    std::mem::forget(if_thrown);
    record_end(&call, result);
    result
}

#[inline(always)]
fn record_end(call: &impl Fn() -> UrCall, result: u32) {
    guard::contain(
        #[inline(always)]
        || {
            if let Some(recorder) = recorder::get()
                && call().ended(recorder, result) == NativeHandle::Allocates
            {
                xpti::answer_off::once();
            }
        },
    );
}

/// Ends a call that an exception leaves. The thread would otherwise count as inside UR for good.
struct EndsAsFailed<'a, F: Fn() -> UrCall>(&'a F);

impl<F: Fn() -> UrCall> Drop for EndsAsFailed<'_, F> {
    #[cold]
    fn drop(&mut self) {
        record_end(self.0, ERROR_UNKNOWN);
    }
}

/// Installs the shortcuts at the first `urContextCreate`. Direct mode calls this for every notification on `ur.call`.
/// `inside_loader` is any address in the library that sent the notification.
#[inline]
pub fn install_at_first_context(id: u32, inside_loader: usize) {
    static TRIED: AtomicBool = AtomicBool::new(false);
    if id == CONTEXT_CREATE && !TRIED.swap(true, Relaxed) {
        install(inside_loader);
    }
}

#[cold]
fn install(inside_loader: usize) -> Option<()> {
    // Beside a second release, this loader may not be of the release that was detected.
    identity::release().filter(|release| RELEASES.contains(release) && !identity::has_several_releases())?;
    os::values_of(TRACING_LOG).next().is_none().then_some(())?;
    let loader = Loader::find(inside_loader, &SHORTCUTS.each_ref().map(|shortcut| shortcut.name))?;
    for shortcut in SHORTCUTS.iter().filter(|shortcut| shortcut.plan == Plan::loaded(shortcut.id)) {
        if let Some(traced) = loader.traced(shortcut.name) {
            shortcut.next.store(traced.next, Relaxed);
            traced.entry.store((shortcut.entry)(), Release);
        }
    }
    Some(())
}

#[cfg(test)]
pub fn conditions(release: Release) -> Vec<String> {
    let is_there = |shortcut: &&Shortcut| shortcut.plan.copied() == Plan::of(shortcut.id, release);
    let of = |Shortcut { id, name, arguments, .. }: &Shortcut| {
        let snake = |letter: char| if letter.is_uppercase() { format!("_{letter}") } else { letter.into() };
        let words = String::from_iter(name.replace("USM", "Usm").chars().map(snake)).to_lowercase();
        let constant = words.to_uppercase().replacen("UR_", "UR_FUNCTION_", 1);
        format!("{constant} == {id} && sizeof({words}_params_t) == 8 * {arguments}")
    };
    let constants =
        format!("UR_FUNCTION_CONTEXT_CREATE == {CONTEXT_CREATE} && UR_RESULT_ERROR_UNKNOWN == {ERROR_UNKNOWN}");
    SHORTCUTS.iter().filter(|_| RELEASES.contains(&release)).filter(is_there).map(of).chain([constants]).collect()
}
