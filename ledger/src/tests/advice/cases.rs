//! What is advised, and what is not, where the recording does not show everything.

use super::*;
use syclscope_proto::v1::{AdviceObstacle, Certainty, Doubt};
use syclscope_proto::work::{Words, command};

impl Recorded {
    fn make_as(&mut self, stack: &str, asked: Alloc) -> u64 {
        let (origin, address) = (self.at(stack), self.script.new_id() << 32);
        self.add(Alloc { origin, address, ..asked });
        address
    }

    fn make(&mut self, stack: &str, bytes: u64) -> u64 {
        self.make_as(stack, alloc(0, bytes))
    }

    fn launch(&mut self, stack: &str, pointers: &[u64]) {
        let origin = self.at(stack);
        self.launch_from(origin, pointers);
    }

    /// Allocates, uses and frees, at three lines of `peak`.
    fn peak(&mut self, caller: &str, bytes: u64) {
        let address = self.make(&format!("peak:1 {caller}"), bytes);
        self.launch(&format!("peak:2 {caller}"), &[address]);
        let origin = self.at(&format!("peak:3 {caller}"));
        self.add(Free { origin, ..free(address) });
    }

    fn so_far(&self) -> ProcessAdvice {
        self.advice_within(Limits::DEFAULT, 0)
    }

    fn at_exit(&mut self) -> ProcessAdvice {
        self.script.exit();
        self.so_far()
    }
}

fn listed(all: &[Advice]) -> Vec<(AdviceKind, &str, u64)> {
    all.iter().map(|advice| (advice.kind(), &advice.name[..], advice.peak_after_bytes)).collect()
}

/// Holds 30 bytes, which it has used, through a later peak of 50 more.
fn late(kind: MemoryKind) -> (Recorded, u64) {
    let mut program = Recorded::new();
    let held = program.make_as("main:1", Alloc { kind: kind as u64, ..alloc(0, 30) });
    program.launch("main:2", &[held]);
    (program, held)
}

#[test]
fn a_field_is_told_by_its_caller_and_a_temporary_is_one_thing_whoever_calls() {
    let mut program = Recorded::new();
    // Each is too small a share of the constructor's line to be a holder of its own.
    let fields = Vec::from_iter((1..=30).map(|line| program.make(&format!("Field:9 main:{line}"), 10)));
    for caller in ["main:40", "main:41"] {
        for _ in 0..50 {
            let temporary = program.make(&format!("step:1 {caller}"), 20);
            program.launch(&format!("step:2 {caller}"), &[&fields[1..], &[temporary]].concat());
            program.peak(&format!("step:3 {caller}"), 100);
            program.add(free(temporary));
        }
    }
    program.launch("main:42", &fields[1..]);
    let advice = &program.at_exit().devices[0].advice;
    assert_eq!(
        listed(&advice[..2]),
        [(FreedLate, "step at app.py:1", 400), (NeverUsed, "Field at app.py:9 from main at app.py:1", 390)]
    );
    assert_eq!((advice[0].count, advice[0].allocations, advice[0].bytes), (100, 100, 20));
}

#[test]
fn a_long_loop_is_kept_in_little_room_and_a_varied_one_says_that_it_is_an_estimate() {
    for is_varied in [false, true] {
        let mut program = Recorded::new();
        for round in 0..2000 {
            let held = program.make("main:1", if is_varied { 1 + round * 7 % 2000 } else { 2000 });
            program.launch("main:2", &[held]);
            program.peak("main:3", 5000);
            program.add(free(held));
        }
        program.script.exit();
        let device = &program.advice_within(Limits { unthinned: 40, exact: 40 }, 0).devices[0];
        assert_eq!((device.peak_bytes, device.possible_peak_bytes, device.is_estimate), (7000, 5000, is_varied));
    }
}

#[test]
fn a_constructors_fill_moves_with_its_allocation_but_any_other_fill_is_a_use() {
    for (filled_at, kind) in [("zeros:2 main:1", AllocatedEarly), ("main:2", Idle)] {
        let mut program = Recorded::new();
        let (held, origin) = (program.make("zeros:1 main:1", 30), program.at(filled_at));
        program.add(Transfer { origin, ..fill(held, 30) });
        program.peak("main:3", 50);
        program.launch("main:4", &[held]);
        let advice = &program.at_exit().devices[0].advice;
        assert_eq!(listed(advice), [(kind, "zeros at app.py:1 from main at app.py:1", 50)]);
        assert_eq!(advice[0].with_fill, kind == AllocatedEarly);
    }
}

