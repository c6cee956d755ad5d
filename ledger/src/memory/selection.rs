//! The part of a process's memory that a question is about.

use super::{Account, Amount, HoldingId, Space};
use crate::Ledger;
use crate::memory::holdings::PeakOf;
use crate::memory::peaks::Gauge;
use crate::memory::tracks::Level;
use crate::memory::{Allocation, Key};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use syclscope_proto::v1::{Focus, MemoryKind, Peak};

/// A filter on accounts. A field that is `None` accepts any value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub space: Option<Space>,
    pub kind: Option<MemoryKind>,
}

impl Selection {
    pub const ALL: Self = Self { space: None, kind: None };

    pub fn of(focus: &Focus) -> Self {
        Self { space: focus.device.map(Space::Device), kind: (focus.kind != 0).then(|| focus.kind()) }
    }

    #[inline]
    pub fn has(self, account: Account) -> bool {
        self.space.is_none_or(|space| space == account.space()) && self.kind.is_none_or(|kind| kind == account.kind)
    }

    /// The four selections that include this account.
    pub(super) fn around(account: Account) -> [Self; 4] {
        let (space, kind) = (Some(account.space()), Some(account.kind));
        [Self::ALL, Self { space, kind: None }, Self { space: None, kind }, Self { space, kind }]
    }
}

impl Ledger {
    /// Splits `selection` into one for each device that has had such memory, and then one for the host.
    pub fn by_space(&self, selection: Selection) -> Vec<Selection> {
        let rows = self.memory.accounts.rows.iter().filter(|row| selection.has(row.account) && row.gauge.is_used());
        let spaces = rows.map(|row| row.account.space()).sorted().dedup();
        spaces.map(|space| Selection { space: Some(space), ..selection }).collect()
    }

    /// The gauge that counts exactly this selection. There is none for one kind of memory over several devices.
    fn gauge_of(&self, selection: Selection) -> Option<(&Gauge, PeakOf)> {
        let accounts = &self.memory.accounts;
        match selection {
            Selection::ALL => Some((&accounts.total, PeakOf::Process)),
            Selection { space: Some(space), kind: None } => Some((accounts.of_space(space)?, PeakOf::Space)),
            _ => {
                let row = accounts.rows.iter().filter(|row| selection.has(row.account)).exactly_one().ok()?;
                Some((&row.gauge, PeakOf::Account))
            }
        }
    }

    /// The peak of `selection` so far and what each holding had then, if the ledger keeps them.
    pub fn kept_peak(&self, selection: Selection) -> Option<(Peak, Vec<(HoldingId, Amount)>)> {
        let (gauge, of) = self.gauge_of(selection)?;
        let holdings = self.memory.holdings.iter().filter(|(_, holding)| selection.has(holding.account));
        let amounts = holdings.map(|(id, holding)| (id, holding.at_peak(of, gauge.past_peak())));
        Some((self.peak_by(selection, gauge), amounts.filter(|(_, amount)| amount.count > 0).collect()))
    }

    /// The peak of `selection` on each device and on the host, without holders.
    pub fn peaks_of(&self, selection: Selection) -> Vec<Peak> {
        let parts = self.by_space(selection).into_iter();
        parts.filter_map(|part| Some(self.peak_by(part, self.gauge_of(part)?.0))).collect()
    }

    fn peak_by(&self, selection: Selection, gauge: &Gauge) -> Peak {
        let level = Level { bytes: gauge.totals().peak_bytes, reached: gauge.peaked(), sequence: 0 };
        Peak { live_bytes: gauge.live_bytes(), ..self.peak_at(selection, level) }
    }

    /// A level as a `Peak` message. The caller adds the holders and the bytes that are live now.
    pub fn peak_at(&self, selection: Selection, level: Level) -> Peak {
        let (after_mark, after_mark_number) = self.marks.before_peak(selection, level).unwrap_or_default();
        Peak {
            device: selection.space.and_then(Space::device),
            host: selection.space == Some(Space::Host),
            bytes: level.bytes,
            time_micros: level.reached.time,
            after_mark: after_mark.into(),
            after_mark_number,
            ..Peak::default()
        }
    }

    /// What each holding has of the live allocations that are `wanted`.
    pub fn amounts_where(&self, wanted: impl Fn(Key, &Allocation) -> bool) -> Vec<(HoldingId, Amount)> {
        let (memory, holdings) = (&self.memory, &self.memory.holdings);
        let mut amounts = Vec::from_iter(holdings.iter().map(|(id, _)| (id, Amount::default())));
        for (_, live) in memory.live(None).filter(|&(key, live)| wanted(key, live)) {
            if let Some(id) = holdings.find(live.site, memory.class(live).account()) {
                let (_, amount) = &mut amounts[id.index()];
                *amount = amount.plus(Amount { bytes: live.bytes, count: 1 });
            }
        }
        amounts.retain(|(_, amount)| amount.count > 0);
        amounts
    }
}
