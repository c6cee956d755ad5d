//! What memory is for: sums by a tensor's role, and by the labels of libraries.

use crate::Inquiry;
use crate::memory::{Amount, HoldingId};
use crate::stacks::{StackId, StackTable};
use itertools::Itertools;
use std::cmp::Reverse;
use syclscope_proto::v1::Purpose;

/// Whether the stack is a tensor's, its role or label, and the installed library that allocated it if it has neither.
fn purpose_of(table: &StackTable, stack: StackId) -> (bool, &str, &str) {
    if table.is_tensor(stack) {
        return (true, table.role_of(stack).map_or("", |role| table.label_name(role)), "");
    }
    match table.label_of(stack) {
        Some((_, label)) => (false, table.label_name(label), ""),
        None => (
            false,
            "",
            table.runtime_caller(stack).and_then(|caller| table.installed_library(caller)).unwrap_or_default(),
        ),
    }
}

impl Inquiry<'_> {
    /// Tensors first, and then the largest first. Empty if it would tell nothing apart.
    pub(crate) fn purposes(&mut self, amounts: impl Iterator<Item = (HoldingId, Amount)>) -> Vec<Purpose> {
        let holdings = &self.ledger.memory.holdings;
        let stacks = Vec::from_iter(amounts.map(|(id, amount)| (self.stack(holdings.get(id).site), amount.bytes)));
        let table = &self.resolver.table;
        let sums = stacks.into_iter().map(|(stack, bytes)| (purpose_of(table, stack), bytes)).into_grouping_map();
        let sums = sums.reduce(|sum, _, bytes| sum.saturating_add(bytes));
        let is_known = sums.keys().any(|&(is_tensors, name, _)| !name.is_empty() || is_tensors && sums.len() > 1);
        let in_order = sums.into_iter().sorted_by_key(|&(key, bytes)| (!key.0, Reverse(bytes), key));
        let purposes = in_order.map(|((is_tensors, name, library), bytes)| Purpose {
            name: name.into(),
            library: library.into(),
            is_tensors,
            bytes,
        });
        purposes.filter(|_| is_known).collect()
    }
}
