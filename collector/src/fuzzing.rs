//! Entry points through which `fuzz/` and the property tests feed untrusted bytes to the collector. Any panic is a bug.

use crate::recording::diagnosis;
use crate::serving::limits;
use crate::store::{Entry, log_file};
use syclscope_ledger::Ledger;
use syclscope_proto::v1::{Identity, Process, Rules};

/// Validates, applies, checkpoints and reports `packed` like a client's batch, even if ingest would refuse it.
pub fn batch(packed: &[u8]) {
    let _ = limits::check_records(packed, None);
    let mut ledger = Ledger::default();
    apply(&mut ledger, &Entry { packed: packed.into(), ..Entry::default() });
    let mut restored: Ledger = rmp_serde::from_slice(&rmp_serde::to_vec_named(&ledger).unwrap()).unwrap();
    assert_eq!(report(&restored), report(&ledger), "a checkpoint changes the answer");
    // State that a checkpoint failed to store may show only when more records are applied.
    for ledger in [&mut ledger, &mut restored] {
        apply(ledger, &Entry { packed: packed.into(), ..Entry::default() });
    }
    assert_eq!(report(&restored), report(&ledger), "a checkpoint changes what follows");
}

pub fn log_file(bytes: &[u8]) {
    let mut ledger = Ledger::default();
    let damaged = log_file::scan(bytes, 0, |_, entry| {
        apply(&mut ledger, &entry);
        Ok(())
    });
    assert!(damaged.unwrap_or_default() <= bytes.len());
    report(&ledger);
}

fn apply(ledger: &mut Ledger, entry: &Entry) {
    ledger.apply(entry.records(), |ledger, record| {
        ledger.outline(record).map(|outline| ledger.describe(0, record, outline));
    });
}

pub(crate) fn report(ledger: &Ledger) -> Process {
    let totals = ledger.memory.accounts.total.totals();
    assert_eq!(totals.allocations - totals.frees, ledger.memory.live(None).count() as u64);
    diagnosis::of(ledger, &Identity::default(), &Rules::default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::frame;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use syclscope_proto::event::Record;
    use syclscope_proto::packed::Packer;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 512, ..ProptestConfig::default() })]

        #[test]
        fn any_records_leave_the_ledger_usable(records in prop::collection::vec(
            (
                prop_oneof![4 => 1..64u8, 1 => 112..128u8, 3 => prop::sample::select(&[20u8, 21, 22, 28, 29, 30, 31, 38][..])],
                prop::array::uniform16(prop_oneof![8 => 0..4u64, 1 => any::<u64>(), 1 => Just(u64::MAX)]),
            ),
            0..100,
        )) {
            let mut packer = Packer::default();
            records.iter().for_each(|(kind, words)| packer.push(Record { kind: *kind, words, bytes: &[] }));
            let entry = Entry { stream_id: "a".repeat(32), count: records.len() as u64, packed: packer.finish(), ..Entry::default() };
            batch(&entry.packed);
            log_file(&frame::encode(&entry).unwrap());
        }
    }
}
