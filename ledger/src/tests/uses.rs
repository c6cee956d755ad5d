//! Uses of memory, and the verdicts on them, in streams that no test program can be made to give.

use super::{MIB, Script, alloc, block, fill, found, free, give_back};
use crate::memory::Key;
use crate::work::order::KEPT;
use crate::{Records, Via};
use FindingKind::*;
use syclscope_proto::event::*;
use syclscope_proto::v1::{FindingKind, Hook, Layer, MemoryKind, ObjectKind, WorkKind};
use syclscope_proto::work::{self, Operands, Words, command, wait};

const QUEUE: u64 = 100;
const ARRAY: u64 = 1 << 32;
const OTHER: u64 = 2 << 32;
const HEAP: u64 = 9 << 32;

pub(super) fn recording() -> Script {
    let mut script = Script::default();
    script.add(1, RecordsUses { is_recorded: 1 });
    script
}

fn object(handle: u64, kind: ObjectKind, layer: Layer) -> ObjectCreate {
    ObjectCreate { handle, kind: kind as u64, layer: layer as u64, ..ObjectCreate::default() }
}

pub(super) fn new_queue(script: &mut Script, queue: u64, device: u64, is_in_order: bool) {
    script.add(1, ObjectCreate { device, ..object(queue, ObjectKind::Queue, Layer::Runtime) });
    script.add(1, QueueOrder { queue, flags: if is_in_order { work::IN_ORDER } else { 0 } });
}

pub(super) fn event(handle: u64, queue: u64) -> ObjectCreate {
    ObjectCreate { parent: queue, ..object(handle, ObjectKind::Event, Layer::Runtime) }
}

pub(super) fn launch(script: &mut Script, thread: u32, launch: Launch, lists: [&[u64]; 5]) {
    let (counts, bytes) = Operands::pack(lists);
    script.add_with(thread, Launch { counts, ..launch }, &bytes);
}

/// A GPU that cannot reach host memory, an in-order queue, and two allocations.
fn on_a_gpu(mut script: Script, hook: Hook) -> Script {
    let gpu = GpuDevice { device: 1, lacks_system_memory: 1, ..GpuDevice::default() };
    script.add(1, Hooked { hook: hook as u64 }).add_with(1, gpu, &[0; 16]);
    new_queue(&mut script, QUEUE, 1, true);
    script.add(1, alloc(ARRAY, MIB)).add(1, alloc(OTHER, MIB));
    script
}

fn stage() -> Script {
    on_a_gpu(recording(), Hook::Layer)
}

impl Script {
    fn run(&mut self, pointers: &[u64]) -> &mut Self {
        let name = self.text("Step");
        launch(self, 1, Launch { queue: QUEUE, name, ..Launch::default() }, [&[], pointers, &[], &[], &[]]);
        self
    }

    fn finish(&mut self) -> &mut Self {
        self.add(1, Wait { scope: wait::QUEUE, handle: QUEUE, flags: 0 })
    }

    fn kill(&mut self) -> &mut Self {
        self.add(0, Signalled { signal: 9 }).add(0, Ended {})
    }

    fn list(&mut self, handle: u64, flags: u64) -> &mut Self {
        self.add(1, ObjectCreate { device: 1, ..object(handle, ObjectKind::CommandList, Layer::LevelZero) })
            .add(1, QueueOrder { queue: handle, flags: flags | work::LEVEL_ZERO })
    }

    fn run_in_list(&mut self, queue: u64, events: &[u64], words: &[u64], signal: u64) -> &mut Self {
        launch(
            self,
            1,
            Launch { queue, flags: work::LEVEL_ZERO, signal, ..Launch::default() },
            [events, &[], &[], words, &[]],
        );
        self
    }

    fn wait_in_level_zero(&mut self, scope: u64, handle: u64) -> &mut Self {
        self.add(1, Wait { scope, handle, flags: work::LEVEL_ZERO })
    }

    fn verdicts(&self) -> Vec<FindingKind> {
        found(&self.report()).into_iter().map(|(kind, ..)| kind).collect()
    }
}

