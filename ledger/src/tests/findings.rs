//! Gaps, endings, growth and churn.

use super::*;
use FindingKind::*;
use syclscope_proto::v1::{Layer, ObjectKind};

#[test]
fn a_gap_is_counted_and_gives_no_leak() {
    let mut script = Script::default();
    script.add(1, alloc(8, 100)).add(1, free(8)).exit();
    let process = report(&script.ledger_of(&[(0, 1), (2, 4)]), &Rules::default());
    assert_eq!((process.dropped_events, process.incomplete, process.findings.len()), (1, true, 0));
}

#[test]
fn a_misuse_before_a_gap_stays_and_one_after_it_is_not_claimed() {
    let mut script = Script::default();
    script.add(1, alloc(8, 100)).add(1, free(8)).add(1, fill(8, 10)).add(1, alloc(8, 100)).add(1, fill(8, 20)).exit();
    assert_eq!(found(&report(&script.ledger_of(&[(0, 3), (4, 7)]), &Rules::default())), [(UseAfterFree, 1, 10)]);
}

#[test]
fn a_malformed_batch_is_a_gap() {
    let mut script = Script::default();
    let packed = script.add(1, alloc(8, 100)).add(1, alloc(16, 100)).packed(0, 2);
    let mut ledger = Ledger::default();
    ledger.apply(Records { first_sequence: 0, count: 2, packed: &packed[..packed.len() - 1] }, |_, _| {});
    let process = report(&ledger, &Rules::default());
    assert_eq!((process.totals.unwrap().allocations, process.dropped_events, ledger.next_sequence()), (1, 1, 2));
}

#[test]
fn only_a_clean_exit_has_leaks_and_only_a_kill_or_a_refusal_points_at_memory() {
    let ending = |end: fn(&mut Script) -> &mut Script| {
        let mut script = Script::default();
        script.hold("main:1", 100);
        let last = end(&mut script).add(0, Ended {}).report().findings.pop().unwrap();
        (last.kind(), last.advice.contains("out of memory") || last.advice.contains("refused"))
    };
    assert_eq!(ending(|it| it.add(1, Teardown {}).add(0, ExitCode { code: 0 })), (Leak, false));
    assert_eq!(ending(|it| it.add(1, Teardown {}).add(0, ExitCode { code: 1 })), (HeldAtDeath, false));
    assert_eq!(ending(|it| it.add(1, Teardown {}).add(0, Signalled { signal: 6 })), (HeldAtDeath, false));
    assert_eq!(ending(|it| it.add(0, Signalled { signal: 11 })), (HeldAtDeath, false));
    assert_eq!(ending(|it| it.add(0, Signalled { signal: 9 })), (HeldAtDeath, true));
    assert_eq!(
        ending(|it| it.add(1, Alloc { result: 39, ..alloc(0, 5) }).add(0, Signalled { signal: 6 })),
        (HeldAtDeath, true)
    );
}

#[test]
fn the_timeline_stays_small_and_keeps_the_peak() {
    let mut script = Script::default();
    (0..5000).for_each(|round| _ = script.add(1, alloc(8, if round == 1234 { 777 } else { 10 })).add(1, free(8)));
    let points = script.ledger().memory.accounts.tracks.timeline(crate::memory::Selection::ALL).points;
    assert!((512..=1024).contains(&points.len()));
    assert_eq!(points.iter().map(|point| point.max_bytes).max(), Some(777));
    assert_eq!(points.last().unwrap().live_bytes, 0);
}

/// Takes 100 steps of 30 ms.
fn over_three_seconds(mut script: Script, mut take: impl FnMut(&mut Script, u64)) -> Script {
    for step in 1..=100 {
        script.time = step * 30_000;
        take(&mut script, step);
    }
    script
}

#[test]
fn growth_below_the_allocations_is_found_too() {
    let growing = |take: fn(&mut Script, u64)| {
        let mut script = Script::default();
        script
            .add_with(1, GpuDevice { device: 1, ..Default::default() }, &[0; 16])
            .add(1, ContextDevice { device: 1, ..Default::default() });
        Vec::from_iter(
            over_three_seconds(script, take).report().findings.into_iter().map(|finding| finding.growth.unwrap().of),
        )
    };
    assert_eq!(
        growing(
            |it, step| _ = it.add(1, SlabCreate { address: step << 20, bytes: MIB, device: 1, ..Default::default() })
        ),
        ["reserved_bytes"]
    );
    assert_eq!(growing(|it, step| _ = it.add(0, Pinned { address: step << 20, pid: 7, bytes: MIB })), ["pinned_bytes"]);
    assert_eq!(
        growing(|it, step| _ = it.add(0, DriverSample { device: 0, device_bytes: step << 20, ..Default::default() })),
        ["unexplained_bytes"]
    );
}

