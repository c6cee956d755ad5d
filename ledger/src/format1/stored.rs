//! A ledger as checkpoints of version 1 have it. The parts that have not changed since are read as today's.

use crate::Moment;
use crate::marks::KeptMark;
use crate::memory::accounts::Class;
use crate::memory::habits::Cost;
use crate::memory::mappings::Mappings;
use crate::memory::misuses::MisuseKey;
use crate::memory::sharing::Sharing;
use crate::memory::storage::Storage;
use crate::memory::timeline::Timeline;
use crate::memory::{Allocation, Amount, Histograms};
use crate::objects::buffers::Buffers;
use crate::objects::devices::Devices;
use crate::objects::table::Objects;
use crate::stacks::{Module, Site};
use crate::trends::History;
use crate::work::graphs::Graphs;
use foldhash::HashMap;
use serde::Deserialize;
use std::collections::{BTreeMap, VecDeque};
use syclscope_proto::event::{Location, PythonFrame};
use syclscope_proto::v1::{Frame, Hook, MemoryKind, Pool, Slab, Totals, Transfers};

#[derive(Deserialize)]
pub struct Ledger {
    pub(super) entries: u64,
    pub(super) next_sequence: u64,
    pub(super) events: u64,
    pub(super) now: u64,
    pub(super) dropped: u64,
    #[serde(default)]
    pub(super) dropping: u64,
    pub(super) lost: u64,
    pub(super) torn_down: bool,
    pub(super) ended: bool,
    pub(super) silent: bool,
    pub(super) signal: Option<u32>,
    pub(super) exit_code: Option<u32>,
    pub(super) caveats: VecDeque<String>,
    #[serde(default)]
    pub(super) definition_bytes: u64,
    pub(super) places: Places,
    pub(super) hook: Hook,
    pub(super) devices: Devices,
    pub(super) memory: Memory,
    pub(super) mappings: Mappings,
    pub(super) slabs: Slabs,
    pub(super) sharing: Sharing,
    pub(super) buffers: Buffers,
    pub(super) objects: Objects,
    pub(super) incidents: Incidents,
    pub(super) marks: VecDeque<KeptMark>,
    pub(super) graphs: Graphs,
    pub(super) transfers: Transfers,
    pub(super) pending: Pending,
}

#[derive(Deserialize)]
pub(super) struct Places {
    pub texts: HashMap<u64, Box<str>>,
    pub locations: HashMap<u64, Location>,
    pub python_frames: HashMap<u64, PythonFrame>,
    pub modules: HashMap<u64, Module>,
    pub stacks: BTreeMap<u64, Box<[u64]>>,
    pub symbols: HashMap<u64, Vec<Frame>>,
    pub origins: Vec<u64>,
}

#[derive(Deserialize)]
pub(super) struct Memory {
    pub accounts: Accounts,
    pub holders: Holders,
    pub freed: RecentlyFreed,
    pub pools: BTreeMap<u64, Pool>,
    pub pointers: BTreeMap<u64, Allocation>,
    pub storage: BTreeMap<u64, Storage>,
}

#[derive(Deserialize)]
pub(super) struct Accounts {
    pub total: Totals,
    pub peak_time: u64,
    pub timeline: Timeline,
    pub by_device: Vec<Totals>,
    pub by_kind: Vec<(Option<u32>, MemoryKind, Totals)>,
    #[serde(default)]
    pub histograms: Vec<Histograms>,
    pub classes: Vec<(Class, usize)>,
}

#[derive(Deserialize)]
pub(super) struct Holders {
    pub by_site: Vec<Holding>,
    pub peak: u64,
}

/// Of all that a site has, on any device.
#[derive(Deserialize)]
pub(super) struct Holding {
    pub now: Amount,
    pub most_count: u64,
    pub device: Option<u32>,
    pub history: History,
    pub habits: Habits,
    pub at_peak: Amount,
    pub peak: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Habits {
    pub first_time: u64,
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub repeats: u64,
    pub repeated_bytes: u64,
    pub freed_sizes: [u64; 8],
    pub frees: usize,
    pub allocation_cost: Cost,
    pub free_cost: Cost,
}

#[derive(Deserialize)]
pub(super) struct RecentlyFreed {
    pub in_order: Vec<Freed>,
    pub has_forgotten: bool,
}

#[derive(Deserialize)]
pub(super) struct Freed {
    pub address: u64,
    pub storage: Option<(u64, Option<u64>)>,
    pub allocation: Allocation,
    pub moment: Moment,
    pub site: Site,
}

#[derive(Deserialize)]
pub(super) struct Slabs {
    pub bytes: u64,
    pub peak_bytes: u64,
    pub by_device: BTreeMap<Option<u32>, (u64, History)>,
    pub by_address: BTreeMap<u64, (Slab, u64)>,
    pub by_handle: HashMap<u64, (Slab, u64)>,
    pub released: Vec<(Slab, u64)>,
    pub segments: BTreeMap<u64, Segment>,
}

#[derive(Deserialize)]
pub(super) struct Segment {
    pub bytes: u64,
    pub class: Class,
    pub counted: bool,
}

#[derive(Deserialize)]
pub(super) struct Incidents {
    pub misuses: BTreeMap<MisuseKey, Occurrences<String>>,
    pub failures: BTreeMap<Site, Occurrences<PostMortem>>,
    pub streaks: HashMap<u32, Streak>,
}

#[derive(Deserialize)]
pub(super) struct Occurrences<T> {
    pub count: u64,
    pub bytes: u64,
    pub since: u64,
    pub first: T,
}

#[derive(Deserialize)]
pub(super) struct PostMortem {
    pub bytes: u64,
    pub alignment: u64,
    pub result: u32,
    pub device: Option<u32>,
    pub live_bytes: u64,
    pub idle_bytes: u64,
    /// The 32 largest sites, of all devices.
    pub holders: Vec<(Site, Amount)>,
}

#[derive(Deserialize)]
pub(super) struct Streak {
    pub bytes: u64,
    pub last: u64,
    pub sites: BTreeMap<Site, u64>,
}

#[derive(Deserialize)]
pub(super) struct Pending {
    pub frees: HashMap<u32, PendingFree>,
    pub slabs: HashMap<u32, Slab>,
    pub unplaced: Vec<(u32, u64)>,
    pub had_unplaced: bool,
}

#[derive(Deserialize)]
pub(super) struct PendingFree {
    pub time: u64,
    pub address: u64,
    pub allocation: Option<Allocation>,
    pub judged: bool,
}
