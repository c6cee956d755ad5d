//! Converts one device's lifetimes to the history of PyTorch's allocator: a series of steps, and the final segments.
//!
//! The viewer needs every block to lie in a segment, and has no segments within segments. So an allocation that is in
//! no pool is a segment of its own, and the segments of inner pools are left out.

use std::collections::BTreeMap;
use syclscope_proto::v1::{Lifetime, MemoryKind};

#[derive(Clone, Copy)]
pub struct Step {
    pub action: &'static str,
    pub address: u64,
    pub bytes: u64,
    pub micros: u64,
    pub stack: u32,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub address: u64,
    pub bytes: u64,
    /// `None` for a free block.
    pub stack: Option<u32>,
}

pub struct Segment {
    pub address: u64,
    pub bytes: u64,
    pub stack: u32,
    pub is_expandable: bool,
    /// The used and the free blocks, which together cover the whole segment.
    pub blocks: Vec<Block>,
}

/// Whether this is mapped physical memory, which PyTorch shows as a piece of an expandable segment.
fn is_mapped(lifetime: &Lifetime) -> bool {
    lifetime.is_segment && lifetime.kind() == MemoryKind::Physical
}

fn covers(outer: &Lifetime, address: u64) -> bool {
    address.checked_sub(outer.address).is_some_and(|offset| offset < outer.bytes)
}

struct Walk<'a, T> {
    lifetimes: &'a [Lifetime],
    has_begun: Vec<bool>,
    /// By address, the places in `lifetimes` of the live segments.
    segments: BTreeMap<u64, usize>,
    take: T,
}

/// Calls `take` for each step, and returns the final segments. `lifetimes` must be in the order of their frees, with
/// the live ones last. Within one microsecond, frees come first where possible, since addresses are reused at once.
pub fn replay<E>(lifetimes: &[Lifetime], take: impl FnMut(Step) -> Result<(), E>) -> Result<Vec<Segment>, E> {
    let mut by_start = Vec::from_iter(0..lifetimes.len());
    by_start.sort_by_key(|&place| (lifetimes[place].since_micros, !lifetimes[place].is_segment));
    let mut walk = Walk { lifetimes, has_begun: vec![false; lifetimes.len()], segments: BTreeMap::new(), take };
    let mut waiting = &by_start[..];
    for (place, lifetime) in lifetimes.iter().enumerate() {
        let Some(freed) = lifetime.freed_micros else { break };
        let earlier;
        (earlier, waiting) = waiting.split_at(waiting.partition_point(|&it| lifetimes[it].since_micros < freed));
        earlier.iter().try_for_each(|&place| walk.begin(place))?;
        if !walk.has_begun[place] {
            let as_new = |&&it: &&usize| lifetimes[it].is_segment && lifetimes[it].since_micros == freed;
            let around = waiting.iter().take_while(as_new).filter(|&&it| covers(&lifetimes[it], lifetime.address));
            around.take(1).chain([&place]).try_for_each(|&place| walk.begin(place))?;
        }
        walk.end(place, freed)?;
    }
    waiting.iter().try_for_each(|&place| walk.begin(place))?;
    Ok(walk.remaining_segments())
}

impl<E, T: FnMut(Step) -> Result<(), E>> Walk<'_, T> {
    fn begin(&mut self, place: usize) -> Result<(), E> {
        if std::mem::replace(&mut self.has_begun[place], true) {
            return Ok(());
        }
        let lifetime @ &Lifetime { address, bytes, since_micros: micros, stack, .. } = &self.lifetimes[place];
        let step = |action| Step { action, address, bytes, micros, stack };
        let below = self.segments.range(..=address).next_back();
        if !below.is_some_and(|(_, &segment)| covers(&self.lifetimes[segment], address)) {
            self.segments.insert(address, place);
            (self.take)(step(if is_mapped(lifetime) { "segment_map" } else { "segment_alloc" }))?;
        }
        if lifetime.is_segment { Ok(()) } else { (self.take)(step("alloc")) }
    }

    fn end(&mut self, place: usize, micros: u64) -> Result<(), E> {
        let lifetime @ &Lifetime { address, bytes, stack, freed_stack, .. } = &self.lifetimes[place];
        let step = |action| Step { action, address, bytes, micros, stack: freed_stack.unwrap_or(stack) };
        if !lifetime.is_segment {
            ["free_requested", "free_completed"].into_iter().try_for_each(|action| (self.take)(step(action)))?;
        }
        if self.segments.get(&address) == Some(&place) {
            self.segments.remove(&address);
            (self.take)(step(if is_mapped(lifetime) { "segment_unmap" } else { "segment_free" }))?;
        }
        Ok(())
    }

    fn remaining_segments(&self) -> Vec<Segment> {
        let mut segments = Vec::<Segment>::new();
        for lifetime @ &Lifetime { address, bytes, stack, .. } in self.segments.values().map(|&it| &self.lifetimes[it])
        {
            let is_expandable = is_mapped(lifetime);
            match segments.last_mut() {
                Some(last) if is_expandable && last.is_expandable && last.address + last.bytes == address => {
                    last.bytes += bytes
                }
                _ => segments.push(Segment { address, bytes, stack, is_expandable, blocks: Vec::new() }),
            }
        }
        let live = self.lifetimes.iter().filter(|lifetime| lifetime.freed_micros.is_none() && !lifetime.is_segment);
        let live = BTreeMap::from_iter(live.map(|lifetime| (lifetime.address, lifetime)));
        for Segment { address, bytes, blocks, .. } in &mut segments {
            let (mut next, end) = (*address, *address + *bytes);
            let mut add_up_to = |until: u64, stack| {
                let (address, until) = (next, until.clamp(next, end));
                blocks.extend((until > address).then_some(Block { address, bytes: until - address, stack }));
                next = until;
            };
            for (&address, block) in live.range(*address..end) {
                add_up_to(address, None);
                add_up_to(address + block.bytes, Some(block.stack));
            }
            add_up_to(end, None);
        }
        segments
    }
}

#[test]
fn within_one_microsecond_an_address_is_freed_before_it_is_reused_and_a_segment_comes_before_its_block() {
    let at_once = |address, bytes, is_segment, is_freed: bool| Lifetime {
        address,
        bytes,
        is_segment,
        freed_micros: is_freed.then_some(0),
        ..Lifetime::default()
    };
    let lifetimes = [at_once(120, 10, false, true), at_once(120, 30, false, false), at_once(100, 100, true, false)];
    let mut steps = Vec::new();
    let take = |step: Step| {
        steps.push((step.action, step.bytes));
        Ok::<_, ()>(())
    };
    let segments = replay(&lifetimes, take).unwrap();
    let expected =
        [("segment_alloc", 100), ("alloc", 10), ("free_requested", 10), ("free_completed", 10), ("alloc", 30)];
    assert_eq!(steps, expected);
    assert_eq!(Vec::from_iter(segments[0].blocks.iter().map(|block| block.bytes)), [20, 30, 50]);
}
