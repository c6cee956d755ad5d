//! `growth`: what keeps rising. [`History`] judges each series.

use super::suppress::Suppressor;
use super::{Candidate, Details, of_handles};
use crate::memory::holdings::Holding;
use crate::memory::{Account, Amount};
use crate::stacks::{Detail, Share, Site, StackId, group};
use crate::trends::{History, Rise};
use crate::{Inquiry, Ledger};
use foldhash::HashSet;
use syclscope_proto::v1::{End, Finding, FindingKind, Growth, Layer, ObjectKind};

/// The value of `Growth.of` for memory that the program holds.
pub(super) const LIVE_BYTES: &str = "live_bytes";
/// Events pile up between two waits, and a SYCL queue keeps up to 128 before it looks for those that have ended. On a
/// slow machine that looks like a steady rise, so a gain of events counts only above this.
const NORMAL_EVENTS: u64 = 128;

/// What rises, and how fast.
#[derive(Clone)]
pub(super) struct RisingSeries {
    /// The value for `Growth.of`.
    pub of: &'static str,
    pub handles: Option<(Layer, ObjectKind)>,
    /// How many call paths were summed to find the rise, or 0 if one stack rises by itself.
    pub call_paths: u64,
    /// The sites whose live bytes rise. Empty for other series, and for caches.
    pub sites: Vec<Site>,
    rise: Rise,
}

impl RisingSeries {
    fn new(of: &'static str, rise: Rise) -> Self {
        Self { of, handles: None, call_paths: 0, sites: Vec::new(), rise }
    }

    pub fn with(&self, rise: Rise) -> Self {
        Self { rise, call_paths: 0, ..self.clone() }
    }

    pub fn join(&mut self, more: &Self) {
        self.rise = self.rise.beside(more.rise);
        self.sites.extend(&more.sites);
    }
}

impl Candidate {
    /// Records these holdings as the ones that rise. It does nothing to a candidate of another kind.
    pub fn of_holdings<'a>(mut self, holdings: impl IntoIterator<Item = &'a Holding>) -> Self {
        if let Details::Growth(rising) = &mut self.details {
            rising.sites = holdings.into_iter().map(|holding| holding.site).collect();
        }
        self
    }
}

fn candidate(stack: StackId, account: Option<Account>, amount: Amount, rising: RisingSeries) -> Candidate {
    Candidate {
        kind: FindingKind::Growth,
        stack,
        account,
        amount,
        since: rising.rise.since_micros,
        details: Details::Growth(rising.into()),
    }
}

/// A candidate for live bytes that rise in `holding`, or in several of which it is the largest.
pub(super) fn live(stack: StackId, holding: &Holding, count: u64, call_paths: u64, rise: Rise) -> Candidate {
    let rising = RisingSeries { call_paths, ..RisingSeries::new(LIVE_BYTES, rise) };
    candidate(stack, Some(holding.account), Amount { bytes: rise.gained, count }, rising)
}

