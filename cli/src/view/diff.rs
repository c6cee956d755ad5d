//! Two profiles side by side.

use super::{Place, table};
use syclscope_report::diff::Diff;
use syclscope_wording::size;

const STACKS: usize = 30;

fn columns([before, after]: [u64; 2]) -> [String; 3] {
    [format!("{}{}", if after < before { '-' } else { '+' }, size(before.abs_diff(after))), size(before), size(after)]
}

pub fn of(diff: &Diff) -> String {
    let devices = diff.devices.iter().map(|device| {
        let name = format!(
            "{} {}{}",
            device.index,
            device.name,
            if device.regression { ": over the allowed increase" } else { "" }
        );
        columns(device.peak_bytes).into_iter().chain([name]).collect()
    });
    let peaks = table(&[">CHANGE", ">PEAK IN A", ">PEAK IN B", "DEVICE"], devices, "");
    if diff.stacks.is_empty() {
        return peaks + "\nEvery stack holds the same in both.\n";
    }
    let stacks = diff.stacks.iter().take(STACKS).map(|change| {
        let callers = change.stack.iter().skip_while(|&frame| Some(frame) != change.call_site.as_ref()).skip(1).take(2);
        let place = change.call_site.as_ref().map_or_else(|| "?".into(), |frame| Place(frame).to_string());
        columns(change.bytes)
            .into_iter()
            .chain([callers.fold(place, |place, caller| format!("{place} < {}", caller.function))])
            .collect()
    });
    let rest = diff
        .stacks
        .len()
        .checked_sub(STACKS)
        .filter(|&rest| rest > 0)
        .map(|rest| format!("and {rest} more; --json has them all\n"));
    format!(
        "{peaks}\n{}{}",
        table(&[">CHANGE", ">HELD IN A", ">HELD IN B", "CALL SITE"], stacks, ""),
        rest.unwrap_or_default()
    )
}
