//! `leak` and `held_at_death`: what was still allocated when the process ended.

use super::{Tally, by_stack};
use crate::ledger::Ledger;
use syclscope_proto::v1::{End, Finding, FindingKind};

pub fn diagnose(ledger: &Ledger) -> Vec<Finding> {
    let (kind, advice) = match ledger.end() {
        // The missing events may be the frees.
        _ if ledger.has_gap() => return Vec::new(),
        End::Exited => (FindingKind::Leak, "Free this memory, or destroy its buffer, before the program ends."),
        End::Killed | End::Abrupt => (
            FindingKind::HeldAtDeath,
            "The program ended before it could clean up. If it ran out of memory, start with the largest holder.",
        ),
        End::Running | End::Unspecified => return Vec::new(),
    };
    let cases =
        ledger.memory.live(None).map(|(_, held)| (held.site, Tally { count: 1, bytes: held.bytes, since: held.since }));
    by_stack(ledger, kind, advice, cases)
}
