//! Compares `freed_in_flight` and the work in flight with a model that keeps every piece of work and all its
//! dependencies.

use super::uses::{event, launch, new_queue, recording};
use super::{Script, alloc, fill, free, report};
use crate::work::order::KEPT;
use crate::work::uses::MAX_UNFINISHED;
use crate::{Ledger, Records};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::{BTreeMap, BTreeSet};
use syclscope_proto::event::*;
use syclscope_proto::v1::{FindingKind, Rules};
use syclscope_proto::work::{self, Words, wait};

const QUEUES: usize = 4;
const ALLOCATIONS: usize = 5;
/// Handles are reused as soon as they are released.
const EVENTS: usize = 6;

#[derive(Clone, Debug)]
struct Submission {
    queue: usize,
    memory: Option<usize>,
    waits_for: Vec<usize>,
    /// The flags of a barrier. A fill has none.
    flags: Option<u64>,
    event: Option<usize>,
    is_refused: bool,
    blocks: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Submit(Submission),
    /// More work than a queue keeps one by one.
    Flood(usize),
    WaitForEvent {
        event: usize,
        flags: u64,
    },
    WaitForQueue(usize),
    WaitForDevice(usize),
    ReleaseEvent(usize),
    ReplaceQueue {
        queue: usize,
        is_in_order: bool,
    },
    /// The same address is then allocated again.
    Free {
        memory: usize,
        is_asynchronous: bool,
    },
}

struct Work {
    line: u32,
    before: Vec<usize>,
    has_ended: bool,
}

#[derive(Default)]
struct Queue {
    is_in_order: bool,
    work: Vec<usize>,
    barriers: Vec<usize>,
}

#[derive(Default)]
struct Model {
    script: Script,
    work: Vec<Work>,
    queues: [Queue; QUEUES],
    events: [Option<usize>; EVENTS],
    users: [Vec<usize>; ALLOCATIONS],
    /// By the line of each free that came too early: the lines of the work that was in flight.
    early_frees: BTreeMap<u32, BTreeSet<u32>>,
    /// The ledger has had to give up some detail.
    is_past_limits: bool,
}

fn queue_handle(queue: usize) -> u64 {
    100 + queue as u64
}

fn device_of(queue: usize) -> u64 {
    1 + queue as u64 % 2
}

fn event_handle(event: usize) -> u64 {
    200 + event as u64
}

fn address(memory: usize) -> u64 {
    (1 + memory as u64) << 20
}

impl Model {
    fn new() -> Self {
        let mut model = Self { script: recording(), ..Self::default() };
        (0..QUEUES).for_each(|queue| model.make_queue(queue, queue < 2));
        (0..ALLOCATIONS).for_each(|memory| _ = model.script.add(1, alloc(address(memory), 64)));
        model
    }

    fn make_queue(&mut self, queue: usize, is_in_order: bool) {
        self.queues[queue] = Queue { is_in_order, ..Queue::default() };
        new_queue(&mut self.script, queue_handle(queue), device_of(queue), is_in_order);
    }

    fn end(&mut self, mut ended: Vec<usize>) {
        while let Some(next) = ended.pop() {
            if !std::mem::replace(&mut self.work[next].has_ended, true) {
                ended.extend(&self.work[next].before);
            }
        }
    }

    fn release_event(&mut self, thread: u32, event: usize) {
        if self.events[event].take().is_some() {
            self.script.add(thread, ObjectRelease { handle: event_handle(event), level_zero: 0 });
        }
    }

