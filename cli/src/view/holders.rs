//! Tables of holders.

use super::fit::{self, UNLIMITED};
use super::text::{table, table_without_empty_columns};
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
    // One holder takes no more room than the row for the rest would.
    let (first, rest) = all.split_at(if all.len() > most.saturating_add(1) { most } else { all.len() });
    let has_places = all.iter().any(|holder| whereabouts(holder) != whereabouts(&all[0]));
    // On a narrow screen the names need the room, so last uses are shown only if something has lain unused for a second.
    let is_notable = |unused_micros| unused_micros >= 1_000_000 || columns == UNLIMITED;
    let has_uses = first.iter().any(|holder| holder.never_used || holder.unused_micros.is_some_and(is_notable));
    let used = |holder| if has_uses { holders::last_used(holder) } else { String::new() };
    let place = |holder| if has_places { whereabouts(holder) } else { String::new() };

    let places_width = all.iter().map(|holder| place(holder).len() + 2).max().filter(|_| has_places).unwrap_or(0);
    let uses_width = if has_uses { "99.99 s ago  ".len() } else { 0 };
    let name_width = columns - indent.len() - "1023.9 MiB  ALLOCATIONS  ".len() - places_width - uses_width;
    let mut rows = Vec::from_iter(
        first.iter().map(|it| vec![size(it.bytes), number(it.count), used(it), place(it), name(it, name_width)]),
    );
    if !rest.is_empty() {
        let sum = |of: fn(&Holder) -> u64| rest.iter().map(of).fold(0, u64::saturating_add);
        let name = holders::others(sum(|holder| holder.others.unwrap_or(1)));
        rows.push(vec![size(sum(|it| it.bytes)), number(sum(|it| it.count)), String::new(), String::new(), name]);
    }
    let headings = [&format!(">{heading}"), ">ALLOCATIONS", ">LAST USED", "ON", "HOLDER"];
    table_without_empty_columns(&headings, rows, "", indent)
}

/// The first `most` of those whose blocks pin idle memory.
pub fn pins_table(all: &[Holder], most: usize, indent: &str, columns: usize) -> String {
    let left = columns - indent.len() - "1023.9 MiB  100,000  THEIR SIZE  ".len();
    let row = |it: &Holder| vec![size(it.pinned_idle_bytes()), number(it.count), size(it.bytes), name(it, left)];
    table(&[">PINS IDLE", ">BLOCKS", ">THEIR SIZE", "HOLDER"], all.iter().take(most).map(row), indent)
}
