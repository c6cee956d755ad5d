//! Checks queries about moments against a plain list of all that a program did. Several records share each microsecond.

use crate::recording::{Recording, Retention};
use crate::store;
use itertools::{Itertools, assert_equal};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use syclscope_endpoint::QueryClient;
use syclscope_proto::event::{self, Alloc, Ended, Free};
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::when::Is;
use syclscope_proto::v1::*;
use tonic::Code;

const ID: &str = "00000000000000000000000000000001";
const RECORDS_PER_MICRO: u64 = 7;
const BATCH: u64 = 97;
/// The first two allocations use the first two accounts, so that the ledger numbers the devices as they are here.
const ACCOUNTS: [Account; 4] = [
    (Some(0), MemoryKind::Device),
    (Some(1), MemoryKind::Device),
    (Some(0), MemoryKind::Shared),
    (None, MemoryKind::Host),
];

type Account = (Option<u32>, MemoryKind);
type Sums = BTreeMap<Account, (u64, u64)>;

/// One allocation. `made` and `freed` are the sequences of its records.
struct Life {
    account: Account,
    address: u64,
    bytes: u64,
    made: u64,
    freed: u64,
}

struct Program {
    records: u64,
    lives: Vec<Life>,
    /// For each mark: the text that selects it, and the sequence of the next record.
    marks: Vec<(String, u64)>,
}

impl Program {
    fn record(directory: &Path, retention: Option<Retention>, records: u64) -> (Self, Arc<Recording>) {
        let mut recording = Recording::open(directory, retention).unwrap();
        Arc::get_mut(&mut recording).unwrap().stretch_records = records / 12;
        let identity = Identity { stream_id: ID.into(), ..Identity::default() };
        let (stream, mut random) = (recording.find_or_add(identity).unwrap().unwrap(), fastrand::Rng::with_seed(17));
        let mut program = Self { records, lives: Vec::new(), marks: Vec::new() };
        let (mut slots, mut steps) = ([None::<usize>; 12], 0);
        for first_sequence in (0..records).step_by(BATCH as usize) {
            let (mut packer, count) = (Packer::default(), BATCH.min(records - first_sequence));
            for sequence in first_sequence..first_sequence + count {
                let (time, slot) = (sequence / RECORDS_PER_MICRO, random.usize(..slots.len()));
                // Use new addresses every 500 records, so that old addresses are found only in the past.
                let address = ((1 + sequence / 500) << 40) + ((slot as u64) << 32);
                if sequence == 20 || sequence > 20 && random.u8(..2) == 0 {
                    let (name, text) = match random.u8(..5) {
                        _ if sequence == 20 => ("setup done".into(), None),
                        0 | 1 => (format!("batch {sequence}"), None),
                        _ => (
                            "step".into(),
                            Some(format!("step#{}", {
                                steps += 1;
                                steps
                            })),
                        ),
                    };
                    packer.push_fact(time, 1, event::Mark {}, name.as_bytes());
                    program.marks.push((text.unwrap_or(name), sequence + 1));
                } else if let Some(life) = slots[slot].take().map(|place| &mut program.lives[place]) {
                    life.freed = sequence;
                    packer.push_fact(time, 1, Free { address: life.address, ..Free::default() }, &[]);
                } else {
                    let known = program.lives.len();
                    let account = ACCOUNTS[if known < 2 { known } else { random.usize(..ACCOUNTS.len()) }];
                    let (bytes, device) = (random.u64(1..1 << 30), account.0.map_or(0, |index| u64::from(index) + 1));
                    let alloc = Alloc { address, bytes, device, kind: account.1 as u64, ..Alloc::default() };
                    packer.push_fact(time, 1, alloc, &[]);
                    slots[slot] = Some(known);
                    program.lives.push(Life { account, address, bytes, made: sequence, freed: u64::MAX });
                }
            }
            let batch = Batch { first_sequence, count, packed: packer.finish(), ..Batch::default() };
            recording.add_batch(&stream, batch).unwrap();
            recording.prune().unwrap();
        }
        recording.note(&stream, Ended {}).unwrap();
        (program, recording)
    }

    /// A random moment, named by a sequence, a time or a mark, and the sequence of the next record.
    fn moment(&self, random: &mut fastrand::Rng) -> (When, u64) {
        let sequence = random.u64(..self.records - RECORDS_PER_MICRO);
        let (micros, (mark, after)) = (sequence / RECORDS_PER_MICRO, &self.marks[random.usize(..self.marks.len())]);
        match random.u8(..4) {
            0 => (When { is: Some(Is::Sequence(sequence)) }, sequence),
            1 => (When::micros(micros), (micros + 1) * RECORDS_PER_MICRO),
            _ => (When::mark(mark), *after),
        }
    }

