//! Which work is known to have ended. That follows from the recorded waits and dependencies, never from timing.
//!
//! Invariants:
//! - Tickets rise through the stream, so one that outlives its queue reads as ended in whichever queue takes the slot.
//! - A queue keeps its newest [`KEPT`] pieces of unfinished work. Older ones are merged, so memory is bounded.
//! - Where something is not known exactly, more work counts as ended. That can hide a mistake, but invents none.

mod queue;

pub(crate) use queue::{KEPT, Queue, Ticket};

use super::uses::Use;
use crate::objects::table::HandleKey;
use foldhash::HashMap;
use queue::{Completion, NO_SLOT, UnfinishedWork};
use serde::{Deserialize, Serialize};
use syclscope_proto::work::{AFTER_EARLIER_WORK, BEFORE_LATER_WORK, IN_ORDER, SYNCHRONOUS};

/// Work that is about to be given to a queue.
#[derive(Clone, Copy)]
pub struct Submission {
    pub queue: HandleKey,
    pub thread: u32,
    /// Flags from [`syclscope_proto::work`].
    pub flags: u64,
    pub what: Use,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    submitted: u64,
    queues: Vec<Queue>,
    free_slots: Vec<usize>,
    slots: HashMap<HandleKey, usize>,
    /// The work that each live event or fence stands for.
    events: HashMap<HandleKey, Ticket>,
    /// The Level Zero event that a UR event was made from.
    wrapped_events: HashMap<u64, u64>,
    /// By event: the work that waits for it. Level Zero lets work wait for an event that only later work will signal.
    waiting: HashMap<u64, Ticket>,
    /// The work list of [`Self::complete`], kept here so that a wait allocates nothing.
    #[serde(skip)]
    completions: Vec<Completion>,
}

impl Order {
    /// A ticket in this slot that is at least as new as all work so far.
    fn latest_ticket_in(&self, slot: usize) -> Ticket {
        Ticket::new(self.submitted, slot)
    }

    pub fn add_queue(&mut self, name: HandleKey, flags: u64, device: Option<u32>, context: u64) {
        self.release(name);
        let slot = self.free_slots.pop().unwrap_or(self.queues.len());
        if slot < NO_SLOT {
            self.queues.resize_with(self.queues.len().max(slot + 1), Queue::default);
            self.queues[slot] = Queue {
                device,
                context,
                names: vec![name],
                flags,
                ended: self.latest_ticket_in(slot),
                ..Queue::default()
            };
            self.slots.insert(name, slot);
        }
    }

    #[inline]
    pub fn queue(&self, name: HandleKey) -> Option<&Queue> {
        self.queues.get(*self.slots.get(&name)?)
    }

    pub fn queue_of(&self, ticket: Ticket) -> Option<&Queue> {
        self.queues.get(ticket.slot())
    }

