//! Which stacks' findings the rules hide.

use super::{Candidate, Details};
use crate::Ledger;
use crate::memory::Amount;
use crate::stacks::patterns::{FramePattern, PathPattern};
use crate::stacks::{FrameId, StackId, StackTable};
use foldhash::HashMap;
use syclscope_proto::v1::{End, FindingKind, Layer, Rules, Suppression};

pub(super) struct Suppressor {
    rules: Vec<Rule>,
    /// By frame, the rules whose patterns it fits. Many stacks share few frames.
    fitting: HashMap<FrameId, Box<[u32]>>,
    is_torn_down: bool,
}

struct Rule {
    /// Unspecified for any.
    kind: FindingKind,
    frame: FramePattern,
    innermost: bool,
    called_from: Option<PathPattern>,
    not_called_from: Option<PathPattern>,
    max_bytes: Option<u64>,
}

impl Rule {
    fn new(rule: &Suppression) -> Self {
        Self {
            kind: rule.kind(),
            frame: FramePattern::new(&rule.function, &rule.file, &rule.module),
            innermost: rule.innermost,
            called_from: PathPattern::if_given(&rule.called_from),
            not_called_from: PathPattern::if_given(&rule.not_called_from),
            max_bytes: rule.max_bytes,
        }
    }
}

impl Suppressor {
    pub fn new(rules: &Rules, ledger: &Ledger) -> Self {
        Self {
            rules: rules.suppress.iter().map(Rule::new).collect(),
            fitting: HashMap::default(),
            is_torn_down: ledger.end() == End::Exited,
        }
    }

    pub fn hides(&mut self, table: &StackTable, candidate: &Candidate) -> bool {
        match candidate.details {
            // An adapter's handle is a candidate only if no SYCL object is left, so the user can do nothing about it.
            Details::Handles { layer: Layer::Adapter, .. } | Details::Handles { is_hidden: true, .. } => true,
            _ => self.has_rule_for(table, candidate.kind, candidate.stack, candidate.amount),
        }
    }

    pub fn has_rule_for(&mut self, table: &StackTable, kind: FindingKind, stack: StackId, amount: Amount) -> bool {
        // A rule that allows a leak also allows that memory at an exit with a failing status.
        let also = if kind == FindingKind::HeldAtDeath && self.is_torn_down { FindingKind::Leak } else { kind };
        let module = |frame| &table.peek(frame).module;
        let applies = |rule: &Rule| {
            [kind, also, FindingKind::Unspecified].contains(&rule.kind)
                && rule.max_bytes.is_none_or(|most| amount.bytes <= most.saturating_mul(amount.count))
        };
        if self.rules.iter().any(|rule| rule.frame.is_empty() && applies(rule)) {
            return true;
        }
        let (caller, mut is_beyond_caller) = (table.runtime_caller(stack), false);
        let mut frames = table.frame_ids(stack);
        while let Some(frame) = frames.next() {
            let fitting = self.fitting.entry(frame).or_insert_with(|| {
                (0..)
                    .zip(&self.rules)
                    .filter(|(_, rule)| !rule.frame.is_empty() && rule.frame.fits(table.peek(frame)))
                    .map(|(number, _)| number)
                    .collect()
            });
            let is_called_from =
                |pattern: &PathPattern| frames.clone().next().is_some_and(|caller| pattern.fits(module(caller)));
            let mut rules = fitting.iter().map(|&number| &self.rules[number as usize]);
            if rules.any(|rule| {
                !(rule.innermost && is_beyond_caller)
                    && rule.called_from.as_ref().is_none_or(is_called_from)
                    && !rule.not_called_from.as_ref().is_some_and(is_called_from)
                    && applies(rule)
            }) {
                return true;
            }
            is_beyond_caller |= Some(frame) == caller;
        }
        false
    }
}