    fn submit(&mut self, thread: u32, line: u32, origin: u64, it: Submission) {
        let (queue, address) = (queue_handle(it.queue), it.memory.map(address));
        let live = Vec::from_iter(it.waits_for.iter().copied().filter(|&event| self.events[event].is_some()));
        let handles = Vec::from_iter(live.iter().copied().map(event_handle));
        let transfer = Transfer { origin, target: queue, ..fill(address.unwrap_or(8), 8) };
        match it.flags {
            Some(flags) => launch(
                &mut self.script,
                thread,
                Launch { origin, queue, flags, ..Launch::default() },
                [&handles, address.as_slice(), &[], &[], &[]],
            ),
            None => _ = self.script.add_with(thread, transfer, &Words::pack(&handles)),
        }
        if it.is_refused {
            match it.flags {
                Some(_) => self.script.add(thread, Refused { queue, result: 1 }),
                None => self
                    .script
                    .add(thread, Transfer { result: 1, flags: transfer.flags | transfer::REFUSAL, ..transfer }),
            };
            return;
        }

        let (number, own, flags) = (self.work.len(), &mut self.queues[it.queue], it.flags.unwrap_or(0));
        let mut before = Vec::from_iter(live.iter().filter_map(|&event| self.events[event]));
        before.extend(own.work.last().filter(|_| own.is_in_order));
        before.extend(if flags & work::AFTER_EARLIER_WORK != 0 { &own.work } else { &own.barriers });
        self.work.push(Work { line, before, has_ended: false });
        own.work.push(number);
        own.barriers.extend((flags & work::BEFORE_LATER_WORK != 0).then_some(number));
        if let Some(memory) = it.memory {
            self.users[memory].push(number);
            let unfinished = self.users[memory].iter().filter(|&&user| !self.work[user].has_ended);
            self.is_past_limits |= unfinished.count() >= MAX_UNFINISHED;
        }
        if let Some(made) = it.event {
            self.release_event(thread, made);
            self.events[made] = Some(number);
            self.script.add(thread, event(event_handle(made), queue));
        }
        if it.blocks {
            self.script.add(thread, Wait { scope: wait::LATEST_WORK, handle: queue, flags: 0 });
            self.end(vec![number]);
        }
    }

    fn take(&mut self, thread: u32, line: u32, step: Step) {
        let origin = self.script.origin(&format!("step:{line}"));
        match step {
            Step::Submit(submission) => self.submit(thread, line, origin, submission),
            Step::Flood(queue) => {
                let idle = Submission {
                    queue,
                    memory: None,
                    waits_for: vec![],
                    flags: Some(0),
                    event: None,
                    is_refused: false,
                    blocks: false,
                };
                (0..KEPT).for_each(|_| self.submit(thread, line, origin, idle.clone()));
                self.is_past_limits = true;
            }
            Step::WaitForEvent { event, flags } => {
                self.script.add(thread, Wait { scope: wait::EVENT, handle: event_handle(event), flags });
                self.end(Vec::from_iter(self.events[event].filter(|_| flags & work::BY_RUNTIME == 0)));
            }
            Step::WaitForQueue(queue) => {
                self.script.add(thread, Wait { scope: wait::QUEUE, handle: queue_handle(queue), flags: 0 });
                self.end(self.queues[queue].work.clone());
            }
            Step::WaitForDevice(like) => {
                self.script.add(thread, Wait { scope: wait::DEVICE, handle: device_of(like), flags: 0 });
                let queues = (0..QUEUES).filter(|&queue| device_of(queue) == device_of(like));
                self.end(queues.flat_map(|queue| self.queues[queue].work.clone()).collect());
            }
            Step::ReleaseEvent(event) => self.release_event(thread, event),
            Step::ReplaceQueue { queue, is_in_order } => {
                self.script.add(thread, ObjectRelease { handle: queue_handle(queue), level_zero: 0 });
                self.end(self.queues[queue].work.clone());
                self.make_queue(queue, is_in_order);
            }
            Step::Free { memory, is_asynchronous } => {
                let queue = if is_asynchronous { queue_handle(0) } else { 0 };
                self.script
                    .add(thread, Free { origin, queue, ..free(address(memory)) })
                    .add(thread, alloc(address(memory), 64));
                let users = std::mem::take(&mut self.users[memory]).into_iter().map(|user| &self.work[user]);
                let lines = BTreeSet::from_iter(users.filter(|user| !user.has_ended).map(|user| user.line));
                self.early_frees.extend((!lines.is_empty() && !is_asynchronous).then_some((line, lines)));
            }
        }
    }