#[test]
fn what_was_lost_or_not_recorded_is_neither_in_flight_nor_unused() {
    let lost_wait = Dropped { total: 1, uses: 1, blindness: 0 };
    let mut after_a_loss = stage();
    after_a_loss.add(1, lost_wait);
    let mut given_up = stage();
    given_up.add(1, RecordsUses { is_recorded: 0 });
    for mut script in [after_a_loss, given_up, on_a_gpu(Script::default(), Hook::Layer)] {
        script.add(1, Transfer { target: QUEUE, ..fill(ARRAY, 8) }).add(1, free(ARRAY));
        script.add(1, Alloc { result: 1, ..alloc(0, MIB) }).kill();
        let (process, owner) = (script.report(), script.ledger().locate(OTHER).unwrap());
        let [failed, held] = &process.findings[..] else { panic!("{:?}", found(&process)) };
        let holder = &failed.failure.as_ref().unwrap().holders[0];
        assert_eq!((held.kind(), &held.idleness, &process.in_flight), (HeldAtDeath, &None, &None));
        assert!(!owner.never_used && !holder.never_used && holder.unused_micros.is_none());
    }
    // What was proved before the loss stays proved.
    assert_eq!(stage().run(&[ARRAY]).add(1, free(ARRAY)).add(1, lost_wait).verdicts(), [FreedInFlight]);
}

#[test]
fn the_ledger_does_not_grow_with_launches_that_nobody_waits_for() {
    for is_in_order in [true, false] {
        let size_after = |launches: u64| {
            let mut script = stage();
            new_queue(&mut script, 101, 1, is_in_order);
            script.run(&[OTHER]);
            for round in 0..launches {
                let (queue, made, before) = (QUEUE + round % 2, 200 + round % 2, 201 - round % 2);
                launch(&mut script, 1, Launch { queue, ..Launch::default() }, [&[before], &[ARRAY], &[], &[], &[]]);
                script.add(1, ObjectRelease { handle: made, level_zero: 0 }).add(1, event(made, queue));
            }
            // The oldest launch is still known to be in flight.
            assert_eq!(script.add(1, free(OTHER)).verdicts(), [FreedInFlight]);
            let ledger = script.ledger();
            rmp_serde::to_vec(&(&ledger.work, &ledger.memory.uses)).unwrap().len()
        };
        let [few, many] = [5, 25].map(|times| size_after(times * KEPT as u64));
        assert!(many < few + few / 4, "{few} bytes grew to {many}");
    }
}

#[test]
fn a_lost_device_keeps_its_work_in_flight_and_excuses_the_frees_after_it() {
    const DEVICE_LOST: u64 = 20;
    let mut script = stage();
    script.run(&[ARRAY]).add(1, CallFailed { result: DEVICE_LOST, target: QUEUE, ..CallFailed::default() });
    script.add(1, free(ARRAY)).add(1, free(OTHER)).add(1, ObjectRelease { handle: QUEUE, level_zero: 0 });
    let process = script.exit().report();
    assert_eq!(found(&process), [(DeviceLost, 1, 0)]);
    let in_flight = process.in_flight.unwrap();
    assert!(in_flight.at_device_loss && in_flight.lines[0].newest.as_ref().unwrap().kernel == "Step");
}

#[test]
fn an_unknown_address_is_invalid_only_where_all_of_level_zero_is_seen() {
    assert_eq!(stage().run(&[HEAP]).verdicts(), [InvalidPointer]);
    assert_eq!(on_a_gpu(recording(), Hook::Tracer).run(&[HEAP]).verdicts(), []);
    assert_eq!(stage().run(&[16, 0xff00 << 48, ARRAY + MIB]).verdicts(), []);
    assert_eq!(stage().add(1, Import { address: HEAP, bytes: 8, ..Import::default() }).run(&[HEAP]).verdicts(), []);
    let mut script = stage();
    assert_eq!(script.add(1, DeviceRange { address: HEAP, bytes: 8 }).run(&[HEAP]).verdicts(), []);
    assert_eq!(script.add(1, DeviceRange { address: HEAP, bytes: 0 }).run(&[HEAP]).verdicts(), [InvalidPointer]);
}

