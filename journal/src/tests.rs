use super::short_stack::ShortStack;
use super::*;
use std::thread;
use syclscope_proto::event::{Event, Fact, Free, Record, Stack, Tick};

fn identity() -> Identity {
    Identity { stream_id: "0123".into(), pid: 42, executable: "app".into(), ..Identity::default() }
}

fn append(journal: &Journal, thread: u32, address: u64, bytes: &[u8]) -> Result<(), Full> {
    let record = Record { kind: Free::KIND, words: &Free { address, ..Free::default() }.words(0, thread), bytes };
    put(journal, record, Urgency::Ordinary)
}

fn put(journal: &Journal, record: Record, urgency: Urgency) -> Result<(), Full> {
    while journal.append(record, urgency).is_err() {
        journal.make_room(urgency)?;
    }
    Ok(())
}

fn address(record: Record) -> u64 {
    let Event::Free(free) = record.event() else { panic!("{record:?} was never written") };
    free.address
}

fn addresses(journal: &Journal, abandoned: bool) -> Vec<u64> {
    let mut found = Vec::new();
    journal.next_batch(&mut journal.acknowledged(), abandoned, |record| found.push(address(record)));
    found
}

#[test]
fn threads_lose_nothing_while_chunks_are_reused() {
    const EACH: u64 = 50_000;
    let journal = Journal::in_memory(&identity()).unwrap();
    let payload = |address: u64| &b"abcdefghijklm"[..(address % 13) as usize];
    thread::scope(|scope| {
        for thread in 0..4 {
            let journal = &journal;
            scope.spawn(move || {
                (0..EACH).for_each(|address| append(journal, thread, address, payload(address)).unwrap())
            });
        }
        let mut position = Position::default();
        let mut expected = [0; 4];
        while position.sequence < 4 * EACH {
            journal.next_batch(&mut position, false, |record| {
                let expected = &mut expected[record.thread() as usize];
                assert_eq!((address(record), record.bytes), (*expected, payload(*expected)));
                *expected += 1;
            });
            journal.prepare();
            journal.acknowledge(position);
        }
    });
}

#[test]
fn chunks_are_prepared_once_a_journal_grows_and_then_need_no_file() {
    let spool = tempfile::tempdir().unwrap();
    let journal = Journal::create(spool.path(), &identity()).unwrap();
    let size = || journal.path().unwrap().metadata().unwrap().len();
    let first = size();
    journal.prepare();
    assert_eq!(size(), first);
    let written = (0..).take_while(|&address| append(&journal, 1, address, &[]).is_ok() && size() == first).count();
    journal.prepare();
    spool.close().unwrap();
    let more = (0..).take_while(|&address| append(&journal, 1, address, &[]).is_ok()).count();
    assert!(more > 2 * written, "{more} after {written}");
}

#[test]
fn a_journal_that_is_read_needs_no_more_room() {
    let spool = tempfile::tempdir().unwrap();
    let journal = Journal::create(spool.path(), &identity()).unwrap();
    assert!(journal.path().unwrap().metadata().unwrap().len() < 1 << 20);
    // With its file removed, the journal cannot grow.
    spool.close().unwrap();
    let mut position = Position::default();
    for _ in 0..200 {
        (0..1000).for_each(|address| append(&journal, 1, address, &[]).unwrap());
        assert_eq!(journal.next_batch(&mut position, false, |_| {}).count, 1000);
        journal.acknowledge(position);
    }
}

#[test]
fn a_full_journal_refuses_all_but_the_last_words() {
    let journal = Journal::in_memory(&identity()).unwrap();
    for size in [30_000, 0] {
        while append(&journal, 1, 1, &vec![7; size]).is_ok() {}
    }
    let last = Record { kind: Free::KIND, words: &Free::default().words(1, 1), bytes: &[] };
    assert_eq!(journal.append(last, Urgency::Last), Ok(()));
    let mut position = Position::default();
    journal.next_batch(&mut position, false, |_| {});
    journal.acknowledge(position);
    assert_eq!(append(&journal, 1, 1, &[]), Ok(()));
}

#[test]
fn a_torn_record_is_skipped_once_the_writer_is_gone() {
    let spool = tempfile::tempdir().unwrap();
    let journal = Journal::create(spool.path(), &identity()).unwrap();
    append(&journal, 1, 10, &[]).unwrap();
    let mut position = Position::default();
    journal.next_batch(&mut position, false, |_| {});
    journal.acknowledge(position);
    append(&journal, 1, 11, &[]).unwrap();
    journal.claim(5, Urgency::Ordinary).unwrap();
    append(&journal, 2, 12, &[]).unwrap();
    assert_eq!(addresses(&journal, false), [11]);

    let file = File::open(journal.path().unwrap()).unwrap();
    assert!(!is_abandoned(&file));
    drop(journal);
    assert!(is_abandoned(&file));
    let copy = Journal::copy_of(&file).unwrap();
    assert_eq!(copy.identity().unwrap(), identity());
    assert_eq!(copy.acknowledged().sequence, 1);
    assert_eq!(addresses(&copy, true), [11, 12]);
}

#[test]
fn uses_are_refused_while_other_records_have_room_and_return_with_it() {
    let journal = Journal::in_memory(&identity()).unwrap();
    let large = Record { kind: Free::KIND, words: &Free::default().words(1, 1), bytes: &[7; 8000] };
    let fill = |urgency| (0..).take_while(|_| put(&journal, large, urgency).is_ok()).count();
    let (uses, others) = (fill(Urgency::Use), fill(Urgency::Ordinary));
    assert_eq!((100. * uses as f64 / (uses + others) as f64).round(), 75.);

    let mut position = Position::default();
    while position.sequence < uses as u64 / 2 {
        journal.next_batch(&mut position, false, |_| {});
    }
    journal.acknowledge(position);
    assert_eq!(put(&journal, large, Urgency::Use), Ok(()));
}

#[test]
fn a_sealed_journal_gives_what_follows_an_unfinished_record_and_nothing_later() {
    let journal = Journal::in_memory(&identity()).unwrap();
    journal.claim(5, Urgency::Ordinary).unwrap();
    append(&journal, 2, 12, &[]).unwrap();
    journal.seal();
    append(&journal, 1, 13, &[]).unwrap();
    assert_eq!(addresses(&journal, true), [12]);
}

#[test]
fn a_short_stack_is_read_as_a_plain_one_and_is_no_event() {
    let journal = Journal::in_memory(&identity()).unwrap();
    let frames = [5, 3 << 48 | 900, 3 << 48, 3 << 48 | ((1 << 48) - 1), u64::MAX, u64::MAX << 48, 0, 0];
    let short = short_stack::shorten(frames.into_iter());
    let words = ShortStack(Stack { id: 9 }).words(1, 1);
    put(&journal, Record { kind: ShortStack::KIND, words: &words, bytes: &short }, Urgency::Ordinary).unwrap();
    put(&journal, Record { kind: Tick::KIND, words: &words, bytes: &[] }, Urgency::Ordinary).unwrap();
    append(&journal, 1, 1, &[]).unwrap();
    let (mut position, mut read) = (Position::default(), Vec::new());
    journal.next_batch(&mut position, false, |record| read.push((record.event(), record.bytes.to_vec())));
    assert_eq!(read[0], (Event::Stack(Stack { id: 9 }), frames.map(u64::to_le_bytes).concat()));

    journal.acknowledge(position);
    let next = journal.next_batch(&mut journal.acknowledged(), false, |_| {});
    assert_eq!((next.first_sequence, next.events_before), (3, Some(1)));
}
