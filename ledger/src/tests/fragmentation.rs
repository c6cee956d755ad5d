//! The idle memory in pools' segments, at a failure and in pictures.

use super::*;
use syclscope_proto::v1::{Failure, Finding, SegmentPicture};

const BASE: u64 = 1 << 30;
/// `UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY`
const FULL: u64 = 39;

impl Script {
    fn segment(&mut self, address: u64, bytes: u64) -> &mut Self {
        self.add(1, Alloc { role: role::SEGMENT, ..alloc(address, bytes) })
    }

    fn take(&mut self, stack: &str, address: u64, bytes: u64) -> &mut Self {
        let origin = self.origin(stack);
        self.add(1, Alloc { origin, ..block(address, bytes) })
    }

    fn refuse(&mut self, stack: &str, bytes: u64) -> &mut Self {
        let origin = self.origin(stack);
        self.add(1, Alloc { origin, result: FULL, ..alloc(0, bytes) })
    }

    fn refusal(&self) -> (Finding, Failure) {
        let finding = self.report().findings.remove(0);
        (finding.clone(), finding.failure.unwrap())
    }

    /// At the first failure if there is one, and else at the peak, as a replay finds them.
    fn picture(&self) -> SegmentPicture {
        let (whole, mut replay, mut picture) = (self.ledger(), Ledger::default(), None);
        let failure = whole.failures.by_site.values().next().and_then(|it| whole.failure_occasion(it.since));
        let occasion = failure.unwrap_or_else(|| whole.peak_occasions()[0]);
        let mut look = |ledger: &Ledger| {
            if picture.is_none() && occasion.has_come(ledger) {
                picture = Inquiry::new(ledger, &Rules::default(), 0).segment_picture(occasion, TEN);
            }
        };
        let (count, packed) = (self.records.len() as u64, &self.packed(0, self.records.len()));
        replay.apply(Records { first_sequence: 0, count, packed }, |ledger, _| look(ledger));
        look(&replay);
        picture.unwrap()
    }
}

fn pins(failure: &Failure) -> Vec<(&str, u64)> {
    let holders = &failure.fragmentation.as_ref().unwrap().holders;
    holders.iter().map(|it| (it.call_site.as_ref().unwrap().function.as_str(), it.pinned_idle_bytes())).collect()
}

#[test]
fn the_small_block_in_an_idle_space_pins_it_and_the_large_one_beside_it_does_not() {
    let mut script = Script::default();
    script.segment(BASE, 3000).take("weights:1", BASE, 999).take("label:2", BASE + 1999, 1);
    // Another device's are beside the point.
    script.add(1, Alloc { role: role::SEGMENT, device: 2, ..alloc(2 * BASE, 5000) });
    script.refuse("step:3", 1500).add(1, give_back(BASE + 1999));
    let (finding, failure) = script.refusal();
    assert_eq!((failure.largest_idle_bytes, pins(&failure)), (Some(1000), vec![("label", 1999), ("weights", 1)]));
    assert!(finding.evidence.contains("No idle piece was large enough") && finding.advice.contains("that pin"));
}

#[test]
fn a_device_that_is_simply_full_is_not_called_fragmented() {
    let mut script = Script::default();
    script.hold("weights:1", MIB);
    let (finding, failure) = script.refuse("step:3", 100).refusal();
    assert_eq!((failure.largest_idle_bytes, failure.fragmentation), (Some(0), None));

    let mut script = Script::default();
    script.segment(BASE, MIB).take("weights:1", BASE + 80, MIB - 160).refuse("step:3", 100);
    let (beside_a_pool, _) = script.refusal();
    assert_eq!(beside_a_pool.advice, finding.advice);
    assert!(syclscope_wording::fragmentation::pinned_by(&beside_a_pool).is_empty());
}

#[test]
fn a_pool_that_trims_and_is_refused_again_is_told_as_it_gave_up() {
    let mut script = Script::default();
    script.segment(BASE, 5000).segment(2 * BASE, 3000).segment(3 * BASE, 3000);
    script.take("label:2", 2 * BASE, 1).take("label:2", 3 * BASE, 1).refuse("grow:3", 4000);
    let (finding, failure) = script.refusal();
    assert!(failure.largest_idle_bytes == Some(5000) && finding.advice.contains("give back"));
    let (finding, failure) = script.add(1, free(BASE)).refuse("grow:3", 4000).refusal();
    assert!(failure.largest_idle_bytes == Some(2999) && finding.advice.contains("that pin"));
    assert_eq!(script.picture().segments.len(), 2);
}

