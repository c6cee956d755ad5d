//! The pages of one process: its holders, and the stack of one of them.

use super::state::{Opened, key_of};
use super::widgets::{self, Column, NEVER, SIZE, SPACING, STRONG};
use crate::view::{self, counted, findings, fit, holders};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Holder, Process};
use syclscope_wording::{processes, size, time};

const COUNT_WIDTH: u16 = 11;
/// The table must be this wide to have the column of counts, or that of devices.
const WITH_COUNTS: u16 = 60;
const WITH_PLACES: u16 = 48;

pub fn title(opened: &Opened) -> String {
    let gone = if opened.is_gone { "Its collector has gone. Last seen: " } else { "" };
    format!("{gone}{}", view::headline(&opened.process, 32))
}

pub fn draw(frame: &mut Frame, area: Rect, opened: &mut Opened) {
    if opened.stack_scroll.is_some() {
        return draw_stack(frame, area, opened);
    }
    let finding_lines = finding_lines(&opened.process, area);
    let chart_rows = if area.height < 10 { 0 } else { area.height / 4 };
    let [totals, chart, below_chart, sites] = area.layout(&Layout::vertical([
        Constraint::Length((area.height >= 4).into()),
        Constraint::Length(chart_rows),
        Constraint::Length(finding_lines.len() as u16 + chart_rows.min(1)),
        Constraint::Fill(1),
    ]));
    frame.render_widget(Line::from(self::totals(&opened.process)), totals);
    let age = widgets::age_micros(&opened.process, opened.is_live);
    widgets::sparkline(frame, chart, opened.timeline.highest_in_columns(age, chart.width.into()));
    frame.render_widget(Text::from(finding_lines), below_chart);
    draw_holders(frame, sites, opened);
}

fn totals(process: &Process) -> String {
    let each = process.peaks.iter().map(|peak| {
        let (place, [live, most]) = (processes::space(peak.device, peak.host), [peak.live_bytes, peak.bytes].map(size));
        format!("{place}: {live} live, peak {most} at {}; ", time(peak.time_micros))
    });
    let allocations = counted(process.totals.unwrap_or_default().allocations, "allocation");
    format!("{}{} reserved, {allocations}", String::from_iter(each), size(process.reserved_bytes))
}

/// A line for each of the weightiest findings.
fn finding_lines(process: &Process, area: Rect) -> Vec<Line<'static>> {
    let room = usize::from(area.height / 6);
    let shown = if process.findings.len() > room { room.saturating_sub(1) } else { process.findings.len() };
    let (shown, rest) = process.findings.split_at(shown);
    let lines = shown.iter().map(|finding| {
        let what = format!("{}: {}, ", finding.kind().name(), syclscope_wording::findings::amount(finding, process));
        let place = fit::holder(
            finding.call_site.as_ref(),
            finding.part.as_ref(),
            usize::from(area.width).saturating_sub(what.len()).max(20),
        );
        what + &place
    });
    let rest = (!rest.is_empty()).then(|| {
        format!("{}{}", if shown.is_empty() { "" } else { "and " }, findings::kinds(process, false, shown.len()))
    });
    lines.chain(rest).take(room).map(|line| Line::from(line).red()).collect()
}

fn moment(opened: &Opened) -> &'static str {
    match (opened.at_peak, opened.process.end()) {
        (true, _) => "at peak",
        (false, End::Running) => "now",
        (false, _) => "at end",
    }
}

fn draw_holders(frame: &mut Frame, area: Rect, opened: &mut Opened) {
    let all = opened.holders();
    if all.is_empty() {
        let text = if opened.has_details { format!("Nothing is held {}.", moment(opened)) } else { "Asking...".into() };
        return frame.render_widget(Line::from(text), area);
    }
    let held = format!(">HELD {}", moment(opened).to_uppercase());
    let held_width = SIZE.max(held.len() as u16 - 1);
    let places = Vec::from_iter(all.iter().map(|holder| holders::whereabouts(holder)));
    let place_width = places.iter().map(String::len).max().unwrap_or(0) as u16;
    let with_places = if places.iter().all(|place| *place == places[0]) { NEVER } else { WITH_PLACES };
    let optional =
        [(COUNT_WIDTH, WITH_COUNTS), (place_width, with_places)].into_iter().filter(|&(_, from)| area.width >= from);
    let taken = held_width + SPACING + optional.map(|(width, _)| width + SPACING).sum::<u16>();
    let name = |holder: &&Holder| holders::name(holder, area.width.saturating_sub(taken).into());
    let columns: [Column<&Holder>; _] = [
        Column::fixed(&held, held_width, 0, &|holder| size(holder.bytes)),
        Column::fixed(">ALLOCATIONS", COUNT_WIDTH, WITH_COUNTS, &|holder| holder.count.to_string()),
        Column::fixed("ON", place_width, with_places, &|holder| holders::whereabouts(holder)),
        Column::rest("HOLDER", &name),
    ];
    let chosen = all.iter().position(|holder| Some(key_of(holder)) == opened.chosen);
    let mut table = opened.table.with_selected(chosen.or(Some(0)));
    widgets::table(frame, area, &columns, &all, &mut table);
    opened.table = table;
}

fn draw_stack(frame: &mut Frame, area: Rect, opened: &mut Opened) {
    let mut lines = Vec::new();
    match opened.holders().into_iter().find(|holder| Some(key_of(holder)) == opened.chosen) {
        None => lines.push(format!("This holder is not among the largest {}.", moment(opened)).into()),
        Some(holder) => {
            let paths = match holder.call_paths {
                paths @ 2.. if holder.others.is_none() => format!("; the largest of {}:", counted(paths, "call path")),
                _ => String::new(),
            };
            let held =
                format!("{} {} in {}{paths}", size(holder.bytes), moment(opened), counted(holder.count, "allocation"));
            lines.push(Line::styled(held, STRONG));
            lines.extend(holder.stack.iter().map(|place| {
                let line = Line::from(format!("  {}", fit::place(place, area.width.saturating_sub(2).into())));
                if Some(place) == holder.call_site.as_ref() { line.cyan() } else { line }
            }));
        }
    }
    let scrolled = opened.stack_scroll.unwrap_or(0).min(lines.len().saturating_sub(area.height.into()));
    opened.stack_scroll = Some(scrolled);
    frame.render_widget(Text::from(lines.split_off(scrolled)), area);
}
