//! Bounds the memory of concurrent queries. A query takes about as much memory as the ledger that it reads.

use crate::recording::Stream;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use tonic::Status;

/// A query up to this size is not counted here. Only the limit on concurrent calls applies to it.
const SMALL_BYTES: usize = 4 << 20;
/// A query waits for its turn if the running queries would take more than this together with it.
const AT_ONCE_BYTES: usize = 96 << 20;
/// The longest wait for a turn. The query ahead may have a slow reader, so the waiting one then starts anyway.
const PATIENCE: Duration = Duration::from_secs(20);
/// A query is refused if other queries are running and the total would exceed this.
const MAX_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Default)]
struct Taken {
    all: usize,
    /// The part of `all` held by queries that follow no process. Those end by themselves, so are worth waiting for.
    passing: usize,
}

#[derive(Clone, Default)]
pub struct Budget(Arc<(Mutex<Taken>, Condvar)>);

/// A query's share of the budget, which is given back on drop.
pub struct Grant(Budget, Taken);

impl Budget {
    /// Reserves memory for a query about `stream`. A query that `follows` the process runs until its caller stops it.
    pub fn for_work_on(&self, stream: &Stream, follows: bool) -> Result<Grant, Status> {
        let bytes = stream.ledger().working_bytes();
        self.take(bytes, follows)
    }

    pub fn for_advice_on(&self, stream: &Stream, max_bytes: Option<u64>) -> Result<Grant, Status> {
        let bytes = syclscope_ledger::advice::working_bytes(&stream.ledger());
        if max_bytes.is_some_and(|most| bytes as u64 > most) {
            let size = syclscope_wording::size(bytes as u64);
            return Err(Status::out_of_range(format!("the advice would take about {size}, above `max_working_bytes`")));
        }
        self.take(bytes, false)
    }

    fn take(&self, bytes: usize, follows: bool) -> Result<Grant, Status> {
        if bytes <= SMALL_BYTES {
            return Ok(Grant(self.clone(), Taken::default()));
        }
        let (taken, given_back) = &*self.0;
        let must_wait = |taken: &mut Taken| !follows && taken.passing > 0 && taken.passing + bytes > AT_ONCE_BYTES;
        let (mut taken, _) = given_back.wait_timeout_while(taken.lock().unwrap(), PATIENCE, must_wait).unwrap();
        // Followers may never end, so their memory counts only against other followers.
        let others = if follows { taken.all } else { taken.passing };
        if others > 0 && others + bytes > MAX_BYTES {
            return Err(Status::resource_exhausted(
                "the collector is busy with other large queries; ask again when they have ended",
            ));
        }
        let more = Taken { all: bytes, passing: if follows { 0 } else { bytes } };
        *taken = Taken { all: taken.all + more.all, passing: taken.passing + more.passing };
        Ok(Grant(self.clone(), more))
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        let Self(Budget(shared), own) = self;
        if own.all > 0 {
            crate::heap::trim();
        }
        let mut taken = shared.0.lock().unwrap();
        *taken = Taken { all: taken.all - own.all, passing: taken.passing - own.passing };
        shared.1.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn large_queries_take_turns() {
        let (budget, running) = (Budget::default(), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let _grant = budget.take(AT_ONCE_BYTES * 2 / 3, false).unwrap();
                    assert_eq!(running.fetch_add(1, SeqCst), 0);
                    std::thread::sleep(Duration::from_millis(5));
                    running.fetch_sub(1, SeqCst);
                });
            }
        });
    }

    #[test]
    fn followers_are_refused_past_the_limit_and_keep_nobody_else_out() {
        let budget = Budget::default();
        let first = budget.take(2 * MAX_BYTES, true).unwrap();
        assert!(budget.take(SMALL_BYTES + 1, true).is_err());
        assert!(budget.take(SMALL_BYTES, true).is_ok() && budget.take(2 * MAX_BYTES, false).is_ok());
        drop(first);
        assert!(budget.take(MAX_BYTES, true).is_ok());
    }
}
