//! The allocations of a process that has ended, as rows.

use crate::rows::{ALLOCATIONS, CallSite, Key};
use serde::Serialize;
use syclscope_forwarding::{Batch, Reading};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Process, StreamLifetimesResponse};

pub struct Allocations<'a> {
    process: &'a Process,
    key: Key<'a>,
    sites: Vec<CallSite>,
    /// The rows are numbered within each time of a free, and among the live ones. A count from the first allocation
    /// would not do: it shifts when retention removes old events between two attempts.
    freed_micros: Option<u64>,
    number: u64,
}

#[derive(Serialize)]
struct Allocation<'a> {
    since_micros: u64,
    until_micros: u64,
    number: u64,
    freed: u8,
    address: u64,
    bytes: u64,
    kind: String,
    device: Option<u32>,
    thread: u32,
    #[serde(flatten)]
    site: Option<&'a CallSite>,
}

impl<'a> Allocations<'a> {
    pub fn of(process: &'a Process, reading: Reading) -> Self {
        Self { process, key: Key::of(process, reading), sites: Vec::new(), freed_micros: None, number: 0 }
    }

    /// Takes the messages of one stream, in their order.
    pub fn add_to(&mut self, batch: &mut Batch, message: StreamLifetimesResponse) {
        self.sites.extend(message.stacks.iter().map(|stack| CallSite::of(stack.call_site.as_ref())));
        let &Process { incomplete, history_from_micros, duration_micros, .. } = self.process;
        let known = message.lifetimes.iter().filter(|life| match life.freed_micros {
            // Retention may have left only some frees of that microsecond, and they would get other numbers.
            Some(freed) => history_from_micros == 0 || freed > history_from_micros,
            // After a gap, what looks live may have been freed, or may yet be and then come again under another key.
            None => !incomplete,
        });
        for life in known {
            if life.freed_micros != self.freed_micros {
                (self.freed_micros, self.number) = (life.freed_micros, 0);
            }
            let row = Allocation {
                since_micros: life.since_micros,
                until_micros: life.freed_micros.unwrap_or(duration_micros),
                number: self.number,
                freed: life.freed_micros.is_some().into(),
                address: life.address,
                bytes: life.bytes,
                kind: life.kind().name(),
                device: life.device,
                thread: life.thread,
                site: self.sites.get(life.stack as usize),
            };
            batch.add(ALLOCATIONS, &self.key.with(row));
            self.number += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;
    use std::collections::BTreeMap;
    use syclscope_proto::v1::Lifetime;

    const FREES: [Option<u64>; 8] = [Some(3), Some(5), Some(5), Some(7), Some(9), Some(9), None, None];

    /// The address under each key, when retention has taken the first `removed` frees.
    fn addresses(removed: usize) -> BTreeMap<String, Value> {
        let history_from_micros = FREES[..removed].last().map_or(0, |time| time.unwrap());
        let process = Process { history_from_micros, duration_micros: 9, ..Process::default() };
        let lifetimes = (0..).zip(FREES).skip(removed);
        let lifetimes =
            lifetimes.map(|(address, freed_micros)| Lifetime { address, freed_micros, ..Lifetime::default() });
        let (mut batch, reading) =
            (Batch::default(), Reading { unix_micros: 0, version: 1, interval: Default::default() });
        let message = StreamLifetimesResponse { lifetimes: lifetimes.collect(), ..Default::default() };
        Allocations::of(&process, reading).add_to(&mut batch, message);
        let (_, rows) = batch.into_tables().pop_first().unwrap();
        let rows = serde_json::Deserializer::from_slice(&rows).into_iter::<Value>().map(Result::unwrap);
        rows.map(|row| (format!("{} {} {}", row["until_micros"], row["freed"], row["number"]), row["address"].clone()))
            .collect()
    }

    #[test]
    fn an_allocation_keeps_its_key_whatever_retention_removes() {
        let whole = addresses(0);
        assert_eq!(whole.len(), FREES.len());
        for (removed, left) in [(1, 7), (2, 5), (3, 5), (4, 4), (5, 2), (6, 2)] {
            let again = addresses(removed);
            assert_eq!(again.len(), left);
            assert!(again.iter().all(|(key, address)| whole[key] == *address), "{again:?}");
        }
    }
}
