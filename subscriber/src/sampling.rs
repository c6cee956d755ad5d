//! Which calls are worth a timing or a stack, where taking one for each would cost too much.

use crate::os;
use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// The number is odd, so that both calls get timed in a loop that alternates two.
const TIME_ONE_IN: u32 = 17;
/// Work in flight rarely has more live events than this, so beyond it every new event gets a stack.
const MANY: i64 = 64;

thread_local! {
    static CALLS: Cell<u32> = const { Cell::new(0) };
    static BEGAN: Cell<u64> = const { Cell::new(0) };
}

/// Call this before an allocation or a free. It starts the clock for one call in [`TIME_ONE_IN`].
#[inline]
pub fn start_timing() {
    let calls = (CALLS.get() + 1) % TIME_ONE_IN;
    CALLS.set(calls);
    BEGAN.set(if calls == 0 { os::monotonic_nanos() } else { 0 });
}

/// How long the call since [`start_timing`] took, or 0 if it was not timed.
#[inline]
pub fn nanos() -> u64 {
    match BEGAN.replace(0) {
        0 => 0,
        began => os::monotonic_nanos().saturating_sub(began),
    }
}

/// Roughly how many events are live. Each submission makes an event, so the count avoids locked instructions, and
/// racing threads may lose an update.
pub struct LiveEvents {
    now: AtomicI64,
    most: AtomicI64,
}

impl LiveEvents {
    pub const fn new() -> Self {
        Self { now: AtomicI64::new(0), most: AtomicI64::new(0) }
    }

    /// Counts a new event. Returns whether the count is at a new high or above [`MANY`], which may mean a leak.
    #[inline]
    pub fn add(&self) -> bool {
        let now = self.now.load(Relaxed) + 1;
        self.now.store(now, Relaxed);
        now > MANY || now > self.most.load(Relaxed) && self.most.fetch_max(now, Relaxed) < now
    }

    /// Counts a release. A retained event is released more than once, so the count stops at 0. A negative count would
    /// hide later leaks.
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
