//! Numbers the stacks of a large answer, and gives each the holder that it belongs to throughout the run.

use super::grouping::{Detail, Share, group};
use super::resolver::Resolver;
use super::table::{FrameId, StackId};
use super::tree::Tree;
use crate::Ledger;
use crate::memory::Account;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;
use syclscope_proto::v1::{Part, Rules, Stack, StackTree};

pub struct NamedStacks {
    resolver: Resolver,
    /// For each holder: its largest stack, and its part of the line. Those that held the most come first.
    holders: Vec<(StackId, Option<Box<Part>>)>,
    by_stack: HashMap<StackId, u32>,
    /// For the stacks that never held anything, such as those of frees.
    by_line: HashMap<Option<u32>, u32>,
    /// The stacks, frames and holders that the answer has so far. Their indexes are their numbers in it.
    stacks: IndexSet<StackId, RandomState>,
    frames: IndexSet<FrameId, RandomState>,
    sent_holders: IndexSet<u32, RandomState>,
    tree: Tree,
    unsent: StackTree,
    unsent_bytes: usize,
}

impl NamedStacks {
    /// A line is split by the most that each of its stacks ever held, on any device.
    pub fn new(ledger: &Ledger, rules: &Rules) -> Self {
        let mut resolver = Resolver::new(&ledger.places, rules);
        let holdings = ledger.memory.holdings.iter().filter(|(_, holding)| holding.has_held());
        let shares = Vec::from_iter(holdings.map(|(_, holding)| {
            let stack = resolver.stack(ledger.places.origin(holding.site));
            Share { stack, account: Account::default(), weight: holding.most.bytes }
        }));
        let (mut holders, mut by_stack, mut by_line) = (Vec::new(), HashMap::default(), HashMap::default());
        for (number, group) in (0..).zip(group(&resolver.table, &shares, Detail::ALL)) {
            let (largest, part) = (shares[group.largest()].stack, group.part(&resolver.table));
            match part {
                Some(_) => by_stack.extend(group.places().map(|place| (shares[place].stack, number))),
                None => _ = by_line.insert(resolver.table.line_of(largest), number),
            }
            holders.push((largest, part.map(Box::new)));
        }
        let (stacks, frames, sent_holders, tree, unsent) = Default::default();
        Self { resolver, holders, by_stack, by_line, stacks, frames, sent_holders, tree, unsent, unsent_bytes: 0 }
    }

    /// Holders count from 0, the largest first.
    pub fn holder_of(&mut self, origin: u64) -> u32 {
        let stack = self.resolver.stack(origin);
        self.by_stack.get(&stack).copied().unwrap_or_else(|| {
            *self.by_line.entry(self.resolver.table.line_of(stack)).or_insert_with(|| {
                self.holders.push((stack, None));
                self.holders.len() as u32 - 1
            })
        })
    }

    /// The holder's call site and part. The wording crate adds its name.
    fn holder(&self, holder: u32) -> Stack {
        let (table, (largest, part)) = (&self.resolver.table, &self.holders[holder as usize]);
        let call_site = table.call_site(*largest).map(|frame| table.frame(frame));
        Stack { call_site, part: part.as_deref().cloned(), ..Stack::default() }
    }

    pub fn largest_stack_of(&self, holder: u32) -> Stack {
        Stack { frames: self.resolver.table.frames(self.holders[holder as usize].0), ..self.holder(holder) }
    }

    /// The stack's number in the answer. A new one is added to what is unsent.
    #[inline]
    pub fn number(&mut self, origin: u64) -> u32 {
        let stack = self.resolver.stack(origin);
        let (number, is_new) = self.stacks.insert_full(stack);
        if is_new {
            self.add(origin, stack);
        }
        number as u32
    }

    fn add(&mut self, origin: u64, stack: StackId) {
        let (table, known_nodes) = (&self.resolver.table, self.tree.nodes().len());
        let frames = Vec::from_iter(table.frame_ids(stack).map(|id| {
            let (number, is_new) = self.frames.insert_full(id);
            if is_new {
                self.unsent.frames.push(table.frame(id));
                self.unsent_bytes += table.peek(id).encoded_len();
            }
            number as u32
        }));
        self.unsent.stack_nodes.push(self.tree.insert(&frames));
        for &(frame, caller) in &self.tree.nodes()[known_nodes..] {
            self.unsent.node_frames.push(frame);
            self.unsent.node_callers.push(caller);
        }
        self.unsent_bytes += (self.tree.nodes().len() - known_nodes + 1) * 8;
        let holder = self.holder_of(origin);
        let (number, is_new) = self.sent_holders.insert_full(holder);
        self.unsent.stack_holders.push(number as u32);
        if let Some(holder) = is_new.then(|| self.holder(holder)) {
            self.unsent_bytes += holder.encoded_len();
            self.unsent.holders.push(holder);
        }
    }

    /// About how large [`Self::take_unsent`] is.
    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    /// Takes what was numbered since the last call. The wording crate adds the holders' names.
    pub fn take_unsent(&mut self) -> StackTree {
        self.unsent_bytes = 0;
        std::mem::take(&mut self.unsent)
    }
}