#[test]
fn work_that_the_program_can_wait_for_unseen_is_never_in_flight() {
    let link = HandleLink { handle: QUEUE, native: 7, kind: ObjectKind::Queue as u64 };
    for (hook, expected) in [(Hook::Layer, &[FreedInFlight][..]), (Hook::Unspecified, &[])] {
        assert_eq!(on_a_gpu(recording(), hook).add(1, link).run(&[ARRAY]).add(1, free(ARRAY)).verdicts(), expected);
    }
    let function = Command { queue: QUEUE, kind: command::HOST_FUNCTION, ..Command::default() };
    assert_eq!(stage().run(&[ARRAY]).add(1, function).add(2, free(ARRAY)).verdicts(), []);
}

#[test]
fn a_command_list_is_in_flight_from_each_run_until_its_fence_or_one_of_its_events() {
    let run = Replay { graph: 300, queue: 301, flags: work::LEVEL_ZERO, signal: 400, ..Replay::default() };
    let recorded = || {
        let mut script = stage();
        script.list(300, work::IS_REPLAYED).list(301, work::IN_ORDER).run_in_list(300, &[], &[ARRAY], 401);
        script
    };
    assert_eq!(recorded().add(1, free(ARRAY)).verdicts(), []);
    assert_eq!(recorded().add(1, free(ARRAY)).add(1, run).verdicts(), [UseAfterFree]);
    assert_eq!(recorded().add(1, run).add(1, free(ARRAY)).verdicts(), [FreedInFlight]);
    assert_eq!(recorded().add(1, ListReset { list: 300 }).add(1, run).add(1, free(ARRAY)).verdicts(), []);
    for signal in [400, 401] {
        assert_eq!(recorded().add(1, run).wait_in_level_zero(wait::EVENT, signal).add(1, free(ARRAY)).verdicts(), []);
    }
}

#[test]
fn level_zero_work_may_wait_for_an_event_before_anything_signals_it() {
    let mut script = stage();
    script.list(300, 0).list(301, 0).run_in_list(300, &[400], &[], 0).run_in_list(301, &[], &[ARRAY], 400);
    script.run_in_list(301, &[], &[OTHER], 0).wait_in_level_zero(wait::QUEUE, 300);
    assert_eq!(script.add(1, free(ARRAY)).verdicts(), []);
    assert_eq!(script.add(1, free(OTHER)).verdicts(), [FreedInFlight]);
}

#[test]
fn a_replay_sees_each_use_once_at_the_innermost_owner_and_through_tables() {
    let (table, copy, handle) = (3 << 32, 4 << 32, 77);
    let mut script = stage();
    script.add(1, alloc(table, 64)).add(1, alloc(copy, 64)).add(1, block(OTHER + 64, 64));
    script.add(1, StorageCreate { handle, bytes: 8, kind: MemoryKind::Buffer as u64, ..StorageCreate::default() });
    script.add(1, StorageView { handle: 78, parent: handle });
    script.add_with(1, AddressTable { destination: table, is_handle: 0 }, &Words::pack(&[ARRAY + 8, table, HEAP]));
    script.add(1, Transfer { target: QUEUE, destination: copy, source: table, bytes: 64, ..Transfer::default() });
    let before = script.records.len();
    launch(
        &mut script,
        1,
        Launch { queue: QUEUE, ..Launch::default() },
        [&[], &[copy, copy + 8], &[78], &[OTHER + 64], &[]],
    );

    let (mut ledger, length) = (script.ledger_of(&[(0, before)]), script.records.len());
    ledger.memory.used = Some(Vec::new());
    ledger.apply(Records { first_sequence: 0, count: length as u64, packed: &script.packed(0, length) }, |_, _| {});
    let seen = Vec::from_iter(ledger.memory.used.iter().flatten().map(|used| (used.key, used.via)));
    assert_eq!(
        seen,
        [
            (Key::Pointer(copy), Via::Pointer),
            (Key::Pointer(table), Via::Table),
            (Key::Pointer(ARRAY), Via::Table),
            (Key::Storage(handle), Via::Handle),
            (Key::Pointer(OTHER + 64), Via::PossiblePointer),
        ]
    );
    assert_eq!(ledger.last_use(Key::Pointer(ARRAY)).unwrap().kind, WorkKind::Kernel);
    script.finish();
    // A table may be stale, and a pool may take its block back.
    assert_eq!(script.run(&[copy, OTHER + 64]).add(1, free(ARRAY)).add(1, give_back(OTHER + 64)).verdicts(), []);
}

