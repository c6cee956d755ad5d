//! Which calls are worth a timing or a stack, where taking one for each would cost too much.

use crate::os;
use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Odd, so that a loop that alternates two calls has both timed.
const TIME_ONE_IN: u32 = 17;
/// More live events than work in flight usually has.
const MANY: i64 = 64;

thread_local! {
    static CALLS: Cell<u32> = const { Cell::new(0) };
    static BEGAN: Cell<u64> = const { Cell::new(0) };
}

/// Before an allocation or a free.
#[inline]
pub fn start_timing() {
    let calls = (CALLS.get() + 1) % TIME_ONE_IN;
    CALLS.set(calls);
    BEGAN.set(if calls == 0 { os::monotonic_nanos() } else { 0 });
}

/// After it. 0 unless this one was timed.
#[inline]
pub fn nanos() -> u64 {
    match BEGAN.replace(0) {
        0 => 0,
        began => os::monotonic_nanos().saturating_sub(began),
    }
}

/// Roughly how many events are live. There is one for each submission, so the count takes no locked
/// instruction, and threads that race may lose a step.
pub struct LiveEvents {
    now: AtomicI64,
    most: AtomicI64,
}

impl LiveEvents {
    pub const fn new() -> Self {
        Self { now: AtomicI64::new(0), most: AtomicI64::new(0) }
    }

    /// Counts one more, and tells whether their number is growing.
    #[inline]
    pub fn add(&self) -> bool {
        let now = self.now.load(Relaxed) + 1;
        self.now.store(now, Relaxed);
        now > MANY || now > self.most.load(Relaxed) && self.most.fetch_max(now, Relaxed) < now
    }

    /// A retained event is released twice, which must not hide that many later leaks.
    #[inline]
    pub fn remove(&self) {
        self.now.store((self.now.load(Relaxed) - 1).max(0), Relaxed);
    }
}

#[test]
fn surplus_releases_do_not_hide_later_growth() {
    let events = LiveEvents::new();
    (0..1000).for_each(|_| events.remove());
    assert!(events.add());
}
