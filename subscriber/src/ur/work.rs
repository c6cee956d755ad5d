//! Records UR's objects, and the work that is submitted or put into graphs.

use super::plan::{Planned, Role, Slot};
use super::{launches, unrecorded_events, waits};
use crate::definitions;
use crate::locations::origin;
use crate::recorder::Recorder;
use crate::sampling::LiveEvents;
use crate::uses::submissions::{self, RefusedWork};
use crate::uses::{polls, uploads};
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use syclscope_journal::Urgency;
use syclscope_proto::event::*;
use syclscope_proto::v1::{Layer, ObjectKind};
use syclscope_proto::work::{self, command, wait};

/// How many graphs are being recorded.
static GRAPHS_IN_CAPTURE: AtomicU32 = AtomicU32::new(0);
static EVENTS: LiveEvents = LiveEvents::new();

thread_local!(static LATEST_EVENT: Cell<u64> = const { Cell::new(0) });

fn is_capturing() -> bool {
    GRAPHS_IN_CAPTURE.load(Relaxed) > 0
}

fn stop_recording() {
    let _ = GRAPHS_IN_CAPTURE.fetch_update(Relaxed, Relaxed, |graphs| graphs.checked_sub(1));
}

const fn is_work(role: Role) -> bool {
    use Role::*;
    matches!(role, Launch | Transfer | Replay | Command(_) | Marker | Barrier | WriteGlobal | Alloc(_) | Free)
}

/// Whether [`began`] and [`ended`] have anything to do for such a call.
pub const fn moments_of(role: Role) -> (bool, bool) {
    match role {
        Role::Release | Role::ReleaseEvent | Role::Unmap | Role::SetArgument | Role::RemoveRange => (true, false),
        _ => (is_work(role), true),
    }
}

#[inline(always)]
pub fn began(recorder: &Recorder, call: Planned) {
    match call.role() {
        Role::SetArgument => launches::set_argument(recorder, call),
        Role::Release => recorder.record(ObjectRelease { handle: call.word(Slot::Target), level_zero: 0 }),
        Role::ReleaseEvent => {
            EVENTS.remove();
            let handle = call.word(Slot::Target);
            if !unrecorded_events::skips(recorder, handle) {
                // Most events are released right after their work is submitted, so reuse that time instead of reading
                // the clock.
                let micros =
                    if LATEST_EVENT.take() == handle { submissions::latest().micros } else { recorder.micros() };
                recorder.record_at(micros, ObjectRelease { handle, level_zero: 0 }, &[], Urgency::Ordinary);
            }
        }
        Role::Launch => launches::record(recorder, call, origin(recorder)),
        Role::Transfer => submissions::transfer(
            recorder,
            Transfer { origin: origin(recorder), ..transfer_of(call) },
            call.dependencies(),
        ),
        Role::Replay => {
            submissions::replay(recorder, Replay { origin: origin(recorder), ..replay_of(call) }, call.dependencies())
        }
        Role::Unmap => recorder.record(Unmap {
            origin: origin(recorder),
            address: call.word(Slot::Destination),
            bytes: call.word(Slot::Size),
        }),
        Role::RemoveRange => recorder.record(DeviceRange { address: call.word(Slot::Source), bytes: 0 }),
        _ => begin_command(recorder, call),
    }
}

#[inline(never)]
fn begin_command(recorder: &Recorder, call: Planned) {
    let (queue, source, bytes) = (call.word(Slot::Target), call.word(Slot::Source), call.word(Slot::Size));
    let events = call.dependencies();
    let marker = if events.is_empty() { work::AFTER_EARLIER_WORK } else { 0 };
    let plain = Command { queue, kind: command::ORDERING, ..Command::default() };
    let command = match call.role() {
        Role::Command(kind) if source != 0 => {
            let flags = if call.is_handle(Slot::Source) { work::ON_HANDLE } else { 0 };
            Command { origin: origin(recorder), kind, flags, memory: source, bytes, ..plain }
        }
        Role::Command(kind @ command::OPAQUE) => Command { origin: origin(recorder), kind, ..plain },
        Role::Command(kind) => Command { kind, ..plain },
        Role::Marker => Command { flags: marker, ..plain },
        Role::Barrier => Command { flags: marker | work::BEFORE_LATER_WORK, ..plain },
        Role::Alloc(_) | Role::Free => Command { kind: command::ALLOC_OR_FREE, ..plain },
        _ => plain,
    };
    submissions::command(recorder, command, events);
    match call.role() {
        Role::WriteGlobal => uploads::scan(recorder, AddressTable::default(), source, bytes),
        Role::Free => recorder.record(Free {
            origin: origin(recorder),
            address: source,
            role: role::USM,
            queue,
            is_after_work: 0,
        }),
        _ => {}
    }
}

