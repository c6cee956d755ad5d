//! Work that is not known to have ended: frees that come too early for it, and what was under way when things went
//! wrong.

use super::uses::{MemoryId, QueuedUse, Use};
use crate::memory::address_map::PROGRAM;
use crate::memory::misuses::{FaultyCall, MisusedMemory};
use crate::stacks::{Resolver, Site};
use crate::{Inquiry, Ledger};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use syclscope_proto::v1::in_flight::Line;
use syclscope_proto::v1::{self, End, FindingKind, InFlight, WorkKind};

const LISTED: usize = 20;
/// Far more are kept than listed, since call paths are grouped into lines only when somebody asks.
const KEPT_CALL_PATHS: usize = 512;

/// The work that was in flight at one moment.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Snapshot {
    /// The newest work of each call path and kernel, with its device and how many there are. The newest first.
    newest: Vec<(Use, Option<u32>, u64)>,
    count: u64,
    has_more: bool,
}

impl Ledger {
    /// Reports `freed_in_flight` if work that uses the allocation at `base` may still run. Call this before the free is
    /// applied.
    #[inline]
    pub(crate) fn check_for_work_in_flight(&mut self, time: u64, site: Site, base: u64) {
        let queued = self
            .memory
            .uses
            .sure_uses(MemoryId::Range(PROGRAM, base))
            .find(|it| self.work.order.is_in_flight(it.ticket) && !self.may_be_end_of_previous(base, it));
        let Some(&queued) = queued else { return };
        // On a lost device every wait fails, and leaves no record.
        if self.work.is_recorded() && self.failures.lost.is_empty() {
            let misused = self.memory.map.get(PROGRAM, base).and_then(MisusedMemory::live);
            let call = FaultyCall { launched: Some(queued.what.site), ..FaultyCall::by(queued) };
            self.note_misuse(time, FindingKind::FreedInFlight, site, call, misused);
        }
    }

    /// Whether the kernel may have been given `base` as the end of the array before it, as in `(begin, end)`.
    ///
    /// The records cannot tell that from two arrays that lie side by side. We take it for an end if the same work uses
    /// the array before it, and the memory at `base` has served other work that has ended.
    #[cold]
    fn may_be_end_of_previous(&self, base: u64, queued: &QueuedUse) -> bool {
        let (uses, order) = (&self.memory.uses, &self.work.order);
        let previous = self.memory.map.owned_around(base.wrapping_sub(1)).filter(|_| queued.is_start_only);
        previous.is_some_and(|(previous, _)| {
            // A later use in the same in-order queue replaces the record of an earlier one.
            let is_same_work =
                |other: &QueuedUse| other.ticket == queued.ticket || order.implies(other.ticket, queued.ticket);
            uses.sure_uses(MemoryId::Range(PROGRAM, previous)).any(is_same_work)
                && uses.has_ended_use(order, MemoryId::Range(PROGRAM, base))
        })
    }

    /// Saves the work that is in flight when a device is lost. The program's clean-up will destroy the queues that know
    /// it.
    pub(crate) fn note_work_at_device_loss(&mut self) {
        if self.work.at_device_loss.is_none() {
            let is_whole = self.has_all_uses_so_far();
            self.work.at_device_loss = Some(if is_whole { self.work_in_flight() } else { Snapshot::default() });
        }
    }

    fn work_in_flight(&self) -> Snapshot {
        let order = &self.work.order;
        let all = order.in_flight().filter(|(_, work)| work.what.kind != WorkKind::Unspecified);
        let lines = all.into_group_map_by(|(queue, work)| (work.what.site, work.what.kernel, queue.device));
        let newest =
            lines.values().filter_map(|all| Some((all.iter().max_by_key(|(_, work)| work.ticket)?, all.len())));
        let newest = newest.k_smallest_by_key(KEPT_CALL_PATHS, |((_, work), _)| Reverse(work.ticket));
        Snapshot {
            newest: newest.map(|((queue, work), count)| (work.what, queue.device, count as u64)).collect(),
            count: lines.values().map(|all| all.len() as u64).sum(),
            has_more: order.has_older_work_in_flight(),
        }
    }

    /// Whether the process was ended by a signal, or by an `_exit` that was not known to succeed.
    fn was_cut_short(&self) -> bool {
        self.signal.is_some() || self.ended && self.end() == End::Abrupt && self.exit_code != Some(0)
    }

    pub(crate) fn work_message(&self, resolver: &mut Resolver, what: Use) -> v1::Submission {
        let origin = self.places.origin(what.site);
        v1::Submission {
            kind: what.kind.into(),
            kernel: self.kernel_name(what),
            time_micros: what.time,
            stack: resolver.frames(origin),
            call_site: resolver.call_site(origin),
        }
    }
}

impl Inquiry<'_> {
    /// The work that was in flight at a lost device, a crash or a kill. `None` otherwise, or if that is not known.
    pub fn in_flight(&mut self) -> Option<InFlight> {
        let ledger = self.ledger;
        let Snapshot { newest, count, has_more } = match &ledger.work.at_device_loss {
            Some(snapshot) => Some(snapshot.clone()).filter(|snapshot| snapshot.count > 0)?,
            None if ledger.was_cut_short() && ledger.has_all_uses() => ledger.work_in_flight(),
            None => return None,
        };
        let mut lines = IndexMap::<_, Line, RandomState>::default();
        for (what, device, count) in newest {
            let stack = self.stack(what.site);
            let key = (self.resolver.table.line_of(stack), what.kernel, device);
            let first = || Line { newest: Some(ledger.work_message(&mut self.resolver, what)), device, count: 0 };
            lines.entry(key).or_insert_with(first).count += count;
        }
        let at_device_loss = ledger.work.at_device_loss.is_some();
        Some(InFlight { lines: lines.into_values().take(LISTED).collect(), count, has_more, at_device_loss })
    }
}
