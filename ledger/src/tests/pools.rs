//! What the model leaves out: brackets that stay open, blocks in odd places, and the events that pools give.

use super::*;
use FindingKind::*;

const BASE: u64 = 1 << 30;

fn totals(process: &Process) -> [u64; 3] {
    [process.totals.unwrap().peak_bytes, process.totals.unwrap().live_bytes, process.reserved_bytes]
}

#[test]
fn a_bracket_that_is_left_open_hides_nothing() {
    let mut script = Script::default();
    script.add(1, SegmentBegin {});
    script.hold("leak:1", 100);
    // One that closes later takes only its own.
    script.add(1, SegmentBegin {}).hold("grow:2", 5000);
    script.add(1, SegmentEnd {});
    assert_eq!(totals(&script.report()), [0, 0, 5100]);
    script.time += 2_000_000;
    assert_eq!(totals(&script.add(1, Tick {}).report()), [100, 100, 5000]);
    let temporary = script.hold("step:3", 40);
    let process = script.add(1, free(temporary)).exit().report();
    assert_eq!((found(&process), totals(&process)), (vec![(Leak, 1, 100)], [140, 100, 5000]));
}

#[test]
fn a_slow_bracket_still_makes_a_segment() {
    let mut script = Script::default();
    script.add(1, SegmentBegin {}).hold("grow:1", 5000);
    script.time += 2_000_000;
    let process = script.add(1, Tick {}).add(1, SegmentEnd {}).exit().report();
    assert_eq!((found(&process), totals(&process)), (vec![], [0, 0, 5000]));
}

#[test]
fn another_threads_frees_do_not_put_a_bracketed_segment_into_the_peak() {
    let mut script = Script::default();
    script.add(2, alloc(8, 10)).add(1, SegmentBegin {}).add(1, alloc(BASE, 5000)).add(2, free(8)).add(1, SegmentEnd {});
    assert_eq!(totals(&script.report()), [10, 0, 5000]);
}

#[test]
fn blocks_are_never_churn() {
    let mut script = Script::default();
    script.add(1, alloc(BASE, 5000));
    (0..3000).for_each(|_| _ = script.add(1, block(BASE, 100)).add(1, give_back(BASE)));
    assert_eq!(found(&script.exit().report()), []);
}

#[test]
fn a_block_is_returned_once_and_by_its_own_address() {
    let mut script = Script::default();
    script.add(1, alloc(BASE, 5000)).add(1, block(BASE, 100)).add(1, block(BASE + 100, 200));
    script.add(1, give_back(BASE)).add(1, give_back(BASE)).add(1, give_back(BASE + 108));
    // The runtime knows nothing of blocks. And a pool may say that they are back after it has freed their segment.
    script.add(1, free(BASE + 100)).add(1, free(BASE)).add(1, give_back(BASE + 100));
    assert_eq!(found(&script.exit().report()), [(DoubleFree, 1, 100), (InvalidFree, 2, 5200)]);
}

#[test]
fn a_block_across_mappings_counts_once() {
    let mut script = Script::default();
    for page in 0..3 {
        script.add(1, Map { address: BASE + page * MIB, bytes: MIB, physical: page + 1, ..Map::default() });
    }
    script.add(1, block(BASE + 100, 2 * MIB)).add(1, fill(BASE, 3 * MIB));
    assert_eq!((found(&script.report()), totals(&script.report())), (vec![], [2 * MIB, 2 * MIB, 0]));
}

#[test]
fn a_pool_that_never_returns_its_blocks_stays_shallow() {
    let mut script = Script::default();
    (0..1000).for_each(|_| _ = script.add(1, block(BASE, 100)));
    assert!(script.ledger().live_things() < 20 && totals(&script.report())[1] == 100);
}

#[test]
fn an_address_in_a_segment_has_its_block_or_none() {
    let mut script = Script::default();
    script.add(1, alloc(BASE, 64)).add(1, free(BASE)).add(1, alloc(BASE, 5000)).add(1, block(BASE + 100, 100));
    let sizes = |script: &Script, offset| {
        let owner = script.ledger().locate(BASE + offset).unwrap();
        (owner.allocation.map(|it| it.bytes), owner.freed_micros.is_some(), owner.segment.map(|it| it.bytes))
    };
    assert_eq!([sizes(&script, 0), sizes(&script, 150)], [(None, false, Some(5000)), (Some(100), false, Some(5000))]);
    assert_eq!(sizes(script.add(1, give_back(BASE + 100)), 150), (Some(100), true, Some(5000)));
}

#[test]
fn the_free_of_a_segment_is_an_unreserve() {
    let mut script = Script::default();
    script.add(1, SegmentBegin {}).add(1, alloc(BASE, 1000)).add(1, SegmentEnd {});
    script.add(1, block(BASE, 10)).add(1, give_back(BASE)).add(1, free(BASE));
    let mut events = Vec::new();
    Ledger::default().apply(Records { first_sequence: 0, count: 6, packed: &script.packed(0, 6) }, |ledger, record| {
        events
            .extend(ledger.outline(record).map(|it| (it.kind.name(), ledger.describe(1, record, it).0.bytes.unwrap())));
    });
    assert_eq!(events, [("reserve", 1000), ("alloc", 10), ("free", 10), ("unreserve", 1000)]);
}
