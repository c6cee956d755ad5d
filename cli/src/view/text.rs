//! The pieces that the views are made of.

use super::fit;
use comfy_table::{CellAlignment, Table, presets};
use syclscope_proto::v1::{Frame, Process};
use syclscope_wording::{printable, processes, time};

/// Where the value of a labelled line begins.
pub const LABEL_COLUMNS: usize = 11;

/// A line of a summary, such as `  calls    3 allocations`. A value that passes `columns` is wrapped.
pub fn labelled(label: &str, value: &str, columns: usize) -> String {
    fit::wrapped(&format!("  {label:<0$} ", LABEL_COLUMNS - 3), value, columns)
}

/// A labelled line that is never wrapped.
pub fn line(label: &str, value: &str) -> String {
    labelled(label, value, fit::UNLIMITED)
}

pub fn stack(frames: &[Frame]) -> String {
    frames.iter().map(|frame| format!("      {}\n", fit::located(frame))).collect()
}

/// `killed (SIGKILL), incomplete`
pub fn state(process: &Process) -> String {
    format!("{}{}", processes::ending(process), if process.incomplete { ", incomplete" } else { "" })
}

/// `app (pid 4242, rank 3): exited after 1.25 s`
pub fn headline(process: &Process, name_columns: usize) -> String {
    let rank = rank(process).map(|rank| format!(", rank {rank}")).unwrap_or_default();
    let name = fit::start_of(&printable(&process.executable), name_columns);
    format!("{name} (pid {}{rank}): {} after {}", process.pid, state(process), time(process.duration_micros))
}

pub fn rank(process: &Process) -> Option<u32> {
    process.job.as_ref()?.rank
}

/// The user's name here, else the number.
pub fn user(uid: u32) -> String {
    nix::unistd::User::from_uid(uid.into()).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

/// Columns whose heading starts with `>` are set to the right.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>, indent: &str) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell).into_owned()).collect::<Vec<_>>()));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.lines().map(|line| format!("{indent}{}\n", line.trim_end())).collect()
}

/// A [`table`] without the columns that are empty in every row. The empty cells of the others show `filler`.
pub fn table_without_empty_columns(headings: &[&str], rows: Vec<Vec<String>>, filler: &str, indent: &str) -> String {
    let kept = Vec::from_iter((0..headings.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty())));
    let cell = |text: &String| if text.is_empty() { filler.into() } else { text.clone() };
    let rows = rows.iter().map(|row| kept.iter().map(|&column| cell(&row[column])).collect());
    table(&Vec::from_iter(kept.iter().map(|&column| headings[column])), rows, indent)
}
