//! How much less memory would do: one replay of a recording gives each device's peak under any set of changes.
//!
//! `lives` notes when each allocation was live and not needed, and `levels` keeps that in bounded room. `pieces` and `plan`
//! then choose the changes. What we cannot see is either a doubt on a piece of advice, or an obstacle to giving any.

mod clock;
mod doubts;
mod feeding;
pub(crate) mod levels;
mod lines;
mod lives;
mod owners;
mod pieces;
mod plan;

use crate::Ledger;
use crate::memory::Space;
use crate::stacks::Site;
use doubts::Doubts;
use foldhash::HashMap;
use itertools::Itertools;
use levels::Limits;
use lines::Lines;
use lives::Lives;
use owners::Owners;
use pieces::{Changes, Planner};
use syclscope_proto::v1::device_advice::Unjudged;
use syclscope_proto::v1::{AdviceObstacle, DeviceAdvice, Doubt, End, Hook, Measure, ObjectKind, ProcessAdvice, Rules};

/// A change must gain one in this many of the peak's bytes.
const SHARE_OF_THE_PEAK: u64 = 100;

pub struct Adviser {
    lives: Lives,
    /// The sites that no advice is given about.
    obstacles: HashMap<Site, AdviceObstacle>,
    history_from_micros: u64,
    /// How many allocations failed in all, if the program came to a bad end after that.
    fatal_failures: Option<u64>,
    opaque_work: Option<crate::work::uses::Use>,
    has_launches: bool,
    pub(crate) share_of_the_peak: u64,
}

/// About how much memory the advice on this process takes.
pub fn working_bytes(ledger: &Ledger) -> usize {
    if refusal(ledger).is_some() {
        return 0;
    }
    let most_kept = (ledger.events as usize).min(2 * Limits::DEFAULT.exact);
    ledger.working_bytes() + ledger.live_things() * 400 + most_kept * 80
}

/// The answer, if it is clear without a replay that there is no advice.
pub fn refusal(ledger: &Ledger) -> Option<ProcessAdvice> {
    let obstacles = [
        (!ledger.work.is_recorded(), AdviceObstacle::UsesUnrecorded),
        (ledger.has_gap(), AdviceObstacle::LifetimesLost),
    ];
    obstacles.into_iter().find(|&(applies, _)| applies).map(|(_, obstacle)| without_advice(ledger, obstacle))
}

/// Whether we also see work for this device that does not go through SYCL.
fn is_watched(ledger: &Ledger, device: u32) -> bool {
    ledger.devices.gpu(device).is_some() && ledger.hook != Hook::Unspecified
}

fn without_advice(ledger: &Ledger, obstacle: AdviceObstacle) -> ProcessAdvice {
    let devices = ledger.peaks().into_iter().filter(|peak| peak.bytes > 0).filter_map(|peak| {
        Some(DeviceAdvice {
            index: peak.device?,
            name: ledger.devices.name(peak.device?).into(),
            peak_bytes: peak.bytes,
            possible_peak_bytes: peak.bytes,
            offloaded_peak_bytes: peak.bytes,
            conditional_peak_bytes: peak.bytes,
            ..DeviceAdvice::default()
        })
    });
    ProcessAdvice { devices: devices.collect(), obstacle: obstacle.into(), ..ProcessAdvice::default() }
}

impl Adviser {
    /// `start` is where the replay begins, and `whole` has every record.
    pub fn new(start: &mut Ledger, whole: &Ledger, rules: &Rules) -> Self {
        Self::within(Limits::DEFAULT, start, whole, rules)
    }

    pub(crate) fn within(limits: Limits, start: &mut Ledger, whole: &Ledger, rules: &Rules) -> Self {
        let ended_badly = whole.end() != End::Running && !whole.has_exited_cleanly();
        let failures = whole.memory.accounts.total.totals().failed_allocations;
        let mut adviser = Self {
            lives: Lives::new(Lines::new(&start.places, rules), limits),
            obstacles: HashMap::default(),
            history_from_micros: start.now(),
            fatal_failures: (ended_badly && failures > 0).then_some(failures),
            opaque_work: start.latest_opaque_work(),
            has_launches: false,
            share_of_the_peak: SHARE_OF_THE_PEAK,
        };
        adviser.begin(start);
        adviser
    }

    pub fn finish(mut self, ledger: &Ledger) -> ProcessAdvice {
        let has_kernels =
            ledger.objects.counts().iter().any(|it| it.object_kind() == ObjectKind::Kernel && it.created > 0);
        if let Some(refusal) = refusal(ledger) {
            return refusal;
        } else if !self.has_launches && (has_kernels || !self.lives.has_seen_use) {
            return without_advice(ledger, AdviceObstacle::KernelsUnseen);
        }
        self.find_obstacles_in_stacks(ledger);
        let (mut lines, observed, clock) = self.lives.finish(!ledger.has_exited_cleanly());
        let owners = Owners::new(ledger, &mut lines);
        let mut changes: HashMap<Option<u32>, Changes> = HashMap::default();
        for (number, (&change, &tally)) in (0..).zip(&observed.changes) {
            if !self.obstacles.contains_key(&change.source.site) {
                changes.entry(change.source.account.device).or_default().push((number, change, tally));
            }
        }
        let devices = (0..).zip(&observed.devices).map(|(index, device)| {
            let doubts = Doubts::default().with(Doubt::OtherBackend, !is_watched(ledger, index));
            let planner = Planner { owners: &owners, clock: &clock, share_of_the_peak: self.share_of_the_peak, doubts };
            let advice = planner.advise(&device.levels, &changes.remove(&Some(index)).unwrap_or_default());
            let unjudged = unjudged(ledger, &self.obstacles, index, advice.peak_bytes / self.share_of_the_peak);
            DeviceAdvice { index, name: ledger.devices.name(index).into(), unjudged, ..advice }
        });
        ProcessAdvice {
            devices: devices.filter(|device| device.peak_bytes > 0).collect(),
            obstacle: if observed.is_blind { AdviceObstacle::UsesLost } else { AdviceObstacle::Unspecified }.into(),
            history_from_micros: self.history_from_micros,
            ..ProcessAdvice::default()
        }
    }
}

fn unjudged(ledger: &Ledger, obstacles: &HashMap<Site, AdviceObstacle>, device: u32, least: u64) -> Vec<Unjudged> {
    let amounts = ledger.amounts(Measure::DevicePeaks).into_iter().filter_map(|(id, amount)| {
        let holding = ledger.memory.holdings.get(id);
        let obstacle = obstacles.get(&holding.site).filter(|_| holding.account.space() == Space::Device(device))?;
        Some((*obstacle, amount.bytes))
    });
    let sums = amounts.into_grouping_map().fold(0, |sum: u64, _, bytes| sum.saturating_add(bytes)).into_iter().sorted();
    sums.filter(|&(_, bytes)| bytes > least)
        .map(|(obstacle, bytes)| Unjudged { obstacle: obstacle.into(), bytes })
        .collect()
}
