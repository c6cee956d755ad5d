//! Allocations that failed, and who held the device's memory then.
//!
//! A failure that the program deals with, by trying the same size again with success, is withdrawn and gives no
//! finding.

use super::Memory;
use super::accounts::{Account, Class, Space};
use super::failed_calls::LostDevice;
use super::fragmentation::{Survey, Surveys};
use super::holdings::{Amount, HoldingId};
use crate::results::is_device_lost;
use crate::stacks::Site;
use crate::{Ledger, Moment};
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use syclscope_proto::event::{CallFailed, pytorch};
use syclscope_proto::v1::TensorFailure;

/// A retry must come within this time. It is long, since a caching allocator first waits for the device and empties its
/// cache.
const RETRY_MICROS: u64 = 10_000_000;
/// A snapshot keeps every holding, since holdings are grouped into lines only when somebody asks. Once all snapshots
/// together have this many, each new snapshot replaces the latest one.
const MAX_KEPT_HOLDINGS: usize = 1 << 19;

/// The failures of one site on one device.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failed {
    /// How many requests there were of each size. Past [`MAX_SIZES`] sizes, middle ones are counted under the smallest.
    pub sizes: BTreeMap<u64, u64>,
    pub since: u64,
    pub first: PostMortem,
}

const MAX_SIZES: usize = 16;

/// The state of the device when an allocation failed.
#[derive(Clone, Serialize, Deserialize)]
pub struct PostMortem {
    pub bytes: u64,
    pub alignment: u64,
    pub result: u32,
    pub live_bytes: u64,
    pub idle_bytes: u64,
    pub holders: SnapshotKey,
    /// If the failed call was no allocation: the id of the text with its name.
    #[serde(default)]
    pub call: Option<u64>,
    /// What all processes together used of the device, at the latest reading.
    #[serde(default)]
    pub used_bytes: Option<u64>,
    #[serde(default)]
    pub tensors: Option<TensorFailure>,
    /// The state of the pools' segments. `None` if [`Surveys`] skipped it to save time.
    #[serde(default)]
    pub survey: Option<Survey>,
    /// The number of the event, counted from 1.
    #[serde(default)]
    pub event: u64,
}

/// The revision of the holdings, and the space that they are in. Failures with no change between them share one
/// snapshot.
pub type SnapshotKey = (u64, Space);

/// A thread's latest failures, which all asked for one size and which a retry may still make good.
#[derive(Clone, Serialize, Deserialize)]
pub struct Streak {
    pub bytes: u64,
    pub last: u64,
    pub sites: BTreeMap<(Site, Account), u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failures {
    pub by_site: BTreeMap<(Site, Account), Failed>,
    pub snapshots: BTreeMap<SnapshotKey, Vec<(HoldingId, Amount)>>,
    /// For each holding of a snapshot: how long ago it was last used, or `None` if never. A snapshot has no entry if
    /// uses were not all known.
    pub unused: BTreeMap<SnapshotKey, Vec<Option<u64>>>,
    pub streaks: HashMap<u32, Streak>,
    pub lost: BTreeMap<Option<u32>, LostDevice>,
    pub surveys: Surveys,
    /// The keys in `by_site` at which the runtime refused PyTorch's allocator, which may still recover. Every new
    /// tensor checks these, so they are listed apart from the other failures.
    pub refusals_to_pytorch: BTreeSet<(Site, Account)>,
}

impl PostMortem {
    pub fn new(bytes: u64, result: u32, live_bytes: u64, idle_bytes: u64, holders: SnapshotKey) -> Self {
        let (alignment, call, used_bytes, tensors, survey, event) = Default::default();
        Self { bytes, alignment, result, live_bytes, idle_bytes, holders, call, used_bytes, tensors, survey, event }
    }
}

impl Failed {
    fn add(&mut self, bytes: u64) {
        *self.sizes.entry(bytes).or_default() += 1;
        if self.sizes.len() > MAX_SIZES {
            // The smallest, the largest and the newest stay exact.
            let middle = self.sizes.keys().copied().skip(MAX_SIZES / 2).find(|&size| size != bytes).unwrap_or(bytes);
            let count = self.sizes.remove(&middle).unwrap_or(0);
            self.sizes.first_entry().into_iter().for_each(|mut smallest| *smallest.get_mut() += count);
        }
    }
}

impl Failures {
    /// If the thread's last allocation asked for the same and failed, the program has recovered.
    #[inline]
    pub(super) fn note_success(&mut self, moment: Moment, bytes: u64) {
        if !self.streaks.is_empty() {
            self.end_streak(moment, bytes);
        }
    }

