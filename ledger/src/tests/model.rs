//! A runtime and a program that keep their own books in the plainest way, and write the records that the library would.

use super::*;
use crate::memory::Key;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;
use syclscope_proto::v1::{ObjectCounts, Totals};

/// There are few addresses, so that each is reused all the time. Those from the first mapped one on are virtual ranges.
const SLOTS: u64 = 6;
const FIRST_MAPPED: u64 = 4;
const MAPPED_BYTES: u64 = 4096;
const LINES: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Declared {
    Never,
    ByBracket,
    Afterwards,
    /// As the first released library did.
    ByRole,
}

#[derive(Clone, Debug)]
enum Step {
    Allocate {
        slot: u64,
        bytes: u64,
        line: usize,
        declared: Declared,
    },
    FailToAllocate,
    /// The free's call stays open while other threads go on. It will fail if `refused` is set, or if nothing is
    /// allocated there.
    BeginFree {
        slot: u64,
        refused: bool,
    },
    /// `path` picks a quarter of the range at each level, until it reaches one that is unused.
    TakeBlock {
        slot: u64,
        path: Vec<u64>,
        line: usize,
    },
    ReturnBlock {
        slot: u64,
        path: Vec<u64>,
    },
    Map {
        slot: u64,
        physical: u64,
        line: usize,
    },
    Unmap {
        slot: u64,
    },
    Fill {
        slot: u64,
        offset: u64,
        bytes: u64,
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
    let (usm, mapped, any, name, line) =
        (|| 0..FIRST_MAPPED, || FIRST_MAPPED..SLOTS, || 0..SLOTS, || 1..6u64, || 0..LINES);
    let path = || prop::collection::vec(0..4u64, 1..4);
    let declared = prop::sample::select(
        &[Declared::Never, Declared::Never, Declared::ByBracket, Declared::Afterwards, Declared::ByRole][..],
    );
    prop_oneof![
        4 => (usm(), 256..5000u64, line(), declared).prop_map(|(slot, bytes, line, declared)| Step::Allocate { slot, bytes, line, declared }),
        1 => Just(Step::FailToAllocate),
        3 => (usm(), prop::bool::weighted(0.3)).prop_map(|(slot, refused)| Step::BeginFree { slot, refused }),
        6 => (any(), path(), line()).prop_map(|(slot, path, line)| Step::TakeBlock { slot, path, line }),
        4 => (any(), path()).prop_map(|(slot, path)| Step::ReturnBlock { slot, path }),
        1 => (mapped(), 1..3u64, line()).prop_map(|(slot, physical, line)| Step::Map { slot, physical, line }),
        1 => mapped().prop_map(|slot| Step::Unmap { slot }),
        4 => (any(), 0..3000u64, 1..3000u64).prop_map(|(slot, offset, bytes)| Step::Fill { slot, offset, bytes }),
        2 => name().prop_map(|object| Step::Construct { object }),
        1 => name().prop_map(|object| Step::View { object }),
        2 => (name(), name(), 1..5000u64).prop_map(|(object, handle, bytes)| Step::Use { object, handle, bytes }),
        2 => name().prop_map(|object| Step::Destroy { object }),
    ]
}

#[derive(Clone)]
struct Piece {
    base: u64,
    bytes: u64,
    line: usize,
    is_segment: bool,
    /// The block in each quarter of it, if any.
    blocks: BTreeMap<u64, Piece>,
}

impl Piece {
    fn new(base: u64, bytes: u64, line: usize) -> Self {
        Self { base, bytes, line, is_segment: false, blocks: BTreeMap::new() }
    }

    fn live(&self) -> Vec<&Piece> {
        if self.is_segment { self.blocks.values().flat_map(Piece::live).collect() } else { vec![self] }
    }

    /// Returns the new block, and whether it has made a segment of what was live.
    fn take(&mut self, path: &[u64], line: usize) -> Option<(Piece, bool)> {
        let (&quarter, deeper) = path.split_first()?;
        if let Some(inner) = self.blocks.get_mut(&quarter) {
            return inner.take(deeper, line);
        }
        let block = Piece::new(self.base + quarter * (self.bytes / 4), self.bytes / 4, line);
        self.blocks.insert(quarter, block.clone());
        Some((block, !std::mem::replace(&mut self.is_segment, true)))
    }

