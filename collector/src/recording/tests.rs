use super::*;
use crate::fuzzing::report;
use crate::store::{self, Entry};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::fs;
use std::path::Path;
use std::time::Duration;
use syclscope_ledger::Ledger;
use syclscope_ledger::memory::Key;
use syclscope_proto::event::{Alloc, Ended, Free};
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::{Batch, Identity};

const SMALL: Retention = Retention { max_bytes: Some(128 << 10), max_age: Duration::MAX };

/// A simulated process. `truth` is the expected ledger, which is never stored or restored.
struct Program {
    id: String,
    random: fastrand::Rng,
    truth: Ledger,
}

impl Program {
    fn new(number: u64) -> Self {
        Self { id: format!("{number:032x}"), random: fastrand::Rng::with_seed(number), truth: Ledger::default() }
    }

    fn stream(&self, recording: &Recording) -> Arc<Stream> {
        recording.find_or_add(Identity { stream_id: self.id.clone(), ..Identity::default() }).unwrap().unwrap()
    }

    /// Each step frees what is at some address, or allocates there.
    fn work(&mut self, recording: &Recording, steps: u64) {
        let (mut packer, first_sequence) = (Packer::default(), self.truth.next_sequence());
        let mut live: Vec<_> = (0..64)
            .map(|slot| self.truth.memory.live(None).any(|(key, _)| key == Key::Pointer((slot + 1) << 32)))
            .collect();
        for time in first_sequence..first_sequence + steps {
            // The first slot's allocation is as old as the process.
            let slot = if time == 0 { 0 } else { self.random.usize(1..live.len()) };
            let (address, bytes) = ((slot as u64 + 1) << 32, self.random.u64(1..1 << 30));
            live[slot] ^= true;
            match live[slot] {
                true => packer.push_fact(time, 1, Alloc { address, bytes, kind: 1, ..Alloc::default() }, &[]),
                false => packer.push_fact(time, 1, Free { address, ..Free::default() }, &[]),
            }
        }
        let packed = packer.finish();
        let entry = Entry { first_sequence, count: steps, packed: packed.clone(), ..Entry::default() };
        self.truth.apply(entry.records(), |_, _| {});
        let batch = Batch { first_sequence, count: steps, packed, ..Batch::default() };
        recording.add_batch(&self.stream(recording), batch).unwrap();
    }

    fn end(&mut self, recording: &Recording) {
        let stream = self.stream(recording);
        self.truth.apply(Entry { packed: stream.pack(&[Ended {}], &[]), ..Entry::default() }.records(), |_, _| {});
        recording.note(&stream, Ended {}).unwrap();
        recording.archive(&stream).unwrap();
    }

    /// Whether the recording's ledger matches `truth`. `None` if the recording no longer has the process.
    fn is_exact_in(&self, recording: &Recording) -> Option<bool> {
        recording.stream(&self.id).unwrap().map(|stream| report(&stream.ledger()) == report(&self.truth))
    }
}

