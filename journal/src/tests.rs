use super::*;
use std::thread;
use syclscope_proto::event::{Event, Fact, Free, Record};

fn identity() -> Identity {
    Identity { stream_id: "0123".into(), pid: 42, executable: "app".into(), ..Identity::default() }
}

fn append(journal: &Journal, thread: u32, address: u64, bytes: &[u8]) -> Result<(), Full> {
    let record = Record { kind: Free::KIND, words: &Free { address, ..Free::default() }.words(0, thread), bytes };
    while journal.append(record, Urgency::Ordinary).is_err() {
        journal.make_room()?;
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
    // It cannot grow now.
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