    /// Of blocks that begin at one address, the innermost is returned first.
    fn give_back(&mut self, path: &[u64]) -> Option<Piece> {
        let (&quarter, deeper) = path.split_first()?;
        let inner = self.blocks.get_mut(&quarter)?;
        inner.give_back(deeper).or_else(|| inner.give_back(&[0])).or_else(|| self.blocks.remove(&quarter))
    }
}

/// The bytes of each line.
type Held = [u64; LINES];

#[derive(Default)]
struct Model {
    script: Script,
    origins: [u64; LINES],
    slots: BTreeMap<u64, Piece>,
    /// By slot: the physical memory, and the line that mapped it. Only one mapping of each is in `slots`.
    mapped: BTreeMap<u64, (u64, usize)>,
    /// By slot: the size of what was last freed there.
    freed: BTreeMap<u64, u64>,
    /// By thread: the slot of a free that is going to fail, what it names, and whether it is a finding already.
    failing: BTreeMap<u32, (u64, Option<Piece>, bool)>,
    /// By object: the handle and size of its storage.
    buffers: BTreeMap<u64, Option<(u64, u64)>>,
    totals: Totals,
    device_peaks: [Held; 2],
    counts: ObjectCounts,
    misuses: BTreeMap<FindingKind, u64>,
}

fn base_of(slot: u64) -> u64 {
    (slot + 1) * MIB
}

impl Model {
    fn new() -> Self {
        let mut model = Self::default();
        for device in 0..2 {
            model.script.add(1, ContextDevice { context: 9, device: device + 1, index: device, count: 2 });
        }
        model.origins = std::array::from_fn(|line| model.script.origin(&format!("work:{}", line + 1)));
        model
    }

