//! Records UR's objects, and the work that is submitted or put into graphs.

use super::plan::{Planned, Role, Slot};
use super::unrecorded_events;
use crate::recorder::Recorder;
use crate::sampling::LiveEvents;
use crate::scope::origin;
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use syclscope_proto::event::*;
use syclscope_proto::v1::{Layer, ObjectKind};

/// How many graphs are being recorded. While there is none, kernels need no records.
static RECORDING: AtomicU32 = AtomicU32::new(0);
static EVENTS: LiveEvents = LiveEvents::new();

/// A transfer or a replay is recorded before its call, which may crash.
#[derive(Clone, Copy)]
struct Submission {
    origin: u64,
    is_dropped: bool,
}

thread_local!(static SUBMISSION: Cell<Submission> = const { Cell::new(Submission { origin: 0, is_dropped: false }) });

fn is_recording() -> bool {
    RECORDING.load(Relaxed) > 0
}

fn stop_recording() {
    let _ = RECORDING.fetch_update(Relaxed, Relaxed, |graphs| graphs.checked_sub(1));
}

/// Whether [`began`] and [`ended`] have anything to do for such a call.
pub const fn moments_of(role: Role) -> (bool, bool) {
    match role {
        Role::Release | Role::ReleaseEvent | Role::Unmap => (true, false),
        Role::Free | Role::Transfer | Role::Replay => (true, true),
        _ => (false, true),
    }
}

#[inline(never)]
pub fn began(recorder: &Recorder, call: Planned) {
    match call.role() {
        Role::Release => recorder.record(ObjectRelease { handle: call.word(Slot::Target), level_zero: 0 }),
        Role::ReleaseEvent => {
            EVENTS.remove();
            let handle = call.word(Slot::Target);
            if !unrecorded_events::skips(recorder, handle) {
                recorder.record(ObjectRelease { handle, level_zero: 0 });
            }
        }
        Role::Transfer => {
            let origin = origin(recorder);
            SUBMISSION
                .set(Submission { origin, is_dropped: !recorder.record_use(Transfer { origin, ..transfer_of(call) }) });
        }
        Role::Replay => {
            let replay = Replay { origin: origin(recorder), graph: call.word(Slot::Source), ..Replay::default() };
            SUBMISSION.set(Submission { origin: replay.origin, is_dropped: !recorder.record_use(replay) });
        }
        Role::Free => recorder.record(Free {
            origin: origin(recorder),
            address: call.word(Slot::Source),
            role: role::USM,
            queue: call.word(Slot::Target),
        }),
        Role::Unmap => recorder.record(Unmap {
            origin: origin(recorder),
            address: call.word(Slot::Destination),
            bytes: call.word(Slot::Size),
        }),
        _ => {}
    }
}

#[inline(never)]
pub fn ended(recorder: &Recorder, call: Planned, result: u32) {
    let (target, result) = (call.word(Slot::Target), u64::from(result));
    let mut submission = None;
    match call.role() {
        Role::Transfer | Role::Replay => {
            let Submission { origin, is_dropped } = *submission.insert(SUBMISSION.get());
            if result != 0 && !is_dropped {
                take_back(recorder, call, origin, result);
            }
        }
        Role::Work if !is_recording() => {}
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
        Role::Free if result != 0 => {
            recorder.record(FreeFailed { origin: origin(recorder), address: call.word(Slot::Source), result })
        }
        _ if result == 0 => succeeded(recorder, call, target),
        _ => {}
    }
    // The program cannot hold an allocation's event, and 2025.3 never releases it.
    if result == 0 && call.output(Slot::Event) != 0 && !matches!(call.role(), Role::Alloc(_)) {
        let (handle, is_growing) = (call.output(Slot::Event), EVENTS.add());
        if submission.is_some_and(|submission| submission.is_dropped) {
            return unrecorded_events::add(recorder, handle);
        }
        let origin = if is_growing { submission.map_or_else(|| origin(recorder), |known| known.origin) } else { 0 };
        unrecorded_events::forget(handle);
        recorder.record(ObjectCreate { origin, handle, ..made(ObjectKind::Event, target) });
    }
}

/// Not as a use: if this record were dropped, the refused call would stay in the totals.
#[cold]
#[inline(never)]
fn take_back(recorder: &Recorder, call: Planned, origin: u64, result: u64) {
    if call.role() == Role::Replay {
        recorder.record(Replay { origin, graph: call.word(Slot::Source), result, ..Replay::default() });
    } else {
        let refused = transfer_of(call);
        recorder.record(Transfer { origin, result, flags: refused.flags | transfer::REFUSAL, ..refused });
    }
}

#[inline(never)]
fn succeeded(recorder: &Recorder, call: Planned, target: u64) {
    match call.role() {
        Role::Create(kind) => {
            RECORDING.fetch_add((kind == ObjectKind::CommandBuffer).into(), Relaxed);
            let origin = if kind != ObjectKind::Event || EVENTS.add() { origin(recorder) } else { 0 };
            let (handle, device) = (call.output(Slot::Made), call.word(Slot::Device));
            unrecorded_events::forget(handle);
            recorder.record(ObjectCreate { origin, handle, device, ..made(kind, target) });
        }
        Role::Retain if !unrecorded_events::skips(recorder, target) => recorder.record(ObjectRetain { handle: target }),
        Role::Map => recorder.record(Map {
            origin: origin(recorder),
            address: call.word(Slot::Destination),
            bytes: call.word(Slot::Size),
            physical: call.word(Slot::Source),
            offset: call.word(Slot::Offset),
        }),
        Role::Work if is_recording() => {
            call.kernel_pointers().for_each(|address| recorder.record(NodePointer { address }));
            recorder.record(Node { target });
        }
        Role::PointerArgument if is_recording() => recorder.record(NodePointer { address: call.word(Slot::Source) }),
        Role::Finalize => stop_recording(),
        Role::Update => recorder.record(GraphUpdate { graph: target }),
        Role::CaptureBegin => {
            RECORDING.fetch_add(1, Relaxed);
            recorder.record(CaptureBegin { queue: target, graph: call.word(Slot::Source), joins: 0 });
        }
        // A queue joins a recording by waiting for one of its events.
        Role::CaptureQuery if is_recording() && call.answer() => {
            recorder.record(CaptureBegin { queue: target, graph: 0, joins: 1 })
        }
        Role::CaptureEnd => {
            stop_recording();
            recorder.record(CaptureEnd { queue: target, graph: call.output(Slot::Made) });
        }
        _ => {}
    }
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
