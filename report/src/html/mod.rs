//! The markup of the report and of the diff. `maud` escapes every value, so only our own scripts and styles are
//! written as they are.

mod advice;
mod curve;
mod diff;
mod explorer;
mod facts;
mod findings;
mod frames;
mod in_flight;
mod overview;
mod peaks;
mod ranks;
mod segments;
mod shell;

pub use diff::page as diff;

use crate::budget::{self, DATA_BYTES, MARKUP_BYTES};
use crate::gather::Subject;
use crate::source::Sources;
use crate::{data, text, verdict};
use maud::{Markup, html};
use syclscope_proto::v1::Process;

pub fn report(subjects: &[Subject], sources: &Sources) -> String {
    let shared = verdict::shared_findings(subjects);
    let omitted = subjects.iter().flat_map(|subject| &subject.process.omitted_findings);
    let omitted = omitted.filter(|omitted| !omitted.suppressed).map(|omitted| omitted.findings).sum();
    let segments = segments::section(subjects);
    let body = budget::fit(MARKUP_BYTES, |share| {
        let body = html! {
            section #verdict {
                (overview::of(subjects, &shared))
                (findings::list(&shared, omitted, subjects.len(), sources, share))
            }
            @if subjects.len() > 1 { (ranks::section(subjects, share)) }
            @if !subjects.is_empty() {
                (peaks::section(subjects, share))
                @if let Some(segments) = &segments { (segments) }
                (advice::section(subjects, sources, share))
                (explorer::sections(subjects.len() > 1))
                (facts::section(subjects, share))
            }
        };
        body.into_string()
    });
    let data = budget::fit(DATA_BYTES, |share| shell::embeddable(&data::of(subjects, sources, share)));
    let mut links = vec![("verdict", "Verdict")];
    links.extend((subjects.len() > 1).then_some(("processes", "Processes")));
    if !subjects.is_empty() {
        links.push(("peaks", "Peaks"));
        links.extend(segments.is_some().then_some(("segments", "Segments")));
        links.extend([
            ("advice", "Advice"),
            ("timeline", "Timeline"),
            ("flame", "Flame graph"),
            ("tables", "Tables"),
            ("facts", "Devices"),
        ]);
    }
    shell::page(&overview::title(subjects), &links, &body, &data, &[shell::ECHARTS, shell::REPORT])
}

/// The part of a section that is about one of `subjects`. The scripts show it only while that process is chosen.
fn only_for(process: &Process, subjects: &[Subject], content: Markup) -> Markup {
    html! {
        div data-only-for=(text::tame(&process.id)) {
            @if subjects.len() > 1 { p { b { (text::process_label(process)) } } }
            (content)
        }
    }
}

/// Columns whose heading starts with `>` are set to the right. With no rows there is no table.
fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<Markup>>) -> Markup {
    let mut rows = rows.into_iter().peekable();
    html! {
        @if rows.peek().is_some() {
            table {
                thead { tr { @for heading in headings {
                    th.number[heading.starts_with('>')] { (heading.trim_start_matches('>')) }
                } } }
                tbody { @for row in rows {
                    tr { @for (cell, heading) in row.iter().zip(headings) { td.number[heading.starts_with('>')] { (cell) } } }
                } }
            }
        }
    }
}

fn cells<const N: usize>(texts: [String; N]) -> Vec<Markup> {
    texts.map(|text| html! { (text) }).into()
}

/// `part` of `whole`, as a CSS width.
fn width(part: u64, whole: u64) -> String {
    format!("width:{:.2}%", part as f64 * 100. / whole.max(1) as f64)
}

#[cfg(test)]
mod tests;
