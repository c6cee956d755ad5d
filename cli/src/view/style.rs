//! Colours. Text that has them is written with `emit`, which takes them out where they do not belong.

use anstyle::{AnsiColor, Style};

pub const STRONG: Style = Style::new().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const PLACE: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// Paints each line by itself, so that the colours stay right when a pager or a cut drops some lines.
pub fn paint_lines(style: Style, text: &str) -> String {
    text.lines().map(|line| paint(style, line) + "\n").collect()
}

/// A table, with its headings standing out.
pub fn headed(table: &str) -> String {
    table.split_once('\n').map_or_else(String::new, |(headings, rows)| paint_lines(STRONG, headings) + rows)
}
