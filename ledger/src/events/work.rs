//! Launches, other commands and waits as Query's events.

use super::Kind;
use crate::Ledger;
use crate::objects::overheads::kernel_name;
use foldhash::HashMap;
use syclscope_proto::event::{Command, Launch, Wait};
use syclscope_proto::v1::{self, Work};
use syclscope_proto::work::{self, Operands, Words, command, wait};

/// Demangled, by their texts' ids in one process. Demangling takes far longer than all the rest of an event.
#[derive(Default)]
pub struct KernelNames(HashMap<u64, String>);

/// `None` where the `Alloc` or `Free` that follows says it all.
pub(super) fn kind_of_command(command: Command) -> Option<Kind> {
    match command.kind {
        command::PREFETCH => Some(Kind::Prefetch),
        command::ADVISE => Some(Kind::Advise),
        command::MAP => Some(Kind::HostMap),
        command::UNMAP => Some(Kind::HostUnmap),
        command::ALLOC_OR_FREE => None,
        _ if command.flags & work::BEFORE_LATER_WORK != 0 => Some(Kind::Barrier),
        _ => Some(Kind::Command),
    }
}

pub(super) fn queued(queue: u64, waits_for: Words, signal: u64) -> Option<Box<Work>> {
    let signal = (signal != 0).then_some(signal);
    (queue != 0).then(|| Work { queue, waits_for: waits_for.iter().collect(), signal, ..Work::default() }.into())
}

impl Ledger {
    pub(super) fn fill_launch(&self, out: &mut v1::Event, launch: Launch, bytes: &[u8], names: &mut KernelNames) {
        let operands = Operands::of(launch, bytes);
        let demangled = || kernel_name(self.places.definitions.text(launch.name).as_bytes());
        out.function = (launch.name != 0).then(|| names.0.entry(launch.name).or_insert_with(demangled).clone());
        out.detail = (launch.flags & work::PARTLY_READ != 0).then(|| "not all of its arguments are known".into());
        out.work = queued(launch.queue, operands.events, launch.signal);
        if let Some(work) = &mut out.work {
            work.pointers.extend(operands.pointers.iter());
            work.accessors.extend(operands.handles.iter());
            work.addresses.extend(operands.likely_pointers.iter().chain(operands.possible_pointers.iter()));
        }
    }
}

pub(super) fn fill_command(out: &mut v1::Event, command: Command, bytes: &[u8]) {
    *(if command.flags & work::ON_HANDLE == 0 { &mut out.address } else { &mut out.handle }) =
        (command.memory != 0).then_some(command.memory);
    out.bytes = (command.bytes != 0).then_some(command.bytes);
    out.work = queued(command.queue, Words::of(bytes), command.signal);
    let detail = match command.kind {
        command::HOST_FUNCTION => Some("a function on the host"),
        command::OPAQUE => Some("it may use any memory"),
        _ => (command.flags & work::AFTER_EARLIER_WORK != 0).then_some("after all earlier work"),
    };
    out.detail = detail.map(String::from);
}

pub(super) fn fill_wait(out: &mut v1::Event, wait: Wait) {
    let scope = match wait.scope {
        wait::EVENT => "event",
        wait::QUEUE => "queue",
        wait::DEVICE => "device",
        _ => "blocking call",
    };
    let asker = if wait.flags & work::BY_RUNTIME == 0 { "" } else { ", asked by the runtime" };
    (out.handle, out.detail) = (Some(wait.handle), Some([scope, asker].concat()));
}
