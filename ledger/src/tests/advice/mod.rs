//! Advice on streams that are written by hand or by a model.

mod cases;
mod model;

use super::*;
use crate::advice::Adviser;
use crate::advice::levels::Limits;
use std::collections::HashMap;
use syclscope_proto::v1::AdviceKind::{self, *};
use syclscope_proto::v1::{Advice, ProcessAdvice};
use syclscope_proto::work::Operands;

/// A script of one thread that records uses, and defines each stack once.
struct Recorded {
    script: Script,
    origins: HashMap<String, u64>,
}

impl Recorded {
    fn new() -> Self {
        let mut script = Script::default();
        script.add(1, RecordsUses { is_recorded: 1 });
        Self { script, origins: HashMap::new() }
    }

    fn at(&mut self, stack: &str) -> u64 {
        *self.origins.entry(stack.into()).or_insert_with(|| self.script.origin(stack))
    }

    fn add(&mut self, fact: impl Fact) {
        self.script.add(1, fact);
    }

    fn launch_from(&mut self, origin: u64, pointers: &[u64]) {
        let (counts, bytes) = Operands::pack([&[], pointers, &[], &[], &[]]);
        self.script.add_with(1, Launch { origin, queue: 7, counts, ..Launch::default() }, &bytes);
    }

    /// The replay begins after `removed` records, as after retention. No gain is too small.
    fn advice_within(&self, limits: Limits, removed: usize) -> ProcessAdvice {
        let (script, rules) = (&self.script, syclscope_rules::with_built_in(None));
        let (whole, mut ledger) =
            (script.ledger(), if removed > 0 { script.ledger_of(&[(0, removed)]) } else { Ledger::default() });
        ledger.places.borrow_definitions(&whole.places);
        let mut adviser = Adviser::within(limits, &mut ledger, &whole, &rules);
        adviser.share_of_the_peak = u64::MAX;
        for from in (removed..script.records.len()).step_by(50) {
            let to = script.records.len().min(from + 50);
            let packed = &script.packed(from, to);
            adviser.apply(&mut ledger, Records { first_sequence: from as u64, count: (to - from) as u64, packed });
        }
        let mut advice = adviser.finish(&ledger);
        syclscope_wording::advice::explain(&mut advice);
        advice
    }
}
