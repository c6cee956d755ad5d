//! Holds advice to a model that rewrites random programs, and measures their peaks by brute force.

use super::*;
use fastrand::Rng;
use itertools::Itertools;
use std::ops::Range;
use syclscope_proto::v1::UsePlace;

const VARIABLES: usize = 4;

#[derive(Clone, Debug, PartialEq)]
enum Action {
    Allocate(usize),
    Launch(Vec<usize>),
    Free(usize),
}

/// `main` calls a function at line `call`, which does this at its `line`. The numbers in it are those of allocations.
#[derive(Clone, Debug)]
struct Operation {
    call: u32,
    line: u32,
    action: Action,
}

#[derive(Debug, Default)]
struct Program {
    operations: Vec<Operation>,
    /// Each allocation's line and bytes.
    allocations: Vec<(u32, u64)>,
}

/// A change to what one line allocates. It is made around the calls of `main` that it has, or else around the use.
#[derive(Clone, Debug)]
struct Edit {
    line: u32,
    kind: AdviceKind,
    after: Vec<(u32, bool)>,
    before: Vec<(u32, bool)>,
    /// If set, it is only for the allocations whose last use is in their own statement, or only for the others.
    is_temporary: Option<bool>,
}

/// Variables are made and freed in any order. Those that are made in the loop get another size in some rounds.
fn random_program(rng: &mut Rng) -> Program {
    let (mut text, mut made, mut live) = (Vec::new(), 0, Vec::new());
    let (mut call, mut line, mut allocating_line) = (1, 100, 0);
    for _ in 0..rng.usize(6..24) {
        let action = match rng.u8(..8) {
            0..3 if made < VARIABLES => {
                live.push(made);
                made += 1;
                Action::Allocate(made - 1)
            }
            3 if !live.is_empty() => Action::Free(live.swap_remove(rng.usize(..live.len()))),
            _ => Action::Launch(live.iter().copied().filter(|_| rng.u8(..3) == 0).collect()),
        };
        let is_second_on_its_line = matches!(action, Action::Allocate(_)) && allocating_line == line;
        if rng.u8(..4) > 0 || is_second_on_its_line {
            (call, line) = (call + u32::from(rng.bool()), line + 1);
        }
        if let Action::Allocate(_) = action {
            allocating_line = line;
        }
        text.extend((action != Action::Launch(Vec::new())).then_some(Operation { call, line, action }));
    }

    let (first, last) = (rng.usize(..=text.len()), rng.usize(..=text.len()));
    let body = first.min(last)..first.max(last);
    let rounds = (0..rng.usize(1..5)).flat_map(|_| body.clone());
    let sizes: [u64; VARIABLES] = std::array::from_fn(|_| rng.u64(1..9));
    let (mut program, mut current) = (Program::default(), [None; VARIABLES]);
    for operation in (0..body.start).chain(rounds).chain(body.end..text.len()).map(|place| &text[place]) {
        let action = match operation.action {
            Action::Allocate(variable) => {
                current[variable] = Some(program.allocations.len());
                program.allocations.push((operation.line, sizes[variable] + u64::from(rng.u8(..4) == 0)));
                current[variable].map(Action::Allocate)
            }
            Action::Free(variable) => current[variable].take().map(Action::Free),
            Action::Launch(ref variables) => {
                Some(Vec::from_iter(variables.iter().filter_map(|&variable| current[variable])))
                    .filter(|it| !it.is_empty())
                    .map(Action::Launch)
            }
        };
        program.operations.extend(action.map(|action| Operation { action, ..*operation }));
    }
    program
}

impl Program {
    fn script(&self) -> Recorded {
        let (mut recorded, address) = (Recorded::new(), |allocation: usize| (allocation as u64 + 1) << 32);
        for Operation { call, line, action } in &self.operations {
            let origin = recorded.at(&format!("phase:{line} main:{call}"));
            match *action {
                Action::Allocate(it) => recorded.add(Alloc { origin, ..alloc(address(it), self.allocations[it].1) }),
                Action::Free(it) => recorded.add(Free { origin, ..free(address(it)) }),
                Action::Launch(ref all) => {
                    recorded.launch_from(origin, &Vec::from_iter(all.iter().copied().map(address)))
                }
            }
        }
        recorded.script.exit();
        recorded
    }

    /// The operations of the statement, or of the call, that the one at `place` is in. A free ends no statement.
    fn around(&self, place: usize, places: &[(u32, bool)]) -> Range<usize> {
        let at = &self.operations[place];
        let is_free = |other: usize| matches!(self.operations[other].action, Action::Free(_));
        let reach = |is_within: &dyn Fn(usize) -> bool, is_end: &dyn Fn(&usize) -> bool| {
            let first = (0..=place).rev().take_while(|&other| is_within(other)).filter(is_end).last().unwrap();
            first
                ..(place..self.operations.len()).take_while(|&other| is_within(other)).filter(is_end).last().unwrap()
                    + 1
        };
        let statement =
            reach(&|other| is_free(other) || self.operations[other].line == at.line, &|&other| !is_free(other));
        if !places.contains(&(at.line, true)) {
            return statement;
        }
        let call = reach(&|other| self.operations[other].call == at.call, &|_| true);
        call.start.min(statement.start)..call.end.max(statement.end)
    }

