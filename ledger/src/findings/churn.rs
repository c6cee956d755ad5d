//! `churn`: a stack that allocates the sizes that it has just freed, again and again.

use super::{Case, Diagnosis, Tally};
use syclscope_proto::v1::{Finding, FindingKind};

const MIN_REPEATS: u64 = 1000;

pub struct Churn;

impl Diagnosis for Churn {
    fn diagnose(case @ Case { ledger, .. }: &Case) -> Vec<Finding> {
        let churning = ledger.memory.holders.iter().filter(|(_, holding)| {
            // A site that keeps most of what it allocates is not going round in circles.
            holding.habits.repeats >= MIN_REPEATS.max(holding.habits.allocations / 2)
                && holding.most_count <= holding.habits.allocations / 4
        });
        let costs = churning.map(|(site, holding)| {
            let habits = &holding.habits;
            let each = habits
                .allocation_cost
                .mean_nanos()
                .map(|nanos| nanos.saturating_add(habits.free_cost.mean_nanos().unwrap_or(0)));
            let cost_micros = each.map(|nanos| nanos.saturating_mul(habits.repeats) / 1000);
            let tally = Tally { count: habits.repeats, bytes: habits.repeated_bytes, since: habits.first_time };
            (site, (tally, cost_micros))
        });
        let lines = case.by_line(costs, |(tally, cost), (more, more_cost)| {
            tally.add(more);
            *cost = cost.iter().copied().chain(more_cost).reduce(u64::saturating_add);
        });
        let findings = lines.into_iter().map(|(site, (tally, cost_micros))| {
            let cost = cost_micros
                .map(|micros| format!(", which took about {:.1} ms", micros as f64 / 1e3))
                .unwrap_or_default();
            let finding = case.finding(
                FindingKind::Churn,
                Some(site),
                tally,
                "Allocate once, outside the loop, and use the memory again.",
            );
            Finding { evidence: format!("each was of a size that it had just freed{cost}"), cost_micros, ..finding }
        });
        findings.collect()
    }
}
