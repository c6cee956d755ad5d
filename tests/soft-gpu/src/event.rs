//! Events and event pools.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use level_zero_sys::*;

use crate::device;
use crate::driver::Token;
use crate::ffi::*;

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeEventPoolCreate,
    zeEventPoolDestroy,
    zeEventCreate,
    zeEventCounterBasedCreate,
    zeEventDestroy,
    zeEventHostSignal,
    zeEventHostReset,
    zeEventHostSynchronize,
    zeEventQueryStatus,
    zeEventQueryKernelTimestamp,
];

/// Intel's own ways to make an event without a pool.
pub const EXTENSION_FUNCTIONS: EntryPoints = entry_points![zexCounterBasedEventCreate, zexCounterBasedEventCreate2];

const NOT_SIGNALLED: u64 = 0;

/// The time of the last signal. Commands hold clones, so they may outlive the handle.
#[derive(Clone, Default)]
pub struct Event(Arc<AtomicU64>);

impl Event {
    pub fn signal(&self) {
        self.0.store(device::now().max(NOT_SIGNALLED + 1), Release);
    }

    pub fn reset(&self) {
        self.0.store(NOT_SIGNALLED, Release);
    }

    fn is_signalled(&self) -> bool {
        self.0.load(Acquire) != NOT_SIGNALLED
    }

    pub fn timestamps(&self) -> ze_kernel_timestamp_result_t {
        let time = self.0.load(Acquire);
        let span = ze_kernel_timestamp_data_t { kernelStart: time, kernelEnd: time };
        ze_kernel_timestamp_result_t { global: span, context: span }
    }
}

extern "C" fn zeEventPoolCreate(
    _context: Unused,
    _desc: Unused,
    _device_count: u32,
    _devices: Unused,
    out: Out<Box<Token>>,
) -> ze_result_t {
    create(out, Token::default())
}

extern "C" fn zeEventPoolDestroy(pool: Option<Box<Token>>) -> ze_result_t {
    destroy(pool)
}

pub extern "C" fn zeEventCreate(owner: Option<&Token>, _desc: Unused, out: Out<Box<Event>>) -> ze_result_t {
    handle!(owner);
    create(out, Event::default())
}

/// A counter-based event is complete until work is attached to it.
extern "C" fn zeEventCounterBasedCreate(
    _context: Unused,
    _device: Unused,
    _desc: Unused,
    out: Out<Box<Event>>,
) -> ze_result_t {
    let event = Event::default();
    event.signal();
    create(out, event)
}

use zeEventCounterBasedCreate as zexCounterBasedEventCreate2;

extern "C" fn zexCounterBasedEventCreate(
    context: Unused,
    device: Unused,
    _device_counter: Unused,
    _host_counter: Unused,
    _completion_value: u64,
    desc: Unused,
    out: Out<Box<Event>>,
) -> ze_result_t {
    zeEventCounterBasedCreate(context, device, desc, out)
}

pub extern "C" fn zeEventDestroy(event: Option<Box<Event>>) -> ze_result_t {
    destroy(event)
}

extern "C" fn zeEventHostSignal(event: Option<&Event>) -> ze_result_t {
    handle!(event).signal();
    ZE_RESULT_SUCCESS
}

pub extern "C" fn zeEventHostReset(event: Option<&Event>) -> ze_result_t {
    handle!(event).reset();
    ZE_RESULT_SUCCESS
}

pub extern "C" fn zeEventHostSynchronize(event: Option<&Event>, timeout_ns: u64) -> ze_result_t {
    let event = handle!(event);
    let mut deadline = None;
    while !event.is_signalled() {
        let now = device::now();
        if now >= *deadline.get_or_insert(now.saturating_add(timeout_ns)) {
            return ZE_RESULT_NOT_READY;
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    ZE_RESULT_SUCCESS
}

pub extern "C" fn zeEventQueryStatus(event: Option<&Event>) -> ze_result_t {
    zeEventHostSynchronize(event, 0)
}

extern "C" fn zeEventQueryKernelTimestamp(
    event: Option<&Event>,
    out: Out<ze_kernel_timestamp_result_t>,
) -> ze_result_t {
    let event = handle!(event);
    match event.is_signalled() {
        true => answer(out, event.timestamps()),
        false => ZE_RESULT_NOT_READY,
    }
}
