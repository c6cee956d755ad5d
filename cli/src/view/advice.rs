//! What `advise` prints, and the line about it in the summary of `run`.

use super::fit::{self, COLUMNS, UNLIMITED};
use super::style::{DOUBTFUL, PLACE, STRONG, paint, paint_lines};
use super::text::{headline, labelled};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Advice, Process, ProcessAdvice};
use syclscope_wording::advice::{self, Section};
use syclscope_wording::{processes, size};

/// The summary of `run` mentions advice only if it lowers a peak by at least this share.
const NOTABLE_PERCENT: u64 = 10;
const INDENT: &str = "     ";

pub fn of(all: &[(Process, ProcessAdvice)]) -> String {
    let each = Vec::from_iter(all.iter().map(|(process, advice)| of_process(process, advice)));
    let mut devices = all.iter().flat_map(|(_, advice)| &advice.devices);
    let has_any = devices.any(|device| !device.advice.is_empty() || !device.conditional_advice.is_empty());
    let next_step = if has_any { advice::CHECK } else { "`syclscope show` says who held each peak." };
    format!("{}\n{}", each.join("\n"), fit::wrapped("", next_step, COLUMNS))
}

fn of_process(process: &Process, found: &ProcessAdvice) -> String {
    let mut text = paint_lines(STRONG, &headline(process, UNLIMITED));
    if found.devices.is_empty() {
        return text + "  It had no memory on a device.\n";
    }
    for device in &found.devices {
        let mut number = 0;
        for Section { lead, pieces } in advice::sections(found, device, &processes::space(Some(device.index), false)) {
            text += &format!("\n{}", paint_lines(STRONG, &fit::wrapped("  ", &lead, COLUMNS)));
            for piece in pieces {
                number += 1;
                text += &one(number, piece);
            }
        }
    }
    let notes: String = found.notes.iter().map(|note| labelled("note", note, COLUMNS)).collect();
    if notes.is_empty() { text } else { format!("{text}\n{notes}") }
}

fn one(number: usize, piece: &Advice) -> String {
    let name = fit::holder(piece.call_site.as_ref(), piece.part.as_ref(), UNLIMITED);
    [
        format!("\n{number:>3}. {}: {}\n", paint(DOUBTFUL, &piece.kind().name()), advice::amount(piece)),
        format!("{INDENT}{}\n", paint(PLACE, &name)),
        fit::wrapped(INDENT, &piece.change, COLUMNS),
        fit::wrapped(INDENT, &advice::gain(piece), COLUMNS),
        fit::wrapped(INDENT, &advice::certainty(piece), COLUMNS),
    ]
    .concat()
}

/// One line or none, for the device that gains most. The PID is given if the process `is_one_of_many`.
pub fn hint(found: Option<&ProcessAdvice>, is_one_of_many: bool) -> String {
    let line = found.and_then(|found| {
        let gains =
            found.devices.iter().map(|device| (device.peak_bytes.saturating_sub(device.possible_peak_bytes), device));
        let worthwhile =
            gains.filter(|(gain, device)| *gain >= device.peak_bytes.div_ceil(100 / NOTABLE_PERCENT).max(1));
        let (_, device) = worthwhile.max_by_key(|&(gain, _)| gain)?;
        let pid = if is_one_of_many { format!(" {}", found.pid) } else { String::new() };
        let place = processes::space(Some(device.index), false);
        Some(format!("{} would do on {place}: see `syclscope advise{pid}`", size(device.possible_peak_bytes)))
    });
    line.map(|line| labelled("advice", &line, COLUMNS)).unwrap_or_default()
}
