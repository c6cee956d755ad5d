//! The first page: devices and processes.

use super::devices::Usage;
use super::state::{Order, State, sorted};
use super::widgets::{self, Column, NEVER, SIZE, SPACING, STRONG};
use crate::view::processes::rank_text;
use crate::view::{self, counted, printable};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, TableState, Wrap};
use syclscope_proto::names::Named;
use syclscope_proto::v1::Process;
use syclscope_wording::processes;
use syclscope_wording::{size, time};

pub fn title(state: &State) -> String {
    let processes = &state.snapshot.processes;
    let live =
        processes.iter().map(|process| process.totals.unwrap_or_default().live_bytes).fold(0, u64::saturating_add);
    let order = match state.order {
        Order::Live => "live bytes",
        Order::Peak => "peak",
        Order::Start => "start",
    };
    let (count, source) =
        (counted(processes.len() as u64, "process"), if state.is_live { "running" } else { "recorded" });
    let kind = if state.focus.kind == 0 { String::new() } else { format!(" of {} memory", state.focus.kind().name()) };
    let device = state.focus.device.map(|index| format!(" on device {index}")).unwrap_or_default();
    format!("syclscope top: {count} {source}, {}{kind} live{device}, by {order}", size(live))
}

pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    let devices = state.devices.all();
    // Devices get up to a third of the screen, with a heading and a blank line. A low screen has only the processes.
    let shows_devices = area.height >= 8 && !devices.is_empty();
    let rows = if shows_devices { devices.len().min(usize::from(area.height / 3)) as u16 + 2 } else { 0 };
    let [above, below] = area.layout(&Layout::vertical([Constraint::Length(rows), Constraint::Fill(1)]));
    draw_devices(frame, Rect { height: above.height.saturating_sub(1), ..above }, devices, state.is_live);
    state.visible.clear();
    let nothing = match (state.snapshot.tick, state.snapshot.collectors) {
        _ if !state.snapshot.processes.is_empty() => return draw_processes(frame, below, state),
        (0, _) => "Asking...",
        _ if !state.is_live => "No process has been recorded here.",
        (_, 0) => {
            "No collector answers. Waiting for `syclscope run` or `syclscope collector`. \
             To browse a recording, name it with --data-dir."
        }
        _ => "Waiting for a program. Start one with `syclscope run`, or after `eval \"$(syclscope env)\"`.",
    };
    frame.render_widget(Paragraph::new(nothing).wrap(Wrap { trim: true }), below);
}

/// Splits off a column of sparklines, and gives the table's area and that of each row's sparkline.
fn with_sparklines(frame: &mut Frame, area: Rect, heading: &str) -> (Rect, Vec<Rect>) {
    let width = if area.width < 40 { 0 } else { area.width / 4 };
    let layout = Layout::horizontal([Constraint::Fill(1), Constraint::Length(width)]).spacing(SPACING.min(width));
    let [table, sparklines] = area.layout(&layout);
    frame.render_widget(Line::styled(heading, STRONG), sparklines);
    (table, sparklines.rows().skip(1).collect())
}

fn draw_devices(frame: &mut Frame, area: Rect, mut devices: Vec<&Usage>, is_live: bool) {
    let room = usize::from(area.height.saturating_sub(1));
    let mut heading = "DEVICE".to_owned();
    if devices.len() > room {
        heading = format!("DEVICE ({room} of {})", devices.len());
        devices.sort_by_key(|device| std::cmp::Reverse(device.live_bytes));
    }
    let has_gauge = devices.iter().any(|device| device.used_and_total_bytes.is_some());
    let used = |device: &&Usage| {
        device.used_and_total_bytes.map_or("?".into(), |(used, total)| format!("{} / {}", size(used), size(total)))
    };
    let columns: [Column<&Usage>; _] = [
        Column::rest(&heading, &|device| device.name.clone()),
        Column::fixed(">PROCESSES", 9, 95, &|device| device.processes.to_string()),
        Column::fixed(">LIVE", SIZE, 0, &|device| size(device.live_bytes)),
        Column::fixed(">RESERVED", SIZE, if has_gauge { 75 } else { 55 }, &|device| size(device.reserved_bytes)),
        Column::fixed(">USED BY ALL", 2 * SIZE + 1, if has_gauge { 55 } else { NEVER }, &used),
    ];
    // A recording has no history by device.
    let (table, sparklines) = if is_live { with_sparklines(frame, area, "LATELY") } else { (area, Vec::new()) };
    widgets::table(frame, table, &columns, &devices, &mut TableState::new());
    for (device, area) in devices.iter().zip(sparklines) {
        let earlier = device.history.len().saturating_sub(area.width.into());
        widgets::sparkline(frame, area, device.history.iter().skip(earlier).copied());
    }
}

fn draw_processes(frame: &mut Frame, area: Rect, state: &mut State) {
    let (processes, is_live) = (sorted(&state.snapshot, state.order), state.is_live);
    let if_any = |width, has: &dyn Fn(&Process) -> bool| {
        if processes.iter().any(|process| has(process)) { width } else { NEVER }
    };
    let age = |process: &&Process| time(widgets::age_micros(process, is_live));
    // A gap must show at every width.
    let name = |process: &&Process| {
        format!("{}{}", if process.incomplete { "(gap) " } else { "" }, printable(&process.executable))
    };
    let columns: [Column<&Process>; _] = [
        Column::fixed(">PID", 7, 26, &|process| process.pid.to_string()),
        Column::rest("EXECUTABLE", &name),
        Column::fixed("JOB", 10, if_any(110, &|process| !job(process).is_empty()), &|process| job(process)),
        Column::fixed(">RANK", 5, if_any(50, &|process| view::text::rank(process).is_some()), &|process| {
            rank_text(process)
        }),
        Column::fixed("STATE", 17, if is_live { NEVER } else { 58 }, &|process| view::state(process)),
        Column::fixed(">LIVE", SIZE, 0, &|process| size(processes::live_bytes(process))),
        Column::fixed(">PEAK", SIZE, 42, &|process| size(processes::peak_bytes(process))),
        Column::fixed(">RESERVED", SIZE, 85, &|process| size(process.reserved_bytes)),
        Column::fixed(">AGE", 11, if is_live { 70 } else { 100 }, &age),
    ];
    let chosen = processes.iter().position(|process| Some(&process.id) == state.chosen.as_ref());
    state.table.select(chosen.or(Some(0)));
    let (table, sparklines) = with_sparklines(frame, area, "SINCE START");
    widgets::table(frame, table, &columns, &processes, &mut state.table);
    for (process, area) in processes.iter().skip(state.table.offset()).zip(sparklines) {
        state.visible.push(process.id.clone());
        if let Some(timeline) = state.snapshot.timelines.get(&process.id) {
            let age = widgets::age_micros(process, is_live);
            widgets::sparkline(frame, area, timeline.highest_in_columns(age, area.width.into()));
        }
    }
    // Sorted, so that a mere change of order does not make the feed ask again.
    state.visible.sort();
}

fn job(process: &Process) -> String {
    process.job.as_ref().map(|job| printable(&job.id).into()).unwrap_or_default()
}