#[test]
fn a_few_events_that_pile_up_slowly_are_no_growth() {
    let growing = |kind: ObjectKind, per_step: u64| {
        let script = over_three_seconds(Script::default(), |script, step| {
            for handle in step * per_step..(step + 1) * per_step {
                let (kind, layer) = (kind as u64, Layer::Runtime as u64);
                script.add(1, ObjectCreate { handle, kind, layer, ..ObjectCreate::default() });
            }
        });
        Vec::from_iter(script.report().findings.iter().map(|finding| (finding.kind(), finding.object_kind())))
    };
    assert_eq!(growing(ObjectKind::Event, 1), []);
    assert_eq!(growing(ObjectKind::Event, 2), [(Growth, ObjectKind::Event)]);
    assert_eq!(growing(ObjectKind::Queue, 1), [(Growth, ObjectKind::Queue)]);
}

#[test]
fn a_result_is_named_by_the_api_that_gave_it() {
    let mut script = Script::default();
    script.add(1, NativeCall { result: 1, ..NativeCall::default() }).add(1, Alloc { result: 1, ..alloc(0, 8) });
    let mut errors = Vec::new();
    Ledger::default().apply(Records { first_sequence: 0, count: 2, packed: &script.packed(0, 2) }, |ledger, record| {
        errors.extend(ledger.describe(1, record, ledger.outline(record).unwrap()).0.error);
    });
    assert_eq!(errors, ["ZE_RESULT_NOT_READY", "UR_RESULT_ERROR_INVALID_OPERATION"]);
}

#[test]
fn growth_that_is_spread_over_many_call_paths_is_found() {
    let process =
        over_three_seconds(Script::default(), |it, step| _ = it.hold(&format!("node:1 caller:{step}"), 3000)).report();
    let [finding] = &process.findings[..] else { panic!("it is one finding") };
    assert_eq!((finding.kind(), finding.call_paths, finding.name.as_str()), (Growth, 100, "node at app.py:1"));
    assert!((90_000..110_000).contains(&finding.growth.as_ref().unwrap().per_second));

    let healthy = over_three_seconds(Script::default(), |it, step| {
        let temporary = it.hold(&format!("node:1 caller:{step}"), 3000);
        it.time += 20_000;
        it.add(1, free(temporary));
    });
    assert_eq!(found(&healthy.report()), []);
}

#[test]
fn a_caching_allocators_growth_is_labelled_and_what_pytorchs_keeps_is_no_leak() {
    let mut script = Script::default();
    let origin = script.origin("c10::xpu::XPUCachingAllocator::DeviceCachingAllocator::alloc_block:9");
    let mut script =
        over_three_seconds(script, |it, step| _ = it.add(1, Alloc { origin, ..alloc(step << 21, 1 << 21) }));
    let findings = script.exit().report().findings;
    assert!(findings.len() == 1 && findings[0].kind() == Growth && findings[0].advice.contains("may be elsewhere"));
}

#[test]
fn the_return_addresses_of_one_line_grow_and_churn_together() {
    let mut script = Script::default();
    let origins = [script.origin("step:9"), script.origin("step:9")];
    let growing = over_three_seconds(script, |it, step| {
        _ = it.add(1, Alloc { origin: origins[step as usize % 2], ..alloc(step << 21, 3000) })
    });
    let [finding] = &growing.report().findings[..] else { panic!("it is one finding") };
    let rate = finding.growth.as_ref().unwrap().per_second;
    assert!((90_000..110_000).contains(&rate), "{rate}");
    assert!(finding.evidence.contains(&syclscope_wording::size(rate)), "{}", finding.evidence);

    let mut script = Script::default();
    let origins = [script.origin("step:9"), script.origin("step:9")];
    (0..4002).for_each(|round| {
        _ = script.add(1, Alloc { origin: origins[round % 2], nanos: 1000, ..alloc(8, 64) }).add(1, free(8))
    });
    assert_eq!(
        Vec::from_iter(script.report().findings.iter().map(|churn| (churn.count, churn.cost_micros))),
        [(4000, Some(4000))]
    );
}

#[test]
fn storage_counts_once_for_its_buffer_or_else_for_its_maker_and_may_recover() {
    let storage = |handle, bytes| StorageCreate { origin: 1, handle, bytes, ..Default::default() };
    let mut script = Script::default();
    script.add(1, BufferConstruct { origin: 2, object: 5, ..Default::default() });
    script.add(1, StorageCreate { result: 39, ..storage(0, 100) });
    script.add(1, storage(7, 100)).add(1, Associate { object: 5, handle: 7 }).add(1, storage(8, 30));
    let allocated = script.ledger().amounts(Measure::Allocated);
    assert_eq!(Vec::from_iter(allocated.iter().map(|(_, all)| (all.bytes, all.count))), [(30, 1), (100, 1)]);
    assert_eq!(found(&script.report()), []);
}
