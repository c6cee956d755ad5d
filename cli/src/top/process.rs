//! The pages of one process: its call sites, and the stacks of one of them.

use super::state::{Opened, Site};
use super::widgets::{self, Column, SIZE, SPACING, STRONG};
use crate::view::{self, call_site, counted, findings};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Process};
use syclscope_wording::{size, time};

const COUNT: u16 = 11;
/// A narrower table has no counts.
const WITH_COUNTS: u16 = 60;

pub fn title(opened: &Opened) -> String {
    let gone = if opened.is_gone { "Its collector has gone. Last seen: " } else { "" };
    format!("{gone}{}", view::headline(&opened.process, 32))
}

pub fn draw(frame: &mut Frame, area: Rect, opened: &mut Opened) {
    if opened.stacks.is_some() {
        return draw_stacks(frame, area, opened);
    }
    let verdicts = verdicts(&opened.process, area);
    let chart_rows = if area.height < 10 { 0 } else { area.height / 4 };
    let [totals, chart, below_chart, sites] = area.layout(&Layout::vertical([
        Constraint::Length((area.height >= 4).into()),
        Constraint::Length(chart_rows),
        Constraint::Length(verdicts.len() as u16 + chart_rows.min(1)),
        Constraint::Fill(1),
    ]));
    frame.render_widget(Line::from(self::totals(&opened.process)), totals);
    let age = widgets::age_micros(&opened.process, opened.is_live);
    widgets::sparkline(frame, chart, widgets::highest(&opened.timeline, age, chart.width));
    frame.render_widget(Text::from(verdicts), below_chart);
    draw_sites(frame, sites, opened);
}

fn totals(process: &Process) -> String {
    let totals = process.totals.unwrap_or_default();
    let [live, peak, reserved] = [totals.live_bytes, totals.peak_bytes, process.reserved_bytes].map(size);
    let allocations = counted(totals.allocations, "allocation");
    format!("{live} live, peak {peak} at {}, {reserved} reserved, {allocations}", time(process.peak_micros))
}

/// A line for each of the weightiest findings.
fn verdicts(process: &Process, area: Rect) -> Vec<Line<'static>> {
    let room = usize::from(area.height / 6);
    let shown = if process.findings.len() > room { room.saturating_sub(1) } else { process.findings.len() };
    let (shown, rest) = process.findings.split_at(shown);
    let lines = shown.iter().map(|finding| {
        let what = format!("{}: {}, ", finding.kind().name(), findings::amount(finding));
        let place = call_site(finding.call_site.as_ref(), usize::from(area.width).saturating_sub(what.len()).max(20));
        what + &place
    });
    let rest =
        (!rest.is_empty()).then(|| format!("{}{}", if shown.is_empty() { "" } else { "and " }, findings::kinds(rest)));
    lines.chain(rest).take(room).map(|line| Line::from(line).red()).collect()
}

fn moment(opened: &Opened) -> &'static str {
    match (opened.at_peak, opened.process.end()) {
        (true, _) => "at peak",
        (false, End::Running) => "now",
        (false, _) => "at end",
    }
}

fn draw_sites(frame: &mut Frame, area: Rect, opened: &mut Opened) {
    let sites = opened.sites();
    if sites.is_empty() {
        let text = if opened.is_full { format!("Nothing is held {}.", moment(opened)) } else { "Asking...".into() };
        return frame.render_widget(Line::from(text), area);
    }
    let totals = opened.process.totals.unwrap_or_default();
    let all = if opened.at_peak { totals.peak_bytes } else { totals.live_bytes };
    let heading = match sites.iter().fold(all, |rest, site| rest.saturating_sub(site.bytes)) {
        0 => "CALL SITE".into(),
        rest => format!("CALL SITE (smaller stacks hold {})", size(rest)),
    };
    let held = format!(">HELD {}", moment(opened).to_uppercase());
    let held_width = SIZE.max(held.len() as u16 - 1);
    let taken = held_width + SPACING + if area.width >= WITH_COUNTS { COUNT + SPACING } else { 0 };
    let place = |site: &Site| call_site(site.holders[0].call_site.as_ref(), area.width.saturating_sub(taken).into());
    let count = |site: &Site| site.holders.iter().map(|holder| holder.count).sum::<u64>().to_string();
    let columns: [Column<Site>; _] = [
        Column::fixed(&held, held_width, 0, &|site| size(site.bytes)),
        Column::fixed(">ALLOCATIONS", COUNT, WITH_COUNTS, &count),
        Column::rest(&heading, &place),
    ];
    let chosen = sites.iter().position(|site| Some(&site.frame) == opened.chosen.as_ref());
    let mut table = opened.table.with_selected(chosen.or(Some(0)));
    widgets::table(frame, area, &columns, &sites, &mut table);
    opened.table = table;
}

fn draw_stacks(frame: &mut Frame, area: Rect, opened: &mut Opened) {
    let site = opened.sites().into_iter().find(|site| Some(&site.frame) == opened.chosen.as_ref());
    let mut lines = Vec::new();
    for holder in site.into_iter().flat_map(|site| site.holders) {
        let held = format!("{} {} in {}", size(holder.bytes), moment(opened), counted(holder.count, "allocation"));
        lines.push(Line::styled(held, STRONG));
        lines.extend(holder.stack.iter().map(|place| {
            let line = Line::from(format!("  {}", call_site(Some(place), area.width.saturating_sub(2).into())));
            if Some(place) == holder.call_site.as_ref() { line.cyan() } else { line }
        }));
    }
    if lines.is_empty() {
        lines.push(format!("This call site is not among the largest holders {}.", moment(opened)).into());
    }
    let scrolled = opened.stacks.unwrap_or(0).min(lines.len().saturating_sub(area.height.into()));
    opened.stacks = Some(scrolled);
    frame.render_widget(Text::from(lines.split_off(scrolled)), area);
}