    /// Like [`Self::note_success`], for a call that may be only one step of an allocation. Another size leaves the
    /// streak open.
    pub(crate) fn note_retry(&mut self, moment: Moment, bytes: u64) {
        if self.streaks.get(&moment.thread).is_some_and(|streak| streak.bytes == bytes) {
            self.end_streak(moment, bytes);
        }
    }

    #[cold]
    fn end_streak(&mut self, moment: Moment, bytes: u64) {
        let streak = self.streaks.remove(&moment.thread);
        let Some(streak) = streak.filter(|streak| streak.bytes == bytes && moment.time - streak.last < RETRY_MICROS)
        else {
            return;
        };
        for (key, recovered) in streak.sites {
            let Some(failed) = self.by_site.get_mut(&key) else { continue };
            failed.sizes.entry(bytes).and_modify(|count| *count = count.saturating_sub(recovered));
            failed.sizes.retain(|_, count| *count > 0);
            if failed.sizes.is_empty() {
                self.withdraw(key);
            }
        }
    }

    /// Forgets the failures of one site, since the program has dealt with them. Returns the first one's result code.
    pub(super) fn withdraw(&mut self, key: (Site, Account)) -> Option<u32> {
        self.refusals_to_pytorch.remove(&key);
        let first = self.by_site.remove(&key)?.first;
        let result = first.result;
        self.surveys.note_recovered(key.0);
        self.discard(first);
        Some(result)
    }

    /// Frees what was kept only for a post-mortem that has left `by_site`.
    fn discard(&mut self, gone: PostMortem) {
        self.surveys.note_dropped(&gone.survey);
        if !self.by_site.values().any(|other| other.first.holders == gone.holders) {
            self.snapshots.remove(&gone.holders);
            self.unused.remove(&gone.holders);
        }
    }

    pub(super) fn extend_streak(&mut self, moment: Moment, key: (Site, Account), bytes: u64) {
        self.streaks.retain(|&thread, streak| {
            moment.time - streak.last < RETRY_MICROS && (thread != moment.thread || streak.bytes == bytes)
        });
        let streak =
            self.streaks.entry(moment.thread).or_insert_with(|| Streak { bytes, last: 0, sites: BTreeMap::new() });
        streak.last = moment.time;
        *streak.sites.entry(key).or_default() += 1;
    }
}

impl Memory {
    /// The live bytes of a space, and the bytes that are reserved there but not live.
    pub(super) fn live_and_idle(&self, space: Space) -> (u64, u64) {
        let concerned = self.accounts.spaces.iter().filter(|&&(other, _)| space.may_include(other));
        let live = concerned.map(|(_, gauge)| gauge.live_bytes()).fold(0, u64::saturating_add);
        let reserved = self
            .reserved
            .by_device
            .iter()
            .filter(|(device, _)| space.may_include(device.map_or(Space::Host, Space::Device)));
        let reserved = reserved.map(|(_, &(bytes, _))| bytes).fold(0, u64::saturating_add);
        let refused =
            self.capacity.refused().filter(|slab| slab.device.is_some_and(|it| space.may_include(Space::Device(it))));
        (live, refused.map(|slab| slab.bytes).fold(reserved.saturating_sub(live), u64::saturating_sub))
    }

    pub(super) fn held_in(&self, space: Space) -> Vec<(HoldingId, Amount)> {
        let held = self.holdings.iter().filter(|(_, it)| it.now.count > 0 && space.may_include(it.account.space()));
        held.map(|(id, holding)| (id, holding.now)).collect()
    }
}

impl Ledger {
    #[cold]
    pub(super) fn note_failed_allocation(&mut self, moment: Moment, site: Site, class: Class, bytes: u64, result: u64) {
        self.memory.stretch.note_failure();
        let id = self.memory.accounts.class_id(class);
        self.memory.accounts.count_failed_allocation(id);
        if is_device_lost(result) {
            let device = class.device.or_else(|| self.infer_device());
            return self.lose_device(moment, site, device, CallFailed { result, ..CallFailed::default() });
        }
        let key = (site, class.account());
        self.renew_after_retry(moment, bytes);
        self.add_failure(moment, key, bytes, result, |first| first.alignment = class.alignment);
        self.failures.extend_streak(moment, key, bytes);
    }

