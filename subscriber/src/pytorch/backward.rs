//! Attributes what autograd's worker threads do to the `backward()` call that they are running.
//!
//! `backward()` waits in `Engine::execute` while a thread for each device runs the pass. We capture the caller's stack
//! there, and add it to the workers' stacks as their outer frames.

use super::original;
use crate::guard::{self, with_recorder};
use crate::recorder::Recorder;
use crate::{definitions, os};
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use syclscope_proto::event::{JoinedStack, Origin};
use syclscope_stacks::StackId;

const TASK_ID: &str = "_ZN5torch8autograd25get_current_graph_task_idEv";

/// The arguments are the address for the result, the engine, and the six arguments of `Engine::execute`.
type Execute = extern "C-unwind" fn(usize, *const usize, usize, usize, usize, usize, usize, usize) -> usize;
/// Negative unless this thread is running a part of some backward pass.
type TaskId = extern "C" fn() -> std::ffi::c_int;

/// The functions of the PyTorch that an engine belongs to.
#[derive(Clone, Copy)]
struct Library {
    vtable: usize,
    execute: Execute,
    task_id: Option<TaskId>,
}

thread_local! {
    static LATEST_LIBRARY: Cell<Option<Library>> = const { Cell::new(None) };
    /// This thread has called `backward()` itself, so it is not one of autograd's workers.
    static IS_CALLER: Cell<bool> = const { Cell::new(false) };
}

/// The `backward()` calls that are in progress.
#[derive(Default)]
pub struct Callers {
    /// The thread and the stack of each call. A call that ended in an exception stays until that thread's next call.
    all: Mutex<Vec<(u32, u32)>>,
    /// The stack that all the calls share. It is 0 if they differ, since a worker does not say which call it runs.
    stack: AtomicU32,
    /// The thread that has made the call, if there is just one.
    thread: AtomicU32,
    task_id: std::sync::OnceLock<TaskId>,
}

impl Callers {
    fn set_for_this_thread(&self, stack: Option<u32>) {
        let (mut all, thread) = (self.all.lock().unwrap_or_else(PoisonError::into_inner), os::thread_id());
        all.retain(|&(other, _)| other != thread);
        all.extend(stack.map(|stack| (thread, stack)));
        let common = all.first().map(|&(_, first)| first).filter(|&first| all.iter().all(|&(_, it)| it == first));
        self.stack.store(common.unwrap_or(0), Relaxed);
        self.thread.store(if let [(only, _)] = all[..] { only } else { 0 }, Relaxed);
    }
}

/// Whether this is one of autograd's threads, and is running a part of some backward pass.
fn works_for_a_caller(recorder: &Recorder) -> bool {
    !IS_CALLER.get() && recorder.backward_callers.task_id.get().is_some_and(|task_id| task_id() >= 0)
}

/// The thread whose `backward()` call this one works for, or 0.
pub fn calling_thread(recorder: &Recorder) -> u32 {
    let thread = recorder.backward_callers.thread.load(Relaxed);
    if thread != 0 && works_for_a_caller(recorder) { thread } else { 0 }
}

/// `own` is this thread's stack. On one of autograd's threads, the stack of the `backward()` call is added to it.
#[inline(always)]
pub fn with_caller(recorder: &Recorder, own: StackId) -> StackId {
    match StackId::new(recorder.backward_callers.stack.load(Relaxed)) {
        Some(caller) => join(recorder, own, caller).unwrap_or(own),
        None => own,
    }
}

#[inline(never)]
fn join(recorder: &Recorder, inner: StackId, outer: StackId) -> Option<StackId> {
    if !works_for_a_caller(recorder) {
        return None;
    }
    syclscope_stacks::join(inner, outer, |id| {
        let [id, inner, outer] = [id, inner, outer].map(|id| id.get().into());
        recorder.record_with(JoinedStack { id, inner, outer }, &[])
    })
}

macro_rules! execute_symbol {
    () => {
        "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_"
    };
}

/// `torch::autograd::Engine::execute`. Exceptions pass through it, so nothing in this frame has a destructor.
#[unsafe(export_name = execute_symbol!())]
extern "C-unwind" fn execute(
    result: usize,
    engine: *const usize,
    roots: usize,
    inputs: usize,
    keep_graph: usize,
    create_graph: usize,
    accumulate: usize,
    outputs: usize,
) -> usize {
    let mut is_outermost = false;
    // SAFETY: an engine has virtual functions, so it begins with the address of their table.
    let real = enter(unsafe { *engine }, &mut is_outermost);
    let returned = real(result, engine, roots, inputs, keep_graph, create_graph, accumulate, outputs);
    if is_outermost {
        leave();
    }
    returned
}

#[inline(never)]
extern "C" fn enter(vtable: usize, is_outermost: &mut bool) -> Execute {
    let known = LATEST_LIBRARY.get().filter(|library| library.vtable == vtable);
    let Some(library) = known.or_else(|| guard::contain(|| Library::of(vtable)).flatten()) else {
        // The dynamic loader would have ended the program here too.
        guard::say(format_args!("this program calls PyTorch's Engine::execute, which none of its libraries has"));
        std::process::abort();
    };
    LATEST_LIBRARY.set(Some(library));
    // A nested pass, as activation checkpointing makes, is attributed to the outer `backward()` call.
    if let Some(task_id) = library.task_id.filter(|task_id| task_id() < 0) {
        *is_outermost = true;
        IS_CALLER.set(true);
        with_recorder(|recorder| {
            let callers = &recorder.backward_callers;
            callers.task_id.get_or_init(|| task_id);
            callers.set_for_this_thread(Some(Origin::from(definitions::origin(recorder, 0)).stack));
        });
    }
    library.execute
}

#[inline(never)]
extern "C" fn leave() {
    with_recorder(|recorder| recorder.backward_callers.set_for_this_thread(None));
}

impl Library {
    /// Looks up the functions through the library that holds the engine's vtable. That library is linked to the right
    /// PyTorch, even in a process that has loaded two.
    fn of(vtable: usize) -> Option<Self> {
        let path = os::path_of_library_at(vtable);
        let find = |name| original::find(path.as_os_str(), name, execute as Execute as usize);
        // SAFETY: the symbols spell out these signatures.
        unsafe {
            Some(Self {
                vtable,
                execute: std::mem::transmute::<usize, Execute>(find(execute_symbol!())?),
                task_id: find(TASK_ID).map(|found| std::mem::transmute::<usize, TaskId>(found)),
            })
        }
    }
}
