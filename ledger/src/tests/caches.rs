//! Caches that we cannot see into.

use super::*;
use syclscope_proto::v1::Cache;
use syclscope_wording::caches::remarks;

const XLA: &str = "tsl::BFCAllocator::Extend:1";

fn held(process: &Process) -> Vec<(&str, bool, u64, u64)> {
    process.caches.iter().map(|cache| (cache.name.as_str(), cache.host, cache.peak_bytes, cache.live_bytes)).collect()
}

#[test]
fn a_cache_is_summed_over_its_lines_and_only_a_real_share_is_told() {
    let mut script = Script::default();
    let first = script.hold(&format!("{XLA} load:5"), 100 * MIB);
    script.hold(&format!("{XLA} step:9"), 200 * MIB);
    script.hold("own:7", 50 * MIB);
    script.hold_as(&format!("{XLA} load:5"), Alloc { kind: MemoryKind::Host as u64, device: 0, ..alloc(0, MIB) });
    let process = script.add(1, free(first)).report();
    assert_eq!(held(&process), [("XLA's cache", false, 300 * MIB, 200 * MIB), ("XLA's staging cache", true, MIB, MIB)]);
    let [remark] = &remarks([&process])[..] else { panic!("{process:?}") };
    assert!(remark.starts_with("300 MiB on device 0 is XLA's cache.") && remark.contains("--uncached"), "{remark}");
}

#[test]
fn pytorchs_cache_is_told_only_where_it_reports_no_blocks() {
    let mut script = Script::default();
    let segment = script.hold("c10::xpu::XPUCachingAllocator::alloc_block:1 forward:5", 20 * MIB);
    assert!(remarks([&script.report()])[0].contains("only its segments are seen"));
    let origin = script.origin("c10::xpu::XPUCachingAllocator::malloc:2 forward:5");
    let process = script.add(1, Alloc { origin, ..block(segment, MIB) }).add(0, Ended {}).report();
    assert_eq!((held(&process), process.findings.iter().any(|finding| finding.in_cache)), (vec![], false));
}

#[test]
fn a_bare_pattern_is_a_cache_and_a_users_own_entry_comes_first() {
    let mut script = Script::default();
    script.hold("Pool::grow:1 main:2", 2 * MIB);
    script.hold(&format!("{XLA} main:3"), MIB);
    let bare = Rules { caches: vec!["Pool::*".into(), "tsl::*".into()], ..Rules::default() };
    let names = |rules| Vec::from_iter(report(&script.ledger(), rules).caches.into_iter().map(|cache| cache.name));
    assert_eq!(names(&bare), ["the cache of Pool::*", "XLA's cache"]);
    let named_caches = vec![Cache { name: "mine".into(), functions: vec!["tsl::*".into()], ..Cache::default() }];
    assert_eq!(names(&Rules { named_caches, ..Rules::default() }), ["mine"]);
}

#[test]
fn a_cache_that_doubles_is_one_finding_whichever_lines_pay_for_it() {
    let doubling = |allocator: &str| {
        let mut script = Script::default();
        for step in 0..7 {
            script.hold(&format!("{allocator} step:{}", step % 3), MIB << step);
            script.time += 50_000 << step;
        }
        script.add(1, Tick {}).report()
    };
    let process = doubling(XLA);
    assert_eq!(found(&process), [(FindingKind::Growth, 7, 126 * MIB)]);
    assert_eq!(process.findings[0].evidence, "XLA's cache rose by 20.0 MiB a second for 3.15 s");
    assert_eq!(found(&doubling("allocate:1")), []);
}

#[test]
fn each_built_in_cache_is_known_by_its_frames() {
    for (function, kind, name) in [
        (
            "at::CachingHostAllocatorImpl<c10::xpu::XPUStream>::allocate",
            MemoryKind::Host,
            "PyTorch's pinned-memory cache",
        ),
        ("ggml_sycl_pool_leg::alloc", MemoryKind::Device, "ggml's scratch pool"),
        ("umpire::strategy::QuickPool::allocate", MemoryKind::Device, "Umpire's pool"),
        // Every allocation of Umpire's passes through this.
        ("umpire::strategy::AllocationStrategy::allocate_internal", MemoryKind::Device, ""),
    ] {
        let (mut script, device) = (Script::default(), u64::from(kind != MemoryKind::Host));
        script.hold_as(&format!("{function}:1 main:2"), Alloc { kind: kind as u64, device, ..alloc(0, MIB) });
        let process = script.report();
        assert_eq!(process.caches.first().map_or("", |cache| &cache.name), name);
        assert_eq!(process.held_now[0].call_site.as_ref().unwrap().function, "main");
    }
}
