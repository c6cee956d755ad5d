//! For each scope and device: what the scope's allocations hold, and the most that the device held just after one of
//! them.
//!
//! An allocation counts in its scope and in all the scopes around it, and again under their patterns. So `step #` sums
//! all steps, and stays exact however many there are.

use super::accounts::{Accounts, Change, Space};
use super::allocation::Allocation;
use super::peaks::{Gauge, When};
use crate::Ledger;
use crate::names::{ScopePath, Texts};
use crate::stacks::Site;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;
use prost::Message;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::v1::Scope;

/// Scopes with numbers may fill only half the table. The rest is for patterns, and for scopes without numbers.
const MAX_NUMBERED_TALLIES: usize = 1 << 13;
const MAX_TALLIES: usize = 1 << 14;
const ANSWER_BYTES: usize = 256 << 10;

/// Live bytes of a device, just after an allocation.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct DeviceLevel {
    bytes: u64,
    time: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct ScopeTotals {
    /// Counts the scope's own allocations.
    own: Gauge,
    /// The highest level that a later free has made final.
    highest: DeviceLevel,
    /// The latest level, if no free has followed it. It is lowered if an allocation turns out to be a pool's segment.
    latest: Option<DeviceLevel>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScopePeaks {
    /// For each site in a scope: the outer part of its path whose texts were kept exactly, and the whole path as
    /// patterns.
    paths: HashMap<Site, [ScopePath; 2]>,
    tallies: IndexMap<(Space, ScopePath), ScopeTotals, RandomState>,
    /// The indexes in `tallies` under which a site's allocations count.
    by_site: HashMap<(Site, Space), Box<[u16]>>,
    /// By space: the indexes of the tallies that have a `latest`.
    risen: BTreeMap<Space, Vec<u16>>,
}

impl ScopeTotals {
    fn peak(&self) -> DeviceLevel {
        self.latest.filter(|latest| latest.bytes > self.highest.bytes).unwrap_or(self.highest)
    }
}

impl ScopePeaks {
    pub(crate) fn add_site(&mut self, site: Site, path: ScopePath, texts: &Texts) {
        if path != ScopePath::default() {
            let exact = path.iter().take_while(|&id| !texts.is_pattern(id)).collect();
            self.paths.insert(site, [exact, path.iter().map(|id| texts.pattern(id)).collect()]);
        }
    }

    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        !self.paths.is_empty()
    }

    /// Call this after the change has been posted to `accounts`.
    #[inline(never)]
    pub(super) fn post(&mut self, time: u64, allocation: Allocation, change: Change, accounts: &Accounts) {
        let Self { paths, tallies, by_site, risen } = self;
        let Allocation { site, bytes, since, .. } = allocation;
        let space = accounts.class(allocation.class).account().space();
        let risen = risen.entry(space).or_default();
        match change {
            Change::Free => risen.drain(..).for_each(|place| {
                let tally = &mut tallies[usize::from(place)];
                (tally.highest, tally.latest) = (tally.peak(), None);
            }),
            Change::UndoAllocate => risen.iter().for_each(|&place| {
                if let Some(latest) = tallies[usize::from(place)].latest.as_mut().filter(|it| it.time >= since) {
                    latest.bytes = latest.bytes.saturating_sub(bytes);
                }
            }),
            Change::Allocate | Change::UndoFree => {}
        }

        let Some(&[exact, pattern]) = paths.get(&site) else { return };
        let places = by_site.entry((site, space)).or_insert_with(|| {
            let patterns = pattern.prefixes().map(|path| (path, MAX_TALLIES));
            let all = patterns.chain(exact.prefixes().map(|path| (path, MAX_NUMBERED_TALLIES)));
            let place = |(path, most)| {
                let add =
                    |tallies: &mut IndexMap<_, _, _>| tallies.insert_full((space, path), ScopeTotals::default()).0;
                tallies.get_index_of(&(space, path)).or_else(|| (tallies.len() < most).then(|| add(tallies)))
            };
            all.filter_map(place).map(|place| place as u16).unique().collect()
        });
        let level = DeviceLevel { bytes: accounts.of_space(space).map_or(0, Gauge::live_bytes), time };
        for &place in places.iter() {
            let tally = &mut tallies[usize::from(place)];
            tally.own.post(When { time, marks: accounts.marks }, bytes, change);
            if change == Change::Allocate && tally.latest.replace(level).is_none() {
                risen.push(place);
            }
        }
    }
}

impl Ledger {
    /// The scopes by device, each before those within it. If the answer would be too large, the members of a series are
    /// dropped first, and then the smallest scopes.
    pub fn scopes(&self) -> Vec<Scope> {
        let texts = &self.places.names.texts;
        let rows = self.memory.scope_peaks.tallies.iter().filter_map(|(&(space, path), tally)| {
            let (own, peak) = (tally.own.totals(), tally.peak());
            let is_pattern = path.iter().any(|id| texts.is_pattern(id));
            let has_series = path.iter().any(|id| texts.is_in_series(id));
            let scope = || Scope {
                path: path.iter().map(|id| texts.text(id).into()).collect(),
                device: space.device(),
                host: space == Space::Host,
                peak_bytes: peak.bytes,
                peak_micros: peak.time,
                own_peak_bytes: own.peak_bytes,
                live_bytes: own.live_bytes,
                allocations: own.allocations,
                in_series: has_series && !is_pattern,
            };
            (own.allocations > 0 && (has_series || !is_pattern)).then(|| ((space, path), scope()))
        });
        let mut bytes = 0;
        let rows = rows.sorted_by_key(|(_, scope)| (scope.in_series, std::cmp::Reverse(scope.own_peak_bytes)));
        let rows = rows.take_while(|(_, scope)| {
            bytes += scope.encoded_len();
            bytes <= ANSWER_BYTES
        });
        rows.sorted_by_key(|&(key, _)| key).map(|(_, scope)| scope).collect()
    }
}
