//! What a holder is called.

use crate::counted;
use crate::frames::{self, Paths};
use syclscope_proto::v1::{Frame, Holder, Part, Stack};

/// `Field::Field at solver.cpp:15 from setup at solver.cpp:41`. `spell` gives the text of the call site.
pub fn name_with(call_site: Option<&Frame>, part: Option<&Part>, spell: impl FnOnce(&Frame) -> String) -> String {
    let (line, path) = (call_site.map_or_else(|| "no stack".into(), spell), part.map(path).unwrap_or_default());
    let line = if path.is_empty() { line } else { format!("{line} {path}") };
    label(part).map(|label| format!("{label}: ")).unwrap_or_default() + &line
}

/// A holder's name in the form that Query gives: with file names, but no directories.
pub fn name(call_site: Option<&Frame>, part: Option<&Part>) -> String {
    name_with(call_site, part, |frame| frames::located(frame, Paths::FileName))
}

/// `KV cache`, `pressure in solve`, `in step # > forward`. The program's own name goes before a rule's label.
pub fn label(part: Option<&Part>) -> Option<String> {
    let Part { name, label, scopes, .. } = part?;
    let what = [name, label].into_iter().find(|text| !text.is_empty()).cloned();
    let words = Vec::from_iter(what.into_iter().chain((!scopes.is_empty()).then(|| format!("in {}", scope(scopes)))));
    (!words.is_empty()).then(|| words.join(" "))
}

/// `step # > forward`
pub fn scope(path: &[String]) -> String {
    path.join(" > ")
}

/// `from setup at solver.cpp:41`, `via load_tensors`
pub fn path(part: &Part) -> String {
    let callers = part.callers.iter().map(|frame| format!("from {}", frames::located(frame, Paths::FileName)));
    let callees = part.callees.iter().map(|frame| format!("via {}", frames::function(frame)));
    callers.chain(callees).chain(part.remainder.then(|| "(other call paths)".into())).collect::<Vec<_>>().join(" ")
}

/// `12.50 s ago`, `never`. Empty where that is not known.
pub fn last_used(holder: &Holder) -> String {
    match holder.unused_micros {
        Some(micros) => format!("{} ago", crate::time(micros)),
        None if holder.never_used => "never".into(),
        None => String::new(),
    }
}

/// The name of a list's last row.
pub fn others(count: u64) -> String {
    if count == 0 { "holders that were not kept".into() } else { counted(count, "other holder") }
}

pub fn give_names(holders: &mut [Holder]) {
    for holder in holders {
        holder.name = holder.others.map_or_else(|| name(holder.call_site.as_ref(), holder.part.as_ref()), others);
    }
}

pub fn give_name(stack: &mut Stack) {
    stack.name = name(stack.call_site.as_ref(), stack.part.as_ref());
}
