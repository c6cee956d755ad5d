//! Names the memory that a piece of advice is about, by the holders of the other views.

use super::lines::Lines;
use super::lives::Source;
use crate::Ledger;
use crate::memory::Account;
use crate::stacks::{Detail, Group, Share, Site, group};
use foldhash::HashMap;
use itertools::Itertools;
use syclscope_proto::v1::{Advice, Part};

/// Of the frames between an allocation and its owner, a name has the nearest and the owner's.
const CALLERS: usize = 2;

pub struct Owners<'a> {
    lines: &'a Lines,
    shares: Vec<Share>,
    holders: Vec<Group>,
    /// The place of each holding's share, its holder, and how many allocations it made.
    holdings: HashMap<(Site, Account), (usize, usize, u64)>,
}

impl<'a> Owners<'a> {
    /// A line is split by the most that each of its stacks ever held.
    pub fn new(ledger: &Ledger, lines: &'a mut Lines) -> Self {
        let all = Vec::from_iter(ledger.memory.holdings.iter().map(|(_, holding)| holding).filter(|it| it.has_held()));
        let shares = Vec::from_iter(all.iter().map(|holding| Share {
            stack: lines.resolver.stack(ledger.places.origin(holding.site)),
            account: holding.account,
            weight: holding.most.bytes,
        }));
        let (holders, mut holdings) = (group(&lines.resolver.table, &shares, Detail::ALL), HashMap::default());
        for (holder, members) in holders.iter().enumerate() {
            holdings.extend(members.places().map(|place| {
                ((all[place].site, all[place].account), (place, holder, all[place].habits.allocated.count))
            }));
        }
        Self { lines, shares, holders, holdings }
    }

    pub fn lines(&self) -> &'a Lines {
        self.lines
    }

    fn holding(&self, source: &Source) -> Option<(Share, usize, u64)> {
        let &(place, holder, allocations) = self.holdings.get(&(source.site, source.account))?;
        Some((self.shares[place], holder, allocations))
    }

    /// What a rule calls the memory, and what the program does.
    pub fn label(&self, source: Source) -> Option<[Option<u32>; 2]> {
        let (table, stack) = (&self.lines.resolver.table, self.holding(&source)?.0.stack);
        Some([table.label_of(stack).map(|(_, label)| label), table.name_of(stack)])
    }

    /// The paths of `sources` all end in the same `own_frames`. Where those are not just what tells one holder from
    /// the others of its line, the callers are taken from them.
    pub fn describe(&self, sources: &[Source], own_frames: usize) -> Advice {
        let (table, holdings) = (&self.lines.resolver.table, sources.iter().filter_map(|source| self.holding(source)));
        let Some((largest, holder, _)) = holdings.clone().max_by_key(|(share, ..)| share.weight) else {
            return Advice::default();
        };
        let mut part = self.holders[holder].part(table).unwrap_or_default();
        let is_in_one_holder = holdings.clone().map(|(_, holder, _)| holder).all_equal();
        part.scopes.retain(|_| is_in_one_holder);
        let is_the_holder = is_in_one_holder && holdings.clone().count() == self.holders[holder].members.len();
        if !is_the_holder || part.remainder || part.callers.is_empty() {
            let own = self.lines.frames(sources[0].line).into_iter().rev().take(own_frames).skip(1);
            let mut callers =
                Vec::from_iter(own.filter(|&frame| self.lines.is_users(frame)).map(|frame| table.frame(frame)));
            if callers.len() > CALLERS {
                callers.drain(CALLERS - 1..callers.len() - 1);
            }
            let callees = if is_the_holder { part.callees } else { Vec::new() };
            part = Part { callers, callees, remainder: false, ..part };
        }
        Advice {
            allocations: holdings.map(|(.., allocations)| allocations).sum(),
            call_site: table.call_site(largest.stack).map(|frame| table.frame(frame)),
            part: (part != Part::default()).then_some(part),
            stack: table.frames(largest.stack),
            ..Advice::default()
        }
    }
}