    /// Operation `n` happens at `4n + 2`. What is moved before it happens just before that, and what is moved after it
    /// just after.
    fn peak_with(&self, edits: &[Edit]) -> u64 {
        let mut levels = vec![0; 4 * self.operations.len() + 1];
        for (allocation, &(line, bytes)) in self.allocations.iter().enumerate() {
            let when = |action| self.operations.iter().position(|it| it.action == action).map(|place| 4 * place + 2);
            let is_use = |it: &Operation| matches!(&it.action, Action::Launch(all) if all.contains(&allocation));
            let uses = Vec::from_iter(self.operations.iter().positions(is_use));
            let (mut live, mut gaps) = (
                when(Action::Allocate(allocation)).unwrap()..when(Action::Free(allocation)).unwrap_or(levels.len()),
                Vec::new(),
            );
            let made = when(Action::Allocate(allocation)).unwrap();
            let ends_there = uses.last().map(|&last| self.around(last, &[]).contains(&(made / 4)));
            for Edit { kind, after, before, is_temporary, .. } in edits.iter().filter(|edit| edit.line == line) {
                let (goes, comes) =
                    (|used| 4 * self.around(used, after).end - 1, |used| 4 * self.around(used, before).start + 1);
                let is_at =
                    |used: usize, places: &[(u32, bool)]| places.iter().any(|it| it.0 == self.operations[used].line);
                match (kind, &uses[..]) {
                    (NeverUsed, []) => live = 0..0,
                    (AllocatedEarly, &[first, ..]) => live.start = live.start.max(comes(first)),
                    (FreedLate, &[.., last]) if is_temporary.is_none() || *is_temporary == ends_there => {
                        live.end = live.end.min(goes(last))
                    }
                    (Idle, _) => {
                        let pairs = uses.iter().copied().tuple_windows();
                        gaps.extend(
                            pairs.filter(|&(a, b)| is_at(a, after) && is_at(b, before)).map(|(a, b)| goes(a)..comes(b)),
                        )
                    }
                    _ => {}
                }
            }
            live.filter(|time| !gaps.iter().any(|gap| gap.contains(time))).for_each(|time| levels[time] += bytes);
        }
        levels.into_iter().max().unwrap()
    }

    fn lowest_peak(&self) -> u64 {
        let lines = self.allocations.iter().map(|&(line, _)| line).unique();
        let choices = lines.map(|line| {
            let edits = [NeverUsed, AllocatedEarly, FreedLate].map(|kind| Edit {
                line,
                kind,
                after: vec![],
                before: vec![],
                is_temporary: None,
            });
            [0..0, 0..2, 1..3, 0..3].map(|some| edits[some].to_vec())
        });
        choices.multi_cartesian_product().map(|edits| self.peak_with(&edits.concat())).min().unwrap()
    }
}

fn edit(advice: &Advice, may_be_around_calls: bool) -> Edit {
    let place = |it: &UsePlace| (it.call_site.as_ref().unwrap().line, may_be_around_calls && it.outer_call.is_some());
    let [after, before] = [&advice.after, &advice.before].map(|places| places.iter().map(place).collect());
    Edit {
        line: advice.call_site.as_ref().unwrap().line,
        kind: advice.kind(),
        after,
        before,
        is_temporary: Some(advice.is_temporary),
    }
}

#[test]
fn every_promised_peak_is_the_rewritten_programs_and_none_is_lower() {
    let (mut kinds, mut around_calls) = (Vec::new(), 0);
    for seed in 0..400 {
        let program = random_program(&mut Rng::with_seed(seed));
        if !program.operations.iter().any(|operation| matches!(operation.action, Action::Launch(_))) {
            continue;
        }
        let (recorded, lowest) = (program.script(), program.lowest_peak());
        // The second thins its samples all the time.
        for limits in [Limits::DEFAULT, Limits { unthinned: 0, ..Limits::DEFAULT }] {
            let device = recorded.advice_within(limits, 0).devices.remove(0);
            let case = format!("seed {seed}: {program:?}\n{device:?}");
            assert_eq!((device.peak_bytes, device.possible_peak_bytes), (program.peak_with(&[]), lowest), "{case}");
            assert_eq!(device.peak_bytes, recorded.script.ledger().peaks()[0].bytes);

            let (idle, plain): (Vec<_>, Vec<_>) = device.advice.iter().partition(|advice| advice.kind() == Idle);
            assert!(plain.is_sorted_by(|first, second| first.bytes >= second.bytes), "{case}");
            for around_calls in [false, true] {
                let edits = Vec::from_iter(plain.iter().map(|advice| edit(advice, around_calls)));
                for (made, advice) in (1..).zip(&plain) {
                    assert_eq!(program.peak_with(&edits[..made]), advice.peak_after_bytes, "{case}");
                    let others = [&edits[..made - 1], &edits[made..]].concat();
                    assert!(program.peak_with(&others) > lowest, "a needless change. {case}");
                }
            }
            // The model also moves memory out where that was not worth noting.
            let all = Vec::from_iter(device.advice.iter().map(|advice| edit(advice, false)));
            assert!(program.peak_with(&all) <= device.offloaded_peak_bytes, "{case}");
            assert_eq!(idle.is_empty(), device.offloaded_peak_bytes == lowest, "{case}");
            kinds.extend(device.advice.iter().map(Advice::kind));
            around_calls += plain
                .iter()
                .flat_map(|it| it.after.iter().chain(&it.before))
                .filter(|it| it.outer_call.is_some())
                .count();
        }
    }
    let counts = kinds.into_iter().counts();
    assert!(counts.len() == 4 && counts.values().all(|&count| count >= 10) && around_calls >= 10, "{counts:?}");
}
