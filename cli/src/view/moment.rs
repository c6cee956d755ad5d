//! What `show` says of one process with `--at` or `--since`.

use super::fit::UNLIMITED;
use super::style::{STRONG, headed, paint_lines};
use super::text::headline;
use super::{facts, holders};
use syclscope_ledger::memory::{Account, Space};
use syclscope_proto::names::Named;
use syclscope_proto::v1::when::Is;
use syclscope_proto::v1::{End, Focus, Held, Holder, Peak, Process, When};
use syclscope_wording::{counted, marks, printable, processes, size, time};

const ROWS: usize = 20;

pub fn of(process: &Process, held: &Held, focus: &Focus) -> String {
    let mut text = paint_lines(STRONG, &headline(process, UNLIMITED));
    text.extend(process.incomplete.then(|| facts::verdict(process, UNLIMITED)));
    let memory = if focus.kind == 0 { "memory".into() } else { format!("{} memory", focus.kind().name()) };
    let (verb, at) = match (held.at_micros, focus.at.as_ref().filter(|&at| *at != When::END), process.end()) {
        (None, ..) => ("was", "at the peak".into()),
        (Some(micros), at @ Some(_), _) => ("was", format!("at {}", named(at, micros))),
        (_, None, End::Running) => ("is", "now".into()),
        (_, None, _) => ("was", "at the end".into()),
    };
    text += &match held.since_micros.map(|micros| named(focus.since.as_ref(), micros)) {
        Some(since) => format!("  The {memory} that was made after {since} and {verb} still live {at}:\n"),
        None => format!("  The {memory} that {verb} live {at}:\n"),
    };

    let space_of = |holder: &Holder| Account { device: holder.device, kind: holder.kind() }.space();
    let mut spaces =
        Vec::from_iter(held.holders.iter().map(space_of).chain(held.stretch_peaks.iter().map(Space::of_peak)));
    spaces.sort();
    spaces.dedup();
    for &space in &spaces {
        let there = Vec::from_iter(held.holders.iter().filter(|holder| space_of(holder) == space).cloned());
        let sum = |of: fn(&Holder) -> u64| there.iter().map(of).fold(0, u64::saturating_add);
        let place = processes::space_in_full(process, space.device(), space == Space::Host);
        let amount = format!("{} in {}", size(sum(|it| it.bytes)), counted(sum(|it| it.count), "allocation"));
        text += &format!("\n  {}: {}\n", printable(&place), if there.is_empty() { "nothing" } else { &amount });
        let peak = held.stretch_peaks.iter().find(|peak| Space::of_peak(peak) == space);
        text.extend(peak.map(|peak| highest(peak, process, held)));
        text.extend((!there.is_empty()).then(|| headed(&holders::table_of("HELD", &there, ROWS, "  ", UNLIMITED))));
    }
    text + if spaces.is_empty() { "\n  nothing\n" } else { "" }
}

/// `the mark "step#3" (1.25 s)`
fn named(when: Option<&When>, micros: u64) -> String {
    match when.and_then(|when| when.is.as_ref()) {
        Some(Is::Mark(name)) => format!("the mark {name:?} ({})", time(micros)),
        _ if when == Some(&When::PEAK) => format!("the peak ({})", time(micros)),
        _ => time(micros),
    }
}

fn highest(peak: &Peak, process: &Process, held: &Held) -> String {
    let which = match (held.since_micros, held.at_micros) {
        (None, None) => "Its peak was",
        (None, Some(_)) => "Its peak until then was",
        (Some(_), _) => "With what was older, its peak in that stretch was",
    };
    format!(
        "  {which} {}, at {}{}.\n",
        size(peak.bytes),
        time(peak.time_micros),
        marks::after(peak, process, |name| name.into())
    )
}