    fn live(&self, focus: &Focus, since: u64, at: u64) -> impl Iterator<Item = &Life> {
        let is_live = move |life: &&Life| (since..at).contains(&life.made) && life.freed >= at;
        self.lives.iter().filter(is_live).filter(|life| focus.has(life.account.0, life.account.1))
    }

    /// The most that was live between two moments, and the first moment at which it was.
    fn peak(&self, is_chosen: impl Fn(Account) -> bool, since: u64, at: u64) -> (u64, u64) {
        let mut changes = vec![0; self.records as usize + 1];
        for life in self.lives.iter().filter(|life| is_chosen(life.account)) {
            changes[life.made as usize + 1] += life.bytes as i64;
            changes
                .get_mut((life.freed as usize).saturating_add(1))
                .into_iter()
                .for_each(|it| *it -= life.bytes as i64);
        }
        let (mut live, mut peak) = (0, (0, since));
        for (moment, change) in (0..=at).zip(changes) {
            live += change;
            peak = if moment >= since && live as u64 > peak.0 { (live as u64, moment) } else { peak };
        }
        peak
    }
}

fn sums(parts: impl Iterator<Item = (Account, u64, u64)>) -> Sums {
    let mut sums = Sums::new();
    for (account, bytes, count) in parts {
        let sum = sums.entry(account).or_default();
        *sum = (sum.0 + bytes, sum.1 + count);
    }
    sums
}

fn of_lives<'a>(lives: impl Iterator<Item = &'a Life>) -> Sums {
    sums(lives.map(|life| (life.account, life.bytes, 1)))
}

fn of_holders(holders: &[Holder]) -> Sums {
    sums(holders.iter().map(|holder| ((holder.device, holder.kind()), holder.bytes, holder.count)))
}

fn with_client(recording: Arc<Recording>, ask: impl AsyncFnOnce(QueryClient)) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(async { ask(QueryClient::new(crate::connect_in_process(recording).await.unwrap())).await });
}

async fn process(client: &mut QueryClient, focus: &Focus) -> Result<Process, tonic::Status> {
    let request = GetProcessRequest { process: ProcessSelector::by_id(ID), rules: None, focus: focus.if_any() };
    Ok(client.get_process(request).await?.into_inner().process.unwrap())
}

async fn check_questions(program: &Program, mut client: QueryClient, questions: usize) {
    let mut random = fastrand::Rng::with_seed(3);
    for question in 0..questions {
        let mut moments = [program.moment(&mut random), program.moment(&mut random)];
        moments.sort_by_key(|&(_, sequence)| sequence);
        let [since, at] = moments;
        let (since, from) = if question % 3 == 0 { (None, 0) } else { (Some(since.0), since.1) };
        let (at, to) = if question % 4 == 0 { (When::PEAK, program.records) } else { at };
        let (device, kind) = ACCOUNTS[random.usize(..ACCOUNTS.len())];
        let (device, kind) = (device.filter(|_| random.bool()), if random.bool() { kind.into() } else { 0 });
        let focus = Focus { at: Some(at), since, device, kind };
        let is_chosen = |(device, kind): Account| focus.has(device, kind);

        let held = process(&mut client, &focus).await.unwrap().held.unwrap();
        let mut at_peaks = Vec::new();
        for place in [Some(0), Some(1), None] {
            let (bytes, moment) = program.peak(|account| is_chosen(account) && account.0 == place, from, to);
            let lives = Vec::from_iter(program.live(&focus, from, moment).filter(|life| life.account.0 == place));
            let peak = held.stretch_peaks.iter().find(|peak| peak.device == place).cloned().unwrap_or_default();
            assert_eq!((peak.bytes, of_holders(&peak.holders)), (bytes, of_lives(lives.iter().copied())), "{focus:?}");
            at_peaks.extend(lives);
        }
        let expected = if question % 4 == 0 { at_peaks } else { program.live(&focus, from, to).collect() };
        assert_eq!(of_holders(&held.holders), of_lives(expected.iter().copied()), "{focus:?}");

        let (process, focus) = (ProcessSelector::by_id(ID), Some(focus.clone()));
        let request = StreamLifetimesRequest { process: process.clone(), focus: focus.clone(), ..Default::default() };
        let (mut messages, mut listed) =
            (client.stream_lifetimes(request).await.unwrap().into_inner(), BTreeMap::new());
        while let Some(message) = messages.message().await.unwrap() {
            listed.extend(message.lifetimes.iter().map(|it| ((it.address, it.bytes), it.freed_micros)));
        }
        let freed = |life: &Life| (life.freed != u64::MAX).then_some(life.freed / RECORDS_PER_MICRO);
        assert_eq!(
            listed,
            expected.iter().map(|life| ((life.address, life.bytes), freed(life))).collect(),
            "{focus:?}"
        );

        if question % 4 != 0 {
            let request = GetStackTimelineRequest { process, focus: focus.clone(), rules: None };
            let samples = client.get_stack_timeline(request).await.unwrap().into_inner().samples;
            assert!(samples.iter().all(|sample| sample.bytes.iter().sum::<u64>() == sample.live_bytes), "{focus:?}");
            let highest = samples.iter().map(|sample| sample.live_bytes).max();
            assert_eq!(highest, Some(program.peak(is_chosen, from, to).0), "{focus:?}");
        }
    }
    for life in program.lives.iter().step_by(program.lives.len() / 3) {
        let last = program.lives.iter().rfind(|other| other.address == life.address).unwrap();
        let request = LocateAddressRequest { process: ProcessSelector::by_id(ID), address: life.address };
        let owners = client.locate_address(request).await.unwrap().into_inner().owners;
        assert_eq!(owners[0].allocation.as_ref().unwrap().bytes, last.bytes);
    }
}

