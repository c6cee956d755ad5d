use super::*;
use crate::fuzzing::{self, report};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;
use syclscope_proto::event::*;
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::{FindingKind, MemoryKind, ObjectCounts, Totals};

type Words = (u8, [u64; MAX_WORDS]);

/// A stream in the making.
#[derive(Default)]
struct Script(Vec<Words>);

impl Script {
    fn add<F: Fact>(&mut self, thread: u32, fact: F) -> &mut Self {
        self.0.push((F::KIND, fact.words(self.0.len() as u64, thread)));
        self
    }

    fn entry(&self, from: usize, to: usize) -> Entry {
        let mut packer = Packer::default();
        for (kind, words) in &self.0[from..to] {
            packer.push(Record { kind: *kind, words, bytes: &[] });
        }
        Entry { first_sequence: from as u64, count: (to - from) as u64, packed: packer.finish(), ..Entry::default() }
    }

    fn ledger(&self, ranges: &[(usize, usize)]) -> Ledger {
        let mut ledger = Ledger::default();
        ranges.iter().for_each(|&(from, to)| ledger.apply(&self.entry(from, to), |_, _| {}));
        ledger
    }
}

fn alloc(address: u64, bytes: u64) -> Alloc {
    Alloc { address, bytes, kind: MemoryKind::Device as u64, device: 1 + address % 2, ..Alloc::default() }
}

#[derive(Clone, Debug)]
enum Step {
    Allocate {
        address: u64,
        bytes: u64,
    },
    FailToAllocate,
    /// The call stays open while other threads go on. It will fail if `refused`, or if nothing is there.
    BeginFree {
        address: u64,
        refused: bool,
    },
    Construct {
        object: u64,
    },
    View {
        object: u64,
    },
    Use {
        object: u64,
        handle: u64,
        bytes: u64,
    },
    Destroy {
        object: u64,
    },
}

fn step() -> impl Strategy<Value = Step> {
    // Few names, and the same ones for all three, so that each is reused all the time.
    let name = || 1..6u64;
    prop_oneof![
        3 => (name(), 1..5000u64).prop_map(|(address, bytes)| Step::Allocate { address, bytes }),
        1 => Just(Step::FailToAllocate),
        3 => (name(), prop::bool::weighted(0.2)).prop_map(|(address, refused)| Step::BeginFree { address, refused }),
        2 => name().prop_map(|object| Step::Construct { object }),
        1 => name().prop_map(|object| Step::View { object }),
        2 => (name(), name(), 1..5000u64).prop_map(|(object, handle, bytes)| Step::Use { object, handle, bytes }),
        2 => name().prop_map(|object| Step::Destroy { object }),
    ]
}

/// A runtime that keeps its own books, and writes the records that the library would.
#[derive(Default)]
struct Model {
    script: Script,
    pointers: BTreeMap<u64, u64>,
    /// By thread: the address of a free that is going to fail, and what it names.
    failing: BTreeMap<u32, (u64, Option<u64>)>,
    /// By object: the handle and size of its storage.
    buffers: BTreeMap<u64, Option<(u64, u64)>>,
    totals: Totals,
    counts: ObjectCounts,
}