#[inline(always)]
pub fn ended(recorder: &Recorder, call: Planned, result: u32) {
    let (target, result) = (call.word(Slot::Target), u64::from(result));
    match call.role() {
        // The program cannot hold an allocation's event, and 2025.3 never releases it.
        Role::Alloc(kind) => recorder.record(Alloc {
            origin: origin(recorder),
            address: if result == 0 { call.output(Slot::Made) } else { 0 },
            bytes: call.word(Slot::Size),
            kind: kind as u64,
            result,
            role: role::USM,
            pool: call.word(Slot::Pool),
            queue: target,
            ..Alloc::default()
        }),
        role if result != 0 && is_work(role) => take_back(recorder, call, result),
        _ if result != 0 => {}
        role if is_work(role) => submitted(recorder, call, target),
        Role::Poll(scope) => waits::record_poll(recorder, call, scope),
        _ => succeeded(recorder, call, target),
    }
}

#[inline(always)]
fn submitted(recorder: &Recorder, call: Planned, queue: u64) {
    polls::forget_answers();
    let (submission, handle) = (submissions::latest(), call.output(Slot::Event));
    if handle != 0 {
        let is_growing = EVENTS.add();
        if !submission.is_kept {
            return unrecorded_events::add(recorder, handle);
        }
        let origin = match submission.origin {
            _ if !is_growing => 0,
            0 => origin(recorder),
            known => known,
        };
        unrecorded_events::forget(handle);
        // Reusing the work's time saves a reading of the clock, and the repeated time packs to almost nothing on disk.
        let event = ObjectCreate { origin, handle, ..made(ObjectKind::Event, queue) };
        recorder.record_at(submission.micros, event, &[], Urgency::Ordinary);
        LATEST_EVENT.set(handle);
    }
    if call.is_blocking() && submission.is_kept {
        recorder.record_use(Wait { scope: wait::LATEST_WORK, handle: queue, flags: 0 });
    }
}

#[cold]
#[inline(never)]
fn take_back(recorder: &Recorder, call: Planned, result: u64) {
    let refusal = match call.role() {
        Role::Free => {
            return recorder.record(FreeFailed { origin: origin(recorder), address: call.word(Slot::Source), result });
        }
        Role::Replay => RefusedWork::Replay(replay_of(call)),
        Role::Transfer => RefusedWork::Transfer(transfer_of(call)),
        _ => RefusedWork::Other { queue: call.word(Slot::Target) },
    };
    submissions::take_back(recorder, refusal, result);
}