fn stretch_checkpoints(directory: &Path) -> Vec<std::path::PathBuf> {
    let folder = directory.join(format!("checkpoints/00000001/{ID}.past"));
    store::names_in(&folder).unwrap().iter().map(|name| folder.join(name)).collect()
}

#[test]
fn any_moment_is_exact_with_its_checkpoints_with_damaged_ones_and_with_none() {
    let scratch = tempfile::tempdir().unwrap();
    let (program, recording) = Program::record(scratch.path(), None, 4000);
    recording.close();
    let whole = GetStackTimelineRequest { process: ProcessSelector::by_id(ID), ..Default::default() };
    let mut in_parts = None;
    with_client(recording, async |mut client| {
        in_parts = Some(client.get_stack_timeline(whole.clone()).await.unwrap().into_inner());
        check_questions(&program, client, 16).await
    });

    let checkpoints = stretch_checkpoints(scratch.path());
    assert!(checkpoints.len() >= 10);
    for (place, path) in checkpoints.iter().enumerate().step_by(2) {
        let whole = std::fs::read(path).unwrap();
        std::fs::write(path, &whole[..if place % 4 == 0 { 30 } else { whole.len() - 9 }]).unwrap();
    }
    let read = || Recording::read(scratch.path(), &|_| {}).unwrap();
    with_client(read(), async |client| check_questions(&program, client, 8).await);
    checkpoints.iter().for_each(|path| std::fs::remove_file(path).unwrap());
    with_client(read(), async |mut client| {
        assert_eq!(Some(client.get_stack_timeline(whole).await.unwrap().into_inner()), in_parts);
        check_questions(&program, client, 8).await
    });
}

#[test]
fn a_question_reads_only_the_stretches_that_it_needs() {
    let scratch = tempfile::tempdir().unwrap();
    let (program, recording) = Program::record(scratch.path(), None, 40_000);
    // Any replay through the middle of the log would now find a gap.
    let log = recording.store.log_file_path(1);
    let mut bytes = std::fs::read(&log).unwrap();
    let middle = bytes.len() * 45 / 100..bytes.len() * 55 / 100;
    bytes[middle].fill(0);
    std::fs::write(log, bytes).unwrap();
    with_client(recording, async |mut client| {
        let mark =
            |start: &str, after| program.marks.iter().find(|it| it.0.starts_with(start) && it.1 > after).unwrap();
        let (since, at) = (mark("batch", 9_000), mark("step", 30_000));
        let focus = Focus { since: Some(When::mark(&since.0)), at: Some(When::mark(&at.0)), ..Focus::default() };
        let held = process(&mut client, &focus).await.unwrap().held.unwrap();
        assert_eq!(of_holders(&held.holders), of_lives(program.live(&focus, since.1, at.1)));

        let life = program.lives.iter().rfind(|life| life.address == 3 << 40).unwrap();
        let request = LocateAddressRequest { process: ProcessSelector::by_id(ID), address: life.address };
        let owners = client.locate_address(request).await.unwrap().into_inner().owners;
        assert_eq!(owners[0].freed_micros, Some(life.freed / RECORDS_PER_MICRO));

        let kinds = vec!["alloc_failed".into(), "gap".into()];
        let request = StreamEventsRequest { process: ProcessSelector::by_id(ID), kinds, ..Default::default() };
        assert_eq!(client.stream_events(request).await.unwrap().into_inner().message().await.unwrap(), None);

        let request = GetStackTimelineRequest { process: ProcessSelector::by_id(ID), ..Default::default() };
        let samples = client.get_stack_timeline(request).await.unwrap().into_inner().samples;
        let highest = samples.iter().map(|sample| sample.live_bytes).max();
        assert_eq!(highest, Some(program.peak(|_| true, 0, program.records).0));

        let request = StreamLifetimesRequest { process: ProcessSelector::by_id(ID), largest: 50, ..Default::default() };
        let (mut messages, mut sizes, mut left_out) =
            (client.stream_lifetimes(request).await.unwrap().into_inner(), Vec::new(), 0);
        while let Some(message) = messages.message().await.unwrap() {
            sizes.extend(message.lifetimes.iter().map(|lifetime| lifetime.bytes));
            left_out += message.left_out as usize;
        }
        assert_eq!(sizes.len() + left_out, program.lives.len());
        assert_equal(sizes.into_iter().k_largest(50), program.lives.iter().map(|life| life.bytes).k_largest(50));

        let damaged = Focus { at: Some(When::micros(20_500 / RECORDS_PER_MICRO)), ..Focus::default() };
        assert_eq!(process(&mut client, &damaged).await.unwrap_err().code(), Code::DataLoss);
    });
}