fn open(directory: &Path, retention: Retention) -> Arc<Recording> {
    Recording::open(directory, Some(retention)).unwrap()
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Work(usize, u64),
    EndAndReplace(usize),
    Save,
    Prune,
    Kill,
    Stop,
    Lose(&'static str),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        12 => (0..3usize, 1..2000u64).prop_map(|(program, steps)| Step::Work(program, steps)),
        1 => (0..3usize).prop_map(Step::EndAndReplace),
        1 => Just(Step::Save),
        3 => Just(Step::Prune),
        2 => Just(Step::Kill),
        1 => Just(Step::Stop),
        1 => prop::sample::select(&["roster", "catalogue"][..]).prop_map(Step::Lose),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 8, max_shrink_iters: 50, ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_kills_rounds_and_retention_changes_a_ledger(steps in prop::collection::vec(step(), 30..70)) {
        let scratch = tempfile::tempdir().unwrap();
        let mut recording = open(scratch.path(), SMALL);
        let (mut running, mut ended) = ([0, 1, 2].map(Program::new), Vec::new());
        running.iter_mut().for_each(|program| program.work(&recording, 1));
        let mut had_its_roster = true;
        for step in steps.into_iter().chain([Step::Kill]) {
            match step {
                Step::Work(program, steps) => running[program].work(&recording, steps),
                Step::EndAndReplace(program) => {
                    running[program].end(&recording);
                    let next = Program::new(3 + ended.len() as u64);
                    ended.push(std::mem::replace(&mut running[program], next));
                    running[program].work(&recording, 1);
                }
                Step::Save => recording.save().unwrap(),
                Step::Prune => recording.prune().unwrap(),
                Step::Kill | Step::Stop | Step::Lose(_) => {
                    if let Step::Stop = step {
                        recording.close();
                    }
                    drop(recording);
                    if let Step::Lose(name) = step {
                        had_its_roster &= name != "roster";
                        let path = scratch.path().join(name);
                        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
                    }
                    recording = open(scratch.path(), SMALL);
                    for recording in [&recording, &Recording::read(scratch.path(), &|_| {}).unwrap()] {
                        prop_assert!(running.iter().all(|program| program.is_exact_in(recording) == Some(true)));
                        // Without the roster, a process that retention removed can reappear in part, from its last
                        // events.
                        for part in ended.iter().filter(|program| program.is_exact_in(recording) == Some(false)) {
                            prop_assert!(!had_its_roster && recording.stream(&part.id).unwrap().unwrap().ledger().has_gap());
                        }
                        prop_assert!(ended.last().is_none_or(|program| program.is_exact_in(recording).is_some()));
                    }
                }
            }
        }
    }
}

#[test]
fn the_size_stays_within_its_limit_and_a_replay_begins_where_the_events_do() {
    let scratch = tempfile::tempdir().unwrap();
    let (recording, mut program) =
        (open(scratch.path(), Retention { max_bytes: Some(1 << 20), ..SMALL }), Program::new(1));
    for _ in 0..150 {
        program.work(&recording, 4000);
        recording.prune().unwrap();
        assert!(store::size_and_time(scratch.path()).0 < 3 << 19);
    }
    assert!(recording.health().removed_bytes > 1 << 20);

    let stream = program.stream(&recording);
    let (mut ledger, after) = stream.earliest().unwrap();
    assert!((1..program.truth.next_sequence()).contains(&ledger.next_sequence()));
    assert_eq!(stream.history_from_micros().unwrap(), ledger.now());
    let mut cursor = store::Cursor::new(&recording.store, &program.id, after);
    while let Some((_, entry)) = cursor.next(stream.last()).unwrap() {
        ledger.apply(entry.records(), |_, _| {});
    }
    assert_eq!(report(&ledger), report(&program.truth));
}

#[test]
fn age_takes_the_ended_and_the_events_but_not_what_a_running_process_holds() {
    let scratch = tempfile::tempdir().unwrap();
    let brief = Retention { max_bytes: None, max_age: Duration::from_nanos(1) };
    let (recording, [mut running, mut ended]) = (open(scratch.path(), brief), [1, 2].map(Program::new));
    running.work(&recording, 100);
    ended.work(&recording, 100);
    ended.end(&recording);
    recording.prune().unwrap();
    assert!(recording.store.log_file_numbers().unwrap().is_empty());
    drop(recording);
    let recording = open(scratch.path(), brief);
    assert_eq!((running.is_exact_in(&recording), ended.is_exact_in(&recording)), (Some(true), None));
}

#[test]
fn a_restart_does_not_read_what_a_round_has_covered() {
    let scratch = tempfile::tempdir().unwrap();
    let (recording, mut program) = (open(scratch.path(), Retention::default()), Program::new(1));
    program.work(&recording, 1000);
    recording.save().unwrap();
    let (log_file, covered) = (recording.store.log_file_path(1), recording.store.tail().unwrap().end().offset);
    program.work(&recording, 1000);
    drop(recording);
    let mut bytes = fs::read(&log_file).unwrap();
    bytes[16..covered as usize].fill(0);
    fs::write(&log_file, bytes).unwrap();
    let recording = open(scratch.path(), Retention::default());
    assert_eq!((program.is_exact_in(&recording), recording.health().damaged_bytes), (Some(true), 0));
}

#[test]
fn a_damaged_checkpoint_is_made_good_from_the_log() {
    let scratch = tempfile::tempdir().unwrap();
    let (recording, mut programs) = (open(scratch.path(), Retention::default()), [1, 2].map(Program::new));
    programs.iter_mut().for_each(|program| program.work(&recording, 1000));
    programs[1].end(&recording);
    recording.close();
    let files = [
        CheckpointFolder::LogFile(1).path(&recording.store, &programs[0].id),
        CheckpointFolder::Ended.path(&recording.store, &programs[1].id),
    ];
    drop(recording);
    let whole = files.clone().map(|file| fs::read(file).unwrap());
    for eighths in 0..8 {
        for (file, whole) in files.iter().zip(&whole) {
            let mut bytes = whole.clone();
            bytes[whole.len() * eighths / 8] ^= 0x10;
            fs::write(file, bytes).unwrap();
        }
        let recording = Recording::read(scratch.path(), &|_| {}).unwrap();
        assert!(programs.iter().all(|program| program.is_exact_in(&recording) == Some(true)), "{eighths}");
    }
}
