//! Names and scopes.

use super::*;
use itertools::Itertools;
use syclscope_proto::v1::Holder;

const SECOND: u64 = 1_000_000;

impl Script {
    pub(super) fn name(&mut self, address: u64, name: &str) -> &mut Self {
        self.add_with(1, Name { address, bytes: 0 }, name.as_bytes())
    }

    /// `path` has a `/` between scopes.
    pub(super) fn enter(&mut self, path: &str) -> &mut Self {
        self.add_with(1, Scopes::default(), path.replace('/', "\0").as_bytes())
    }

    fn hold_at(&mut self, origin: u64, bytes: u64) -> u64 {
        let address = self.new_id() << 32;
        self.add(1, Alloc { origin, ..alloc(address, bytes) });
        address
    }
}

fn rows(holders: &[Holder]) -> Vec<(&str, u64)> {
    holders.iter().map(|holder| (holder.name.as_str(), holder.bytes)).collect()
}

fn findings(process: &Process) -> Vec<(FindingKind, &str)> {
    process.findings.iter().map(|finding| (finding.kind(), finding.name.as_str())).collect()
}

/// The path, the peak, the own peak and the live bytes of each.
fn scopes(process: &Process) -> Vec<(String, [u64; 3])> {
    let shown = process.scopes.iter().filter(|scope| !scope.in_series);
    shown.map(|scope| (scope.path.join("/"), [scope.peak_bytes, scope.own_peak_bytes, scope.live_bytes])).collect()
}

#[test]
fn a_name_that_comes_after_the_peak_is_there_only_if_its_allocation_was() {
    let mut script = Script::default();
    let origin = script.origin("make:3 main:9");
    let [early, _, scratch] = [100, 30, 500].map(|bytes| script.hold_at(origin, bytes));
    script.add(1, free(scratch));
    let late = script.hold_at(origin, 7);
    script.name(early + 50, "first").name(late, "late").name(early, "pressure").name(scratch, "gone");
    let process = script.report();
    assert_eq!(rows(&process.peaks[0].holders), [("make at app.py:3", 530), ("pressure: make at app.py:3", 100)]);
    assert_eq!(
        rows(&process.held_now),
        [("pressure: make at app.py:3", 100), ("make at app.py:3", 30), ("late: make at app.py:3", 7)]
    );
    assert_eq!(rows(&script.name(early, "").name(late, "").report().held_now), [("make at app.py:3", 137)]);
}

#[test]
fn whenever_names_are_given_a_peak_has_the_last_name_of_each_allocation_that_was_live() {
    for seed in 0..200 {
        let (mut script, mut random) = (Script::default(), fastrand::Rng::with_seed(seed));
        let origin = script.origin("make:3");
        // The address, the bytes, the scope and the name of each allocation, and the places of those that are live.
        let (mut all, mut live, mut at_peak) = (Vec::<(u64, u64, &str, &str)>::new(), Vec::<usize>::new(), Vec::new());
        for _ in 0..60 {
            let ([scope, name], place) = ([(); 2].map(|()| ["", "a", "b"][random.usize(..3)]), random.usize(..8));
            match (live.get(place).copied(), random.bool()) {
                (Some(_), true) => _ = script.add(1, free(all[live.swap_remove(place)].0)),
                (Some(it), false) => (_, all[it].3) = (script.name(all[it].0, name), name),
                (None, _) => {
                    let bytes = random.u64(1..100);
                    live.push(all.len());
                    all.push((script.enter(scope).hold_at(origin, bytes), bytes, scope, ""));
                }
            }
            let sum = |places: &[usize]| places.iter().map(|&it| all[it].1).sum::<u64>();
            at_peak = if sum(&live) > sum(&at_peak) { live.clone() } else { at_peak };
        }
        let expected = at_peak.iter().map(|&it| ((all[it].2.to_owned(), all[it].3.to_owned()), all[it].1));
        let held = script.report().peaks.remove(0).holders.into_iter().map(|holder| {
            let part = holder.part.unwrap_or_default();
            ((part.scopes.concat(), part.name), holder.bytes)
        });
        assert_eq!(held.into_grouping_map().sum(), expected.into_grouping_map().sum(), "seed {seed}");
    }
}

#[test]
fn a_small_object_names_its_block_but_not_a_cache_that_it_lies_in() {
    let mut script = Script::default();
    let [opaque, segment] = ["cache:1", "pool:2"].map(|stack| script.hold(stack, 20 * MIB));
    let origin = script.origin("take:3");
    script.add(1, Alloc { origin, ..block(segment, MIB) });
    for address in [opaque, segment, segment + 2 * MIB] {
        script.add_with(1, Name { address, bytes: 100 }, b"bias");
    }
    assert_eq!(rows(&script.report().held_now), [("cache at app.py:1", 20 * MIB), ("bias: take at app.py:3", MIB)]);
}