impl Model {
    fn take(&mut self, thread: u32, step: Step) {
        self.finish_free(thread);
        match step {
            Step::Allocate { address, bytes } => {
                let doubted = self.failing.values().any(|&(failing, held)| failing == address && held.is_some());
                if !doubted && !self.pointers.contains_key(&address) {
                    self.pointers.insert(address, bytes);
                    self.totals.allocations += 1;
                    self.script.add(thread, alloc(address, bytes));
                }
            }
            Step::FailToAllocate => {
                self.totals.failed_allocations += 1;
                self.script.add(thread, Alloc { result: 39, ..alloc(0, 1 << 40) });
            }
            Step::BeginFree { address, refused } => {
                self.script.add(thread, Free { address, ..Free::default() });
                match self.pointers.remove(&address) {
                    Some(_) if !refused => self.totals.frees += 1,
                    held => drop(self.failing.insert(thread, (address, held))),
                }
            }
            Step::Construct { object } if !self.buffers.contains_key(&object) => {
                self.buffers.insert(object, None);
                self.counts.created += 1;
                self.script.add(thread, BufferConstruct { object, ..Default::default() });
            }
            Step::View { object } if self.buffers.contains_key(&object) => {
                self.counts.views += 1;
                self.script.add(thread, BufferConstruct { object, host_pointer: object, ..Default::default() });
                self.script
                    .add(thread, Associate { object, handle: 99 })
                    .add(thread, StorageRelease { origin: 0, handle: 99 });
            }
            Step::Use { object, handle, bytes }
                if self.buffers.get(&object) == Some(&None) && self.storage().all(|(used, _)| used != handle) =>
            {
                self.buffers.insert(object, Some((handle, bytes)));
                self.totals.allocations += 1;
                self.script.add(
                    thread,
                    StorageCreate { handle, bytes, kind: MemoryKind::Buffer as u64, ..Default::default() },
                );
                self.script.add(thread, Associate { object, handle });
            }
            Step::Destroy { object } if self.buffers.contains_key(&object) => {
                if let Some((handle, _)) = self.buffers.remove(&object).flatten() {
                    self.totals.frees += 1;
                    self.script
                        .add(thread, Dissociate { object, handle })
                        .add(thread, StorageRelease { origin: 0, handle });
                }
                self.counts.destroyed += 1;
                self.script.add(thread, Destruct { object });
            }
            _ => {}
        }
        self.add_up();
    }

    fn finish_free(&mut self, thread: u32) {
        if let Some((address, held)) = self.failing.remove(&thread) {
            self.pointers.extend(held.map(|bytes| (address, bytes)));
            self.totals.failed_frees += 1;
            self.script.add(thread, FreeFailed { origin: 0, address, result: 4 });
            self.add_up();
        }
    }

    fn storage(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buffers.values().flatten().copied()
    }

    fn add_up(&mut self) {
        self.totals.live_bytes =
            self.pointers.values().sum::<u64>() + self.storage().map(|(_, bytes)| bytes).sum::<u64>();
        self.totals.peak_bytes = self.totals.peak_bytes.max(self.totals.live_bytes);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 512, ..ProptestConfig::default() })]

    #[test]
    fn the_ledger_agrees_with_a_simple_model(
        steps in prop::collection::vec((0..4u32, step()), 0..200),
        batches in prop::collection::vec((1..40usize, 0..10usize), 1..8),
    ) {
        let mut model = Model::default();
        steps.into_iter().for_each(|(thread, step)| model.take(thread, step));
        (0..4).for_each(|thread| model.finish_free(thread));
        model.script.add(0, Teardown {}).add(0, Ended {});

        // Batches of any size, each repeating some of the one before.
        let (mut ranges, mut sent) = (Vec::new(), 0usize);
        for &(fresh, repeated) in batches.iter().cycle() {
            let end = model.script.0.len().min(sent + fresh);
            ranges.push((sent.saturating_sub(repeated), end));
            sent = end;
            if sent == model.script.0.len() {
                break;
            }
        }
        let ledger = model.script.ledger(&ranges);
        let process = report(&ledger);

        prop_assert_eq!(process.totals, Some(model.totals));
        prop_assert_eq!(process.buffers, Some(model.counts));
        prop_assert!(!process.incomplete);
        let mut storage: Vec<_> = model.storage().collect();
        storage.sort_unstable();
        let expected: Vec<_> = (model.pointers.iter().map(|(&address, &bytes)| (Key::Pointer(address), bytes)))
            .chain(storage.into_iter().map(|(handle, bytes)| (Key::Storage(handle), bytes)))
            .collect();
        prop_assert_eq!(ledger.memory.live(None).map(|(key, live)| (key, live.bytes)).collect::<Vec<_>>(), expected);
        let leaks = process.findings.iter().filter(|finding| finding.kind() == FindingKind::Leak);
        prop_assert_eq!(leaks.map(|finding| finding.bytes).sum::<u64>(), model.totals.live_bytes);
        prop_assert_eq!(process.memory.iter().map(|row| row.totals.unwrap().live_bytes).sum::<u64>(), model.totals.live_bytes);
    }

    #[test]
    fn any_records_leave_the_ledger_usable(records in prop::collection::vec(
        (prop_oneof![1..64u8, 112..128u8], prop::array::uniform16(prop_oneof![8 => 0..4u64, 1 => any::<u64>(), 1 => Just(u64::MAX)])),
        0..100,
    )) {
        let script = Script(records);
        let entry = Entry { stream_id: "a".repeat(32), ..script.entry(0, script.0.len()) };
        fuzzing::batch(&entry.packed);
        fuzzing::log_file(&crate::store::frame::encode(&entry).unwrap());
    }
}

