//! Tables of holders.

use super::fit;
use super::text::table;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Holder, MemoryKind};
use syclscope_wording::{holders, number, processes, size};

pub fn name(holder: &Holder, columns: usize) -> String {
    match holder.others {
        Some(_) => fit::start_of(&holder.name, columns),
        None => fit::holder(holder.call_site.as_ref(), holder.part.as_ref(), columns),
    }
}

/// `device 1`, `device 1 shared`, `host`
pub fn whereabouts(holder: &Holder) -> String {
    let space = processes::space(holder.device, holder.kind() == MemoryKind::Host);
    match holder.kind() {
        MemoryKind::Device | MemoryKind::Host | MemoryKind::Unspecified => space,
        kind => format!("{space} {}", kind.name()),
    }
}

/// The first `most`, and one row for the rest, so that the table adds up.
pub fn table_of(heading: &str, all: &[Holder], most: usize, indent: &str, columns: usize) -> String {
    let (first, rest) = all.split_at(if all.len() > most.saturating_add(1) { most } else { all.len() });
    let sum = |of: fn(&Holder) -> u64| rest.iter().map(of).fold(0, u64::saturating_add);
    let others = sum(|holder| holder.others.unwrap_or(1));
    let is_mixed = all.iter().any(|holder| whereabouts(holder) != whereabouts(&all[0]));
    let widest = all.iter().map(|holder| whereabouts(holder).len() + 2).max().filter(|_| is_mixed).unwrap_or(0);
    // Where room is short, the names matter more than the news that all is in use.
    let is_worth = |micros| micros >= 1_000_000 || columns == usize::MAX;
    let has_uses = first.iter().any(|holder| holder.never_used || holder.unused_micros.is_some_and(is_worth));
    let left = columns
        - indent.len()
        - "1023.9 MiB  ALLOCATIONS  ".len()
        - widest
        - usize::from(has_uses) * "99.99 s ago  ".len();
    let row = |bytes, count, used, place, name| {
        let optional = [has_uses.then_some(used), is_mixed.then_some(place)];
        [size(bytes), number(count)].into_iter().chain(optional.into_iter().flatten()).chain([name]).collect()
    };
    let rows = first.iter().map(|it| row(it.bytes, it.count, holders::last_used(it), whereabouts(it), name(it, left)));
    let rest = (!rest.is_empty())
        .then(|| row(sum(|it| it.bytes), sum(|it| it.count), String::new(), String::new(), holders::others(others)));
    let heading = format!(">{heading}");
    let headings = [
        Some(&*heading),
        Some(">ALLOCATIONS"),
        has_uses.then_some(">LAST USED"),
        is_mixed.then_some("ON"),
        Some("HOLDER"),
    ];
    table(&Vec::from_iter(headings.into_iter().flatten()), rows.chain(rest), indent)
}

/// The first `most` of those whose blocks pin idle memory.
pub fn pins_table(all: &[Holder], most: usize, indent: &str, columns: usize) -> String {
    let left = columns - indent.len() - "1023.9 MiB  100,000  THEIR SIZE  ".len();
    let row = |it: &Holder| vec![size(it.pinned_idle_bytes()), number(it.count), size(it.bytes), name(it, left)];
    table(&[">PINS IDLE", ">BLOCKS", ">THEIR SIZE", "HOLDER"], all.iter().take(most).map(row), indent)
}
