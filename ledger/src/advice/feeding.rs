//! Tells an [`Adviser`] what each record of a replay does to memory.

use super::lives::{How, Source};
use super::{Adviser, is_watched};
use crate::memory::address_map::Range;
use crate::memory::turnover::Turn;
use crate::memory::{Allocation, Key, ranges};
use crate::work::uses::Used;
use crate::{Ledger, Records};
use std::ops::Bound::Included;
use syclscope_proto::event::{Event, Export, Record};
use syclscope_proto::v1::{AdviceObstacle, LossClass, MemoryKind, WorkKind};
use syclscope_proto::work::Words;

/// How much of the ledger's two lists has been followed.
#[derive(Default)]
struct Followed {
    turns: usize,
    uses: usize,
}

impl Adviser {
    /// Takes over what is live at a checkpoint.
    pub(super) fn begin(&mut self, ledger: &mut Ledger) {
        (ledger.memory.turnover, ledger.memory.used) = (Some(Vec::new()), Some(Vec::new()));
        for (key, &allocation) in ledger.memory.live(None) {
            self.turn(ledger, key, allocation, Turn::Restored);
        }
    }

    /// Applies the next entry to the replay's ledger, and follows what it does.
    pub fn apply(&mut self, ledger: &mut Ledger, entry: Records) {
        let mut followed = Followed::default();
        ledger.apply(entry, |ledger, record| {
            self.catch_up(ledger, &mut followed);
            self.look_ahead(ledger, record);
        });
        self.catch_up(ledger, &mut followed);
        ledger.memory.turnover.iter_mut().for_each(Vec::clear);
        ledger.memory.used.iter_mut().for_each(Vec::clear);
    }

    /// Follows the record that was applied last.
    #[inline]
    fn catch_up(&mut self, ledger: &Ledger, followed: &mut Followed) {
        let observed = &mut self.lives.observed;
        observed.is_blind = ledger.losses.any_before(LossClass::Uses, ledger.next_sequence());
        observed.is_cut_short = self.fatal_failures == Some(ledger.memory.accounts.total.totals().failed_allocations);
        if let Some(work) = ledger.latest_opaque_work().filter(|&work| Some(work) != self.opaque_work) {
            let line = self.lives.lines.of(&ledger.places, work.site);
            self.lives.note_opaque_work(line);
            self.opaque_work = Some(work);
        }
        let turns = ledger.memory.turnover.as_deref().unwrap_or_default();
        for &(key, allocation, turn) in &turns[std::mem::replace(&mut followed.turns, turns.len())..] {
            self.turn(ledger, key, allocation, turn);
        }
        let uses = ledger.memory.used.as_deref().unwrap_or_default();
        for used in uses[std::mem::replace(&mut followed.uses, uses.len())..].iter().filter(|used| !used.is_segment) {
            self.count_use(ledger, used);
        }
    }

    #[inline]
    fn look_ahead(&mut self, ledger: &Ledger, record: Record) {
        match record.event() {
            Event::Launch(_) | Event::Replay(_) => self.has_launches = true,
            // Memory must be there by the time that its address is uploaded.
            Event::AddressTable(_) => {
                for around in Words::of(record.bytes).iter().filter_map(|word| ledger.memory.map.around(word).next()) {
                    self.lives.touch(Key::Pointer(around.base), self.lives.line(), How::Other);
                }
            }
            Event::Export(Export { address, bytes, .. }) => {
                let around = ledger.memory.map.around(address).find_map(|around| match around.range {
                    Range::Allocation(allocation) => Some(allocation),
                    _ => None,
                });
                let within = ledger.memory.map.allocations(Included(address));
                let within = within.take_while(|&(base, _)| ranges::contains(address, bytes, base)).map(|(_, it)| it);
                self.obstacles.extend(around.into_iter().chain(within).map(|it| (it.site, AdviceObstacle::Exported)));
            }
            _ => {}
        }
    }

    fn turn(&mut self, ledger: &Ledger, key: Key, allocation: Allocation, turn: Turn) {
        let (memory, Allocation { site, bytes, .. }) = (&ledger.memory, allocation);
        let account = memory.class(&allocation).account();
        if account.kind == MemoryKind::Host {
            return;
        }
        let mut source = || {
            let is_block = matches!(key, Key::Pointer(base) if memory.map.block_at(base).is_some());
            Source { site, line: self.lives.lines.of(&ledger.places, site), account, is_block }
        };
        match turn {
            Turn::Made | Turn::Restored => {
                let source = source();
                self.lives.make(key, source, bytes, matches!(turn, Turn::Made));
                let may_be_used_unseen = account.kind != MemoryKind::Buffer
                    && account.device.is_some_and(|index| !is_watched(ledger, index));
                if matches!(turn, Turn::Made)
                    && may_be_used_unseen
                    && self.lives.lines.makes_result(&ledger.places, site)
                {
                    self.lives.await_result(key);
                }
                if matches!(key, Key::Pointer(base) if ranges::containing(&ledger.sharing.exports, base).is_some()) {
                    self.obstacles.insert(site, AdviceObstacle::Exported);
                }
            }
            Turn::Described => {
                let source = source();
                if let Some(&obstacle) = self.lives.rename(key, source).and_then(|before| self.obstacles.get(&before)) {
                    self.obstacles.insert(site, obstacle);
                }
            }
            Turn::BecameSegment => {
                self.lives.unmake(key);
                self.obstacles.insert(site, AdviceObstacle::Cache);
            }
            Turn::Freed(at) => {
                let line = self.lives.lines.of(&ledger.places, at);
                self.lives.free(key, line);
            }
        }
    }

    #[inline]
    fn count_use(&mut self, ledger: &Ledger, &Used { key, ref allocation, what, .. }: &Used) {
        let (line, kind) = (self.lives.lines.of(&ledger.places, what.site), ledger.memory.class(allocation).kind);
        let host_can_write = matches!(kind, MemoryKind::Host | MemoryKind::Shared);
        if matches!(what.kind, WorkKind::Kernel | WorkKind::Replay) && host_can_write && allocation.bytes >= 8 {
            self.lives.note_table(line);
        }
        if what.kind == WorkKind::Replay {
            self.obstacles.insert(allocation.site, AdviceObstacle::Graph);
        }
        let how = match what.kind {
            WorkKind::Fill => How::Fill,
            WorkKind::Copy | WorkKind::HostAccess => How::Copy,
            _ => How::Other,
        };
        if kind != MemoryKind::Host {
            self.lives.touch(key, line, how);
        }
    }

    /// A block has its pool's frames, but belongs to whoever asked for it.
    pub(super) fn find_obstacles_in_stacks(&mut self, ledger: &Ledger) {
        for (_, holding) in ledger.memory.holdings.iter() {
            let resolver = &mut self.lives.lines.resolver;
            let (stack, table) = (resolver.stack(ledger.places.origin(holding.site)), &resolver.table);
            let obstacle = match holding.account.kind {
                _ if ledger.memory.holdings.has_blocks(holding) => continue,
                MemoryKind::Image | MemoryKind::Physical => AdviceObstacle::Untraceable,
                _ if table.has(stack, |traits| traits.is_cache) => AdviceObstacle::Cache,
                _ if table.allocating_library(stack).is_some() => AdviceObstacle::Library,
                _ => continue,
            };
            self.obstacles.insert(holding.site, obstacle);
        }
    }
}
