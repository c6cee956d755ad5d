//! What went wrong at some moment: misused memory, and allocations that failed.

use super::Moment;
use super::holders::Amount;
use super::places::Site;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use syclscope_proto::v1::FindingKind;

/// A caching allocator waits for the device and empties its cache before it tries again.
const RETRY_MICROS: u64 = 10_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Misuse {
    pub kind: FindingKind,
    pub site: Site,
    pub allocated: Option<Site>,
    pub freed: Option<Site>,
}

/// The cases of one thing. The details are those of the first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cases<T> {
    pub count: u64,
    pub bytes: u64,
    pub since: u64,
    pub first: T,
}

/// The state of things when an allocation failed.
#[derive(Clone, Serialize, Deserialize)]
pub struct PostMortem {
    pub bytes: u64,
    pub alignment: u64,
    pub result: u32,
    pub device: Option<u32>,
    pub live_bytes: u64,
    pub idle_bytes: u64,
    pub holders: Vec<(Site, Amount)>,
}

/// A thread's failures of one size, with no success since.
#[derive(Clone, Serialize, Deserialize)]
struct Streak {
    bytes: u64,
    last: u64,
    sites: BTreeMap<Site, u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Incidents {
    /// Each with its facts in words.
    pub misuses: BTreeMap<Misuse, Cases<String>>,
    pub failures: BTreeMap<Site, Cases<PostMortem>>,
    streaks: HashMap<u32, Streak>,
}

fn count<K: Ord, T>(all: &mut BTreeMap<K, Cases<T>>, key: K, time: u64, bytes: u64, first: impl FnOnce() -> T) {
    let cases = all.entry(key).or_insert_with(|| Cases { count: 0, bytes: 0, since: time, first: first() });
    (cases.count, cases.bytes) = (cases.count + 1, cases.bytes.saturating_add(bytes));
}

impl Incidents {
    pub(super) fn misuse(&mut self, time: u64, misuse: Misuse, bytes: u64, evidence: impl FnOnce() -> String) {
        count(&mut self.misuses, misuse, time, bytes, evidence);
    }

    pub(super) fn failure(&mut self, moment: Moment, site: Site, bytes: u64, state: impl FnOnce() -> PostMortem) {
        count(&mut self.failures, site, moment.time, bytes, state);
        self.streaks.retain(|&thread, streak| {
            moment.time - streak.last < RETRY_MICROS && (thread != moment.thread || streak.bytes == bytes)
        });
        let streak =
            self.streaks.entry(moment.thread).or_insert_with(|| Streak { bytes, last: 0, sites: BTreeMap::new() });
        streak.last = moment.time;
        *streak.sites.entry(site).or_default() += 1;
    }

    /// If the thread's last allocation asked for the same and failed, the program has recovered.
    #[inline]
    pub(super) fn success(&mut self, moment: Moment, bytes: u64) {
        if self.streaks.is_empty() {
            return;
        }
        let streak = self
            .streaks
            .remove(&moment.thread)
            .filter(|streak| streak.bytes == bytes && moment.time - streak.last < RETRY_MICROS);
        for (site, recovered) in streak.into_iter().flat_map(|streak| streak.sites) {
            self.failures.entry(site).and_modify(|cases| {
                (cases.count, cases.bytes) =
                    (cases.count - recovered, cases.bytes.saturating_sub(bytes.saturating_mul(recovered)));
            });
        }
        self.failures.retain(|_, cases| cases.count > 0);
    }
}
