//! Graphs: what was recorded into each, so that it can count at every replay.

use super::submissions::Enqueue;
use super::transfer_sites::Moved;
use super::uses::Via;
use crate::stacks::Site;
use crate::window;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use syclscope_proto::event::CaptureBegin;
use syclscope_proto::v1::{Transfers, WorkKind};
use syclscope_proto::work::LEVEL_ZERO;

const DESTROYED_WINDOW: usize = 100;
/// More pointers than any kernel takes.
const MAX_PENDING_POINTERS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Reference {
    /// The allocation of this size at this address, which the program must keep.
    Borrowed(u64),
    /// The graph allocates it, or frees it, itself.
    Owned(u64),
    /// No allocation yet: host memory, or memory that the graph gets when it is finalised.
    Unknown,
}

/// What has been recorded into a graph or a command list.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    pub nodes: u64,
    pub transfers: Transfers,
    pub(super) moved: Moved,
    /// By base address: the allocations that its nodes refer to.
    pub references: BTreeMap<u64, Reference>,
    /// The addresses and handles that its nodes are given. Each has the name of the first kernel that is given it, if
    /// any.
    pub(super) operands: BTreeMap<(u64, Via), Option<u32>>,
    /// It may also use memory that `operands` lacks.
    pub(super) is_opaque: bool,
    /// The Level Zero events that its nodes wait for, and those that they signal.
    pub(super) awaited: BTreeSet<u64>,
    pub(super) signalled: BTreeSet<u64>,
}

impl Contents {
    /// Whether the address lies in one of the allocations that each replay checks.
    pub(super) fn refers_to(&self, address: u64) -> bool {
        match self.references.range(..=address).next_back() {
            Some((base, Reference::Borrowed(bytes) | Reference::Owned(bytes))) => address - base < *bytes,
            _ => false,
        }
    }

    /// The name of a kernel that is given an address in this range, or 0.
    pub(super) fn kernel_in(&self, base: u64, bytes: u64) -> u32 {
        let mut within =
            self.operands.range((base, Via::Pointer)..).take_while(|((address, _), _)| address - base < bytes);
        within.find_map(|(_, &kernel)| kernel).unwrap_or(0)
    }

    pub(super) fn add_work(&mut self, call: Enqueue, operands: impl Iterator<Item = (u64, Via)>) {
        for operand in operands {
            let kernel = self.operands.entry(operand).or_default();
            *kernel = kernel.or((call.what.kind == WorkKind::Kernel).then_some(call.what.kernel));
        }
        if call.flags & LEVEL_ZERO != 0 {
            self.awaited.extend(call.events.iter().filter(|event| !self.signalled.contains(event)));
            self.signalled.extend((call.signal != 0).then_some(call.signal));
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Graph {
    /// 0 for one of the program's own command lists, which is replayed as a graph is, but is not listed.
    pub id: u64,
    pub native: bool,
    pub site: Site,
    pub contents: Contents,
    pub replays: u64,
    /// The value of `AddressMap::removals` when all its memory was last found to be live.
    pub sound_at: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Graphs {
    /// Command buffers and instantiated graphs, by handle.
    pub executables: HashMap<u64, Graph>,
    pub destroyed: VecDeque<Graph>,
    last_id: u64,
    /// Native graphs, by handle, or by the first queue while the runtime has not named them.
    recorded: HashMap<u64, Contents>,
    /// The key in `recorded` that each queue records into.
    capturing: HashMap<u64, u64>,
    latest_capture: u64,
    /// By thread: the pointers of the kernel that it is about to submit.
    pending: HashMap<u32, Vec<u64>>,
}

impl Graphs {
    /// Where work that is given to this queue or command buffer is recorded, if it is not run.
    #[inline]
    pub(crate) fn recording(&mut self, target: u64) -> Option<&mut Contents> {
        match self.capturing.get(&target) {
            Some(graph) => self.recorded.get_mut(graph),
            None => self.executables.get_mut(&target).map(|graph| &mut graph.contents),
        }
    }

    /// A command buffer has no `source`.
    pub(crate) fn add_executable(&mut self, handle: u64, site: Site, source: Option<u64>) {
        self.last_id += 1;
        let contents = source.and_then(|source| self.recorded.get(&source)).cloned().unwrap_or_default();
        self.executables.insert(
            handle,
            Graph { id: self.last_id, native: source.is_some(), site, contents, replays: 0, sound_at: None },
        );
    }

    pub(crate) fn add_list(&mut self, handle: u64, site: Site) {
        let list = Graph { id: 0, native: true, site, contents: Contents::default(), replays: 0, sound_at: None };
        self.executables.insert(handle, list);
    }

    pub(crate) fn reset(&mut self, list: u64) {
        if let Some(&Graph { id: 0, site, .. }) = self.executables.get(&list) {
            self.add_list(list, site);
        }
    }

    /// The program has changed the graph's arguments, so we no longer know what its kernels point to.
    pub(crate) fn update(&mut self, graph: u64) {
        if let Some(contents) = self.recording(graph) {
            contents.references.clear();
            contents.operands.clear();
            contents.is_opaque = true;
        }
    }

    pub(crate) fn destroy(&mut self, handle: u64) {
        self.recorded.remove(&handle);
        if let Some(executable) = self.executables.remove(&handle).filter(|executable| executable.id != 0) {
            window::push(&mut self.destroyed, DESTROYED_WINDOW, executable);
        }
    }

    pub(crate) fn begin_capture(&mut self, begin: CaptureBegin) {
        if begin.joins == 0 {
            self.latest_capture = if begin.graph == 0 { begin.queue } else { begin.graph };
            self.recorded.entry(self.latest_capture).or_default();
            self.capturing.insert(begin.queue, self.latest_capture);
        } else if self.capturing.values().any(|&graph| graph == self.latest_capture) {
            self.capturing.entry(begin.queue).or_insert(self.latest_capture);
        }
    }

    pub(crate) fn end_capture(&mut self, queue: u64, graph: u64) {
        let Some(key) = self.capturing.remove(&queue) else { return };
        self.capturing.retain(|_, joined| *joined != key);
        if let Some(contents) = self.recorded.remove(&key) {
            self.recorded.insert(graph, contents);
        }
    }

    pub(crate) fn add_pending_pointer(&mut self, thread: u32, address: u64) {
        let pending = self.pending.entry(thread).or_default();
        pending.extend((address != 0 && pending.len() < MAX_PENDING_POINTERS).then_some(address));
    }

    pub(crate) fn take_pending_pointers(&mut self, thread: u32) -> Vec<u64> {
        self.pending.remove(&thread).unwrap_or_default()
    }
}
