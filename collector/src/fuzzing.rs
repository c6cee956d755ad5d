//! What `fuzz/` and the property tests do with bytes from outside. A panic is a fault.

use crate::serving::limits;
use crate::store::{Entry, log_file};
use syclscope_ledger::Ledger;
use syclscope_ledger::findings::Case;
use syclscope_proto::v1::{Identity, Process, Rules};

/// Takes `packed` through all that a client's records go through, whether or not ingest would refuse them.
pub fn batch(packed: &[u8]) {
    let _ = limits::check_records(packed, None);
    let mut ledger = Ledger::default();
    apply(&mut ledger, &Entry { packed: packed.into(), ..Entry::default() });
    let mut restored: Ledger = rmp_serde::from_slice(&rmp_serde::to_vec_named(&ledger).unwrap()).unwrap();
    assert_eq!(report(&restored), report(&ledger), "a checkpoint changes the answer");
    // What a checkpoint leaves out may show only later.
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
        ledger.happening(record).map(|happening| ledger.describe(0, record, happening));
    });
}

pub(crate) fn report(ledger: &Ledger) -> Process {
    let case = Case { ledger, rules: &Rules::default() };
    let totals = ledger.memory.accounts.total;
    assert_eq!(totals.allocations - totals.frees, ledger.memory.live_count() as u64);
    Process {
        findings: case.diagnose().0,
        held_at_peak: case.holders(ledger.memory.holders.at_peak(), usize::MAX),
        graphs: ledger.graphs(),
        ..ledger.summary(&Identity::default())
    }
}