    fn take(&mut self, thread: u32, step: Step) {
        self.finish_free(thread);
        let is_busy = |slot: &u64| self.failing.values().any(|(failing, ..)| failing == slot);
        match step {
            Step::Allocate { slot, bytes, line, declared } if !is_busy(&slot) && !self.slots.contains_key(&slot) => {
                let (address, script) = (base_of(slot), &mut self.script);
                let made = Alloc { origin: self.origins[line], device: 1 + slot % 2, ..alloc(address, bytes) };
                match declared {
                    Declared::Never => script.add(thread, made),
                    Declared::ByBracket => {
                        script.add(thread, SegmentBegin {}).add(thread, made).add(thread, SegmentEnd {})
                    }
                    Declared::Afterwards => {
                        script.add(thread, made).add(thread, SegmentDeclare { origin: 0, address, bytes })
                    }
                    Declared::ByRole => script.add(thread, Alloc { role: role::SEGMENT, ..made }),
                };
                let is_segment = !matches!(declared, Declared::Never);
                self.totals.allocations += u64::from(!is_segment);
                self.slots.insert(slot, Piece { is_segment, ..Piece::new(address, bytes, line) });
            }
            Step::FailToAllocate => {
                self.totals.failed_allocations += 1;
                self.script.add(thread, Alloc { result: 39, ..alloc(0, 1 << 40) });
            }
            Step::BeginFree { slot, refused } if !is_busy(&slot) => {
                self.script.add(thread, free(base_of(slot)));
                let (earlier, held) = (self.freed.clone(), self.remove(slot));
                let is_double = held.is_none() && self.freed.contains_key(&slot);
                self.expect(FindingKind::DoubleFree, is_double);
                if refused || held.is_none() {
                    self.freed = earlier;
                    self.failing.insert(thread, (slot, held, is_double));
                }
            }
            Step::TakeBlock { slot, path, line } => {
                if let Some((taken, was_live)) = self.slots.get_mut(&slot).and_then(|piece| piece.take(&path, line)) {
                    self.totals.allocations += u64::from(!was_live);
                    self.script.add(thread, Alloc { origin: self.origins[line], ..block(taken.base, taken.bytes) });
                }
            }
            Step::ReturnBlock { slot, path } => {
                if let Some(mut piece) = self.slots.get(&slot).cloned()
                    && let Some(returned) = piece.give_back(&path)
                {
                    self.count_frees(&returned);
                    self.slots.insert(slot, piece);
                    self.script.add(thread, give_back(returned.base));
                }
            }
            Step::Map { slot, physical, line } if !self.mapped.contains_key(&slot) => {
                if !self.mapped.values().any(|&(other, _)| other == physical) {
                    self.count_mapping(slot, line);
                }
                self.mapped.insert(slot, (physical, line));
                self.script.add(
                    thread,
                    Map {
                        origin: self.origins[line],
                        address: base_of(slot),
                        bytes: MAPPED_BYTES,
                        physical,
                        offset: 0,
                    },
                );
            }
            Step::Unmap { slot } if self.mapped.contains_key(&slot) => {
                self.script.add(thread, Unmap { origin: 0, address: base_of(slot), bytes: MAPPED_BYTES });
                let (physical, _) = self.mapped.remove(&slot).unwrap();
                let heir =
                    self.mapped.iter().find(|(_, other)| other.0 == physical).map(|(&slot, &(_, line))| (slot, line));
                if let Some((slot, line)) = self.remove(slot).and(heir) {
                    self.count_mapping(slot, line);
                }
            }
            Step::Fill { slot, offset, bytes } if !is_busy(&slot) => {
                self.script.add(thread, fill(base_of(slot) + offset, bytes));
                match self.slots.get(&slot).map(|piece| piece.bytes).filter(|&size| offset < size) {
                    Some(size) => self.expect(FindingKind::OutOfBounds, offset + bytes > size),
                    None if self.mapped.contains_key(&slot) => {}
                    None => {
                        self.expect(FindingKind::UseAfterFree, self.freed.get(&slot).is_some_and(|&size| offset < size))
                    }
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
                if let Some((handle, _)) = self.buffers[&object] {
                    self.note_peaks();
                    self.totals.frees += 1;
                    self.script
                        .add(thread, Dissociate { object, handle })
                        .add(thread, StorageRelease { origin: 0, handle });
                }
                self.buffers.remove(&object);
                self.counts.destroyed += 1;
                self.script.add(thread, Destruct { object });
            }
            _ => {}
        }
    }

    fn expect(&mut self, kind: FindingKind, is_so: bool) {
        if is_so {
            *self.misuses.entry(kind).or_default() += 1;
        }
    }

    fn count_mapping(&mut self, slot: u64, line: usize) {
        self.totals.allocations += 1;
        self.slots.insert(slot, Piece::new(base_of(slot), MAPPED_BYTES, line));
    }

    fn remove(&mut self, slot: u64) -> Option<Piece> {
        let piece = self.slots.get(&slot)?.clone();
        self.count_frees(&piece);
        self.freed.insert(slot, piece.bytes);
        self.slots.remove(&slot)
    }

    fn count_frees(&mut self, piece: &Piece) {
        let frees = piece.live().len() as u64;
        self.totals.frees += frees;
        if frees > 0 {
            self.note_peaks();
            (piece.base < base_of(FIRST_MAPPED)).then(|| self.note_device_peak((piece.base / MIB - 1) % 2));
        }
    }

    fn finish_free(&mut self, thread: u32) {
        if let Some((slot, held, is_judged)) = self.failing.remove(&thread) {
            self.totals.frees -= held.as_ref().map_or(0, |piece| piece.live().len() as u64);
            self.slots.extend(held.map(|piece| (slot, piece)));
            self.totals.failed_frees += 1;
            self.expect(FindingKind::InvalidFree, !is_judged);
            self.script.add(thread, FreeFailed { origin: 0, address: base_of(slot), result: 4 });
        }
    }

    fn storage(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buffers.values().flatten().copied()
    }

    fn pointers(&self) -> impl Iterator<Item = &Piece> {
        self.slots.values().flat_map(Piece::live)
    }

    /// A peak is fixed only by a free, or by the end of the run.
    fn note_peaks(&mut self) {
        self.totals.live_bytes =
            self.pointers().map(|piece| piece.bytes).chain(self.storage().map(|(_, bytes)| bytes)).sum();
        self.totals.peak_bytes = self.totals.peak_bytes.max(self.totals.live_bytes);
    }

    fn note_device_peak(&mut self, device: u64) {
        let mut held = Held::default();
        let there = self.slots.range(..FIRST_MAPPED).filter(|&(slot, _)| slot % 2 == device);
        there.flat_map(|(_, piece)| piece.live()).for_each(|piece| held[piece.line] += piece.bytes);
        let peak = &mut self.device_peaks[device as usize];
        if held.iter().sum::<u64>() > peak.iter().sum() {
            *peak = held;
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 512, ..ProptestConfig::default() })]

