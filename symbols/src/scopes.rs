//! Builds a function's qualified name from the DWARF entries that enclose its declaration.

use gimli::{AttributeValue, DebuggingInformationEntry, Reader, UnitOffset, constants as dw};

use crate::reader::SectionReader;
use crate::shorten::LAMBDA;

type Unit<'a> = gimli::UnitRef<'a, SectionReader>;
type Entry<'a> = DebuggingInformationEntry<'a, 'a, SectionReader>;

/// References in a damaged file can form a loop.
const MAX_HOPS: usize = 32;

/// Returns `None` when the declaration is in another unit, or has no name.
pub fn qualified_name(unit: Unit, function: UnitOffset) -> Option<String> {
    let mut parts = Vec::new();
    let mut function = Some(function);
    // Each round ends at the top of the unit, or at the function that a class is local to.
    for _ in 0..MAX_HOPS {
        let Some(offset) = function.take() else { break };
        let declaration = declaration_of(unit, offset)?;
        parts.push(name_of(unit, &unit.entry(declaration).ok()?)?);
        for scope in ancestors(unit, declaration)?.into_iter().rev() {
            let entry = unit.entry(scope).ok()?;
            match entry.tag() {
                dw::DW_TAG_subprogram => {
                    function = Some(scope);
                    break;
                }
                dw::DW_TAG_namespace => parts.extend(name_of(unit, &entry)),
                dw::DW_TAG_class_type | dw::DW_TAG_structure_type | dw::DW_TAG_union_type => {
                    let is_callable = parts.last().is_some_and(|name| name.starts_with("operator()"));
                    parts.extend(name_of(unit, &entry).or_else(|| is_callable.then(|| LAMBDA.to_owned())));
                }
                _ => {}
            }
        }
    }
    parts.reverse();
    Some(parts.join("::"))
}

fn declaration_of(unit: Unit, mut offset: UnitOffset) -> Option<UnitOffset> {
    for _ in 0..MAX_HOPS {
        let entry = unit.entry(offset).ok()?;
        let origin = entry.attr_value(dw::DW_AT_abstract_origin).ok()?;
        match origin.or(entry.attr_value(dw::DW_AT_specification).ok()?) {
            None => return Some(offset),
            Some(AttributeValue::UnitRef(target)) => offset = target,
            Some(_) => break,
        }
    }
    None
}

/// The entries that enclose `target`, outermost first. Entries lie in the order of the tree, so
/// at each level the one to enter is the last that does not start after `target`.
fn ancestors(unit: Unit, target: UnitOffset) -> Option<Vec<UnitOffset>> {
    let mut path = Vec::new();
    let mut parent = None;
    loop {
        let mut tree = unit.entries_tree(parent).ok()?;
        let mut children = tree.root().ok()?.children();
        let mut enclosing = None;
        while let Some(child) = children.next().ok()? {
            match child.entry().offset() {
                offset if offset == target => return Some(path),
                offset if offset > target => break,
                offset => enclosing = Some(offset),
            }
        }
        path.push(enclosing?);
        parent = enclosing;
    }
}

fn name_of(unit: Unit, entry: &Entry) -> Option<String> {
    let name = unit.attr_string(entry.attr_value(dw::DW_AT_name).ok()??).ok()?;
    Some(name.to_string_lossy().ok()?.into_owned())
}