    /// From now on both names stand for one queue.
    pub fn link_queues(&mut self, ur: HandleKey, native: HandleKey) {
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

    pub fn note_unseen_waits(&mut self, queue: HandleKey) {
        self.slots.get(&queue).inspect(|&&slot| self.queues[slot].has_unseen_waits = true);
    }

    pub fn link_events(&mut self, ur: u64, native: u64) {
        match self.events.get(&(ur, false)) {
            Some(&ticket) => _ = self.events.insert((native, true), ticket),
            None => _ = self.wrapped_events.insert(ur, native),
        }
    }

    /// Forgets a queue. Its work has ended, since both of Level Zero's adapters wait for a queue before they destroy
    /// it.
    pub fn release(&mut self, queue: HandleKey) {
        self.finish_queue(queue);
        let Some(slot) = self.slots.remove(&queue) else { return };
        let names = &mut self.queues[slot].names;
        if names.first() == Some(&queue) {
            names.iter().for_each(|name| _ = self.slots.remove(name));
            self.queues[slot] = Queue { ended: self.latest_ticket_in(slot), ..Queue::default() };
            self.free_slots.push(slot);
        } else {
            names.retain(|&name| name != queue);
        }
    }

    #[inline]
    pub fn release_event(&mut self, event @ (handle, is_native): HandleKey) {
        self.events.remove(&event);
        if is_native {
            self.waiting.remove(&handle);
        } else if !self.wrapped_events.is_empty() {
            self.wrapped_events.remove(&handle);
        }
    }

    #[inline]
    fn work_of(&self, event @ (handle, is_native): HandleKey) -> Option<Ticket> {
        let wrapped = || self.events.get(&(*self.wrapped_events.get(&handle).filter(|_| !is_native)?, true));
        self.events.get(&event).or_else(wrapped).copied()
    }

    /// A ticket for a use that belongs to no queue that we follow, such as a host accessor. It always counts as ended.
    pub fn ticket_without_queue(&mut self) -> Ticket {
        self.submitted += 1;
        self.latest_ticket_in(NO_SLOT)
    }

    /// `events` are those that the work waits for. They are Level Zero's handles if the queue's is, and otherwise UR's.
    #[inline]
    pub fn submit(&mut self, submission: Submission, events: impl Iterator<Item = u64>) -> Ticket {
        let Submission { queue: name @ (_, is_native), thread, flags, what } = submission;
        let Some(&slot) = self.slots.get(&name) else { return self.ticket_without_queue() };
        self.submitted += 1;
        let (ticket, mut dependencies) = (self.latest_ticket_in(slot), Vec::new());
        for event in events {
            match self.work_of((event, is_native)).filter(|&work| !self.has_ended(work)) {
                Some(work) => dependencies.extend((!self.implies(ticket, work)).then_some(work)),
                None if is_native => _ = self.waiting.insert(event, ticket),
                None => self.waiting.extend(self.wrapped_events.get(&event).map(|&native| (native, ticket))),
            }
        }
        let queue = &mut self.queues[slot];
        if queue.unfinished.len() == KEPT {
            queue.merge_oldest();
        }
        let (follows_all, barrier) = (flags & AFTER_EARLIER_WORK != 0, queue.barrier);
        queue.unfinished.push_back(UnfinishedWork { ticket, what, thread, follows_all, barrier, dependencies });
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

    /// The slot of the queue, and the index in its `unfinished` of the thread's latest work.
    #[inline]
    fn latest(&self, queue: HandleKey, thread: u32) -> Option<(usize, usize)> {
        let slot = *self.slots.get(&queue)?;
        Some((slot, self.queues[slot].unfinished.iter().rposition(|work| work.thread == thread)?))
    }

    #[inline]
    fn ticket_of_latest(&self, queue: HandleKey, thread: u32) -> Option<Ticket> {
        self.latest(queue, thread).map(|(slot, place)| self.queues[slot].unfinished[place].ticket)
    }

    /// UR has made an event for the thread's latest work.
    #[inline]
    pub fn add_event(&mut self, queue: u64, thread: u32, event: u64) {
        match self.ticket_of_latest((queue, false), thread) {
            Some(ticket) => _ = self.events.insert((event, false), ticket),
            None => _ = self.events.remove(&(event, false)),
        }
    }

    /// The thread's latest work will never run, and so proves nothing about what it was to wait for.
    pub fn refuse(&mut self, queue: HandleKey, thread: u32) {
        let Some((slot, place)) = self.latest(queue, thread) else { return };
        let queue = &mut self.queues[slot];
        if let Some(refused) = queue.take_out(place).filter(|refused| queue.barrier == Some(refused.ticket)) {
            queue.barrier = refused.barrier;
        }
    }

    pub fn finish(&mut self, ticket: Ticket) {
        self.complete(Completion::Only(ticket));
    }

    pub fn finish_event(&mut self, event: HandleKey) {
        self.work_of(event).inspect(|&ticket| self.finish(ticket));
    }

    pub fn finish_latest(&mut self, queue: HandleKey, thread: u32) {
        self.ticket_of_latest(queue, thread).inspect(|&ticket| self.finish(ticket));
    }

    pub fn finish_queue(&mut self, queue: HandleKey) {
        self.slots.get(&queue).copied().inspect(|&slot| self.complete(Completion::UpTo(self.latest_ticket_in(slot))));
    }

    /// Ends the work of the device's queues. An unknown device, on either side, matches any.
    pub fn finish_device(&mut self, device: Option<u32>) {
        for slot in 0..self.queues.len() {
            if device.zip(self.queues[slot].device).is_none_or(|(waited, own)| waited == own) {
                self.complete(Completion::UpTo(self.latest_ticket_in(slot)));
            }
        }
    }

    fn complete(&mut self, first: Completion) {
        self.completions.push(first);
        while let Some(completion @ (Completion::Only(ticket) | Completion::UpTo(ticket))) = self.completions.pop() {
            if let Some(queue) = self.queues.get_mut(ticket.slot()) {
                queue.complete(completion, &mut self.completions);
            }
        }
    }

    #[inline]
    fn has_ended(&self, ticket: Ticket) -> bool {
        self.queue_of(ticket).is_none_or(|queue| {
            ticket <= queue.ended || queue.older_work_with(ticket).is_none() && queue.find(ticket).is_none()
        })
    }

    /// Whether the work has not ended, and we would have seen it if it had.
    #[inline]
    pub fn is_in_flight(&self, ticket: Ticket) -> bool {
        let may_have_ended_early = |queue: &Queue| {
            queue.older_work_with(ticket).is_some() && queue.first_ended_early.is_some_and(|first| first <= ticket)
        };
        !self.has_ended(ticket)
            && self.queue_of(ticket).is_some_and(|queue| !queue.has_unseen_waits && !may_have_ended_early(queue))
    }

    /// Whether the end of `later` proves the end of `earlier`, because both are in one in-order queue.
    #[inline]
    pub fn implies(&self, later: Ticket, earlier: Ticket) -> bool {
        later.slot() == earlier.slot() && earlier <= later && self.queue_of(later).is_some_and(Queue::is_in_order)
    }

    /// The work in flight that is kept one by one, in no order.
    pub fn in_flight(&self) -> impl Iterator<Item = (&Queue, &UnfinishedWork)> {
        let seen = self.queues.iter().filter(|queue| !queue.has_unseen_waits);
        seen.flat_map(|queue| queue.unfinished.iter().map(move |work| (queue, work)))
    }

    pub fn has_older_work_in_flight(&self) -> bool {
        self.queues.iter().any(|queue| !queue.has_unseen_waits && queue.older.is_some())
    }
}
