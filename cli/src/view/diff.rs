//! What `diff` prints.

use super::fit::{self, UNLIMITED};
use super::text::{table, table_without_empty_columns};
use syclscope_report::diff::{Change, Diff, Peaks};
use syclscope_wording::{counted, printable, size};

const ROWS: usize = 30;

fn columns([before, after]: [u64; 2]) -> [String; 3] {
    [format!("{}{}", if after < before { '-' } else { '+' }, size(before.abs_diff(after))), size(before), size(after)]
}

pub fn of(diff: &Diff) -> String {
    let all = || diff.devices.iter().chain(&diff.host);
    let devices = all().map(|device| {
        let index = device.index.map(|index| format!("{index} ")).unwrap_or_default();
        let name =
            format!("{index}{}{}", device.name, if device.regression { ": over the allowed increase" } else { "" });
        columns(device.peak_bytes).into_iter().chain([name]).collect()
    });
    let mut text = table(&[">CHANGE", ">PEAK IN A", ">PEAK IN B", "DEVICE"], devices, "");
    let has_several = all().filter(|device| device.peak_bytes != [0, 0]).count() > 1;
    if !diff.stacks.is_empty() {
        text += &format!("\n{}", changes(&diff.stacks, has_several));
    } else if all().all(|device| device.stacks.is_empty()) {
        text += "\nEvery stack holds the same in both.\n";
    }
    for device in all().filter(|device| !device.stacks.is_empty()) {
        text += &format!("\nBetween the highest peaks of {}:\n{}", device.place(), changes(&device.stacks, false));
    }
    let remarks = all().filter_map(Peaks::movement).chain(diff.caches.iter().chain(&diff.warnings).cloned());
    remarks.fold(text, |text, remark| format!("{text}\n{}\n", printable(&remark)))
}

fn changes(all: &[Change], with_places: bool) -> String {
    let (first, rest) = all.split_at(all.len().min(ROWS));
    let row = |bytes, place, name| {
        columns(bytes).into_iter().chain([if with_places { place } else { String::new() }, name]).collect()
    };
    let rows = first.iter().map(|it| {
        let name = if it.others.is_some() {
            it.name.clone()
        } else {
            fit::holder(it.call_site.as_ref(), it.part.as_ref(), UNLIMITED)
        };
        row(it.bytes, it.place(), name)
    });
    let rest = (!rest.is_empty()).then(|| {
        let bytes = [0, 1].map(|side| rest.iter().map(|it| it.bytes[side]).fold(0, u64::saturating_add));
        let count = rest.iter().map(|it| it.others.unwrap_or(1)).sum();
        row(bytes, String::new(), format!("{}; --json has more", counted(count, "smaller change")))
    });
    let headings = [">CHANGE", ">HELD IN A", ">HELD IN B", "ON", "HOLDER"];
    table_without_empty_columns(&headings, rows.chain(rest).collect(), "", "")
}
