//! Query's answers as text for people, and as JSON.

pub mod details;
pub mod diff;
pub mod events;
mod facts;
pub mod findings;
mod fit;
pub mod jobs;
pub mod owner;
pub mod processes;
mod style;
pub mod summary;
mod tables;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use comfy_table::{CellAlignment, Table, presets};
use std::fmt;
use std::io;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Frame, Process};
use syclscope_wording::time;
use syclscope_wording::{place, printable_json};

pub use syclscope_wording::{counted, printable};

pub fn json(processes: &[Process]) -> serde_json::Result<Vec<u8>> {
    #[derive(serde::Serialize)]
    struct Report<'a> {
        processes: &'a [Process],
    }
    json_of(&Report { processes })
}

pub fn json_of(value: &impl serde::Serialize) -> serde_json::Result<Vec<u8>> {
    Ok(format!("{}\n", printable_json(&serde_json::to_string_pretty(value)?)).into())
}

/// Writes what these views have made. Their colours stay on a terminal only, and not under `NO_COLOR`.
pub fn emit(mut to: impl RawStream, text: &str) -> io::Result<()> {
    // In one write, since the ranks of a job may share the stream.
    let text = if wants_colour(&to) { text } else { &anstream::adapter::strip_str(text).to_string() };
    to.write_all(text.as_bytes())
}

pub fn wants_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// A labelled line of a summary.
fn line(label: &str, value: &str) -> String {
    format!("  {label:<8} {}\n", printable(value))
}

fn stack(frames: &[Frame]) -> String {
    frames.iter().map(|frame| format!("      {}\n", Place(frame))).collect()
}

/// `killed (SIGKILL), incomplete`
pub fn state(process: &Process) -> String {
    let how = match (process.end(), process.signal, process.exit_code) {
        (End::Running, ..) | (_, None, None) | (End::Exited, None, Some(0)) => String::new(),
        (_, Some(number), _) => format!(" ({})", syclscope_wording::signal(number)),
        (_, None, Some(status)) => format!(" (status {status})"),
    };
    format!("{}{how}{}", process.end().name(), if process.incomplete { ", incomplete" } else { "" })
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
fn user(uid: u32) -> String {
    nix::unistd::User::from_uid(uid.into()).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

/// Shortens long paths and names, so that the place takes at most `columns`.
pub fn call_site(frame: Option<&Frame>, columns: usize) -> String {
    frame.map_or_else(|| "?".into(), |frame| fit::place(frame, columns))
}

/// `load at src/app.cpp:18`
pub struct Place<'a>(pub &'a Frame);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Frame { function, file, line, .. } = self.0;
        let function = if function.is_empty() { "?".into() } else { printable(function) };
        let link = if file.is_empty() && *line == 0 { "in" } else { "at" };
        write!(f, "{function} {link} {}", printable(&place(self.0)))
    }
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