#[test]
fn a_gap_is_counted_and_gives_no_leak() {
    let mut script = Script::default();
    script.add(1, alloc(8, 100)).add(1, Free { address: 8, ..Free::default() }).add(1, Teardown {}).add(0, Ended {});
    let process = report(&script.ledger(&[(0, 1), (2, 4)]));
    assert_eq!((process.dropped_events, process.incomplete, process.findings.len()), (1, true, 0));
}

#[test]
fn a_malformed_batch_is_a_gap() {
    let mut script = Script::default();
    script.add(1, alloc(8, 100)).add(1, alloc(16, 100));
    let mut entry = script.entry(0, 2);
    entry.packed.pop();
    let mut ledger = Ledger::default();
    ledger.apply(&entry, |_, _| {});
    let process = report(&ledger);
    assert_eq!((process.totals.unwrap().allocations, process.dropped_events, ledger.next_sequence()), (1, 1, 2));
}

#[test]
fn the_timeline_stays_small_and_keeps_the_peak() {
    let mut script = Script::default();
    for round in 0..5000 {
        script.add(1, alloc(8, if round == 1234 { 777 } else { 10 })).add(1, Free { address: 8, ..Free::default() });
    }
    let points = script.ledger(&[(0, 10_000)]).memory.accounts.timeline.to_response().points;
    assert!((512..=1024).contains(&points.len()));
    assert_eq!(points.iter().map(|point| point.max_bytes).max(), Some(777));
    assert_eq!(points.last().unwrap().live_bytes, 0);
}

/// Applies one fact for each of 100 steps of 30 ms.
fn over_three_seconds<F: Fact>(ledger: &mut Ledger, fact: impl Fn(u64) -> F) {
    let mut packer = Packer::default();
    (1..=100).for_each(|step| packer.push_fact(step * 30_000, 1, fact(step), &[]));
    ledger.apply(&Entry { packed: packer.finish(), ..Entry::default() }, |_, _| {});
}

#[test]
fn growth_below_the_allocations_is_found_too() {
    let growing = |ledger: &Ledger| {
        report(ledger).findings.iter().map(|finding| finding.growth.clone().unwrap().of).collect::<Vec<_>>()
    };
    let [mut reserved, mut pinned, mut unexplained] = [(); 3].map(|()| Ledger::default());
    over_three_seconds(&mut reserved, |step| SlabCreate {
        address: step << 20,
        bytes: 1 << 20,
        device: 1,
        ..Default::default()
    });
    assert_eq!(growing(&reserved), ["reserved_bytes"]);
    over_three_seconds(&mut pinned, |step| Pinned { address: step << 20, pid: 7, bytes: 1 << 20 });
    assert_eq!(growing(&pinned), ["pinned_bytes"]);
    unexplained.devices.define_gpu(GpuDevice { device: 1, ..Default::default() }, &[0; 16]);
    unexplained.devices.index(1);
    over_three_seconds(&mut unexplained, |step| DriverSample { device: 0, device_bytes: step << 20, system_bytes: 0 });
    assert_eq!(growing(&unexplained), ["unexplained_bytes"]);
}

