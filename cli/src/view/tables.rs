//! The tables of `show`. One with no rows is left out.

use super::fit::{self, UNLIMITED};
use super::style::headed;
use super::text::table;
use super::{holders, layers, marks};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Holder, Process};
use syclscope_wording::holders::scope as scope_path;
use syclscope_wording::{number, printable, processes, size, transfers};

pub fn of(process: &Process) -> String {
    // For an ended, complete process the leak findings already say who held memory at the end.
    let has_no_leak_verdict = process.end() == End::Running || process.incomplete;
    let now = held("HELD NOW", &process.held_now).filter(|_| has_no_leak_verdict);
    let shown = |table: Option<String>| table.map(|table| format!("\n{}", headed(&table)));
    let tables = [
        shown(now),
        scopes(process),
        shown(memory(process)),
        Some(layers::of(process)),
        shown(pools(process)),
        shown(transfer_sites(process)),
        shown(handles(process)),
        shown(graphs(process)),
        Some(marks::of(process)),
    ];
    let peaks = process.peaks.iter().filter_map(|peak| {
        let place = processes::space_in_full(process, peak.device, peak.host);
        Some(format!("\n  At the peak of {}:\n{}", printable(&place), headed(&held("HELD", &peak.holders)?)))
    });
    peaks.chain(tables.into_iter().flatten()).collect::<String>() + "\n"
}

/// A series of scopes, such as `step 1`, `step 2` and so on, has one row.
fn scopes(process: &Process) -> Option<String> {
    let rows = process.scopes.iter().filter(|scope| !scope.in_series).map(|scope| {
        let sizes = [scope.peak_bytes, scope.own_peak_bytes, scope.live_bytes].map(size);
        let rest = [number(scope.allocations), processes::space(scope.device, scope.host), scope_path(&scope.path)];
        sizes.into_iter().chain(rest).collect()
    });
    let table = unless_empty(&[">PEAK", ">OWN PEAK", ">LIVE", ">ALLOCATIONS", "ON", "SCOPE"], rows)?;
    Some(format!(
        "\n  In each scope, the device's peak, and what the scope's own allocations held:\n{}",
        headed(&table)
    ))
}

fn held(heading: &str, all: &[Holder]) -> Option<String> {
    (!all.is_empty()).then(|| holders::table_of(heading, all, UNLIMITED, "  ", UNLIMITED))
}

fn unless_empty(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<String> {
    let mut rows = rows.peekable();
    rows.peek().is_some().then(|| table(headings, rows, "  "))
}

fn memory(process: &Process) -> Option<String> {
    let rows = process.memory.iter().map(|memory| {
        let totals = memory.totals.unwrap_or_default();
        let device = memory.device.and_then(|index| process.devices.iter().find(|device| device.index == index));
        let device = device.map_or_else(|| "-".into(), |device| format!("{} {}", device.index, device.name));
        vec![
            device,
            memory.kind().name(),
            size(totals.live_bytes),
            size(totals.peak_bytes),
            totals.allocations.to_string(),
            totals.frees.to_string(),
        ]
    });
    unless_empty(&["DEVICE", "KIND", ">LIVE", ">PEAK", ">ALLOCATIONS", ">FREES"], rows)
}

fn pools(process: &Process) -> Option<String> {
    let rows = process.pools.iter().map(|pool| {
        let state = if pool.released {
            "released"
        } else if pool.explicit {
            "explicit"
        } else {
            "default"
        };
        vec![format!("{:#x}", pool.handle), state.into(), size(pool.live_bytes), pool.allocations.to_string()]
    });
    unless_empty(&["POOL", "STATE", ">LIVE", ">ALLOCATIONS"], rows)
}

fn transfer_sites(process: &Process) -> Option<String> {
    let rows = process.transfer_sites.iter().map(|site| {
        let name = match site.others {
            Some(_) => site.name.clone(),
            None => fit::holder(site.call_site.as_ref(), site.part.as_ref(), UNLIMITED),
        };
        vec![size(site.bytes), number(site.count), transfers::direction(site.direction()).into(), name]
    });
    unless_empty(&[">MOVED", ">TRANSFERS", "DIRECTION", "BY"], rows)
}

fn handles(process: &Process) -> Option<String> {
    let rows = process.handles.iter().map(|counts| {
        vec![
            counts.object_kind().name(),
            counts.layer().name(),
            counts.created.to_string(),
            counts.destroyed.to_string(),
        ]
    });
    unless_empty(&["OBJECT", "LAYER", ">CREATED", ">DESTROYED"], rows)
}

fn graphs(process: &Process) -> Option<String> {
    let rows = process.graphs.iter().map(|graph| {
        vec![
            format!("{}{}", graph.id, if graph.native { " (native)" } else { "" }),
            graph.nodes.to_string(),
            size(graph.referred_bytes),
            size(graph.owned_bytes),
            graph.replays.to_string(),
            graph.call_site.as_ref().map(fit::located).unwrap_or_default(),
        ]
    });
    unless_empty(&["GRAPH", ">NODES", ">REFERS TO", ">OWNS", ">REPLAYS", "FINALISED BY"], rows)
}
