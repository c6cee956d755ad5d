//! `handle_leak`: objects that outlive the program. One leaked object keeps others alive, so only the cause is
//! reported.

use super::suppress::Suppressor;
use super::{Candidate, Details};
use crate::Inquiry;
use crate::memory::Amount;
use crate::objects::table::Object;
use crate::stacks::Site;
use foldhash::HashSet;
use itertools::Itertools;
use std::collections::BTreeMap;
use syclscope_proto::v1::{FindingKind, Hook, Layer, ObjectKind};

/// A leaked SYCL object keeps objects of lower rank in its context alive. A buffer keeps its queues, a queue its last
/// events, each of those the context, and the context its cached kernels.
fn rank(kind: ObjectKind) -> u8 {
    match kind {
        ObjectKind::Module => 1,
        ObjectKind::Kernel => 2,
        ObjectKind::Context => 3,
        ObjectKind::Event => 5,
        ObjectKind::Queue => 6,
        ObjectKind::Buffer | ObjectKind::CommandBuffer | ObjectKind::Graph | ObjectKind::ExecutableGraph => 7,
        _ => INDEPENDENT,
    }
}

/// The rank of objects that keep their context alive, but that no other object keeps. They are always reported.
const INDEPENDENT: u8 = 4;

/// An installed library may keep this many objects of one kind to the end.
const A_FEW: usize = 32;

/// Returns a function that gives the site to report for an object. One that the runtime made in its own thread has no
/// frame of the program, and gets its parent's site.
fn site_of_objects<'a>(inquiry: &mut Inquiry<'a>) -> impl Fn(&Object) -> Site + use<'a> {
    let objects = &inquiry.ledger.objects;
    let mut blank: HashSet<_> = objects.live().map(|(_, object)| object.site).collect();
    blank.retain(|&site| {
        let stack = inquiry.stack(site);
        inquiry.resolver.table.frame_ids(stack).next().is_none()
    });
    move |object| {
        let parent = || objects.get((object.parent, object.layer != Layer::Runtime));
        blank.contains(&object.site).then(parent).flatten().unwrap_or(object).site
    }
}

/// The sites and kinds whose objects a rule hides, or an installed library keeps for itself.
fn hidden(
    inquiry: &mut Inquiry,
    suppressor: &mut Suppressor,
    place: impl Fn(&Object) -> Site,
) -> HashSet<(Site, ObjectKind)> {
    let objects = inquiry.ledger.objects.live().filter(|(_, object)| object.layer != Layer::Adapter);
    let counts = objects.map(|(_, object)| (place(object), object.kind)).counts();
    let counts = Vec::from_iter(counts.into_iter().map(|(key @ (site, _), count)| (key, inquiry.stack(site), count)));
    let table = &inquiry.resolver.table;
    let library = |stack| table.installed_library(table.runtime_caller(stack)?);
    let by_library = counts
        .iter()
        .filter_map(|&((_, kind), stack, count)| Some(((library(stack)?, kind), count)))
        .into_grouping_map()
        .sum();
    let hidden = counts.iter().filter(|&&((_, kind), stack, count)| {
        library(stack).is_some_and(|library| by_library[&(library, kind)] <= A_FEW)
            || suppressor.has_rule_for(table, FindingKind::HandleLeak, stack, Amount { bytes: 0, count: count as u64 })
    });
    hidden.map(|&(key, ..)| key).collect()
}

pub(super) fn candidates(inquiry: &mut Inquiry, suppressor: &mut Suppressor) -> Vec<Candidate> {
    let ledger = inquiry.ledger;
    if !ledger.has_exited_cleanly() {
        return Vec::new();
    }
    let place = site_of_objects(inquiry);
    let hidden = hidden(inquiry, suppressor, &place);
    let is_hidden = |object: &Object| hidden.contains(&(place(object), object.kind));
    let runtimes = || ledger.objects.live().map(|(_, object)| object).filter(|object| object.layer == Layer::Runtime);
    let storage = || {
        ledger
            .memory
            .storage
            .values()
            .map(|storage| (ledger.memory.class(&storage.allocation).context, rank(ObjectKind::Buffer)))
    };
    // By context: the highest rank of the objects left in it, and the highest of those that are not hidden.
    let ranked = |object: &Object| (object.context, rank(object.kind));
    let highest = runtimes().map(ranked).chain(storage()).into_grouping_map().max();
    let highest_shown =
        runtimes().filter(|object| !is_hidden(object)).map(ranked).chain(storage()).into_grouping_map().max();
    let events = runtimes().filter(|object| object.kind == ObjectKind::Event);
    let last_events = events.map(|event| (event.parent, event.since)).into_grouping_map().max();
    // A hidden queue keeps only its last event alive. Any other event in its context is the user's leak.
    let is_users_event = |object: &Object| {
        let is_kept_by_queue =
            || ledger.objects.get((object.parent, false)).is_some() && last_events[&object.parent] == object.since;
        object.kind == ObjectKind::Event
            && !is_hidden(object)
            && highest_shown.get(&object.context) == Some(&rank(object.kind))
            && !is_kept_by_queue()
    };
    let stored_buffers: HashSet<_> = ledger.memory.storage.values().filter_map(|storage| storage.buffer_id).collect();
    let mapped: HashSet<_> = ledger.mappings.physical_handles().collect();

    let unexplained = ledger.objects.live().filter(|&(handle, object)| {
        let is_a_leak_already = match object.kind {
            ObjectKind::Buffer => ledger.buffers.get(handle).is_some_and(|buffer| stored_buffers.contains(&buffer.id)),
            ObjectKind::Image => ledger.memory.storage.contains_key(&handle),
            ObjectKind::PhysicalMemory => mapped.contains(&handle),
            _ => false,
        };
        !is_a_leak_already
            && match object.layer {
                Layer::Runtime => {
                    rank(object.kind) == INDEPENDENT
                        || highest.get(&object.context) == Some(&rank(object.kind))
                        || is_users_event(object)
                }
                Layer::LevelZero => ledger.hook == Hook::Layer,
                Layer::Adapter => {
                    ledger.hook == Hook::Layer && highest.is_empty() && ledger.memory.live(None).next().is_none()
                }
                Layer::Unspecified => false,
            }
    });
    let mut by_site = BTreeMap::new();
    for (_, object) in unexplained {
        let (count, since) = by_site.entry((object.layer, object.kind, place(object))).or_insert((0, object.since));
        (*count, *since) = (*count + 1, object.since.min(*since));
    }
    let candidates = by_site.into_iter().map(|((layer, kind, site), (count, since))| Candidate {
        kind: FindingKind::HandleLeak,
        stack: inquiry.stack(site),
        account: None,
        amount: Amount { bytes: 0, count },
        since,
        details: Details::Handles { layer, kind, is_hidden: hidden.contains(&(site, kind)) },
    });
    candidates.collect()
}
