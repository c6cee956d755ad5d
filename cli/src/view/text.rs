//! The pieces that the views are made of.

use super::fit;
use comfy_table::{CellAlignment, Table, presets};
use syclscope_proto::v1::{Frame, Process};
use syclscope_wording::{printable, processes, time};

/// A labelled line of a summary.
pub fn line(label: &str, value: &str) -> String {
    format!("  {label:<8} {}\n", printable(value))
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
