//! Which work is known to have ended. That follows from the recorded waits and dependencies, never from timing.
//!
//! Invariants:
//! - Tickets rise through the stream, so one that outlives its queue reads as ended in whichever queue takes the slot.
//! - A queue keeps its newest [`KEPT`] pieces of unfinished work. Older ones become one lump, so memory is bounded.
//! - Where something is not known exactly, more work counts as ended. That can hide a mistake, but invents none.

use super::uses::Use;
use crate::objects::table::Name;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use syclscope_proto::work::{AFTER_EARLIER_WORK, BEFORE_LATER_WORK, IN_ORDER, SYNCHRONOUS};

pub(crate) const KEPT: usize = 1024;
const SLOT_BITS: u32 = 20;
/// The slot of work whose order we do not follow.
const NO_SLOT: usize = (1 << SLOT_BITS) - 1;

/// Names one piece of work: its number in the stream, and the slot of its queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticket(u64);

impl Ticket {
    fn new(number: u64, slot: usize) -> Self {
        Self(number << SLOT_BITS | slot as u64)
    }

    fn slot(self) -> usize {
        self.0 as usize & NO_SLOT
    }
}

/// Work that is about to be given to a queue.
#[derive(Clone, Copy)]
pub struct Submission {
    pub queue: Name,
    pub thread: u32,
    /// Some of [`syclscope_proto::work`]'s.
    pub flags: u64,
    pub what: Use,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Work {
    pub ticket: Ticket,
    pub what: Use,
    thread: u32,
    follows_all: bool,
    /// The queue's latest barrier when it was submitted.
    barrier: Option<Ticket>,
    dependencies: Vec<Ticket>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub device: Option<u32>,
    pub context: u64,
    /// The first is the one that it was made with. The others are the same queue in another layer.
    names: Vec<Name>,
    flags: u64,
    /// The program can wait for it in ways that we do not see.
    is_unseen: bool,
    /// All its work up to this has ended.
    ended: Ticket,
    barrier: Option<Ticket>,
    unfinished: VecDeque<Work>,
    lump: Option<Lump>,
    /// The oldest work that left `unfinished` by itself since that was last empty. The lump cannot tell it from the rest.
    first_hole: Option<Ticket>,
}

/// Unfinished work that is too old to be kept one by one.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Lump {
    newest: Ticket,
    /// For each queue, the newest work that any of it depends on.
    dependencies: Vec<Ticket>,
}

/// What a wait has proved.
#[derive(Clone, Copy)]
enum Proof {
    Only(Ticket),
    UpTo(Ticket),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    submitted: u64,
    queues: Vec<Queue>,
    free_slots: Vec<usize>,
    slots: HashMap<Name, usize>,
    /// The work that each live event or fence stands for.
    events: HashMap<Name, Ticket>,
    /// The Level Zero event that a UR event was made from.
    wrapped_events: HashMap<u64, u64>,
    /// Level Zero lets work wait for an event that only later work signals. By that event.
    waiting: HashMap<u64, Ticket>,
    #[serde(skip)]
    proofs: Vec<Proof>,
}

impl Queue {
    fn is_in_order(&self) -> bool {
        self.flags & IN_ORDER != 0
    }

    fn find(&self, ticket: Ticket) -> Option<usize> {
        self.unfinished.binary_search_by_key(&ticket, |work| work.ticket).ok()
    }

    fn lump_with(&self, ticket: Ticket) -> Option<&Lump> {
        self.lump.as_ref().filter(|lump| ticket <= lump.newest)
    }

    fn take_out(&mut self, place: usize) -> Option<Work> {
        let work = self.unfinished.remove(place)?;
        self.first_hole = Some(self.first_hole.map_or(work.ticket, |first| first.min(work.ticket)));
        Some(work)
    }

    fn add_oldest_to_lump(&mut self) {
        let Some(oldest) = self.unfinished.pop_front() else { return };
        let lump = self.lump.get_or_insert_default();
        lump.newest = oldest.ticket;
        for dependency in oldest.dependencies {
            match lump.dependencies.iter_mut().find(|known| known.slot() == dependency.slot()) {
                Some(known) => *known = dependency.max(*known),
                None => lump.dependencies.push(dependency),
            }
        }
    }

    /// Adds what follows from `proof` to `more`.
    fn accept(&mut self, proof: Proof, more: &mut Vec<Proof>) {
        let last = match proof {
            Proof::Only(ticket) | Proof::UpTo(ticket) if ticket <= self.ended => return,
            Proof::UpTo(ticket) => ticket,
            Proof::Only(ticket) if self.is_in_order() => ticket,
            Proof::Only(ticket) => match self.lump_with(ticket) {
                Some(lump) => lump.newest,
                None => {
                    let Some(work) = self.find(ticket).and_then(|place| self.take_out(place)) else { return };
                    more.extend(work.dependencies.into_iter().chain(work.barrier).map(Proof::Only));
                    return more.extend(work.follows_all.then_some(Proof::UpTo(ticket)));
                }
            },
        };
        self.ended = last;
        if let Some(lump) = &mut self.lump {
            more.extend(lump.dependencies.drain(..).map(Proof::UpTo));
            self.lump.take_if(|lump| lump.newest <= last);
        }
        let ended = self.unfinished.partition_point(|work| work.ticket <= last);
        more.extend(self.unfinished.drain(..ended).flat_map(|work| work.dependencies).map(Proof::Only));
        if self.unfinished.is_empty() && self.lump.is_none() {
            self.first_hole = None;
        }
    }
}

