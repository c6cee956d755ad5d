//! The stacks of both sides in one table, grouped into holders as in every other view.

use super::matching::Matching;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use syclscope_ledger::memory::{Account, Amount, Space};
use syclscope_ledger::stacks::{Detail, Share, StackId, StackTable, group};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{GetProfileResponse, Rules, get_profile_response};
use syclscope_report::diff::Change;
use syclscope_wording::{counted, holders};

/// The rest are summed.
const MAX_CHANGES: usize = 1000;

/// What each stack holds in A and in B.
pub type Amounts = BTreeMap<(Account, StackId), [Amount; 2]>;

/// Picks one of a profile's two lists of amounts.
pub type List = fn(&GetProfileResponse) -> &[get_profile_response::Amount];

pub struct Stacks<'a> {
    pub table: StackTable,
    matching: Matching<'a>,
}

impl<'a> Stacks<'a> {
    pub fn new(matching: Matching<'a>, rules: &Rules) -> Self {
        Self { table: StackTable::new(&syclscope_rules::with_built_in(Some(rules.clone()))), matching }
    }

    /// Adds what one of a profile's lists has in `space`, or anywhere.
    pub fn add(
        &mut self,
        amounts: &mut Amounts,
        side: usize,
        profile: &'a GetProfileResponse,
        list: List,
        space: Option<Space>,
    ) {
        let Some(tree) = &profile.tree else { return };
        let frames =
            tree.frames.iter().map(|frame| self.table.add_frame(self.matching.of(side, frame).clone())).collect_vec();
        for amount in list(profile) {
            let account = Account { device: amount.device, kind: amount.kind() };
            if space.is_none_or(|space| space == account.space()) {
                let stack =
                    self.table.add_stack(&tree.frame_numbers(amount.stack).map(|frame| frames[frame]).collect_vec());
                let sum = &mut amounts.entry((account, stack)).or_default()[side];
                *sum = sum.plus(Amount { bytes: amount.bytes, count: amount.count });
            }
        }
    }

    /// The bytes of each line, in A and in B, with one of its stacks.
    pub fn by_line(&self, amounts: &Amounts) -> HashMap<Option<u32>, (StackId, [u64; 2])> {
        let mut lines = HashMap::new();
        for (&(_, stack), both) in amounts {
            let (_, bytes) = lines.entry(self.table.line_of(stack)).or_insert((stack, [0u64; 2]));
            *bytes = [0, 1].map(|side| bytes[side].saturating_add(both[side].bytes));
        }
        lines
    }

    pub fn name(&self, stack: StackId) -> String {
        holders::name(self.table.call_site(stack).map(|frame| self.table.frame(frame)).as_ref(), None)
    }

    /// The holders whose bytes differ, the largest change first.
    pub fn changes(&self, amounts: Amounts) -> Vec<Change> {
        let (table, amounts) = (&self.table, Vec::from_iter(amounts));
        let shares = amounts
            .iter()
            .map(|&((account, stack), [a, b])| Share { stack, account, weight: a.bytes.max(b.bytes) })
            .collect_vec();
        let difference = |[a, b]: [Amount; 2]| a.bytes.abs_diff(b.bytes);
        let plus = |sum: [Amount; 2], more: [Amount; 2]| [0, 1].map(|side| sum[side].plus(more[side]));
        let groups = group(table, &shares, Detail::ALL).into_iter();
        let groups =
            groups.map(|group| (group.places().map(|place| amounts[place].1).fold(Default::default(), plus), group));
        let mut groups =
            groups.filter(|&(both, _)| difference(both) > 0).sorted_by_key(|&(both, _)| Reverse(difference(both)));

        let row = |account: Account, both: [Amount; 2]| Change {
            device: account.device,
            kind: account.kind.name(),
            bytes: both.map(|amount| amount.bytes),
            count: both.map(|amount| amount.count),
            ..Change::default()
        };
        let mut changes = Vec::from_iter(groups.by_ref().take(MAX_CHANGES).map(|(both, group)| {
            let most_changed =
                group.places().max_by_key(|&place| difference(amounts[place].1)).unwrap_or(group.largest());
            let stack = shares[most_changed].stack;
            let (call_site, part) = (table.call_site(stack).map(|frame| table.frame(frame)), group.part(table));
            let name = holders::name(call_site.as_ref(), part.as_ref());
            Change { name, call_site, part, stack: table.frames(stack), ..row(group.account, both) }
        }));
        let mut rest = BTreeMap::<Account, (u64, [Amount; 2])>::new();
        for (both, group) in groups {
            let (rows, sum) = rest.entry(group.account).or_default();
            (*rows, *sum) = (*rows + 1, plus(*sum, both));
        }
        let rest = rest.into_iter().map(|(account, (rows, both))| Change {
            name: counted(rows, "smaller change"),
            others: Some(rows),
            ..row(account, both)
        });
        changes.extend(rest);
        changes
    }
}