    pub(super) fn add_failed_call(&mut self, moment: Moment, key: (Site, Account), call: CallFailed) {
        self.add_failure(moment, key, call.bytes, call.result, |first| first.call = Some(call.function));
    }

    /// Only a site's first failure gets a post-mortem. `complete` adds to it what only the caller knows.
    pub(super) fn add_failure(
        &mut self,
        moment: Moment,
        key: (Site, Account),
        bytes: u64,
        result: u64,
        complete: impl FnOnce(&mut PostMortem),
    ) {
        let mut failed = self.failures.by_site.remove(&key).unwrap_or_else(|| {
            let is_routine = self.failures.surveys.has_recovered(key.0);
            let mut first = self.post_mortem(key.1.space(), bytes, result, is_routine);
            complete(&mut first);
            let is_pytorchs = self.places.is_made_by(self.places.origin(key.0), pytorch::ALLOCATOR_LIBRARY);
            if is_pytorchs && first.tensors.is_none() && !is_device_lost(result) {
                self.failures.refusals_to_pytorch.insert(key);
            }
            Failed { sizes: BTreeMap::new(), since: moment.time, first }
        });
        failed.add(bytes);
        self.failures.by_site.insert(key, failed);
    }

    /// A pool that is refused frees what it can, and tries again. If that fails too, the state in which it gave up is
    /// the useful one, so the post-mortem is taken again.
    fn renew_after_retry(&mut self, moment: Moment, bytes: u64) {
        let streak = self.failures.streaks.get(&moment.thread);
        let streak = streak.filter(|streak| streak.bytes == bytes && moment.time - streak.last < RETRY_MICROS);
        let Some((&key, 1)) = streak.and_then(|streak| streak.sites.iter().exactly_one().ok()) else { return };
        let Some(Failed { first, sizes, .. }) = self.failures.by_site.get(&key) else { return };
        let may_have_trimmed = first.survey.as_ref().is_none_or(|survey| survey.idle.releasable_bytes > 0);
        if may_have_trimmed && first.call.is_none() && sizes.values().sum::<u64>() == 1 {
            let (alignment, result) = (first.alignment, first.result.into());
            let renewed = PostMortem { alignment, ..self.post_mortem(key.1.space(), bytes, result, false) };
            if let Some(failed) = self.failures.by_site.get_mut(&key) {
                let outdated = std::mem::replace(&mut failed.first, renewed);
                self.failures.discard(outdated);
            }
        }
    }

    /// `is_routine` says that the program has recovered from a failure at this site before.
    fn post_mortem(&mut self, space: Space, bytes: u64, result: u64, is_routine: bool) -> PostMortem {
        let survey = self.failures.surveys.take(&self.memory, space, self.events, is_routine);
        let (holders, snapshots) = ((self.memory.holdings.revision, space), &mut self.failures.snapshots);
        if !snapshots.contains_key(&holders) {
            if snapshots.len() > 1 && snapshots.values().map(Vec::len).sum::<usize>() > MAX_KEPT_HOLDINGS {
                snapshots.pop_last().inspect(|(key, _)| _ = self.failures.unused.remove(key));
            }
            let held = self.memory.held_in(space);
            if self.has_all_uses_so_far() && self.latest_opaque_work().is_none() {
                self.failures.unused.insert(holders, self.memory.times_since_use(&held, self.now));
            }
            self.failures.snapshots.insert(holders, held);
        }
        let (live_bytes, idle_bytes) = self.memory.live_and_idle(space);
        let state = space.device().and_then(|device| self.devices.readings.get(device as usize)?.usage());
        let used_bytes = state.map(|state| state.used_bytes);
        let basics = PostMortem::new(bytes, result as u32, live_bytes, idle_bytes, holders);
        PostMortem { used_bytes, survey, event: self.events, ..basics }
    }
}
