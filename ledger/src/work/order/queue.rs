//! The unfinished work of one queue, and how the end of one piece of work ends others.

use crate::objects::table::HandleKey;
use crate::work::uses::Use;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use syclscope_proto::work::IN_ORDER;

/// How many pieces of unfinished work a queue keeps one by one.
pub(crate) const KEPT: usize = 1024;
const SLOT_BITS: u32 = 20;
/// The slot of work whose order we do not follow.
pub(super) const NO_SLOT: usize = (1 << SLOT_BITS) - 1;

/// Names one piece of work: its number in the stream, and the slot of its queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticket(u64);

impl Ticket {
    pub(super) fn new(number: u64, slot: usize) -> Self {
        Self(number << SLOT_BITS | slot as u64)
    }

    pub(super) fn slot(self) -> usize {
        self.0 as usize & NO_SLOT
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UnfinishedWork {
    pub ticket: Ticket,
    pub what: Use,
    pub(super) thread: u32,
    pub(super) follows_all: bool,
    /// The queue's latest barrier when it was submitted.
    pub(super) barrier: Option<Ticket>,
    pub(super) dependencies: Vec<Ticket>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub device: Option<u32>,
    pub context: u64,
    /// Its handles. The first is the one that it was made with, and the others are the same queue in another layer.
    pub(super) names: Vec<HandleKey>,
    pub(super) flags: u64,
    /// The program can wait for it in ways that we do not see.
    pub(super) has_unseen_waits: bool,
    /// All its work up to and including this ticket has ended.
    pub(super) ended: Ticket,
    pub(super) barrier: Option<Ticket>,
    pub(super) unfinished: VecDeque<UnfinishedWork>,
    pub(super) older: Option<OlderWork>,
    /// The oldest work that has ended out of order since the queue was last empty. `older` is only a range of tickets,
    /// so from this one on it cannot say which work is still in flight.
    pub(super) first_ended_early: Option<Ticket>,
}

/// Unfinished work that is too old to be kept one by one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct OlderWork {
    newest: Ticket,
    /// For each queue, the newest work that any of it depends on.
    dependencies: Vec<Ticket>,
}

/// Work that a wait has shown to have ended: one piece, or all of a queue's up to a ticket.
#[derive(Clone, Copy)]
pub(super) enum Completion {
    Only(Ticket),
    UpTo(Ticket),
}

impl Queue {
    pub(super) fn is_in_order(&self) -> bool {
        self.flags & IN_ORDER != 0
    }

    pub(super) fn find(&self, ticket: Ticket) -> Option<usize> {
        self.unfinished.binary_search_by_key(&ticket, |work| work.ticket).ok()
    }

    pub(super) fn older_work_with(&self, ticket: Ticket) -> Option<&OlderWork> {
        self.older.as_ref().filter(|older| ticket <= older.newest)
    }

    pub(super) fn take_out(&mut self, place: usize) -> Option<UnfinishedWork> {
        let work = self.unfinished.remove(place)?;
        self.first_ended_early = Some(self.first_ended_early.map_or(work.ticket, |first| first.min(work.ticket)));
        Some(work)
    }

    pub(super) fn merge_oldest(&mut self) {
        let Some(oldest) = self.unfinished.pop_front() else { return };
        let older = self.older.get_or_insert_default();
        older.newest = oldest.ticket;
        for dependency in oldest.dependencies {
            match older.dependencies.iter_mut().find(|known| known.slot() == dependency.slot()) {
                Some(known) => *known = dependency.max(*known),
                None => older.dependencies.push(dependency),
            }
        }
    }

    /// Marks work as ended, and adds the work that it depended on to `more`.
    pub(super) fn complete(&mut self, completion: Completion, more: &mut Vec<Completion>) {
        let last = match completion {
            Completion::Only(ticket) | Completion::UpTo(ticket) if ticket <= self.ended => return,
            Completion::UpTo(ticket) => ticket,
            Completion::Only(ticket) if self.is_in_order() => ticket,
            Completion::Only(ticket) => match self.older_work_with(ticket) {
                Some(older) => older.newest,
                None => {
                    let Some(work) = self.find(ticket).and_then(|place| self.take_out(place)) else { return };
                    more.extend(work.dependencies.into_iter().chain(work.barrier).map(Completion::Only));
                    return more.extend(work.follows_all.then_some(Completion::UpTo(ticket)));
                }
            },
        };
        self.ended = last;
        if let Some(older) = &mut self.older {
            more.extend(older.dependencies.drain(..).map(Completion::UpTo));
            self.older.take_if(|older| older.newest <= last);
        }
        let ended = self.unfinished.partition_point(|work| work.ticket <= last);
        more.extend(self.unfinished.drain(..ended).flat_map(|work| work.dependencies).map(Completion::Only));
        if self.unfinished.is_empty() && self.older.is_none() {
            self.first_ended_early = None;
        }
    }
}
