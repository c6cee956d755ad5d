//! Tells the allocations that were made after a moment from those before it.
//!
//! Timestamps decide this, except within the moment's own microsecond. For that microsecond, a [`Cut`] lists the
//! allocations that came before the moment.

use super::past::Past;
use super::replay::Stop;
use foldhash::HashMap;
use syclscope_ledger::memory::{Allocation, Freed, Key};
use syclscope_ledger::{Ledger, Position};
use tonic::Status;

#[derive(Clone)]
pub struct Cut {
    pub time: u64,
    /// Known only if the cut was made from a ledger, and not from a time alone.
    pub position: Option<Position>,
    /// The allocations made in the cut's microsecond but before the cut. Each has the sequence by which it was freed,
    /// if that was in the same microsecond, or else `u64::MAX`. `None` if the whole microsecond is before the cut.
    earlier: Option<HashMap<Key, u64>>,
}

impl Cut {
    /// A cut at the current position of `ledger`.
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

    /// This cut for use with a later `ledger`. It drops the listed allocations that the ledger has already freed.
    pub fn seen_from(&self, ledger: &Ledger) -> Self {
        let mut cut = self.clone();
        cut.earlier.iter_mut().for_each(|earlier| earlier.retain(|_, gone| *gone > ledger.next_sequence()));
        cut
    }

    #[inline]
    pub fn precedes_live(&self, key: Key, live: &Allocation) -> bool {
        live.since > self.time
            || live.since == self.time && self.earlier.as_ref().is_some_and(|it| !it.contains_key(&key))
    }

    /// Like [`Self::precedes_live`], for a freed allocation. The caller must pass every free, in order.
    #[inline]
    pub fn precedes_freed(&mut self, freed: &Freed) -> bool {
        let (since, key) = (freed.allocation.since, freed.key());
        since > self.time || since == self.time && self.earlier.as_mut().is_some_and(|it| it.remove(&key).is_none())
    }
}