#[test]
fn failures_that_are_dealt_with_in_a_loop_leave_time_for_the_last() {
    let (mut script, blocks, rounds) = (Script::default(), 20_000, 2000);
    script.segment(BASE, blocks * 10);
    (0..blocks).for_each(|number| _ = script.add(1, block(BASE + number * 10, 4)));
    let refused = Alloc { origin: script.origin("grow:1"), result: FULL, ..alloc(0, 500) };
    (0..rounds).for_each(|_| _ = script.add(1, refused).add(1, alloc(8, 500)).add(1, free(8)));
    // It is at the same place as the others, and its retry fails too.
    let ledger = script.add(1, refused).add(1, refused).ledger();
    let failure = report(&ledger, &Rules::default()).findings.remove(0).failure.unwrap();
    assert_eq!(failure.largest_idle_bytes, Some(6));
    assert!(ledger.failures.surveys.walked_ranges < blocks * rounds / 16);
}

#[test]
fn the_picture_of_the_peak_has_the_blocks_of_that_moment() {
    let mut script = Script::default();
    script.segment(BASE, 1900).take("early:1", BASE, 300).add(1, give_back(BASE));
    script.take("first:2", BASE + 100, 400).take("second:3", BASE + 1000, 200).add(1, give_back(BASE + 100));
    let picture = script.take("late:4", BASE, 400).add(1, free(BASE)).picture();
    let holders = picture.fragmentation.unwrap().holders;
    let name = |place: u32| holders[place as usize].call_site.as_ref().unwrap().function.as_str();
    let runs = Vec::from_iter(picture.segments[0].runs.iter().map(|run| (run.cells, run.holder.map_or("", name))));
    assert_eq!((picture.cell_bytes, runs), (1, vec![(100, ""), (400, "first"), (500, ""), (200, "second"), (700, "")]));
}

/// Against a map of every byte, with pages that are missing, and blocks that cross pages.
#[test]
fn random_layouts_give_the_figures_that_their_bytes_do() {
    const PAGE: usize = 16;
    for seed in 0..300 {
        let (mut rng, mut script) = (fastrand::Rng::with_seed(seed), Script::default());
        let (is_mapped, mut bytes) = (rng.bool(), Vec::new());
        for page in 0..12 {
            let (address, is_there) = (BASE + bytes.len() as u64, page == 0 || rng.u8(..4) > 0);
            bytes.extend([if is_there { b'.' } else { b' ' }; PAGE]);
            if is_there && is_mapped {
                script.add(1, Map { address, bytes: PAGE as u64, physical: page + 1, ..Map::default() });
                script.add(1, SegmentDeclare { address, bytes: PAGE as u64, ..SegmentDeclare::default() });
            } else if is_there {
                script.add(1, Alloc { role: role::SEGMENT, device: 0, ..alloc(address, PAGE as u64) });
            }
        }
        for line in 0..rng.usize(..20) {
            let start = rng.usize(..bytes.len());
            let room = if is_mapped { bytes.len() - start } else { PAGE - start % PAGE };
            let place = &mut bytes[start..start + rng.usize(1..=room.min(40))];
            if place.iter().all(|&byte| byte == b'.') {
                place.fill(b'#');
                script.take(&format!("take:{line}"), BASE + start as u64, place.len() as u64);
            }
        }
        script.add(1, Alloc { result: FULL, device: 0, ..alloc(0, 1000) });

        let segments = bytes.chunks(if is_mapped { bytes.len() } else { PAGE });
        let pieces = segments.flat_map(|segment| segment.split(|&byte| byte != b'.')).map(|piece| piece.len() as u64);
        let pieces = Vec::from_iter(pieces.filter(|&bytes| bytes > 0));
        let releasable = (bytes.chunks(PAGE).filter(|page| **page == [b'.'; PAGE]).count() * PAGE) as u64;
        let it = script.refusal().1.fragmentation.unwrap();
        let pinned = it.holders.iter().map(|holder| holder.pinned_idle_bytes()).sum::<u64>();
        let idle = pieces.iter().sum::<u64>();
        assert_eq!(
            [it.idle_bytes, it.idle_pieces, it.largest_idle_bytes, it.releasable_bytes, pinned],
            [idle, pieces.len() as u64, pieces.iter().copied().max().unwrap_or(0), releasable, idle - releasable],
            "{seed}"
        );
        let runs = script.picture().segments.into_iter().flat_map(|segment| segment.runs);
        let drawn = runs.flat_map(|run| vec![if run.holder.is_some() { b'#' } else { b'.' }; run.cells as usize]);
        assert!(drawn.eq(bytes.into_iter().filter(|&byte| byte != b' ')), "{seed}");
    }
}