impl Order {
    /// It is newer than all work so far.
    fn now(&self, slot: usize) -> Ticket {
        Ticket::new(self.submitted, slot)
    }

    pub fn add_queue(&mut self, name: Name, flags: u64, device: Option<u32>, context: u64) {
        self.release(name);
        let slot = self.free_slots.pop().unwrap_or(self.queues.len());
        if slot < NO_SLOT {
            self.queues.resize_with(self.queues.len().max(slot + 1), Queue::default);
            self.queues[slot] =
                Queue { device, context, names: vec![name], flags, ended: self.now(slot), ..Queue::default() };
            self.slots.insert(name, slot);
        }
    }

    #[inline]
    pub fn queue(&self, name: Name) -> Option<&Queue> {
        self.queues.get(*self.slots.get(&name)?)
    }

    pub fn queue_of(&self, ticket: Ticket) -> Option<&Queue> {
        self.queues.get(ticket.slot())
    }

    /// From now on both names stand for one queue.
    pub fn link_queues(&mut self, ur: Name, native: Name) {
        let Some(&own) = self.slots.get(&ur) else { return };
        let (slot, name) = match self.slots.get(&native) {
            Some(&slot) if slot == own => return,
            Some(&slot) => {
                self.queues[slot].flags |= self.queues[own].flags & IN_ORDER;
                self.queues[slot].context = self.queues[own].context;
                self.release(ur);
                (slot, ur)
            }
            None => (own, native),
        };
        self.queues[slot].names.push(name);
        self.slots.insert(name, slot);
    }

    pub fn lose_sight_of(&mut self, queue: Name) {
        self.slots.get(&queue).inspect(|&&slot| self.queues[slot].is_unseen = true);
    }

    pub fn link_events(&mut self, ur: u64, native: u64) {
        match self.events.get(&(ur, false)) {
            Some(&ticket) => _ = self.events.insert((native, true), ticket),
            None => _ = self.wrapped_events.insert(ur, native),
        }
    }

    /// Both of Level Zero's adapters wait for a queue before they destroy it.
    pub fn release(&mut self, queue: Name) {
        self.finish_queue(queue);
        let Some(slot) = self.slots.remove(&queue) else { return };
        let names = &mut self.queues[slot].names;
        if names.first() == Some(&queue) {
            names.iter().for_each(|name| _ = self.slots.remove(name));
            self.queues[slot] = Queue { ended: self.now(slot), ..Queue::default() };
            self.free_slots.push(slot);
        } else {
            names.retain(|&name| name != queue);
        }
    }

    #[inline]
    pub fn release_event(&mut self, event @ (handle, is_native): Name) {
        self.events.remove(&event);
        if is_native {
            self.waiting.remove(&handle);
        } else if !self.wrapped_events.is_empty() {
            self.wrapped_events.remove(&handle);
        }
    }

    #[inline]
    fn work_of(&self, event @ (handle, is_native): Name) -> Option<Ticket> {
        let wrapped = || self.events.get(&(*self.wrapped_events.get(&handle).filter(|_| !is_native)?, true));
        self.events.get(&event).or_else(wrapped).copied()
    }

    /// For what uses memory and is no work of a queue. It reads as ended.
    pub fn ticket_without_queue(&mut self) -> Ticket {
        self.submitted += 1;
        self.now(NO_SLOT)
    }

    /// `events` are those that it waits for, in the layer of its queue's name.
    #[inline]
    pub fn submit(&mut self, submission: Submission, events: impl Iterator<Item = u64>) -> Ticket {
        let Submission { queue: name @ (_, is_native), thread, flags, what } = submission;
        let Some(&slot) = self.slots.get(&name) else { return self.ticket_without_queue() };
        self.submitted += 1;
        let (ticket, mut dependencies) = (self.now(slot), Vec::new());
        for event in events {
            match self.work_of((event, is_native)).filter(|&work| !self.has_ended(work)) {
                Some(work) => dependencies.extend((!self.implies(ticket, work)).then_some(work)),
                None if is_native => _ = self.waiting.insert(event, ticket),
                None => self.waiting.extend(self.wrapped_events.get(&event).map(|&native| (native, ticket))),
            }
        }
        let queue = &mut self.queues[slot];
        if queue.unfinished.len() == KEPT {
            queue.add_oldest_to_lump();
        }
        let (follows_all, barrier) = (flags & AFTER_EARLIER_WORK != 0, queue.barrier);
        queue.unfinished.push_back(Work { ticket, what, thread, follows_all, barrier, dependencies });
        if flags & BEFORE_LATER_WORK != 0 {
            queue.barrier = Some(ticket);
        }
        if queue.flags & SYNCHRONOUS != 0 {
            self.finish(ticket);
        }
        ticket
    }