    #[test]
    fn the_ledger_agrees_with_a_simple_model(
        steps in prop::collection::vec((0..4u32, step()), 0..200),
        batches in prop::collection::vec((1..40usize, 0..10usize), 1..8),
    ) {
        let mut model = Model::new();
        steps.into_iter().for_each(|(thread, step)| model.take(thread, step));
        (0..4).for_each(|thread| model.finish_free(thread));
        model.note_peaks();
        (0..2).for_each(|device| model.note_device_peak(device));
        let length = model.script.exit().records.len();

        // Batches of any size, each repeating some of the one before.
        let (mut ranges, mut sent) = (Vec::new(), 0usize);
        for &(fresh, repeated) in batches.iter().cycle() {
            ranges.push((sent.saturating_sub(repeated), length.min(sent + fresh)));
            sent = length.min(sent + fresh);
            if sent == length {
                break;
            }
        }
        let ledger = model.script.ledger_of(&ranges);
        let process = report(&ledger, &Rules::default());

        prop_assert_eq!((process.totals, process.buffers, process.incomplete), (Some(model.totals), Some(model.counts), false));
        let storage = BTreeMap::from_iter(model.storage()).into_iter().map(|(handle, bytes)| (Key::Storage(handle), bytes));
        let expected = Vec::from_iter(model.pointers().map(|piece| (Key::Pointer(piece.base), piece.bytes)).chain(storage));
        prop_assert_eq!(Vec::from_iter(ledger.memory.live(None).map(|(key, live)| (key, live.bytes))), expected);
        let segments = model.slots.range(..FIRST_MAPPED).filter(|(_, piece)| piece.is_segment);
        prop_assert_eq!(process.reserved_bytes, segments.map(|(_, piece)| piece.bytes).sum::<u64>());

        let (mut misuses, mut leaked) = (BTreeMap::new(), 0);
        for (kind, count, bytes) in found(&process) {
            match kind {
                FindingKind::Leak => leaked += bytes,
                FindingKind::HandleLeak | FindingKind::FailedAllocation => {}
                _ => *misuses.entry(kind).or_default() += count,
            }
        }
        prop_assert_eq!((misuses, leaked), (model.misuses, model.totals.live_bytes));
        prop_assert_eq!(process.memory.iter().map(|row| row.totals.unwrap().live_bytes).sum::<u64>(), leaked);
        prop_assert_eq!(process.held_now.iter().map(|holder| holder.bytes).sum::<u64>(), leaked);

        let mut device_peaks = [Held::default(); 2];
        for peak in &process.peaks {
            prop_assert!(peak.holders.iter().all(|holder| holder.others.is_none()));
            prop_assert_eq!(peak.holders.iter().map(|holder| holder.bytes).sum::<u64>(), peak.bytes);
            for (device, holder) in peak.holders.iter().filter_map(|holder| Some((holder.device?, holder))) {
                device_peaks[device as usize][holder.call_site.as_ref().unwrap().line as usize - 1] += holder.bytes;
            }
        }
        prop_assert_eq!(device_peaks, model.device_peaks);
        let timeline = ledger.memory.accounts.tracks.timeline(crate::memory::Selection::ALL).points;
        prop_assert_eq!(timeline.iter().map(|point| point.max_bytes).max().unwrap_or(0), model.totals.peak_bytes);
    }
}
