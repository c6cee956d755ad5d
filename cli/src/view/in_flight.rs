//! The work that was in flight at a crash, a kill or a lost device.

use super::fit;
use super::text::{LABEL_COLUMNS, labelled};
use syclscope_proto::v1::Process;
use syclscope_proto::v1::in_flight::Line;
use syclscope_wording::{number, printable, processes, time, work};

/// A row for each of the `most` source lines that submitted work last.
pub fn of(process: &Process, most: usize, columns: usize) -> String {
    let Some(all) = &process.in_flight else { return String::new() };
    let row = |line: &Line| {
        let newest = line.newest.as_ref()?;
        let place = Some(work::at(newest.call_site.as_ref()));
        let times = (line.count > 1).then(|| format!(", {} times", number(line.count)));
        let device = (process.devices.len() > 1).then(|| format!(", on {}", processes::space(line.device, false)));
        let tail = printable(&[place, times, device].into_iter().flatten().collect::<String>()).into_owned();
        let lead = format!("{:LABEL_COLUMNS$}{}: ", "", time(newest.time_micros));
        let left = columns.saturating_sub(lead.len() + tail.len()).max(columns / 4);
        let name = fit::start_of(&printable(&work::name(newest.kind(), &newest.kernel)), left);
        Some(fit::start_of(&format!("{lead}{name}{tail}"), columns) + "\n")
    };
    let order = if all.lines.len() > 1 { ", the newest first" } else { "" };
    let heading = format!("{}{order}{}", work::in_flight(all), if all.lines.is_empty() { "" } else { ":" });
    labelled("work", &heading, columns) + &all.lines.iter().take(most).filter_map(row).collect::<String>()
}
