//! The state of one query to a ledger. It keeps the stacks that it has resolved, so that the parts of an answer share
//! them.

use crate::Ledger;
use crate::memory::holdings::{Holding, PeakOf};
use crate::memory::idleness::ByHolding;
use crate::memory::{Account, Amount, HoldingId, Selection, Space};
use crate::stacks::{Detail, Resolver, Share, Site, StackId, group};
use foldhash::HashSet;
use prost::Message;
use std::collections::BTreeMap;
use syclscope_proto::v1::{Graph, Holder, Measure, MemoryKind, Peak, Rules};

pub struct Inquiry<'a> {
    pub(crate) ledger: &'a Ledger,
    pub(crate) rules: &'a Rules,
    pub(crate) resolver: Resolver,
    /// The bytes that are left for holders' stacks. When they run out, further holders come without a stack.
    stack_bytes: usize,
    /// The idleness of the live memory, computed when the first finding needs it.
    pub(crate) idleness: Option<ByHolding>,
    /// The stacks that took blocks from pools, computed when they are first needed.
    pub(crate) block_stacks: Option<HashSet<StackId>>,
}

impl Ledger {
    /// Each holding's amount by this measure. Empty holdings are left out.
    pub fn amounts(&self, measure: Measure) -> Vec<(HoldingId, Amount)> {
        let accounts = &self.memory.accounts;
        let amount = |holding: &Holding| match measure {
            Measure::Unspecified => holding.at_peak(PeakOf::Process, accounts.total.past_peak()),
            Measure::DevicePeaks => holding
                .at_peak(PeakOf::Space, accounts.of_space(holding.account.space()).and_then(|gauge| gauge.past_peak())),
            Measure::Now => holding.now,
            Measure::Allocated => holding.habits.allocated,
        };
        self.memory
            .holdings
            .iter()
            .map(|(id, holding)| (id, amount(holding)))
            .filter(|(_, amount)| amount.count > 0)
            .collect()
    }
}

impl<'a> Inquiry<'a> {
    pub fn new(ledger: &'a Ledger, rules: &'a Rules, stack_bytes: usize) -> Self {
        Self {
            ledger,
            rules,
            resolver: Resolver::new(&ledger.places, rules),
            stack_bytes,
            block_stacks: None,
            idleness: None,
        }
    }

    pub(crate) fn stack(&mut self, site: Site) -> StackId {
        self.resolver.stack(self.ledger.places.origin(site))
    }

    /// Groups amounts into holders: the largest first, and then one row for the rest in each account. The wording crate
    /// adds the names.
    pub fn holders(&mut self, amounts: &[(HoldingId, Amount)], detail: Detail) -> Vec<Holder> {
        self.holders_with_uses(amounts, &[], detail)
    }

    /// Like [`Self::holders`], with their last uses. `unused` says for each of `amounts` how long ago it was last used,
    /// if ever. It is empty if that is not known.
    pub(crate) fn holders_with_uses(
        &mut self,
        amounts: &[(HoldingId, Amount)],
        unused: &[Option<u64>],
        detail: Detail,
    ) -> Vec<Holder> {
        let with_use = |(mut holder, places): (Holder, Vec<usize>)| {
            if unused.len() == amounts.len() && holder.others.is_none() && holder.kind() != MemoryKind::Physical {
                holder.unused_micros = places.into_iter().filter_map(|place| unused[place]).min();
                holder.never_used = holder.unused_micros.is_none();
            }
            holder
        };
        self.weighted_holders(amounts, |place| amounts[place].1.bytes, detail).into_iter().map(with_use).collect()
    }

    /// Like [`Self::holders`], but chosen and ordered by the `weight` of each index into `amounts`. Each holder comes
    /// with the indexes that it sums.
    pub(crate) fn weighted_holders(
        &mut self,
        amounts: &[(HoldingId, Amount)],
        weight: impl Fn(usize) -> u64,
        detail: Detail,
    ) -> Vec<(Holder, Vec<usize>)> {
        let shares = Vec::from_iter(amounts.iter().enumerate().map(|(place, &(id, _))| {
            let holding = self.ledger.memory.holdings.get(id);
            Share { stack: self.stack(holding.site), account: holding.account, weight: weight(place) }
        }));
        let table = &self.resolver.table;
        let row = |Account { device, kind }, Amount { bytes, count }, call_paths| Holder {
            bytes,
            count,
            device,
            kind: kind.into(),
            call_paths,
            ..Holder::default()
        };
        let (mut holders, mut others) = (Vec::new(), BTreeMap::<_, (Amount, u64, u64, Vec<usize>)>::new());
        for group in group(table, &shares, detail) {
            let amount = group.places().map(|place| amounts[place].1).fold(Amount::default(), Amount::plus);
            if group.is_small {
                let (all, call_paths, rows, places) = others.entry((group.account.space(), group.account)).or_default();
                (*all, *call_paths, *rows) =
                    (all.plus(amount), *call_paths + group.call_paths(table, &shares), *rows + 1);
                places.extend(group.places());
                continue;
            }
            let largest = shares[group.largest()].stack;
            let holder = Holder {
                stack: if self.stack_bytes > 0 { table.frames(largest) } else { Vec::new() },
                call_site: table.call_site(largest).map(|frame| table.frame(frame)),
                part: group.part(table),
                ..row(group.account, amount, group.call_paths(table, &shares))
            };
            self.stack_bytes = self.stack_bytes.saturating_sub(holder.encoded_len());
            holders.push((holder, group.places().collect()));
        }
        let others = others.into_iter().map(|((_, account), (amount, paths, rows, places))| {
            (Holder { others: Some(rows), ..row(account, amount, paths) }, places)
        });
        holders.into_iter().chain(others).collect()
    }

    /// The peak of `selection` on each device and on the host, with who held it.
    pub fn peaks_of(&mut self, selection: Selection, detail: Detail) -> Vec<Peak> {
        let ledger = self.ledger;
        let kept = ledger.by_space(selection).into_iter().filter_map(|part| ledger.kept_peak(part));
        Vec::from_iter(kept.map(|(mut peak, amounts)| {
            self.explain_peak(&mut peak, &amounts, detail, true);
            peak
        }))
    }

    pub fn peaks(&mut self, detail: Detail) -> Vec<Peak> {
        self.peaks_of(Selection::ALL, detail)
    }

    /// Adds a peak's holders and purposes. `is_all` says that `amounts` should add up to the peak, so that any missing
    /// bytes get a row.
    pub fn explain_peak(&mut self, peak: &mut Peak, amounts: &[(HoldingId, Amount)], detail: Detail, is_all: bool) {
        let space = Space::of_peak(peak);
        peak.holders = self.holders(amounts, detail);
        add_unknown(&mut peak.holders, if is_all { peak.bytes } else { 0 }, space);
        peak.purposes = self.purposes(amounts.iter().copied());
    }

    pub fn graphs(&mut self) -> Vec<Graph> {
        self.ledger.graphs(&mut self.resolver)
    }
}

/// Makes a list add up to `bytes` where not all of its holders were kept.
pub(crate) fn add_unknown(holders: &mut Vec<Holder>, bytes: u64, space: Space) {
    let bytes = holders.iter().fold(bytes, |left, holder| left.saturating_sub(holder.bytes));
    let kind = if space == Space::Host { MemoryKind::Host } else { MemoryKind::Unspecified }.into();
    holders.extend((bytes > 0).then(|| Holder {
        bytes,
        device: space.device(),
        kind,
        others: Some(0),
        ..Holder::default()
    }));
}
