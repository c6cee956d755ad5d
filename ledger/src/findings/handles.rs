//! `handle_leak`: objects that outlive the program, each told once, at the layer that explains it.

use super::{Facts, Suspect};
use crate::Inquiry;
use crate::memory::Amount;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use syclscope_proto::v1::{FindingKind, Hook, Layer, ObjectKind};

/// A leaked SYCL object keeps alive, in its context, the kinds of lower rank: a buffer its queues,
/// a queue its last events, all of them the context, and the context its cache of kernels.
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

/// The rank of what keeps its context alive, but is kept by nothing.
const INDEPENDENT: u8 = 4;

pub(super) fn suspects(inquiry: &mut Inquiry) -> Vec<Suspect> {
    let ledger = inquiry.ledger;
    if !ledger.has_exited_cleanly() {
        return Vec::new();
    }
    // By context: the highest rank that is left in it.
    let mut highest = HashMap::<u64, u8>::default();
    let runtimes = ledger
        .objects
        .live()
        .filter(|(_, object)| object.layer == Layer::Runtime)
        .map(|(_, object)| (object.context, object.kind));
    let storage = ledger
        .memory
        .storage
        .values()
        .map(|storage| (ledger.memory.class(&storage.allocation).context, ObjectKind::Buffer));
    for (context, kind) in runtimes.chain(storage) {
        highest.entry(context).and_modify(|highest| *highest = rank(kind).max(*highest)).or_insert(rank(kind));
    }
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
                    rank(object.kind) == INDEPENDENT || highest.get(&object.context) == Some(&rank(object.kind))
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
        let (count, since) = by_site.entry((object.layer, object.kind, object.site)).or_insert((0, object.since));
        (*count, *since) = (*count + 1, object.since.min(*since));
    }
    let suspects = by_site.into_iter().map(|((layer, kind, site), (count, since))| Suspect {
        kind: FindingKind::HandleLeak,
        stack: inquiry.stack(site),
        account: None,
        amount: Amount { bytes: 0, count },
        since,
        facts: Facts::Handles(layer, kind),
    });
    suspects.collect()
}
