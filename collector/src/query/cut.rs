//! Tells the allocations that were made after a moment from those before it.
//!
//! Their times do that, but for those of the moment's own microsecond. The earlier of these are listed.

use super::past::Past;
use super::replay::Stop;
use foldhash::HashMap;
use syclscope_ledger::memory::{Allocation, Freed, Key};
use syclscope_ledger::{Ledger, Position};
use tonic::Status;

#[derive(Clone)]
pub struct Cut {
    pub time: u64,
    /// Known if it took a replay.
    pub position: Option<Position>,
    /// Each with the sequence by which it had been freed, if that was in the same microsecond. `None` if all are earlier.
    earlier: Option<HashMap<Key, u64>>,
}

impl Cut {
    /// At the moment that `ledger` has come to.
    pub fn here(ledger: &Ledger) -> Self {
        let latest = ledger.memory.live(None).filter(|(_, live)| live.since == ledger.now());
        let earlier = Some(latest.map(|(key, _)| (key, u64::MAX)).collect());
        Self { time: ledger.now(), position: Some(ledger.position()), earlier }
    }

    pub fn at(past: &Past, stop: Stop) -> Result<Self, Status> {
        let mut replay = match stop {
            Stop::Time(time) => return Ok(Self { time, position: None, earlier: None }),
            Stop::Mark(mark) if !past.has(stop)? => return Ok(Self { time: mark.time, position: None, earlier: None }),
            _ => past.replay_from(stop)?,
        };
        let mut cut = Self::here(&replay.ledger);
        (replay.stop, replay.ledger.memory.departed) = (Stop::Time(cut.time), Some(Vec::new()));
        let mut seen = 0;
        // An address may be freed and given out again within the microsecond.
        while replay.step(|ledger, _, _| {
            let departed = ledger.memory.departed.as_deref().unwrap_or_default();
            for freed in departed.get(std::mem::replace(&mut seen, departed.len())..).unwrap_or_default() {
                if let Some(gone) = cut.earlier.as_mut().and_then(|earlier| earlier.get_mut(&freed.key())) {
                    *gone = ledger.next_sequence().min(*gone);
                }
            }
        })? {}
        Ok(cut)
    }

    /// The same, for a ledger that is further on.
    pub fn seen_from(&self, ledger: &Ledger) -> Self {
        let mut cut = self.clone();
        cut.earlier.iter_mut().for_each(|earlier| earlier.retain(|_, gone| *gone > ledger.next_sequence()));
        cut
    }

    #[inline]
    pub fn comes_before(&self, key: Key, live: &Allocation) -> bool {
        live.since > self.time
            || live.since == self.time && self.earlier.as_ref().is_some_and(|it| !it.contains_key(&key))
    }

    /// Like [`Self::comes_before`]. It must be shown every free, in their order.
    #[inline]
    pub fn came_before(&mut self, freed: &Freed) -> bool {
        let (since, key) = (freed.allocation.since, freed.key());
        since > self.time || since == self.time && self.earlier.as_mut().is_some_and(|it| it.remove(&key).is_none())
    }
}