pub(super) fn candidates(inquiry: &mut Inquiry, suppressor: &mut Suppressor) -> Vec<Candidate> {
    let (ledger, mut candidates) = (inquiry.ledger, of_live_bytes(inquiry, suppressor));
    super::cache_growth::add(inquiry, suppressor, &mut candidates);
    let rise = |history: &History| history.rise(ledger.now());
    let lines = HashSet::from_iter(candidates.iter().map(|candidate| inquiry.resolver.table.line_of(candidate.stack)));

    // Growth of handles or of reserved bytes is reported only if no growth of allocations explains it.
    for (layer, kind, series) in ledger.objects.series() {
        let stack = series.rising_site.map(|site| inquiry.stack(site));
        let is_explained = stack.is_some_and(|stack| lines.contains(&inquiry.resolver.table.line_of(stack)))
            || layer == Layer::Adapter && !candidates.is_empty();
        let is_normal = |rise: &Rise| kind == ObjectKind::Event && rise.gained <= NORMAL_EVENTS;
        if let Some(rise) = rise(&series.history).filter(|rise| !is_explained && !is_normal(rise)) {
            let rising = RisingSeries { handles: Some((layer, kind)), ..RisingSeries::new("handles", rise) };
            candidates.push(candidate(
                stack.unwrap_or_default(),
                None,
                Amount { bytes: 0, count: rise.gained },
                rising,
            ));
        }
    }
    let reserved =
        ledger.memory.reserved.by_device.iter().map(|(&device, (_, history))| ("reserved_bytes", device, history));
    let readings = ledger.devices.indexes().zip(&ledger.devices.readings);
    let unexplained =
        readings.map(|(index, readings)| ("unexplained_bytes", Some(index), &readings.unexplained_history));
    let is_explained = !candidates.is_empty();
    let pinned = ("pinned_bytes", None, &ledger.sharing.pinned_history);
    for (of, device, history) in reserved.chain(unexplained).filter(|_| !is_explained).chain([pinned]) {
        candidates.extend(rise(history).map(|rise| {
            let (account, amount) = (Account { device, ..Account::default() }, Amount { bytes: rise.gained, count: 1 });
            candidate(StackId::default(), Some(account), amount, RisingSeries::new(of, rise))
        }));
    }
    candidates
}

/// The stacks that rise, and the lines that rise only as the sum of their stacks.
fn of_live_bytes(inquiry: &mut Inquiry, suppressor: &mut Suppressor) -> Vec<Candidate> {
    let ledger = inquiry.ledger;
    let (mut candidates, mut shares, mut members) = (Vec::new(), Vec::new(), Vec::new());
    for holding in ledger.memory.holdings.without_names().filter(|holding| holding.has_held()) {
        let (stack, rise) = (inquiry.stack(holding.site), holding.history.rise(ledger.now()));
        candidates.extend(rise.map(|rise| live(stack, holding, holding.most.count, 0, rise).of_holdings([holding])));
        if !suppressor.has_rule_for(&inquiry.resolver.table, FindingKind::Growth, stack, holding.most) {
            shares.push(Share { stack, account: holding.account, weight: holding.most.bytes });
            members.push((holding, rise.is_some()));
        }
    }
    for line in group(&inquiry.resolver.table, &shares, Detail::LINES) {
        let holdings = line.places().map(|place| members[place].0);
        if line.members.len() > 1
            && !line.places().any(|place| members[place].1)
            && let Some(rise) = History::sum(holdings.clone().map(|holding| &holding.history)).rise(ledger.now())
        {
            let (count, largest) = (holdings.clone().map(|holding| holding.most.count).sum(), line.largest());
            let call_paths = line.call_paths(&inquiry.resolver.table, &shares);
            let candidate = live(shares[largest].stack, members[largest].0, count, call_paths, rise);
            candidates.push(candidate.of_holdings(holdings));
        }
    }
    candidates
}

pub(super) fn complete(
    ledger: &Ledger,
    &RisingSeries { of, handles, rise, .. }: &RisingSeries,
    finding: Finding,
) -> Finding {
    let room = finding
        .device
        .filter(|_| rise.ongoing && ledger.end() == End::Running)
        .and_then(|index| room_on(ledger, index));
    let growth = Growth {
        of: of.into(),
        per_second: rise.per_second.ceil() as u64,
        ongoing: rise.ongoing,
        seconds_until_full: room.map(|room| (room as f64 / rise.per_second) as u64),
        duration_micros: rise.until_micros.saturating_sub(rise.since_micros),
    };
    let finding = Finding { growth: Some(growth), ..finding };
    match handles {
        Some((layer, kind)) => of_handles(layer, kind, finding),
        None => finding,
    }
}

fn room_on(ledger: &Ledger, index: u32) -> Option<u64> {
    let device = ledger.device(index);
    Some(device.device_total_bytes?.saturating_sub(device.device_used_bytes.max(device.reserved_bytes)?))
}
