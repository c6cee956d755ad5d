//! `leak` and `held_at_death`: what was still allocated when the process ended.

use super::{Case, Diagnosis, Tally, tally_by};
use syclscope_proto::v1::{End, Finding, FindingKind, Hook};

pub struct Held;

impl Diagnosis for Held {
    fn diagnose(case @ Case { ledger, .. }: &Case) -> Vec<Finding> {
        let (kind, advice) = match ledger.end() {
            End::Exited => (FindingKind::Leak, "Free this memory, or destroy its buffer, before the program ends."),
            End::Killed | End::Abrupt => (
                FindingKind::HeldAtDeath,
                "The program ended before it could clean up. If it ran out of memory, start with the largest holder.",
            ),
            End::Running | End::Unspecified => return Vec::new(),
        };
        // The tracer does not see what the program frees through Level Zero while it exits.
        let sees_all = ledger.hook != Hook::Tracer || kind != FindingKind::Leak;
        let held = ledger.memory.live(None).filter(|(_, held)| sees_all || !ledger.memory.class(held).native);
        let tallies =
            tally_by(held.map(|(_, held)| (held.site, Tally { count: 1, bytes: held.bytes, since: held.since })));
        tallies.into_iter().map(|(site, tally)| case.finding(kind, Some(site), tally, advice)).collect()
    }
}
