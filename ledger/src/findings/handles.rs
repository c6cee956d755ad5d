//! `handle_leak`: objects that outlive the program, each told once, at the layer that explains it.

use super::{Case, Diagnosis, Tally, tally_by};
use foldhash::{HashMap, HashSet};
use syclscope_proto::v1::{End, Finding, FindingKind, Hook, Layer, ObjectKind};

pub struct HandleLeak;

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

impl Diagnosis for HandleLeak {
    fn diagnose(case @ Case { ledger, .. }: &Case) -> Vec<Finding> {
        if ledger.end() != End::Exited {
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
            .all_storage()
            .map(|(_, storage)| (ledger.memory.class(&storage.allocation).context, ObjectKind::Buffer));
        for (context, kind) in runtimes.chain(storage) {
            highest.entry(context).and_modify(|highest| *highest = rank(kind).max(*highest)).or_insert(rank(kind));
        }
        let stored_buffers: HashSet<_> =
            ledger.memory.all_storage().filter_map(|(_, storage)| storage.buffer_id).collect();
        let mapped: HashSet<_> = ledger.mappings.physical_handles().collect();

        let unexplained = ledger.objects.live().filter(|&(handle, object)| {
            let is_a_leak_already = match object.kind {
                ObjectKind::Buffer => {
                    ledger.buffers.get(handle).is_some_and(|buffer| stored_buffers.contains(&buffer.id))
                }
                ObjectKind::Image => ledger.memory.storage(handle).is_some(),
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
        let tallies = tally_by(unexplained.map(|(_, object)| {
            ((object.layer, object.kind, object.site), Tally { count: 1, bytes: 0, since: object.since })
        }));
        let finding = |((layer, kind, site), tally): ((Layer, ObjectKind, _), _)| {
            let advice = match layer {
                Layer::Adapter => {
                    "The runtime made this for the call shown and never destroyed it, though no SYCL object is left."
                }
                _ => {
                    "Destroy or release this object before the program ends. It also keeps its context, and the context's pools, alive."
                }
            };
            Finding {
                object_kind: Some(kind.into()),
                layer: Some(layer.into()),
                ..case.finding(FindingKind::HandleLeak, Some(site), tally, advice)
            }
        };
        tallies.into_iter().map(finding).collect()
    }
}