#[test]
fn memory_in_an_uploaded_table_is_needed_from_the_upload_to_the_tables_last_use() {
    let mut program = Recorded::new();
    let (member, table, origin) = (program.make("main:1", 30), program.make("main:2", 8), program.at("main:3"));
    program.add(Transfer { origin, destination: table, source: 0x1000, bytes: 8, ..Transfer::default() });
    program.script.add_with(1, AddressTable { destination: table, is_handle: 0 }, &Words::pack(&[member]));
    program.peak("main:4", 50);
    program.launch("main:5", &[table]);
    assert_eq!(program.at_exit().devices[0].possible_peak_bytes, 88);
}

#[test]
fn shared_memory_is_never_called_unused_and_lowers_only_the_conditional_peak() {
    let (mut program, _) = late(MemoryKind::Shared);
    program.make_as("main:3", Alloc { kind: MemoryKind::Shared as u64, ..alloc(0, 7) });
    program.peak("main:4", 50);
    let device = &program.at_exit().devices[0];
    assert_eq!((device.possible_peak_bytes, listed(&device.advice)), (87, vec![]));
    assert_eq!(listed(&device.conditional_advice), [(FreedLate, "main at app.py:1", 57)]);
    assert!(device.conditional_advice[0].doubts().any(|doubt| doubt == Doubt::Shared));
}

#[test]
fn a_kernel_that_may_read_a_table_of_the_hosts_is_a_doubt_only_while_the_memory_looks_spare() {
    for is_meanwhile in [false, true] {
        let (mut program, held) = late(MemoryKind::Device);
        let table = program.make_as("main:3", Alloc { kind: MemoryKind::Host as u64, device: 0, ..alloc(0, 64) });
        program.launch("main:4", &[table, if is_meanwhile { table } else { held }]);
        program.peak("main:5", 50);
        let advice = &program.at_exit().devices[0].advice[0];
        assert_eq!(
            (advice.doubts().any(|doubt| doubt == Doubt::HostTable), advice.certainty()),
            (is_meanwhile, Certainty::Likely)
        );
    }
}

#[test]
fn what_a_running_failed_or_opaque_program_holds_may_be_needed() {
    let conditional = |advice: ProcessAdvice, doubt| {
        let device = &advice.devices[0];
        assert_eq!((device.possible_peak_bytes, device.conditional_advice[0].kind()), (87, FreedLate));
        assert!(device.conditional_advice.iter().all(|it| it.kind() != NeverUsed && it.doubts().any(|it| it == doubt)));
    };
    let start = || {
        let (mut program, held) = late(MemoryKind::Device);
        let unused = program.make("main:3", 7);
        program.peak("main:4", 50);
        (program, [held, unused])
    };
    conditional(start().0.so_far(), Doubt::Unfinished);

    let (mut program, held) = start();
    program.add(Alloc { result: 39, ..alloc(0, 1000) });
    held.into_iter().for_each(|address| program.add(free(address)));
    program.script.exit().add(0, ExitCode { code: 1 });
    conditional(program.so_far(), Doubt::Unfinished);

    let (mut program, _) = start();
    program.add(Command { queue: 7, kind: command::OPAQUE, ..Command::default() });
    conditional(program.at_exit(), Doubt::OpaqueWork);
}

#[test]
fn there_is_no_advice_without_the_uses_that_it_would_rest_on() {
    let obstacle = |change: fn(&mut Recorded)| {
        let (mut program, _) = late(MemoryKind::Device);
        program.peak("main:4", 50);
        change(&mut program);
        let advice = program.at_exit();
        let device = &advice.devices[0];
        assert_eq!((device.peak_bytes, device.possible_peak_bytes, advice.notes.len()), (80, 80, 1));
        assert!(device.advice.is_empty() && device.conditional_advice.is_empty());
        advice.obstacle()
    };
    assert_eq!(obstacle(|program| _ = program.script.records.remove(0)), AdviceObstacle::UsesUnrecorded);
    assert_eq!(
        obstacle(|program| program.script.records.retain(|it| it.0 != Launch::KIND)),
        AdviceObstacle::KernelsUnseen
    );
    assert_eq!(obstacle(|program| program.add(Dropped { total: 1, uses: 1, blindness: 0 })), AdviceObstacle::UsesLost);
    assert_eq!(
        obstacle(|program| program.add(Dropped { total: 1, uses: 0, blindness: 0 })),
        AdviceObstacle::LifetimesLost
    );
}