#[inline(never)]
fn succeeded(recorder: &Recorder, call: Planned, target: u64) {
    match call.role() {
        Role::Create(kind) => {
            GRAPHS_IN_CAPTURE.fetch_add((kind == ObjectKind::CommandBuffer).into(), Relaxed);
            let origin = if kind != ObjectKind::Event || EVENTS.add() { origin(recorder) } else { 0 };
            let (handle, device) = (call.output(Slot::Made), call.word(Slot::Device));
            unrecorded_events::forget(handle);
            polls::forget_answers();
            recorder.record(ObjectCreate { origin, handle, device, ..made(kind, target) });
            describe(recorder, call, kind, handle);
        }
        Role::Wait(scope) => {
            LATEST_EVENT.set(0);
            waits::record_wait(recorder, call, scope);
        }
        Role::NativeOf(kind) => link(recorder, kind, target, call.output(Slot::Made)),
        Role::View => recorder.record(StorageView { handle: call.output(Slot::Made), parent: target }),
        Role::AddRange => {
            let address = if call.has(Slot::Made) { call.output(Slot::Made) } else { call.word(Slot::Source) };
            recorder.record(DeviceRange { address, bytes: call.word(Slot::Size) });
        }
        Role::Retain if !unrecorded_events::skips(recorder, target) => recorder.record(ObjectRetain { handle: target }),
        Role::Map => recorder.record(Map {
            origin: origin(recorder),
            address: call.word(Slot::Destination),
            bytes: call.word(Slot::Size),
            physical: call.word(Slot::Source),
            offset: call.word(Slot::Offset),
        }),
        Role::Finalize => stop_recording(),
        Role::Update => recorder.record(GraphUpdate { graph: target }),
        Role::CaptureBegin => {
            GRAPHS_IN_CAPTURE.fetch_add(1, Relaxed);
            recorder.record(CaptureBegin { queue: target, graph: call.word(Slot::Source), joins: 0 });
        }
        // A queue joins another queue's graph capture by waiting for one of its events, with no call to begin it.
        Role::CaptureQuery if is_capturing() && call.answer().is_some_and(|is_captured| is_captured != 0) => {
            recorder.record(CaptureBegin { queue: target, graph: 0, joins: 1 })
        }
        Role::CaptureEnd => {
            stop_recording();
            recorder.record(CaptureEnd { queue: target, graph: call.output(Slot::Made) });
        }
        _ => {}
    }
}

/// Records what else the ledger must know of a new object.
fn describe(recorder: &Recorder, call: Planned, kind: ObjectKind, handle: u64) {
    let native = call.word(Slot::Native);
    if kind == ObjectKind::Kernel {
        recorder.housekeeping.prepare();
    }
    match kind {
        ObjectKind::Kernel if native != 0 => recorder.kernel_names.set(handle, recorder.kernel_names.get(native)),
        ObjectKind::Kernel => recorder.kernel_names.set(handle, definitions::text(recorder, call.name())),
        ObjectKind::Context if native == 0 => link(recorder, kind, handle, super::NATIVE_CONTEXT.take()),
        ObjectKind::Queue => {
            waits::record_queue(recorder, call, handle);
            link(recorder, kind, handle, native);
        }
        _ => link(recorder, kind, handle, native),
    }
}

fn link(recorder: &Recorder, kind: ObjectKind, handle: u64, native: u64) {
    if native != 0 {
        recorder.record(HandleLink { handle, native, kind: kind as u64 });
    }
}

fn replay_of(call: Planned) -> Replay {
    Replay { graph: call.word(Slot::Source), queue: call.word(Slot::Target), ..Replay::default() }
}

fn made(kind: ObjectKind, parent: u64) -> ObjectCreate {
    ObjectCreate { kind: kind as u64, layer: Layer::Runtime as u64, parent, ..ObjectCreate::default() }
}

#[inline(always)]
fn transfer_of(call: Planned) -> Transfer {
    let [row, rows, slices] = call.region().unwrap_or([
        call.word(Slot::Size),
        if call.has(Slot::Rows) { call.word(Slot::Rows) } else { 1 },
        1,
    ]);
    let span = |pitch| match call.word(pitch) {
        // The host side of a region starts at an offset, so only its pointer can be checked.
        _ if call.has(Slot::Region) => 1,
        0 => 0,
        pitch => pitch.saturating_mul(rows.saturating_sub(1)).saturating_add(row),
    };
    let flag = |set: bool, flag: u64| if set { flag } else { 0 };
    Transfer {
        target: call.word(Slot::Target),
        flags: flag(!call.has(Slot::Source), transfer::FILL)
            | flag(call.is_handle(Slot::Destination), transfer::TO_HANDLE)
            | flag(call.is_handle(Slot::Source), transfer::FROM_HANDLE),
        bytes: row.saturating_mul(rows).saturating_mul(slices),
        destination: call.word(Slot::Destination),
        source: call.word(Slot::Source),
        destination_span: span(Slot::DestinationPitch),
        source_span: span(Slot::SourcePitch),
        ..Transfer::default()
    }
}
