//! Records kernel launches.
//!
//! From 2026.0 on, the launch call carries the kernel's arguments. Older releases set each argument with a call of its
//! own, in rising order, just before every launch and on the same thread.

use super::plan::{KernelArgument, Planned, Slot};
use crate::recorder::Recorder;
use crate::uses::{Arguments, List};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use syclscope_proto::event::Launch;

struct Pending {
    kernel: u64,
    /// An argument with a lower index than this starts a new launch: the previous launch was abandoned.
    next_index: u32,
    arguments: Arguments,
}

// Never dropped, since registering a destructor takes the dynamic loader's lock. Each launch frees what it allocated.
thread_local!(static PENDING: RefCell<ManuallyDrop<Pending>> =
    const { RefCell::new(ManuallyDrop::new(Pending { kernel: 0, next_index: 0, arguments: Arguments::new() })) });

#[inline(always)]
pub fn set_argument(recorder: &Recorder, call: Planned) {
    PENDING.with_borrow_mut(|pending| {
        let (kernel, index) = (call.word(Slot::Kernel), call.number(Slot::Index));
        if kernel != pending.kernel || index < pending.next_index {
            pending.arguments.clear();
        }
        (pending.kernel, pending.next_index) = (kernel, index.saturating_add(1));
        add(recorder, &mut pending.arguments, call.argument_to_set());
    });
}

#[inline(always)]
pub fn record(recorder: &Recorder, call: Planned, origin: u64) {
    let kernel = call.word(Slot::Kernel);
    let name = recorder.kernel_names.get(kernel).into();
    let launch = Launch { origin, queue: call.word(Slot::Target), name, ..Launch::default() };
    if call.has(Slot::Arguments) {
        let mut arguments = Arguments::new();
        call.kernel_arguments().for_each(|argument| add(recorder, &mut arguments, argument));
        return arguments.record(recorder, launch, call.dependencies());
    }
    PENDING.with_borrow_mut(|pending| {
        if kernel != pending.kernel && pending.kernel != 0 {
            pending.arguments.clear();
        }
        pending.arguments.record(recorder, launch, call.dependencies());
        pending.arguments.clear();
        (pending.kernel, pending.next_index) = (0, 0);
    });
}

#[inline(always)]
fn add(recorder: &Recorder, arguments: &mut Arguments, argument: KernelArgument) {
    match argument {
        KernelArgument::Pointer(pointer) => arguments.push(List::Pointers, pointer),
        KernelArgument::Handle(handle) => arguments.push(List::Handles, handle),
        KernelArgument::Value(bytes) => arguments.push_value(&recorder.known_memory, bytes),
    }
}