    /// The process is killed. Half way the ledger is stored and read back.
    fn ledger(&mut self) -> Ledger {
        let length = self.script.add(0, Signalled { signal: 9 }).add(0, Ended {}).records.len();
        let stored = rmp_serde::to_vec_named(&self.script.ledger_of(&[(0, length / 2)])).unwrap();
        let mut ledger: Ledger = rmp_serde::from_slice(&stored).unwrap();
        ledger.apply(
            Records { first_sequence: 0, count: length as u64, packed: &self.script.packed(0, length) },
            |_, _| {},
        );
        ledger
    }
}

fn step(floods: u32) -> impl Strategy<Value = Step> {
    use prop::{bool::weighted, collection::vec, option};
    let barrier = prop_oneof![6 => Just(0), 1 => 1..=work::AFTER_EARLIER_WORK | work::BEFORE_LATER_WORK];
    let submission = (
        0..QUEUES,
        option::of(0..ALLOCATIONS),
        vec(0..EVENTS, 0..3),
        option::weighted(0.8, barrier),
        option::weighted(0.7, 0..EVENTS),
        weighted(0.1),
        weighted(0.05),
    );
    let poll = prop::sample::select(vec![0, work::POLL, work::POLL | work::BY_RUNTIME]);
    prop_oneof![
        50 => submission.prop_map(|(queue, memory, waits_for, flags, event, is_refused, blocks)| {
            Step::Submit(Submission { queue, memory, waits_for, flags, event, is_refused, blocks })
        }),
        floods => (0..QUEUES).prop_map(Step::Flood),
        20 => (0..EVENTS, poll).prop_map(|(event, flags)| Step::WaitForEvent { event, flags }),
        4 => (0..QUEUES).prop_map(Step::WaitForQueue),
        1 => (0..QUEUES).prop_map(Step::WaitForDevice),
        3 => (0..EVENTS).prop_map(Step::ReleaseEvent),
        2 => (0..QUEUES, any::<bool>()).prop_map(|(queue, is_in_order)| Step::ReplaceQueue { queue, is_in_order }),
        20 => (0..ALLOCATIONS, weighted(0.05)).prop_map(|(memory, is_asynchronous)| Step::Free { memory, is_asynchronous }),
    ]
}

/// Within its limits the ledger finds just what the model does. Past them it may find less, and never anything else.
fn check(steps: Vec<(u32, Step)>) {
    let mut model = Model::new();
    (1..).zip(steps).for_each(|(line, (thread, step))| model.take(thread, line, step));
    let process = report(&model.ledger(), &Rules::default());
    let found = Vec::from_iter(process.findings.iter().filter(|it| it.kind() == FindingKind::FreedInFlight));
    for finding in &found {
        let (free, launch) = (finding.stack[0].line, finding.launched_at[0].line);
        assert!(model.early_frees.get(&free).is_some_and(|lines| lines.contains(&launch)), "{free} after {launch}");
    }
    if !model.is_past_limits {
        assert_eq!(found.len(), model.early_frees.len());
        let unfinished = Vec::from_iter(model.work.iter().rev().filter(|work| !work.has_ended).map(|work| work.line));
        let in_flight = process.in_flight.unwrap();
        let listed = Vec::from_iter(in_flight.lines.iter().map(|line| line.newest.as_ref().unwrap().stack[0].line));
        assert_eq!((in_flight.count, &listed[..]), (unfinished.len() as u64, &unfinished[..unfinished.len().min(20)]));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 400, ..ProptestConfig::default() })]

    #[test]
    fn early_frees_are_those_of_a_simple_model(steps in prop::collection::vec((1..4u32, step(0)), 0..120)) {
        check(steps);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 60, ..ProptestConfig::default() })]

    #[test]
    fn a_flood_of_work_invents_no_early_free(steps in prop::collection::vec((1..4u32, step(4)), 0..120)) {
        check(steps);
    }
}