#[test]
fn the_largest_allocations_are_the_same_when_stretches_are_passed_over() {
    let scratch = tempfile::tempdir().unwrap();
    let (program, recording) = Program::record(scratch.path(), None, 80_000);
    with_client(recording, async |mut client| {
        let request = StreamLifetimesRequest { process: ProcessSelector::by_id(ID), largest: 1, ..Default::default() };
        let (mut messages, mut count, mut largest) =
            (client.stream_lifetimes(request).await.unwrap().into_inner(), 0, 0);
        while let Some(message) = messages.message().await.unwrap() {
            count += message.lifetimes.len() + message.left_out as usize;
            largest = message.lifetimes.iter().map(|lifetime| lifetime.bytes).fold(largest, u64::max);
        }
        assert_eq!((count, Some(largest)), (program.lives.len(), program.lives.iter().map(|life| life.bytes).max()));
    });
}

#[test]
fn stretches_that_are_replayed_side_by_side_give_everything_once_and_in_order() {
    let scratch = tempfile::tempdir().unwrap();
    let (program, recording) = Program::record(scratch.path(), None, 20_000);
    let damaged =
        stretch_checkpoints(scratch.path()).into_iter().filter(|path| path.extension().is_none()).sorted().nth(5);
    let file = std::fs::File::options().write(true).open(damaged.unwrap()).unwrap();
    file.set_len(file.metadata().unwrap().len() - 9).unwrap();
    with_client(recording, async |mut client| {
        let process = ProcessSelector::by_id(ID);
        let request = StreamLifetimesRequest { process: process.clone(), ..Default::default() };
        let (mut messages, mut freed) = (client.stream_lifetimes(request).await.unwrap().into_inner(), Vec::new());
        while let Some(message) = messages.message().await.unwrap() {
            freed.extend(message.lifetimes.iter().filter(|it| it.freed_micros.is_some()).map(|it| it.bytes));
        }
        let lives = program.lives.iter().filter(|life| life.freed != u64::MAX);
        assert_equal(freed, lives.sorted_by_key(|life| life.freed).map(|life| life.bytes));

        let mut sequences = async |packed| {
            let request = StreamEventsRequest { process: process.clone(), packed, ..Default::default() };
            let (mut messages, mut all) = (client.stream_events(request).await.unwrap().into_inner(), Vec::new());
            while let Some(mut message) = messages.message().await.unwrap() {
                let add = |event: &Event| {
                    all.push((event.sequence, event.kind.clone()));
                    anyhow::Ok(())
                };
                message.for_each(add).unwrap();
            }
            all
        };
        let one_by_one = sequences(false).await;
        assert!(one_by_one.len() as u64 >= program.records && sequences(true).await == one_by_one);
    });
}

