//! The tables and sparklines that the pages share.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::Line;
use ratatui::widgets::{Row, Sparkline, Table, TableState};
use std::time::{SystemTime, UNIX_EPOCH};
use syclscope_proto::v1::{End, Process};

pub const STRONG: Style = Style::new().bold();
/// Wide enough for `1023.9 MiB`.
pub const SIZE: u16 = 10;
/// As a column's `min_table_width`, it hides the column.
pub const NEVER: u16 = u16::MAX;
pub const SPACING: u16 = 2;

pub struct Column<'a, T> {
    /// One that starts with `>` is set to the right.
    heading: &'a str,
    width: Constraint,
    /// In a table that is narrower than this, the column is left out.
    min_table_width: u16,
    cell: &'a dyn Fn(&T) -> String,
}

impl<'a, T> Column<'a, T> {
    pub fn fixed(heading: &'a str, width: u16, min_table_width: u16, cell: &'a dyn Fn(&T) -> String) -> Self {
        Self { heading, width: Constraint::Length(width), min_table_width, cell }
    }

    /// It takes the room that the others leave.
    pub fn rest(heading: &'a str, cell: &'a dyn Fn(&T) -> String) -> Self {
        Self { heading, width: Constraint::Fill(1), min_table_width: 0, cell }
    }

    fn line(&self, text: String) -> Line<'static> {
        if self.heading.starts_with('>') { Line::from(text).right_aligned() } else { Line::from(text) }
    }
}

pub fn table<T>(frame: &mut Frame, area: Rect, columns: &[Column<T>], items: &[T], state: &mut TableState) {
    let columns: Vec<_> = columns.iter().filter(|column| column.min_table_width <= area.width).collect();
    let headings = columns.iter().map(|column| column.line(column.heading.trim_start_matches('>').into()));
    let rows = items.iter().map(|item| Row::new(columns.iter().map(|column| column.line((column.cell)(item)))));
    let table = Table::new(rows, columns.iter().map(|column| column.width))
        .header(Row::new(headings).style(STRONG))
        .column_spacing(SPACING)
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, state);
}

/// The highest of `values` fills the area's height.
pub fn sparkline(frame: &mut Frame, area: Rect, values: impl IntoIterator<Item = u64>) {
    let values = Vec::from_iter(values);
    let (most, eighths) = (values.iter().copied().max().unwrap_or(0).max(1), u64::from(area.height) * 8);
    // Rounded up, so that a small value does not look like zero.
    let heights = values.iter().map(|&value| (u128::from(value) * u128::from(eighths)).div_ceil(most.into()) as u64);
    frame.render_widget(Sparkline::default().data(heights).max(eighths).style(Color::Cyan), area);
}

/// How long a process has lived. A running one may have been quiet since its latest event.
pub fn age_micros(process: &Process, is_live: bool) -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
    let running =
        if is_live && process.end() == End::Running { now.saturating_sub(process.start_unix_micros) } else { 0 };
    process.duration_micros.max(running)
}
