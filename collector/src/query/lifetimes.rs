//! Every allocation of a process, from its making to its free.

use super::cut::Cut;
use super::feed::{Feed, MESSAGE_BYTES};
use super::focus::Focused;
use super::past::Past;
use super::replay::Replay;
use super::use_spans::UseSpans;
use prost::Message;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use syclscope_ledger::events::Kind;
use syclscope_ledger::memory::{Allocation, Freed, Key, Selection};
use syclscope_ledger::stacks::NamedStacks;
use syclscope_ledger::{Ledger, StretchSummary};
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
    /// If they are wanted.
    uses: Option<UseSpans>,
}

/// Which of a replay's allocations are asked for.
struct Filter {
    selection: Selection,
    made_after: Option<Cut>,
    made_before: Option<Cut>,
    with_segments: bool,
}

impl Filter {
    fn has_live(&self, ledger: &Ledger, key: Key, live: &Allocation) -> bool {
        self.selection.has(ledger.memory.class(live).account())
            && self.made_after.as_ref().is_none_or(|cut| cut.comes_before(key, live))
            && self.made_before.as_ref().is_none_or(|cut| !cut.comes_before(key, live))
    }

    /// However old it is, since the blocks that are asked for may lie in it.
    fn has_segment(&self, ledger: &Ledger, segment: &Allocation) -> bool {
        self.with_segments
            && self.selection.has(ledger.memory.class(segment).account())
            && self.made_before.as_ref().is_none_or(|cut| segment.since <= cut.time)
    }

    #[inline]
    fn has_freed(&mut self, ledger: &Ledger, freed: &Freed) -> bool {
        if freed.is_segment {
            return self.has_segment(ledger, &freed.allocation);
        }
        let is_late_enough = self.made_after.as_mut().is_none_or(|cut| cut.came_before(freed));
        let is_early_enough = self.made_before.as_mut().is_none_or(|cut| !cut.came_before(freed));
        let is_chosen = self.selection.has(ledger.memory.class(&freed.allocation).account());
        is_late_enough && is_early_enough && is_chosen
    }
}

pub fn send(
    focused: &Focused,
    request: StreamLifetimesRequest,
    feed: &Feed<StreamLifetimesResponse>,
) -> Result<(), Status> {
    let with_segments = request.with_segments;
    let made_after = |ledger: &Ledger| focused.since.as_ref().map(|(_, cut)| cut.seen_from(ledger));
    let mut replays: Box<dyn Iterator<Item = Result<_, Status>>> =
        if request.overlapping || request.focus.as_ref().is_none_or(|focus| focus.at.is_none()) {
            let replay = focused.replay()?;
            let made_after = made_after(&replay.ledger).filter(|_| !request.overlapping);
            Box::new(
                [Ok((Filter { selection: focused.selection, made_after, made_before: None, with_segments }, replay))]
                    .into_iter(),
            )
        } else {
            Box::new(focused.moments()?.into_iter().map(|(selection, stop)| {
                let replay = focused.past.replay_from(stop)?;
                let (made_after, made_before) = (made_after(&replay.ledger), Some(Cut::here(&replay.ledger)));
                Ok((Filter { selection, made_after, made_before, with_segments }, replay))
            }))
        };
    // After the first replay has begun, so that all its stacks are known.
    let first = replays.next();
    let stacks = NamedStacks::new(&focused.past.stream.ledger(), &syclscope_rules::with_built_in(request.rules));
    let mut sender = Sender {
        feed,
        stacks,
        tree: (!request.as_tree).then(StackTree::default),
        message: Default::default(),
        bytes: 0,
        largest: (BinaryHeap::new(), request.largest as usize),
        uses: request.with_uses.then(UseSpans::default),
    };
    for replay in first.into_iter().chain(replays) {
        let (filter, replay) = replay?;
        sender.send_all(&focused.past, replay, filter)?;
    }
    sender.message.has_all_uses = request.with_uses && focused.past.stream.ledger().has_all_uses();
    sender.flush()
}