#[test]
fn each_scope_has_the_devices_peak_and_its_own_without_segments_or_other_threads() {
    let mut script = Script::default();
    let origin = script.origin("make:3");
    script.hold_at(origin, 1000);
    let kept = script.enter("step/forward").hold_at(origin, 200);
    let segment = script.hold_at(origin, MIB);
    script.add(1, SegmentDeclare { origin, address: segment, bytes: MIB });
    let scratch = script.enter("step/backward").hold_at(origin, 30);
    script.add(1, free(scratch)).add(2, Alloc { origin, ..alloc(0x1000, 5000) }).name(kept, "logits");
    script.enter("").hold_at(origin, 4);
    let process = script.report();
    let expected = [("step", [1230, 230, 200]), ("step/forward", [1200, 200, 200]), ("step/backward", [1230, 30, 0])];
    assert_eq!(scopes(&process), expected.map(|(path, sizes)| (path.into(), sizes)));
    assert_eq!(
        rows(&process.held_now),
        [("make at app.py:3", 6004), ("logits in step > forward: make at app.py:3", 200)]
    );
}

#[test]
fn a_leak_under_numbered_scopes_is_the_growth_that_it_is_without_them() {
    for steps in [40, 200, 3000] {
        let [plain, scoped] = [false, true].map(|with_scopes| {
            let mut script = Script::default();
            let origin = script.origin("make:3");
            for step in 0..steps {
                script.time = step * 4 * SECOND / steps;
                script.enter(&if with_scopes { format!("step {step}/fc1") } else { String::new() });
                script.hold_at(origin, MIB);
            }
            script.exit().report()
        });
        let name = "in step # > fc1: make at app.py:3";
        assert_eq!(findings(&scoped), [(FindingKind::Growth, name), (FindingKind::Leak, name)]);
        assert_eq!((found(&scoped), scoped.findings[1].call_paths), (found(&plain), 1));
        assert_eq!(scopes(&scoped), ["step #", "step #/fc#"].map(|path| (path.into(), [steps * MIB; 3])));
    }
}

#[test]
fn growth_has_the_names_that_rise_and_no_other_of_their_call_path() {
    let mut script = Script::default();
    let origin = script.origin("make:3");
    let mut make = |name: &str, bytes, time| {
        script.time = script.time.max(time);
        let address = script.hold_at(origin, bytes);
        script.name(address, name);
    };
    make("weights", 500 * MIB, 0);
    for step in 1..100 {
        make("keys", 2 * MIB, step * SECOND / 20);
        make(&format!("values {step}"), MIB, 0);
    }
    let names = ["keys: make at app.py:3", "values #: make at app.py:3"];
    assert_eq!(findings(&script.report()), names.map(|name| (FindingKind::Growth, name)));
}

#[test]
fn a_scope_for_each_epoch_makes_no_growth_of_the_last_and_hides_no_churn() {
    let mut script = Script::default();
    let [result, scratch] = ["collect:3", "scratch:4"].map(|stack| script.origin(stack));
    for epoch in 0..3 {
        script.enter(&format!("epoch {epoch}"));
        let results = Vec::from_iter((0..400).map(|_| {
            let address = script.hold_at(scratch, 64);
            script.add(1, free(address)).time += SECOND / 100;
            script.hold_at(result, MIB)
        }));
        results.into_iter().for_each(|address| _ = script.add(1, free(address)));
    }
    let process = script.exit().report();
    assert_eq!(findings(&process), [(FindingKind::Churn, "in epoch #: scratch at app.py:4")]);
}

#[test]
fn names_past_every_bound_take_no_more_room_and_lose_no_bytes() {
    let (mut script, mut random) = (Script::default(), fastrand::Rng::with_seed(1));
    let origins = Vec::from_iter((0..10).map(|line| script.origin(&format!("make:{line}"))));
    let mut when_full = 0;
    for step in 0..18_000 {
        let word = String::from_iter(std::iter::repeat_with(|| random.lowercase()).take(9));
        script.enter(&format!("{word}/step {step}"));
        for &origin in &origins[..if step < 7000 { 10 } else { 1 }] {
            let address = script.hold_at(origin, 8);
            script.name(address, &format!("tensor {step}")).add(1, free(address));
        }
        when_full = if step == 17_000 { script.records.len() } else { when_full };
    }
    script.hold_at(origins[0], 5);
    let [before, after] = [script.ledger_of(&[(0, when_full)]), script.ledger()];
    assert_eq!(before.places.site_count(), after.places.site_count());
    let stored: Ledger = rmp_serde::from_slice(&rmp_serde::to_vec_named(&after).unwrap()).unwrap();
    let process = report(&stored, &Rules::default());
    assert_eq!((process.held_now[0].bytes, process.notes.len()), (5, 1));
    assert!(process.scopes == after.scopes());
}

#[test]
fn a_resolver_from_the_start_of_a_replay_knows_the_names_that_come_later() {
    let mut script = Script::default();
    script.enter("solve").hold("make:3", 1);
    let (whole, mut replay) = (script.ledger(), Ledger::default());
    replay.places.borrow_definitions(&whole.places);
    let mut resolver = crate::stacks::Resolver::new(&replay.places, &Rules::default());
    let count = script.records.len();
    replay.apply(Records { first_sequence: 0, count: count as u64, packed: &script.packed(0, count) }, |_, _| {});
    let frames = resolver.frames(replay.places.origin(replay.memory.live(None).next().unwrap().1.site));
    assert_eq!(Vec::from_iter(frames.iter().map(|frame| &frame.function)), ["make", "solve"]);
}
