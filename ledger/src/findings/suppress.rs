//! Which stacks' findings the rules hide.

use super::{Facts, Suspect};
use crate::Ledger;
use crate::memory::Amount;
use crate::stacks::patterns::PathPattern;
use crate::stacks::{FrameId, StackId, StackTable};
use foldhash::HashMap;
use syclscope_proto::v1::{End, FindingKind, Frame, Layer, Rules, Suppression};
use wildmatch::WildMatch;

pub(super) struct Suppressor {
    rules: Vec<Rule>,
    /// By frame, the rules whose patterns it fits. Many stacks share few frames.
    fitting: HashMap<FrameId, Box<[u32]>>,
    is_torn_down: bool,
}

struct Rule {
    /// Unspecified for any.
    kind: FindingKind,
    function: Option<WildMatch>,
    file: Option<PathPattern>,
    module: Option<PathPattern>,
    innermost: bool,
    called_from: Option<PathPattern>,
    not_called_from: Option<PathPattern>,
    max_bytes: Option<u64>,
}

impl Rule {
    fn new(rule: &Suppression) -> Self {
        let paths = [&rule.file, &rule.module, &rule.called_from, &rule.not_called_from];
        let [file, module, called_from, not_called_from] =
            paths.map(|text| (!text.is_empty()).then(|| PathPattern::new(text)));
        let function = (!rule.function.is_empty()).then(|| WildMatch::new(&rule.function));
        Self {
            kind: rule.kind(),
            function,
            file,
            module,
            innermost: rule.innermost,
            called_from,
            not_called_from,
            max_bytes: rule.max_bytes,
        }
    }

    fn names_a_frame(&self) -> bool {
        self.function.is_some() || self.file.is_some() || self.module.is_some()
    }

    fn fits(&self, frame: &Frame) -> bool {
        self.function.as_ref().is_none_or(|pattern| pattern.matches(&frame.function))
            && self.file.as_ref().is_none_or(|pattern| pattern.fits(&frame.file))
            && self.module.as_ref().is_none_or(|pattern| pattern.fits(&frame.module))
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

    pub fn hides(&mut self, table: &StackTable, suspect: &Suspect) -> bool {
        match suspect.facts {
            // With no SYCL object left, only the runtime could have destroyed it.
            Facts::Handles { layer: Layer::Adapter, .. } | Facts::Handles { is_hidden: true, .. } => true,
            _ => self.has_rule_for(table, suspect.kind, suspect.stack, suspect.amount),
        }
    }

    pub fn has_rule_for(&mut self, table: &StackTable, kind: FindingKind, stack: StackId, amount: Amount) -> bool {
        // What may be kept to the end of a clean exit may be kept to the end of a failing one.
        let also = if kind == FindingKind::HeldAtDeath && self.is_torn_down { FindingKind::Leak } else { kind };
        let module = |frame| &table.peek(frame).module;
        let applies = |rule: &Rule| {
            [kind, also, FindingKind::Unspecified].contains(&rule.kind)
                && rule.max_bytes.is_none_or(|most| amount.bytes <= most.saturating_mul(amount.count))
        };
        if self.rules.iter().any(|rule| !rule.names_a_frame() && applies(rule)) {
            return true;
        }
        let (maker, mut is_beyond_maker) = (table.maker(stack), false);
        let mut frames = table.frame_ids(stack);
        while let Some(frame) = frames.next() {
            let fitting = self.fitting.entry(frame).or_insert_with(|| {
                (0..)
                    .zip(&self.rules)
                    .filter(|(_, rule)| rule.names_a_frame() && rule.fits(table.peek(frame)))
                    .map(|(number, _)| number)
                    .collect()
            });
            let is_called_from =
                |pattern: &PathPattern| frames.clone().next().is_some_and(|caller| pattern.fits(module(caller)));
            let mut rules = fitting.iter().map(|&number| &self.rules[number as usize]);
            if rules.any(|rule| {
                !(rule.innermost && is_beyond_maker)
                    && rule.called_from.as_ref().is_none_or(is_called_from)
                    && !rule.not_called_from.as_ref().is_some_and(is_called_from)
                    && applies(rule)
            }) {
                return true;
            }
            is_beyond_maker |= Some(frame) == maker;
        }
        false
    }
}
