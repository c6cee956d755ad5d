//! Makes text fit a screen.

use syclscope_proto::v1::{Frame, Part};
use syclscope_wording::frames::{self, Paths};
use syclscope_wording::{file_name, holders, printable};
use textwrap::core::display_width;

/// The narrowest terminal in common use.
pub const COLUMNS: usize = 80;
/// As a number of columns, rows or items: nothing is cut or wrapped.
pub const UNLIMITED: usize = usize::MAX;
const CUT: &str = "...";

/// How many rows of a screen `text` takes.
pub fn rows(text: &str) -> usize {
    text.lines().map(|line| display_width(line).div_ceil(COLUMNS).max(1)).sum()
}

/// As much of `text` as fits, with `...` if it was cut. `text` must have no colours.
pub fn start_of(text: &str, columns: usize) -> String {
    if display_width(text) <= columns {
        return text.into();
    }
    let mut taken = CUT.len();
    let fits = |c: &char| {
        taken += display_width(c.encode_utf8(&mut [0; 4]));
        taken <= columns
    };
    text.chars().take_while(fits).chain(CUT.chars()).collect()
}

/// `load at src/app.cpp:18`
pub fn located(frame: &Frame) -> String {
    printable(&frames::located(frame, Paths::FromHere)).into()
}

/// A holder's name in at most `columns`. To fit, it loses the directories of its call site, then its outer scopes, then
/// the call site's function if that keeps its callers whole, and then its end.
pub fn holder(call_site: Option<&Frame>, part: Option<&Part>, columns: usize) -> String {
    let mut part = part.cloned();
    let is_too_wide = |part: &Part| display_width(&holders::name(call_site, Some(part))) > columns;
    while let Some(part) = part.as_mut().filter(|part| is_too_wide(part))
        && let outer = usize::from(part.scopes.first().is_some_and(|first| first == CUT))
        && part.scopes.len() > outer + 1
    {
        part.scopes.splice(..=outer, [CUT.into()]);
    }
    let name =
        |spell: &dyn Fn(&Frame) -> String| printable(&holders::name_with(call_site, part.as_ref(), spell)).into_owned();
    // Holders that share a call site differ only in their callers, so those are worth more than its function.
    let without_function = name(&|frame| frames::place(frame, Paths::FileName));
    if part.as_ref().is_some_and(|part| !part.callers.is_empty() && is_too_wide(part))
        && display_width(&without_function) <= columns
    {
        return without_function;
    }
    // The call site keeps room for its function and file name, up to two thirds of the line.
    let least =
        call_site.map_or(0, |frame| display_width(&frames::located(frame, Paths::FileName)).min(columns / 3 * 2));
    let left = columns.saturating_sub(display_width(&name(&|_| String::new()))).max(least);
    start_of(&name(&|frame| place(frame, left)), columns)
}

/// A frame in at most `columns`. To fit, it loses its directories from the left, and then the end of its function's name.
pub fn place(frame: &Frame, columns: usize) -> String {
    let (mut frame, whole) = (frame.clone(), frame.file.clone());
    let excess = |frame: &Frame| display_width(&located(frame)).saturating_sub(columns);
    let mut slashes: Vec<_> = whole.rmatch_indices('/').map(|(at, _)| at).skip(1).collect();
    while excess(&frame) > 0
        && let Some(at) = slashes.pop()
    {
        frame.file = format!("{CUT}{}", &whole[at..]);
    }
    if excess(&frame) > 0 {
        frame.file = file_name(&whole).into();
    }
    let function = printable(&frame.function).into_owned();
    frame.function = start_of(&function, display_width(&function).saturating_sub(excess(&frame)).max(columns / 4));
    start_of(&located(&frame), columns)
}

/// Lines of at most `columns`. The first begins with `lead`, and the others are indented as far.
pub fn wrapped(lead: &str, text: &str, columns: usize) -> String {
    let indent = " ".repeat(display_width(lead));
    let options = textwrap::Options::new(columns)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), options) + "\n"
}
