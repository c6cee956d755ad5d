//! Records what PyTorch's XPU allocator reports to its profiler, even when no profiler runs: each block that is taken
//! or returned, and each failed allocation.
//!
//! The allocator makes these calls under the device's lock, so they arrive in the order in which its totals changed.

use super::original;
use crate::definitions::{self, SourceLocation};
use crate::guard::{self, with_recorder};
use crate::recorder::Recorder;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use syclscope_proto::event::{Alloc, Free, TensorRefused, TensorTotals, pytorch, role};

/// `c10::DeviceType::XPU`
const XPU: u8 = 12;
/// While PyTorch's totals agree with the blocks that it reports, they are recorded only once in this many calls.
const CALLS_PER_CHECK: u64 = 1024;

/// `c10::Device`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Device {
    kind: u8,
    index: u8,
}

/// What PyTorch last said of one device.
struct Told {
    allocated: AtomicU64,
    reserved: AtomicU64,
    calls: AtomicU64,
}

static TOLD: [Told; 256] =
    [const { Told { allocated: AtomicU64::new(0), reserved: AtomicU64::new(0), calls: AtomicU64::new(0) } }; 256];

/// Defines `$name` as the C++ function `$symbol` of `libc10.so`. `$record` sees the calls that are about an XPU.
macro_rules! stand_in {
    ($(#[$doc:meta])* $symbol:literal, $name:ident($($argument:ident: $type:ty),*) => $record:ident) => {
        $(#[$doc])*
        // The real function may throw, so nothing in this frame has a destructor.
        #[unsafe(export_name = $symbol)]
        pub extern "C-unwind" fn $name($($argument: $type,)* device: Device) {
            type Real = extern "C-unwind" fn($($type,)* Device);

            #[inline(never)]
            extern "C" fn watch($($argument: $type,)* device: Device) -> Option<Real> {
                static REAL: OnceLock<Option<usize>> = OnceLock::new();
                if device.kind == XPU {
                    with_recorder(|recorder| $record(recorder, $($argument,)* device.index));
                }
                // Search outside the `OnceLock`, since the search waits for the dynamic loader's lock.
                let real = REAL.get().copied().or_else(|| {
                    let found = guard::contain(|| original::find("libc10.so".as_ref(), $symbol, $name as Real as usize))?;
                    Some(*REAL.get_or_init(|| found))
                });
                // SAFETY: the symbol spells out this signature.
                real.flatten().map(|real| unsafe { std::mem::transmute::<usize, Real>(real) })
            }

            if let Some(real) = watch($($argument,)* device) {
                real($($argument,)* device);
            }
        }
    };
}

stand_in! {
    /// `c10::reportMemoryUsageToProfiler`. `change` is negative for a block that is returned.
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
    report_memory_usage(address: u64, change: i64, allocated: u64, reserved: u64) => record_block
}

stand_in! {
    /// `c10::reportOutOfMemoryToProfiler`, which comes just before the exception.
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
    report_out_of_memory(bytes: i64, allocated: u64, reserved: u64) => record_refusal
}

#[inline(always)]
fn origin(recorder: &Recorder) -> u64 {
    let mark = SourceLocation { function: pytorch::TENSOR_FUNCTION.as_bytes(), file: b"", line: 0 };
    definitions::origin(recorder, definitions::location(recorder, mark))
}

#[inline(always)]
fn record_block(recorder: &Recorder, address: u64, change: i64, allocated: u64, reserved: u64, index: u8) {
    let origin = origin(recorder);
    match u64::try_from(change) {
        Ok(bytes) => recorder.record(Alloc {
            origin,
            address,
            bytes,
            role: role::BLOCK,
            pool: pytorch::POOL,
            ..Alloc::default()
        }),
        Err(_) => recorder.record(Free { origin, address, role: role::BLOCK, ..Free::default() }),
    }
    let Told { allocated: last_allocated, reserved: last_reserved, calls } = &TOLD[usize::from(index)];
    let expected = (last_allocated.load(Relaxed).wrapping_add_signed(change), last_reserved.load(Relaxed));
    if (allocated, reserved) != expected || calls.load(Relaxed) % CALLS_PER_CHECK == 0 {
        recorder.record(TensorTotals { index: index.into(), address, allocated, reserved });
    }
    last_allocated.store(allocated, Relaxed);
    last_reserved.store(reserved, Relaxed);
    calls.store(calls.load(Relaxed) + 1, Relaxed);
}

fn record_refusal(recorder: &Recorder, bytes: i64, allocated: u64, reserved: u64, index: u8) {
    recorder.record(TensorTotals { index: index.into(), address: 0, allocated, reserved });
    recorder.record(TensorRefused { origin: origin(recorder), index: index.into(), bytes: bytes as u64 });
}