    /// The work will signal this event or fence of Level Zero's.
    pub fn add_signal(&mut self, ticket: Ticket, native: u64) {
        self.events.insert((native, true), ticket);
        let Some(waiter) = self.waiting.remove(&native) else { return };
        if let Some(queue) = self.queues.get_mut(waiter.slot())
            && let Some(place) = queue.find(waiter)
        {
            queue.unfinished[place].dependencies.push(ticket);
        }
    }

    /// The slot of the queue, and the place there of the thread's latest work.
    #[inline]
    fn latest(&self, queue: Name, thread: u32) -> Option<(usize, usize)> {
        let slot = *self.slots.get(&queue)?;
        Some((slot, self.queues[slot].unfinished.iter().rposition(|work| work.thread == thread)?))
    }

    #[inline]
    fn latest_ticket(&self, queue: Name, thread: u32) -> Option<Ticket> {
        self.latest(queue, thread).map(|(slot, place)| self.queues[slot].unfinished[place].ticket)
    }

    /// UR has made an event for the thread's latest work.
    #[inline]
    pub fn add_event(&mut self, queue: u64, thread: u32, event: u64) {
        match self.latest_ticket((queue, false), thread) {
            Some(ticket) => _ = self.events.insert((event, false), ticket),
            None => _ = self.events.remove(&(event, false)),
        }
    }

    /// The thread's latest work will never run, and so proves nothing about what it was to wait for.
    pub fn refuse(&mut self, queue: Name, thread: u32) {
        let Some((slot, place)) = self.latest(queue, thread) else { return };
        let queue = &mut self.queues[slot];
        if let Some(refused) = queue.take_out(place).filter(|refused| queue.barrier == Some(refused.ticket)) {
            queue.barrier = refused.barrier;
        }
    }

    pub fn finish(&mut self, ticket: Ticket) {
        self.prove(Proof::Only(ticket));
    }

    pub fn finish_event(&mut self, event: Name) {
        self.work_of(event).inspect(|&ticket| self.finish(ticket));
    }

    pub fn finish_latest(&mut self, queue: Name, thread: u32) {
        self.latest_ticket(queue, thread).inspect(|&ticket| self.finish(ticket));
    }

    pub fn finish_queue(&mut self, queue: Name) {
        self.slots.get(&queue).copied().inspect(|&slot| self.prove(Proof::UpTo(self.now(slot))));
    }

    /// A device that is not known may be any.
    pub fn finish_device(&mut self, device: Option<u32>) {
        for slot in 0..self.queues.len() {
            if device.zip(self.queues[slot].device).is_none_or(|(waited, own)| waited == own) {
                self.prove(Proof::UpTo(self.now(slot)));
            }
        }
    }

    fn prove(&mut self, first: Proof) {
        self.proofs.push(first);
        while let Some(proof @ (Proof::Only(ticket) | Proof::UpTo(ticket))) = self.proofs.pop() {
            if let Some(queue) = self.queues.get_mut(ticket.slot()) {
                queue.accept(proof, &mut self.proofs);
            }
        }
    }

    #[inline]
    fn has_ended(&self, ticket: Ticket) -> bool {
        self.queue_of(ticket).is_none_or(|queue| {
            ticket <= queue.ended || queue.lump_with(ticket).is_none() && queue.find(ticket).is_none()
        })
    }

    /// Whether we would have seen a proof of its end, and there was none.
    #[inline]
    pub fn is_in_flight(&self, ticket: Ticket) -> bool {
        let may_be_hole =
            |queue: &Queue| queue.lump_with(ticket).is_some() && queue.first_hole.is_some_and(|first| first <= ticket);
        !self.has_ended(ticket) && self.queue_of(ticket).is_some_and(|queue| !queue.is_unseen && !may_be_hole(queue))
    }

    /// Whether the end of `later` proves that of `earlier` by their places alone.
    #[inline]
    pub fn implies(&self, later: Ticket, earlier: Ticket) -> bool {
        later.slot() == earlier.slot() && earlier <= later && self.queue_of(later).is_some_and(Queue::is_in_order)
    }

    /// The work in flight that is kept one by one, in no order.
    pub fn in_flight(&self) -> impl Iterator<Item = (&Queue, &Work)> {
        let seen = self.queues.iter().filter(|queue| !queue.is_unseen);
        seen.flat_map(|queue| queue.unfinished.iter().map(move |work| (queue, work)))
    }

    pub fn has_older_work_in_flight(&self) -> bool {
        self.queues.iter().any(|queue| !queue.is_unseen && queue.lump.is_some())
    }
}
