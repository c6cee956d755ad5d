//! Applies launches and other commands: gives each its place in the order, and notes the memory that it uses.

use super::order::{Submission, Ticket};
use super::uses::{MemoryId, QueuedUse, Use, Via};
use crate::{Ledger, Moment};
use syclscope_proto::event::{Accessor, Command, Launch, Refused};
use syclscope_proto::v1::WorkKind;
use syclscope_proto::work::{LEVEL_ZERO, ON_HANDLE, Operands, PARTLY_READ, Words, command};

/// A call that gives work to a queue, a graph or a command list.
#[derive(Clone, Copy)]
pub(super) struct Enqueue<'a> {
    pub target: u64,
    /// Flags from [`syclscope_proto::work`].
    pub flags: u64,
    /// What it waits for.
    pub events: Words<'a>,
    /// The event or fence of Level Zero's that it signals, or 0.
    pub signal: u64,
    pub what: Use,
}

/// A launch's addresses and handles, each with the way in which the kernel was given it.
fn memory_of(operands: Operands<'_>) -> impl Iterator<Item = (u64, Via)> + Clone {
    let lists = [
        (operands.pointers, Via::Pointer),
        (operands.handles, Via::Handle),
        (operands.likely_pointers, Via::LikelyPointer),
        (operands.possible_pointers, Via::PossiblePointer),
    ];
    lists.into_iter().flat_map(|(list, via)| list.iter().map(move |operand| (operand, via)))
}

impl Ledger {
    #[inline]
    pub(super) fn describe_work(&mut self, moment: Moment, origin: u64, kind: WorkKind) -> Use {
        Use { time: moment.time, site: self.places.site(origin), kernel: 0, kind }
    }

    /// Returns no ticket if the work is only recorded, to run at each replay.
    #[inline]
    pub(super) fn enqueue(
        &mut self,
        moment: Moment,
        call: Enqueue,
        operands: impl Iterator<Item = (u64, Via)>,
    ) -> Option<Ticket> {
        if let Some(contents) = self.graphs.recording(call.target) {
            contents.add_work(call, operands);
            return None;
        }
        let ticket = self.submit(moment, call, call.events.iter());
        let mut reported = Vec::new();
        for (operand, via) in operands {
            let queued = QueuedUse::new(call.what, via, ticket);
            match call.what.kind {
                WorkKind::Kernel => self.use_in_kernel(operand, queued, &mut reported),
                _ => _ = self.use_memory(operand, queued),
            }
        }
        Some(ticket)
    }

    #[inline]
    pub(super) fn submit(&mut self, moment: Moment, call: Enqueue, events: impl Iterator<Item = u64>) -> Ticket {
        let Enqueue { target, flags, signal, what, .. } = call;
        let submission = Submission { queue: (target, flags & LEVEL_ZERO != 0), thread: moment.thread, flags, what };
        let ticket = self.work.order.submit(submission, events);
        if signal != 0 {
            self.work.order.add_signal(ticket, signal);
        }
        ticket
    }

    pub(crate) fn launch(&mut self, moment: Moment, launch: Launch, bytes: &[u8]) {
        let Launch { origin, queue: target, name, flags, signal, .. } = launch;
        let operands = Operands::of(launch, bytes);
        self.work.has_had_launch = true;
        let what = Use { kernel: name as u32, ..self.describe_work(moment, origin, WorkKind::Kernel) };
        if flags & PARTLY_READ != 0 {
            self.note_opaque(target, what);
        }
        let call = Enqueue { target, flags, events: operands.events, signal, what };
        match self.enqueue(moment, call, memory_of(operands)) {
            Some(ticket) => self.use_members_of(MemoryId::DeviceGlobals, QueuedUse::new(what, Via::Table, ticket)),
            None => self.add_launch_node(target, operands),
        }
    }

    pub(crate) fn command(&mut self, moment: Moment, call: Command, bytes: &[u8]) {
        let Command { origin, queue: target, flags, memory, signal, .. } = call;
        let kind = match call.kind {
            command::PREFETCH => WorkKind::Prefetch,
            command::ADVISE => WorkKind::Advise,
            command::MAP | command::UNMAP => WorkKind::HostAccess,
            command::OPAQUE => WorkKind::NativeCommand,
            _ => WorkKind::Unspecified,
        };
        let what = self.describe_work(moment, origin, kind);
        if call.kind == command::OPAQUE {
            self.note_opaque(target, what);
        }
        // Advice is no work on the memory, so a free need not wait for it.
        let pointer = if kind == WorkKind::Advise { Via::PossiblePointer } else { Via::Pointer };
        let operand = (memory != 0).then_some((memory, if flags & ON_HANDLE != 0 { Via::Handle } else { pointer }));
        let enqueue = Enqueue { target, flags, events: Words::of(bytes), signal, what };
        match self.enqueue(moment, enqueue, operand.into_iter()) {
            // The host function may free what earlier work used, and no wait tells us when it starts. So that work ends
            // here.
            Some(ticket) if call.kind == command::HOST_FUNCTION => self.work.order.finish(ticket),
            Some(_) => {}
            // An allocation or a free is counted by its own record.
            None if call.kind == command::ALLOC_OR_FREE => {}
            None => self.add_node(target, std::iter::empty()),
        }
    }

    fn note_opaque(&mut self, target: u64, what: Use) {
        match self.graphs.recording(target) {
            Some(contents) => contents.is_opaque = true,
            None => self.work.latest_opaque = Some(what),
        }
    }

    pub(crate) fn refuse_work(&mut self, moment: Moment, Refused { queue, .. }: Refused) {
        match self.graphs.recording(queue) {
            Some(contents) => contents.nodes = contents.nodes.saturating_sub(1),
            None => {
                let is_native = self.work.order.queue((queue, false)).is_none();
                self.work.order.refuse((queue, is_native), moment.thread);
            }
        }
    }

    /// Only a host accessor is a use by itself. A device's accessor shows up in its launch or copy.
    pub(crate) fn note_accessor(&mut self, moment: Moment, accessor: Accessor) {
        self.note_copy_cause(accessor);
        if !crate::objects::buffers::is_for_host(accessor.target) {
            return;
        }
        let (what, ticket) =
            (self.describe_work(moment, accessor.origin, WorkKind::HostAccess), self.work.order.ticket_without_queue());
        for handle in self.work.storage_of_buffers.get(&accessor.object).cloned().unwrap_or_default() {
            self.use_memory(handle, QueuedUse::new(what, Via::Handle, ticket));
        }
    }
}