#[test]
fn each_phase_has_its_peak_and_a_loop_pushes_out_no_other_mark() {
    let scratch = tempfile::tempdir().unwrap();
    let (program, recording) = Program::record(scratch.path(), None, 4000);
    with_client(recording, async |mut client| {
        let focus = Focus { device: Some(0), kind: MemoryKind::Shared.into(), ..Focus::default() };
        let Process { marks, phases, .. } = process(&mut client, &focus).await.unwrap();
        assert_eq!((marks[0].name.as_str(), phases[1].mark.as_str()), ("setup done", "setup done"));
        let ends = program.marks.iter().skip(1).map(|mark| mark.1).chain([program.records]);
        let peaks = program
            .marks
            .iter()
            .zip(ends)
            .map(|((text, from), to)| (text.as_str(), program.peak(|account| account == ACCOUNTS[2], *from, to).0));
        let peaks = BTreeMap::from_iter(peaks);
        for mark in &marks {
            let text = if mark.name == "step" { format!("step#{}", mark.number) } else { mark.name.clone() };
            assert_eq!(mark.peaks.first().map_or(0, |peak| peak.bytes), peaks[&*text], "{text}");
        }
        let steps = Vec::from_iter(peaks.iter().filter(|(text, _)| text.starts_with("step#")).map(|(_, &bytes)| bytes));
        let step = phases.iter().find(|phase| phase.mark == "step").unwrap();
        assert!(steps.len() > 1000 && step.count == steps.len() as u64);
        let highest = (step.peaks[0].bytes, peaks[&*format!("step#{}", step.peaks[0].mark_number)]);
        assert_eq!(Some(highest), steps.iter().max().map(|&bytes| (bytes, bytes)));

        let at = |when| Focus { at: Some(when), ..Focus::default() };
        for (focus, code) in [
            (at(When::mark("step#0")), Code::NotFound),
            (at(When::mark("step#9999")), Code::NotFound),
            (at(When::mark("batch 1")), Code::NotFound),
            (at(When::micros(1_000_000)), Code::OutOfRange),
            (at(When::default()), Code::InvalidArgument),
            (Focus { since: Some(When::mark("step#2")), ..at(When::mark("step#1")) }, Code::InvalidArgument),
            (Focus { device: Some(2), ..Focus::default() }, Code::NotFound),
        ] {
            assert_eq!(process(&mut client, &focus).await.unwrap_err().code(), code, "{focus:?}");
        }
    });
}

#[test]
fn retention_takes_the_checkpoints_with_their_events_and_leaves_the_peak() {
    let scratch = tempfile::tempdir().unwrap();
    let retention = Retention { max_bytes: Some(512 << 10), ..Retention::default() };
    let (program, recording) = Program::record(scratch.path(), Some(retention), 30_000);
    assert!(recording.health().removed_bytes > 0 && stretch_checkpoints(scratch.path()).is_empty());
    with_client(recording, async |mut client| {
        let (setup, end) = (Some(When::mark("setup done")), program.records);
        let refusal = process(&mut client, &Focus { at: setup.clone(), ..Focus::default() }).await.unwrap_err();
        assert!(refusal.code() == Code::OutOfRange && refusal.message().contains("retention"), "{refusal}");

        let focus = Focus { since: setup, ..Focus::default() };
        let held = process(&mut client, &focus).await.unwrap().held.unwrap();
        assert_eq!(of_holders(&held.holders), of_lives(program.live(&focus, 21, end)));

        let focus = Focus { at: Some(When::PEAK), device: Some(0), kind: MemoryKind::Device.into(), since: None };
        let held = process(&mut client, &focus).await.unwrap().held.unwrap();
        let (_, moment) = program.peak(|account| account == ACCOUNTS[0], 0, end);
        assert_eq!(of_holders(&held.holders), of_lives(program.live(&focus, 0, moment)));
    });
}

#[test]
fn a_range_that_is_mostly_idle_gets_the_detail_of_its_busy_part() {
    const BUSY_FROM: u64 = 1_000_000;
    let scratch = tempfile::tempdir().unwrap();
    let recording = Recording::open(scratch.path(), None).unwrap();
    let stream = recording.find_or_add(Identity { stream_id: ID.into(), ..Identity::default() }).unwrap().unwrap();
    let (mut packer, count) = (Packer::default(), 8000);
    for step in 0..count {
        let alloc = Alloc { address: (step + 1) << 12, bytes: 1, device: 1, ..Alloc::default() };
        packer.push_fact(BUSY_FROM + step, 1, Alloc { kind: MemoryKind::Device as u64, ..alloc }, &[]);
    }
    recording.add_batch(&stream, Batch { count, packed: packer.finish(), ..Batch::default() }).unwrap();
    with_client(recording, async |mut client| {
        for (at, interval) in [(None, 8), (Some(When::micros(BUSY_FROM + 1000)), 1)] {
            let focus = Focus { at, ..Focus::default() }.if_any();
            let request = GetTimelineRequest { process: ProcessSelector::by_id(ID), focus };
            assert_eq!(client.get_timeline(request).await.unwrap().into_inner().interval_micros, interval);
        }
    });
}