#[test]
fn a_caching_allocators_growth_is_labelled_and_what_pytorchs_keeps_is_no_leak() {
    let mut ledger = Ledger::default();
    ledger.places.define_text(1, b"c10::xpu::XPUCachingAllocator::DeviceCachingAllocator::alloc_block");
    ledger.places.define_location(Location { id: 1, function: 1, file: 0, line: 9 });
    over_three_seconds(&mut ledger, |step| Alloc { origin: 1, ..alloc(step << 21, 1 << 21) });
    (ledger.torn_down, ledger.ended) = (true, true);
    let findings = report(&ledger).findings;
    assert!(
        findings.len() == 1
            && findings[0].kind() == FindingKind::Growth
            && findings[0].advice.contains("may be elsewhere")
    );
}

#[test]
fn the_return_addresses_of_one_line_grow_and_churn_together() {
    let mut ledger = Ledger::default();
    ledger.places.define_text(1, b"step");
    (1..=2).for_each(|id| ledger.places.define_location(Location { id, function: 1, file: 0, line: 9 }));
    over_three_seconds(&mut ledger, |step| Alloc { origin: 1 + step % 2, ..alloc(step << 21, 3000) });
    let [finding] = &report(&ledger).findings[..] else { panic!("it is one finding") };
    let rate = finding.growth.as_ref().unwrap().per_second;
    assert!((90_000..110_000).contains(&rate), "{rate}");
    assert!(finding.evidence.contains(&syclscope_wording::size(rate)), "{}", finding.evidence);

    let mut script = Script::default();
    script
        .add(1, Location { id: 1, function: 0, file: 0, line: 9 })
        .add(1, Location { id: 2, function: 0, file: 0, line: 9 });
    for round in 0..4002 {
        script
            .add(1, Alloc { origin: 1 + round % 2, nanos: 1000, ..alloc(8, 64) })
            .add(1, Free { address: 8, ..Free::default() });
    }
    let findings = report(&script.ledger(&[(0, script.0.len())])).findings;
    assert_eq!(Vec::from_iter(findings.iter().map(|churn| (churn.count, churn.cost_micros))), [(4000, Some(4000))]);
}

#[test]
fn storage_counts_once_for_its_buffer_or_else_for_its_maker_and_may_recover() {
    let storage = |handle, bytes| StorageCreate { origin: 1, handle, bytes, ..Default::default() };
    let mut script = Script::default();
    script.add(1, BufferConstruct { origin: 2, object: 5, ..Default::default() });
    script.add(1, StorageCreate { result: 39, ..storage(0, 100) });
    script.add(1, storage(7, 100)).add(1, Associate { object: 5, handle: 7 }).add(1, storage(8, 30));
    let ledger = script.ledger(&[(0, script.0.len())]);
    let mut allocated = Vec::from_iter(ledger.memory.holders.allocated().map(|(_, all)| (all.bytes, all.count)));
    allocated.sort_unstable();
    assert_eq!(allocated, [(30, 1), (100, 1)]);
    assert_eq!(report(&ledger).findings, []);
}

#[test]
fn the_free_of_a_segment_is_an_unreserve() {
    let mut script = Script::default();
    script
        .add(1, Alloc { role: role::SEGMENT, ..alloc(4096, 1000) })
        .add(1, Alloc { role: role::BLOCK, ..alloc(4096, 10) });
    script
        .add(1, Free { address: 4096, role: role::BLOCK, ..Free::default() })
        .add(1, Free { address: 4096, ..Free::default() });
    let mut events = Vec::new();
    Ledger::default().apply(&script.entry(0, 4), |ledger, record| {
        let happening = ledger.happening(record).unwrap();
        events.push((happening.kind, ledger.describe(1, record, happening).0.bytes.unwrap()));
    });
    assert_eq!(events, [("reserve", 1000), ("alloc", 10), ("free", 10), ("unreserve", 1000)]);
}