#[test]
fn a_leak_says_how_much_of_it_has_rested_and_for_how_long() {
    const MINUTE: u64 = 60_000_000;
    let mut script = stage();
    script.add(1, free(OTHER));
    for _ in 0..80 {
        let kept = script.hold("step:7", MIB);
        script.run(&[kept, ARRAY]).finish().time += MINUTE;
    }
    script.hold("setup:3", 8 * MIB);
    let process = script.run(&[ARRAY]).kill().report();
    let held = Vec::from_iter(
        process
            .findings
            .iter()
            .filter(|it| it.kind() == HeldAtDeath)
            .filter_map(|it| syclscope_wording::findings::last_use(it, &process)),
    );
    assert_eq!(
        held,
        [
            "45 MiB untouched for 36m; last used 60.00 s before the end",
            "never given to a kernel, a copy or a fill",
            "last used just before the end",
        ]
    );
}

#[test]
fn the_nearest_allocation_is_the_live_one_of_equals() {
    let mut script = stage();
    let nearest = |script: &Script, address| {
        let found = script.ledger().nearest(address).unwrap();
        let owner = found.owner.unwrap();
        (owner.allocation.unwrap().address, owner.freed_micros.is_some(), found.distance_bytes, found.is_before)
    };
    assert_eq!(nearest(&script, ARRAY + MIB), (ARRAY, false, 0, false));
    assert_eq!(nearest(script.add(1, free(OTHER)), OTHER - 16), (OTHER, true, 16, true));
    assert_eq!(nearest(script.add(1, alloc(OTHER, 8)), OTHER - 16), (OTHER, false, 16, true));
    assert!(recording().ledger().nearest(ARRAY).is_none());
}

#[test]
fn the_end_of_an_array_does_not_keep_its_neighbour_in_flight() {
    const NEXT: u64 = ARRAY + MIB;
    let with_finished_neighbour = || {
        let mut script = stage();
        script.add(1, alloc(NEXT, MIB)).run(&[NEXT]).finish();
        script
    };
    let verdicts = |pointers: &[u64], launches| {
        let mut script = with_finished_neighbour();
        (0..launches).for_each(|_| _ = script.run(pointers));
        script.add(1, free(NEXT)).verdicts()
    };
    for launches in [1, 5] {
        assert_eq!(verdicts(&[ARRAY, NEXT], launches), []);
        assert_eq!(verdicts(&[NEXT, ARRAY + 8], launches), []);
        for pointers in [&[NEXT][..], &[OTHER, NEXT], &[ARRAY, NEXT + 8], &[ARRAY, NEXT, NEXT + 8]] {
            assert_eq!(verdicts(pointers, launches), [FreedInFlight], "{pointers:x?}");
        }
    }
    // A neighbour that no work has finished with was allocated for this kernel.
    assert_eq!(stage().add(1, alloc(NEXT, MIB)).run(&[ARRAY, NEXT]).add(1, free(NEXT)).verdicts(), [FreedInFlight]);
    // A copy has no end among its arguments.
    let copy = Transfer { target: QUEUE, destination: NEXT, source: ARRAY, bytes: 8, ..Transfer::default() };
    assert_eq!(with_finished_neighbour().add(1, copy).add(1, free(NEXT)).verdicts(), [FreedInFlight]);
}

#[test]
fn the_rule_for_xlas_early_frees_hides_a_late_kernel_but_no_other_use_after_free() {
    let shown_and_hidden = |freed_in: &str, use_it: fn(&mut Script) -> &mut Script| {
        let mut script = stage();
        let origin = script.origin(freed_in);
        let process = use_it(script.add(1, Free { origin, ..free(ARRAY) })).report();
        [process.findings, process.suppressed].map(|all| Vec::from_iter(all.iter().map(|finding| finding.kind())))
    };
    let (xla, hidden, shown) =
        ("stream_executor::Deallocate:1 step:2", [vec![], vec![UseAfterFree]], [vec![UseAfterFree], vec![]]);
    assert_eq!(shown_and_hidden(xla, |script| script.run(&[ARRAY])), hidden);
    assert_eq!(shown_and_hidden(xla, |script| script.add(1, fill(ARRAY, 8))), shown);
    assert_eq!(shown_and_hidden("release:1 step:2", |script| script.run(&[ARRAY])), shown);
}
