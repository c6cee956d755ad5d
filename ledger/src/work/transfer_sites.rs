//! What each site has filled and copied, by direction.

use super::graphs::Contents;
use super::transfers::add;
use crate::memory::{Account, Amount};
use crate::stacks::{Detail, Share, Site, group};
use crate::{Inquiry, Ledger};
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Direction, TransferSite, Transfers};

/// The bytes and the number of transfers in each [`Direction`].
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Moved([Amount; 5]);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TransferSites(HashMap<Site, Moved>);

fn place_of(direction: Direction) -> usize {
    (direction as usize).saturating_sub(1)
}

impl Moved {
    #[inline]
    pub fn once(direction: Direction, bytes: u64) -> Self {
        let mut moved = Self::default();
        moved.0[place_of(direction)] = Amount { bytes, count: 1 };
        moved
    }

    #[inline]
    fn totals(self) -> Transfers {
        let [to_device, from_device, on_device, on_host, filled] = self.0;
        let copied = to_device.plus(from_device).plus(on_device).plus(on_host);
        Transfers {
            fills: filled.count,
            fill_bytes: filled.bytes,
            copies: copied.count,
            copy_bytes: copied.bytes,
            host_to_device_bytes: to_device.bytes,
            device_to_host_bytes: from_device.bytes,
            device_to_device_bytes: on_device.bytes,
            host_to_host_bytes: on_host.bytes,
        }
    }

    /// Adds `more`, or takes it off again if the runtime refused the call.
    #[inline]
    pub fn add(&mut self, more: Self, is_refusal: bool) {
        for (total, more) in self.0.iter_mut().zip(more.0) {
            let less =
                Amount { bytes: total.bytes.saturating_sub(more.bytes), count: total.count.saturating_sub(more.count) };
            *total = if is_refusal { less } else { total.plus(more) };
        }
    }
}

impl TransferSites {
    #[inline]
    pub fn add(&mut self, site: Site, moved: Moved, is_refusal: bool) {
        self.0.entry(site).or_default().add(moved, is_refusal);
    }
}

impl Contents {
    pub(super) fn count_transfer(&mut self, moved: Moved, is_refusal: bool) {
        add(&mut self.transfers, moved.totals(), is_refusal);
        self.moved.add(moved, is_refusal);
    }
}

impl Ledger {
    #[inline]
    pub(super) fn count_transfer(&mut self, site: Site, moved: Moved, is_refusal: bool) {
        add(&mut self.transfers, moved.totals(), is_refusal);
        self.transfer_sites.add(site, moved, is_refusal);
    }
}

impl Inquiry<'_> {
    /// The `detail.lines` largest lines, and then one row for the rest in each direction. The wording crate adds the
    /// names.
    pub fn transfer_sites(&mut self, detail: Detail) -> Vec<TransferSite> {
        let by_site = self.ledger.transfer_sites.0.iter().sorted_unstable_by_key(|&(site, _)| site);
        let by_stack = Vec::from_iter(by_site.map(|(&site, moved)| (self.stack(site), moved)));
        let (table, mut rows) = (&self.resolver.table, Vec::new());
        for direction in Direction::all() {
            let amounts = by_stack.iter().map(|&(stack, moved)| (stack, moved.0[place_of(direction)]));
            let (shares, amounts): (Vec<_>, Vec<_>) = amounts
                .filter(|(_, amount)| amount.count > 0)
                .map(|(stack, amount)| (Share { stack, account: Account::default(), weight: amount.bytes }, amount))
                .unzip();
            rows.extend(group(table, &shares, detail).into_iter().map(|group| {
                let amount = group.places().map(|place| amounts[place]).fold(Amount::default(), Amount::plus);
                (direction, amount, shares[group.largest()].stack, group)
            }));
        }
        rows.sort_by_key(|(_, amount, ..)| Reverse(amount.bytes));

        let row = |direction: Direction, Amount { bytes, count }| TransferSite {
            direction: direction.into(),
            bytes,
            count,
            ..TransferSite::default()
        };
        let mut others = BTreeMap::<_, (Amount, u64)>::new();
        for (direction, amount, ..) in rows.split_off(rows.len().min(detail.lines)) {
            let (all, lines) = others.entry(direction).or_default();
            (*all, *lines) = (all.plus(amount), *lines + 1);
        }
        let largest = rows.into_iter().map(|(direction, amount, stack, group)| TransferSite {
            call_site: table.call_site(stack).map(|frame| table.frame(frame)),
            part: group.part(table),
            ..row(direction, amount)
        });
        let others = others
            .into_iter()
            .map(|(direction, (amount, lines))| TransferSite { others: Some(lines), ..row(direction, amount) });
        largest.chain(others).collect()
    }
}
