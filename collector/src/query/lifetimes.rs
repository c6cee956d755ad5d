//! Every allocation of a process, from its making to its free.

use super::ahead;
use super::cut::Cut;
use super::feed::{Feed, MESSAGE_BYTES};
use super::focus::Focused;
use super::past::{Passed, Past};
use super::replay::Replay;
use super::use_spans::UseSpans;
use crate::recording::Stretch;
use itertools::Itertools;
use prost::Message;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Mutex;
use syclscope_ledger::Ledger;
use syclscope_ledger::digest::{LARGEST_FREES, Largest, LargestFrees, Life};
use syclscope_ledger::events::Kind;
use syclscope_ledger::memory::{Allocation, Freed, Key, Selection};
use syclscope_ledger::stacks::NamedStacks;
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::{Lifetime, StackTree, StreamLifetimesRequest, StreamLifetimesResponse};
use syclscope_wording::holders;
use tonic::Status;

/// The latest frees are held back, up to this many, because a later record may say that a free failed.
const HELD_BACK_FREES: usize = 8192;
/// A message goes out when this many were left out, so that the reader can show progress.
const LEFT_OUT_PER_MESSAGE: u64 = 1 << 16;

struct Sender<'a> {
    feed: &'a Feed<StreamLifetimesResponse>,
    stacks: NamedStacks,
    /// The stacks so far, kept only for a reader that wants each stack in full and not as a tree.
    tree: Option<StackTree>,
    message: StreamLifetimesResponse,
    /// The packed rows, for a reader that wants rows in place of the message's `lifetimes`.
    rows: Option<Packer>,
    /// The encoded size of the message, without the rows and the tree.
    bytes: usize,
    /// How many of the process's frees are accounted for, as sent or as left out.
    counted_frees: u64,
    /// The sizes of the largest allocations sent so far, and how many of the largest the reader wants (0 for all).
    largest: (BinaryHeap<Reverse<u64>>, usize),
    /// Present if the reader asked for the times of use.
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
            && self.made_after.as_ref().is_none_or(|cut| cut.precedes_live(key, live))
            && self.made_before.as_ref().is_none_or(|cut| !cut.precedes_live(key, live))
    }

    /// Ignores `made_after`, since the blocks that are asked for may lie in an older segment.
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
        let is_late_enough = self.made_after.as_mut().is_none_or(|cut| cut.precedes_freed(freed));
        let is_early_enough = self.made_before.as_mut().is_none_or(|cut| !cut.precedes_freed(freed));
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
    // Take the stacks only after the first replay has begun, so that they include every stack of that replay.
    let first = replays.next();
    let stacks = NamedStacks::new(&focused.past.stream.ledger(), &syclscope_rules::with_built_in(request.rules));
    let mut sender = Sender {
        feed,
        stacks,
        tree: (!request.as_tree).then(StackTree::default),
        message: Default::default(),
        rows: (request.packed && !request.with_uses).then(Packer::default),
        bytes: 0,
        counted_frees: 0,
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
        // The allocations live at one moment can be counted in advance, so the replay can stop once all are freed.
        let live = || ledger.memory.live(None).filter(|&(key, live)| filter.has_live(ledger, key, live)).count();
        let mut outstanding = if filter.made_before.is_some() && !filter.with_segments { live() } else { usize::MAX };
        self.largest.0.clear();
        self.counted_frees = frees_of(ledger, filter.selection);
        // A cut must see every free, so no stretch can be skipped if there is one.
        let has_cuts = filter.made_after.is_some() || filter.made_before.is_some();
        let may_pass_over = self.largest.1 > 0 && !has_cuts && !filter.with_segments && self.uses.is_none();
        loop {
            if may_pass_over {
                match past
                    .pass_over(&mut replay, |it, ledger| self.add_without_replay(past, it, ledger, &mut filter))?
                {
                    Passed::Nothing => {}
                    Passed::Some => self.leave_out_frees_up_to(frees_of(&replay.ledger, filter.selection)),
                    Passed::All => return Ok(()),
                }
            } else if self.largest.1 == 0 && !has_cuts && self.uses.is_none() {
                self.add_frees_ahead(past, &mut replay, &mut filter)?;
            }
            replay.ledger.memory.departed.get_or_insert_default();
            replay.ledger.memory.used = self.uses.is_some().then(Vec::new);
            let more = outstanding > 0 && replay.step_unobserved()?;
            if let Some((uses, used)) = self.uses.as_mut().zip(replay.ledger.memory.used.take()) {
                used.into_iter().for_each(|used| uses.add(used));
            }
            let count = self.add_departed(&mut replay.ledger, &mut filter, if more { HELD_BACK_FREES } else { 0 })?;
            outstanding = outstanding.saturating_sub(count);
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
                let use_micros = self.take_uses(key, allocation);
                self.add(&ledger.life_of_live(key, allocation), use_micros)?;
            }
        }
        for (address, segment) in ledger.memory.live_segments().filter(|(_, it)| filter.has_segment(ledger, it)) {
            if self.wants(segment.bytes)? {
                self.add(&Life { is_segment: true, ..ledger.life_at(address, segment) }, Vec::new())?;
            }
        }
        Ok(())
    }

    /// Sends all frees of the stretches that can be replayed on other threads. `filter` must have no cuts.
    fn add_frees_ahead(&mut self, past: &Past, replay: &mut Replay, filter: &mut Filter) -> Result<(), Status> {
        let (selection, with_segments) = (filter.selection, filter.with_segments);
        // The lists are used again, since the kernel would have to clear many megabytes for each new one.
        let spare_lists = Mutex::new(Vec::<Vec<Life>>::new());
        let frees_in = |replay: &mut Replay| {
            let mut filter = Filter { selection, made_after: None, made_before: None, with_segments };
            let (mut lives, mut departed) = (spare_lists.lock().unwrap().pop().unwrap_or_default(), Vec::new());
            loop {
                replay.ledger.memory.departed = Some(departed);
                let more = replay.step_unobserved()?;
                departed = replay.ledger.memory.departed.take().unwrap_or_default();
                let chosen = departed.drain(..).filter(|freed| filter.has_freed(&replay.ledger, freed));
                lives.extend(chosen.map(|freed| replay.ledger.life_of_freed(&freed)));
                if !more {
                    return Ok(lives);
                }
            }
        };
        // Where no free fails, none needs to be held back.
        let has_no_failed_free = |stretch: &Stretch| !stretch.may_have(Kind::FreeFailed);
        ahead::replay(past, replay, has_no_failed_free, frees_in, |mut lives, before| {
            self.add_departed(before, filter, 0)?;
            lives.drain(..).try_for_each(|life| self.add(&life, Vec::new()))?;
            spare_lists.lock().unwrap().push(lives);
            Ok(())
        })
    }

    #[inline]
    fn take_uses(&mut self, key: Key, allocation: &Allocation) -> Vec<u64> {
        self.uses.as_mut().map(|uses| uses.take(key, allocation)).unwrap_or_default()
    }

    /// Takes the frees out of the ledger's list, except the `held_back` latest, and sends the wanted ones. Returns how
    /// many passed the filter.
    fn add_departed(&mut self, ledger: &mut Ledger, filter: &mut Filter, held_back: usize) -> Result<usize, Status> {
        let (mut departed, mut count) = (ledger.memory.departed.take().unwrap_or_default(), 0);
        let certain = departed.len().saturating_sub(held_back);
        for freed in &departed[..certain] {
            let use_micros = self.take_uses(freed.key(), &freed.allocation);
            if filter.has_freed(ledger, freed) {
                count += 1;
                if self.wants(freed.allocation.bytes)? {
                    self.add(&ledger.life_of_freed(freed), use_micros)?;
                }
            }
        }
        departed.drain(..certain);
        ledger.memory.departed = Some(departed);
        self.counted_frees += count as u64;
        Ok(count)
    }

    /// Adds the stretch's largest frees from its summary or digest, and for the last stretch the live allocations too.
    /// Returns false if a replay is needed instead. `before` is the replay's ledger, from before the skipped stretches.
    fn add_without_replay(
        &mut self,
        past: &Past,
        stretch: &Stretch,
        before: &mut Ledger,
        filter: &mut Filter,
    ) -> Result<bool, Status> {
        let ((sizes, wanted), selection) = (&self.largest, filter.selection);
        // A failed free needs a replay. The failure of this stretch's last free may be recorded in the next stretch.
        let mut with_next = past.stretches()?.iter().skip_while(|it| it.from != stretch.from).take(2);
        if with_next.any(|it| it.may_have(Kind::FreeFailed)) {
            return Ok(false);
        }
        let least = sizes.peek().filter(|_| sizes.len() == *wanted).map(|least| least.0);
        let (frees, ending) = if stretch.is_last() {
            let ledger = past.stream.ledger();
            let Some(digest) = stretch.digest_so_far(&ledger).filter(|_| *wanted <= LARGEST_FREES) else {
                return Ok(false);
            };
            (digest.frees, Some(FinalState::of(&ledger, filter, *wanted)))
        } else if stretch.summary.as_ref().is_some_and(|summary| Some(summary.largest_bytes) <= least) {
            (Some(LargestFrees::new()), None)
        } else {
            ((*wanted <= LARGEST_FREES).then(|| stretch.largest_frees(&past.stream)).flatten(), None)
        };
        let Some(frees) = frees else { return Ok(false) };
        self.add_departed(before, filter, 0)?;
        let chosen = frees.into_iter().filter(|(account, _)| selection.has(*account)).map(|(_, frees)| frees);
        for (_, life) in chosen.kmerge_by(|first, second| first.0 < second.0) {
            self.counted_frees += 1;
            if self.wants(life.bytes)? {
                self.add(&life, Vec::new())?;
            }
        }
        if let Some(FinalState { frees, live, left_out }) = ending {
            self.leave_out_frees_up_to(frees);
            self.message.left_out += left_out;
            live.iter().try_for_each(|life| self.add(life, Vec::new()))?;
        }
        Ok(true)
    }

    fn leave_out_frees_up_to(&mut self, frees: u64) {
        self.message.left_out += frees.saturating_sub(std::mem::replace(&mut self.counted_frees, frees));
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

    #[inline]
    fn add(&mut self, life: &Life, use_micros: Vec<u64>) -> Result<(), Status> {
        let lifetime = Lifetime {
            address: life.address,
            bytes: life.bytes,
            kind: life.account.kind.into(),
            device: life.account.device,
            since_micros: life.since,
            thread: life.thread,
            stack: self.stacks.number(life.origin),
            buffer_id: life.buffer_id,
            freed_micros: life.freed.map(|(time, ..)| time),
            freed_thread: life.freed.map_or(0, |(_, thread, _)| thread),
            freed_stack: life.freed.map(|(.., origin)| self.stacks.number(origin)),
            is_segment: life.is_segment,
            use_micros,
        };
        if let Some(rows) = &mut self.rows {
            lifetime.pack(rows);
        } else {
            self.bytes += lifetime.encoded_len();
            self.message.lifetimes.push(lifetime);
        }
        if let Some(tree) = self.tree.as_mut().filter(|_| self.stacks.unsent_bytes() > 0) {
            let known = tree.stack_nodes.len() as u32;
            tree.append(unsent(&mut self.stacks));
            for stack in (known..tree.stack_nodes.len() as u32).map(|number| tree.stack(number)) {
                self.bytes += stack.encoded_len();
                self.message.stacks.push(stack);
            }
        }
        let row_bytes = self.rows.as_ref().map_or(0, |rows| rows.packed().len());
        if self.bytes + row_bytes + self.stacks.unsent_bytes() > MESSAGE_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), Status> {
        let lifetimes = Vec::with_capacity(self.message.lifetimes.len() * 9 / 8);
        self.message.tree = self.tree.is_none().then(|| unsent(&mut self.stacks));
        self.message.packed = self.rows.as_mut().map(|rows| std::mem::take(rows).finish()).unwrap_or_default();
        self.bytes = 0;
        self.feed
            .send(std::mem::replace(&mut self.message, StreamLifetimesResponse { lifetimes, ..Default::default() }))
    }
}

/// The state at the end of the recording, taken from the stream's own ledger when the last stretch is not replayed.
struct FinalState {
    frees: u64,
    /// The largest of the live allocations, and how many others there are.
    live: Vec<Life>,
    left_out: u64,
}

impl FinalState {
    fn of(ledger: &Ledger, filter: &Filter, wanted: usize) -> Self {
        let (mut largest, mut count) = (Largest::new(wanted), 0);
        for (key, live) in ledger.memory.live(None).filter(|&(key, live)| filter.has_live(ledger, key, live)) {
            largest.offer(live.bytes, || ledger.life_of_live(key, live));
            count += 1;
        }
        let live = Vec::from_iter(largest.in_order_of_offer());
        Self { frees: frees_of(ledger, filter.selection), left_out: count - live.len() as u64, live }
    }
}

fn frees_of(ledger: &Ledger, selection: Selection) -> u64 {
    let rows = ledger.memory.accounts.rows.iter().filter(|row| selection.has(row.account));
    rows.map(|row| row.gauge.totals().frees).sum()
}

fn unsent(stacks: &mut NamedStacks) -> StackTree {
    let mut tree = stacks.take_unsent();
    tree.holders.iter_mut().for_each(holders::give_name);
    tree
}