#[test]
fn memory_that_others_may_use_is_left_alone_and_counted() {
    for (stack, obstacle) in
        [("main:3", AdviceObstacle::Exported), ("tsl::BFCAllocator::Extend:1 main:3", AdviceObstacle::Cache)]
    {
        let mut program = Recorded::new();
        let address = program.make(stack, 30);
        if obstacle == AdviceObstacle::Exported {
            program.add(Export { address, bytes: 30, ..Export::default() });
        }
        program.peak("main:4", 50);
        let device = &program.at_exit().devices[0];
        assert_eq!(
            (device.possible_peak_bytes, device.unjudged[0].obstacle(), device.unjudged[0].bytes),
            (80, obstacle, 30)
        );
    }
}

#[test]
fn an_allocation_that_becomes_a_segment_is_in_no_peak_and_its_blocks_get_the_advice() {
    let mut program = Recorded::new();
    let segment = program.make("pool:1 main:1", 1000);
    for (line, offset, bytes) in [(2, 0, 30), (4, 100, 50)] {
        let origin = program.at(&format!("XPUCachingAllocator::empty:1 main:{line}"));
        program.add(Alloc { origin, ..block(segment + offset, bytes) });
        program.script.name(segment + offset, "tensor");
        program.launch(&format!("main:{}", line + 1), &[segment + offset]);
    }
    let device = &program.at_exit().devices[0];
    assert_eq!(
        (device.peak_bytes, listed(&device.advice)),
        (80, vec![(FreedLate, "tensor: main at app.py:2", 50)]),
        "{device:?}"
    );
    assert!(device.advice[0].in_pool && device.unjudged.is_empty());
}

#[test]
fn memory_from_before_retentions_cut_gets_advice_only_after_a_use_that_is_left() {
    let (mut program, _) = late(MemoryKind::Device);
    let used_again = program.make("main:3", 7);
    let removed = program.script.records.len();
    program.launch("main:4", &[used_again]);
    program.peak("main:5", 50);
    program.script.exit();
    let advice = program.advice_within(Limits::DEFAULT, removed);
    assert_eq!(listed(&advice.devices[0].advice), [(FreedLate, "main at app.py:3", 80)]);
    assert!(advice.notes[0].starts_with("Retention has removed"));
}

#[test]
fn each_device_has_its_own_advice() {
    let (mut program, _) = late(MemoryKind::Device);
    let elsewhere = program.make_as("main:3", Alloc { device: 2, ..alloc(0, 500) });
    program.peak("main:4", 50);
    program.launch("main:5", &[elsewhere]);
    let peaks =
        Vec::from_iter(program.at_exit().devices.iter().map(|it| (it.index, it.peak_bytes, it.possible_peak_bytes)));
    assert_eq!(peaks, [(0, 80, 50), (1, 500, 500)]);
}

#[test]
fn names_tell_one_lines_memory_apart_and_a_scope_for_each_step_does_not() {
    let mut program = Recorded::new();
    for step in 0..20 {
        program.script.enter(&format!("step {step}"));
        let fields = [("pressure", 30), ("velocity", 20)].map(|(name, bytes)| {
            let address = program.make("main:1", bytes);
            program.script.name(address, name);
            address
        });
        program.launch("main:2", &fields);
        program.peak("main:3", 60);
        fields.into_iter().for_each(|address| program.add(free(address)));
    }
    let advice = &program.at_exit().devices[0].advice;
    let found =
        Vec::from_iter(advice.iter().map(|it| (&it.part.as_ref().unwrap().name[..], it.count, it.peak_after_bytes)));
    assert_eq!(found, [("pressure", 20, 80), ("velocity", 20, 60)]);
}

#[test]
fn a_use_says_where_its_helper_was_called_and_whether_it_is_in_a_loop() {
    let mut program = Recorded::new();
    let held = program.make("main:1", 30);
    for _ in 0..3 {
        program.launch("axpy:1 solve:5 main:2", &[held]);
        program.peak("solve:6 main:2", 10);
    }
    program.peak("solve:7 main:2", 50);
    assert_eq!(
        program.at_exit().devices[0].advice[0].change,
        "Free it after its last use, in axpy at app.py:1, or after the call in solve at app.py:5 from main at app.py:2. \
         That line runs repeatedly, so do this only after the last time. Wait for that work to end first."
    );
}
