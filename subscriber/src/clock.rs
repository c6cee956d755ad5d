//! The monotonic clock, at a third of the cost of `clock_gettime`.
//!
//! A thread reads the real clock only once in [`REACH`] ticks of the processor's counter. In between it extrapolates
//! from the counter, at the rate that it last measured. The result is right to a microsecond, or to a millisecond if
//! the counter misbehaves.

use crate::os;
use std::cell::Cell;

/// For how many ticks a reading of the real clock is used. This is about a millisecond at most.
const REACH: u64 = 1 << 20;
/// A reading of the clock that took this many ticks or more was interrupted, and is not kept.
const SHARP: u64 = 1 << 10;
const RATE_BITS: u32 = 32;

#[derive(Clone, Copy)]
struct Reading {
    ticks: u64,
    nanos: u64,
    /// Nanoseconds per tick, in fixed point. 0 until there have been two readings.
    rate: u64,
}

thread_local!(static LAST: Cell<Reading> = const { Cell::new(Reading { ticks: 0, nanos: 0, rate: 0 }) });

#[inline(always)]
pub fn nanos() -> u64 {
    LAST.get().nanos_at(ticks()).unwrap_or_else(ask)
}

#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and the C library's clock uses it too.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cold]
#[inline(never)]
fn ask() -> u64 {
    let (before, nanos, after) = (ticks(), os::monotonic_nanos(), ticks());
    if after.wrapping_sub(before) < SHARP {
        LAST.set(LAST.get().followed_by(before.midpoint(after), nanos));
    }
    nanos
}

impl Reading {
    #[inline(always)]
    fn nanos_at(self, ticks: u64) -> Option<u64> {
        let passed = ticks.wrapping_sub(self.ticks);
        (passed < REACH && self.rate != 0).then(|| self.nanos + ((passed * self.rate) >> RATE_BITS))
    }

    fn followed_by(self, ticks: u64, nanos: u64) -> Self {
        let rate = match ticks.wrapping_sub(self.ticks) {
            // The two readings are too close together to give a rate.
            ..REACH => return self,
            _ if self.nanos == 0 => 0,
            passed => (u128::from(nanos.saturating_sub(self.nanos)) << RATE_BITS) / u128::from(passed),
        };
        // No counter that works is slower than 1 GHz.
        Self { ticks, nanos, rate: if rate <= 1 << RATE_BITS { rate as u64 } else { 0 } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counter_is_trusted_only_near_a_reading_and_at_a_likely_rate() {
        let first = Reading { ticks: 0, nanos: 0, rate: 0 }.followed_by(10 * REACH, 5000);
        assert_eq!(first.followed_by(10 * REACH + 400, 5100).nanos_at(10 * REACH + 800), None);
        let second = first.followed_by(14 * REACH, 5000 + REACH);
        assert_eq!(second.nanos_at(14 * REACH + 400), Some(5100 + REACH));
        assert_eq!([15 * REACH, 14 * REACH - 1].map(|ticks| second.nanos_at(ticks)), [None; 2]);
        // The counter stood still for a while, or started again.
        for ticks in [16 * REACH, 3] {
            assert_eq!(second.followed_by(ticks, 100 * REACH).nanos_at(ticks + 1), None);
        }
    }
}
