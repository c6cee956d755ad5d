//! Which stacks' findings are hidden: by the user's rules, or because a library keeps the thing on purpose.

use super::{Facts, Suspect};
use crate::Ledger;
use crate::stacks::{FrameId, StackId, StackTable};
use foldhash::HashMap;
use syclscope_proto::v1::{End, FindingKind, Frame, Layer, Rules};
use wildmatch::WildMatch;

pub(super) struct Suppressor {
    rules: Vec<Rule>,
    is_torn_down: bool,
}

struct Rule {
    /// Unspecified for any.
    kind: FindingKind,
    /// For the function, the file and the module.
    patterns: [Option<WildMatch>; 3],
    /// Many stacks share few frames.
    fits: HashMap<FrameId, bool>,
}

impl Suppressor {
    pub fn new(rules: &Rules, ledger: &Ledger) -> Self {
        let rules = rules.suppress.iter().map(|rule| Rule {
            kind: rule.kind(),
            patterns: [&rule.function, &rule.file, &rule.module]
                .map(|text| (!text.is_empty()).then(|| WildMatch::new(text))),
            fits: HashMap::default(),
        });
        Self { rules: rules.collect(), is_torn_down: ledger.end() == End::Exited }
    }

    pub fn hides(&mut self, table: &StackTable, suspect: &Suspect) -> bool {
        self.is_torn_down && is_kept_on_purpose(table, suspect) || self.has_rule_for(table, suspect.kind, suspect.stack)
    }

    pub fn has_rule_for(&mut self, table: &StackTable, kind: FindingKind, stack: StackId) -> bool {
        let mut rules = self.rules.iter_mut().filter(|rule| [kind, FindingKind::Unspecified].contains(&rule.kind));
        rules.any(|Rule { patterns, fits: known, .. }| {
            let frame_fits = |frame| *known.entry(frame).or_insert_with(|| fits(patterns, table.peek(frame)));
            patterns.iter().all(Option::is_none) || table.frame_ids(stack).any(frame_fits)
        })
    }
}

fn fits([function, file, module]: &[Option<WildMatch>; 3], frame: &Frame) -> bool {
    // A path fits if any tail of it does, so that a rule need not know where the sources were built.
    let path_fits = |pattern: &WildMatch, path: &str| {
        pattern.matches(path) || path.match_indices('/').any(|(slash, _)| pattern.matches(&path[slash + 1..]))
    };
    function.as_ref().is_none_or(|pattern| pattern.matches(&frame.function))
        && file.as_ref().is_none_or(|pattern| path_fits(pattern, &frame.file))
        && module.as_ref().is_none_or(|pattern| path_fits(pattern, &frame.module))
}

/// The built-in list. It hides only what is left after the runtime's teardown.
fn is_kept_on_purpose(table: &StackTable, suspect: &Suspect) -> bool {
    let is_native = |&frame: &FrameId| !table.peek(frame).module.is_empty() && !table.facts(frame).traits.is_standard;
    let maker = table.frame_ids(suspect.stack).find(is_native).map_or("", |frame| &table.peek(frame).module);
    let made_by = |names: &[&str]| names.iter().any(|name| maker.contains(name));
    match (suspect.kind, &suspect.facts) {
        // With no SYCL object left, only the runtime could have destroyed it.
        (FindingKind::HandleLeak, Facts::Handles(Layer::Adapter, _)) => true,
        // Their default queues, contexts and kernels.
        (FindingKind::HandleLeak, _) => {
            made_by(&["/libmkl_", "/libDPCTL", "-packages/dpctl/", "-packages/dpnp/", "/libc10_xpu", "/libtorch_xpu"])
        }
        (FindingKind::Leak | FindingKind::HeldAtDeath, _) => {
            made_by(&["/libmkl_"])
                || table.has(suspect.stack, |traits| traits.is_pytorchs_cache)
                || suspect.amount.bytes == suspect.amount.count && is_dpctls_placeholder(table, suspect.stack)
        }
        _ => false,
    }
}

/// Each extension module that uses dpctl's C++ interface keeps one byte as its default memory object.
/// It makes that itself, whereas a user's array is made by `usm_ndarray`.
fn is_dpctls_placeholder(table: &StackTable, stack: StackId) -> bool {
    let frames = table.frame_ids(stack).map(|frame| table.peek(frame));
    let caller = frames.skip_while(|frame| !frame.function.ends_with("MemoryUSMHost")).nth(1);
    caller.is_some_and(|caller| caller.module.contains(".cpython-") && !caller.module.contains("/_usmarray."))
}