impl Sender<'_> {
    fn send_all(&mut self, past: &Past, mut replay: Replay, mut filter: Filter) -> Result<(), Status> {
        let ledger = &replay.ledger;
        // What was live at one moment is known in advance, so the replay can end with the last free of it.
        let live = || ledger.memory.live(None).filter(|&(key, live)| filter.has_live(ledger, key, live)).count();
        let mut outstanding = if filter.made_before.is_some() && !filter.with_segments { live() } else { usize::MAX };
        replay.ledger.memory.departed = Some(Vec::new());
        replay.ledger.memory.used = self.uses.is_some().then(Vec::new);
        self.largest.0.clear();
        loop {
            let more = outstanding > 0 && replay.step(|_, _, _| {})?;
            let mut departed = replay.ledger.memory.departed.take().unwrap_or_default();
            if let Some((uses, used)) = self.uses.as_mut().zip(replay.ledger.memory.used.as_mut()) {
                used.drain(..).for_each(|used| uses.add(used));
            }
            // The cuts must see every free.
            if more && filter.made_after.is_none() && filter.made_before.is_none() && self.uses.is_none() {
                self.pass_over_small_frees(past, &mut replay, filter.selection)?;
            }
            let certain = departed.len().saturating_sub(if more { IN_DOUBT } else { 0 });
            for freed in departed.drain(..certain) {
                let key = freed.storage().map_or(Key::Pointer(freed.address), |(handle, _)| Key::Storage(handle));
                let use_micros = self.take_uses(key, &freed.allocation);
                if filter.has_freed(&replay.ledger, &freed) {
                    outstanding = outstanding.saturating_sub(1);
                    if self.wants(freed.allocation.bytes)? {
                        self.add_freed(&replay.ledger, freed, use_micros)?;
                    }
                }
            }
            replay.ledger.memory.departed = Some(departed);
            self.feed.check()?;
            if !more {
                break;
            }
        }
        replay.check_whole()?;
        let ledger = &replay.ledger;
        self.largest.0.clear();
        for (key, allocation) in ledger.memory.live(None).filter(|&(key, live)| filter.has_live(ledger, key, live)) {
            if self.wants(allocation.bytes)? {
                let (address, buffer_id) = ledger.memory.address_and_buffer(key);
                let lifetime = self.describe(ledger, allocation);
                let use_micros = self.take_uses(key, allocation);
                self.add(Lifetime { address, buffer_id, use_micros, ..lifetime })?;
            }
        }
        for (address, segment) in ledger.memory.live_segments().filter(|(_, it)| filter.has_segment(ledger, it)) {
            if self.wants(segment.bytes)? {
                let lifetime = self.describe(ledger, segment);
                self.add(Lifetime { address, is_segment: true, ..lifetime })?;
            }
        }
        Ok(())
    }

    #[inline]
    fn take_uses(&mut self, key: Key, allocation: &Allocation) -> Vec<u64> {
        self.uses.as_mut().map(|uses| uses.take(key, allocation)).unwrap_or_default()
    }

    fn pass_over_small_frees(&mut self, past: &Past, replay: &mut Replay, selection: Selection) -> Result<(), Status> {
        let (sizes, wanted) = &self.largest;
        let Some(&Reverse(least)) = sizes.peek().filter(|_| sizes.len() == *wanted) else { return Ok(()) };
        let is_small = |stretch: &StretchSummary| stretch.largest_bytes <= least && !stretch.may_have(Kind::FreeFailed);
        let frees = |ledger: &Ledger| {
            let rows = ledger.memory.accounts.rows.iter().filter(|row| selection.has(row.account));
            rows.map(|row| row.gauge.totals().frees).sum::<u64>()
        };
        if let Some(before) = past.pass_over(replay, is_small)? {
            self.message.left_out += frees(&replay.ledger).saturating_sub(frees(&before));
        }
        Ok(())
    }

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

    fn add_freed(&mut self, ledger: &Ledger, freed: Freed, use_micros: Vec<u64>) -> Result<(), Status> {
        let lifetime = Lifetime {
            address: freed.address,
            buffer_id: freed.storage().and_then(|(_, buffer_id)| buffer_id),
            freed_micros: Some(freed.moment.time),
            freed_thread: freed.moment.thread,
            is_segment: freed.is_segment,
            ..self.describe(ledger, &freed.allocation)
        };
        let freed_stack = Some(self.stacks.number(ledger.places.origin(freed.site)));
        self.add(Lifetime { freed_stack, use_micros, ..lifetime })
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
