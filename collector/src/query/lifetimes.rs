//! Every allocation of a process, from its making to its free.

use super::feed::{Feed, MESSAGE_BYTES};
use super::replay::Replay;
use prost::Message;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use syclscope_ledger::Ledger;
use syclscope_ledger::memory::{Allocation, Freed};
use syclscope_ledger::stacks::NamedStacks;
use syclscope_proto::v1::{Lifetime, StackTree, StreamLifetimesRequest, StreamLifetimesResponse};
use syclscope_wording::holders;
use tonic::Status;

/// A free may yet be refused, so this many of the latest are held back.
const IN_DOUBT: usize = 8192;
/// A message goes out when this many were left out, so that the reader can show progress.
const LEFT_OUT_PER_MESSAGE: u64 = 1 << 16;

struct Sender<'a> {
    feed: &'a Feed<StreamLifetimesResponse>,
    stacks: NamedStacks,
    /// Kept here for a reader that wants each stack in full.
    tree: Option<StackTree>,
    message: StreamLifetimesResponse,
    bytes: usize,
    /// The sizes of the largest that were sent, and how many of those are wanted.
    largest: (BinaryHeap<Reverse<u64>>, usize),
}

pub fn send(
    mut replay: Replay,
    request: StreamLifetimesRequest,
    feed: &Feed<StreamLifetimesResponse>,
) -> Result<(), Status> {
    let stacks = NamedStacks::new(&replay.stream.ledger(), &syclscope_rules::with_built_in(request.rules));
    let mut sender = Sender {
        feed,
        stacks,
        tree: (!request.as_tree).then(StackTree::default),
        message: Default::default(),
        bytes: 0,
        largest: (BinaryHeap::new(), request.largest as usize),
    };
    replay.ledger.memory.departed = Some(Vec::new());
    loop {
        let more = replay.step(|_, _, _| {})?;
        let mut departed = replay.ledger.memory.departed.take().unwrap_or_default();
        let certain = departed.len().saturating_sub(if more { IN_DOUBT } else { 0 });
        for freed in departed.drain(..certain).filter(|freed| !freed.is_segment || request.with_segments) {
            if sender.wants(freed.allocation.bytes)? {
                sender.add_freed(&replay.ledger, freed)?;
            }
        }
        replay.ledger.memory.departed = Some(departed);
        feed.check()?;
        if !more {
            break;
        }
    }
    let ledger = &replay.ledger;
    // What was freed in the missing part would pass for live.
    if ledger.has_gap() && !replay.stream.ledger().has_gap() {
        return Err(Status::data_loss(
            "some of its events are damaged, or retention removed them while they were read",
        ));
    }
    sender.largest.0.clear();
    for (key, allocation) in ledger.memory.live(None) {
        if sender.wants(allocation.bytes)? {
            let (address, buffer_id) = ledger.memory.address_and_buffer(key);
            let lifetime = sender.describe(ledger, allocation);
            sender.add(Lifetime { address, buffer_id, ..lifetime })?;
        }
    }
    for (address, segment) in ledger.memory.live_segments().filter(|_| request.with_segments) {
        if sender.wants(segment.bytes)? {
            let lifetime = sender.describe(ledger, segment);
            sender.add(Lifetime { address, is_segment: true, ..lifetime })?;
        }
    }
    sender.flush()
}

impl Sender<'_> {
    #[inline]
    fn wants(&mut self, bytes: u64) -> Result<bool, Status> {
        let (sizes, wanted) = &mut self.largest;
        if sizes.len() < *wanted {
            sizes.push(Reverse(bytes));
        } else if sizes.peek().is_some_and(|least| least.0 >= bytes) {
            self.message.left_out += 1;
            return if self.message.left_out < LEFT_OUT_PER_MESSAGE { Ok(false) } else { self.flush().map(|()| false) };
        } else if let Some(mut least) = sizes.peek_mut() {
            least.0 = bytes;
        }
        Ok(true)
    }

    fn describe(&mut self, ledger: &Ledger, allocation: &Allocation) -> Lifetime {
        let class = ledger.memory.class(allocation);
        Lifetime {
            bytes: allocation.bytes,
            kind: class.kind.into(),
            device: class.device,
            since_micros: allocation.since,
            thread: allocation.thread,
            stack: self.stacks.number(ledger.places.origin(allocation.site)),
            ..Lifetime::default()
        }
    }

    fn add_freed(&mut self, ledger: &Ledger, freed: Freed) -> Result<(), Status> {
        let lifetime = Lifetime {
            address: freed.address,
            buffer_id: freed.storage().and_then(|(_, buffer_id)| buffer_id),
            freed_micros: Some(freed.moment.time),
            freed_thread: freed.moment.thread,
            is_segment: freed.is_segment,
            ..self.describe(ledger, &freed.allocation)
        };
        let freed_stack = Some(self.stacks.number(ledger.places.origin(freed.site)));
        self.add(Lifetime { freed_stack, ..lifetime })
    }

    fn add(&mut self, lifetime: Lifetime) -> Result<(), Status> {
        self.bytes += lifetime.encoded_len();
        self.message.lifetimes.push(lifetime);
        if let Some(tree) = self.tree.as_mut().filter(|_| self.stacks.unsent_bytes() > 0) {
            let known = tree.stack_nodes.len() as u32;
            tree.append(unsent(&mut self.stacks));
            for stack in (known..tree.stack_nodes.len() as u32).map(|number| tree.stack(number)) {
                self.bytes += stack.encoded_len();
                self.message.stacks.push(stack);
            }
        }
        if self.bytes + self.stacks.unsent_bytes() > MESSAGE_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), Status> {
        let lifetimes = Vec::with_capacity(self.message.lifetimes.len() * 9 / 8);
        self.message.tree = self.tree.is_none().then(|| unsent(&mut self.stacks));
        self.bytes = 0;
        self.feed
            .send(std::mem::replace(&mut self.message, StreamLifetimesResponse { lifetimes, ..Default::default() }))
    }
}

fn unsent(stacks: &mut NamedStacks) -> StackTree {
    let mut tree = stacks.take_unsent();
    tree.holders.iter_mut().for_each(holders::give_name);
    tree
}
