//! The table of marks, with the peak of the phase that each begins.
//!
//! If there are few marks, each has a row. If there are many, each name has one. If there are many names too, a series
//! such as `step 1`, `step 2` and so on shares one.

use super::style::headed;
use super::text::table;
use std::cmp::Reverse;
use syclscope_proto::v1::{Mark, Phase, PhasePeak, Process};
use syclscope_wording::{marks, number, processes, size, time};

const ROWS: usize = 20;

/// Whether it is shown, its heading, and its cells.
type Column<'a> = (bool, &'a str, &'a dyn Fn(&Row) -> String);

struct Row {
    name: String,
    count: u64,
    time_micros: u64,
    /// Known if the row is one mark.
    live_bytes: Option<u64>,
    /// Each with the mark that it came after, spelt as for `--at`, or empty if that is not known.
    peaks: Vec<(PhasePeak, String)>,
}

impl Row {
    /// Of the fullest device, or of the host.
    fn peak(&self, of_host: bool) -> Option<&(PhasePeak, String)> {
        self.peaks.iter().filter(|(peak, _)| peak.host == of_host).min_by_key(|(peak, _)| Reverse(peak.bytes))
    }

    fn bytes(&self, of_host: bool) -> u64 {
        self.peak(of_host).map_or(0, |(peak, _)| peak.bytes)
    }
}

fn of_mark(mark: &Mark, is_repeated: bool) -> Row {
    let name = if is_repeated { marks::numbered(&mark.name, mark.number) } else { mark.name.clone() };
    let peaks = mark.peaks.iter().map(|&peak| (peak, String::new())).collect();
    Row { name, count: 1, time_micros: mark.time_micros, live_bytes: Some(mark.live_bytes), peaks }
}

fn of_phase(phase: &Phase, process: &Process) -> Row {
    let after = |peak: &PhasePeak| match phase {
        Phase { series: true, .. } | Phase { count: 0, .. } => String::new(),
        Phase { count: 1, mark, .. } => mark.clone(),
        Phase { mark, .. } => marks::numbered(mark, peak.mark_number),
    };
    let only = process.marks.iter().find(|mark| phase.count == 1 && mark.name == phase.mark);
    Row {
        name: if phase.count == 0 { "(start)".into() } else { phase.mark.clone() },
        count: phase.count,
        time_micros: phase.first_micros,
        live_bytes: only.map(|mark| mark.live_bytes),
        peaks: phase.peaks.iter().map(|peak| (*peak, after(peak))).collect(),
    }
}

/// Merges the rows whose names differ only in their numbers.
fn by_series(rows: Vec<Row>) -> Vec<Row> {
    let mut merged = Vec::<(String, Row)>::new();
    for row in rows {
        let pattern = Phase::pattern(&row.name);
        match merged.iter_mut().find(|(known, _)| *known == pattern) {
            Some((_, series)) => {
                (series.name, series.count, series.live_bytes) = (pattern, series.count + row.count, None);
                series.peaks.extend(row.peaks);
            }
            None => merged.push((pattern, row)),
        }
    }
    merged.into_iter().map(|(_, row)| row).collect()
}

fn rows(process: &Process) -> Vec<Row> {
    // The first phase is the one before any mark.
    let (start, named) = process.phases.split_at(process.phases.len().min(1));
    let is_repeated = |mark: &Mark| marks::is_repeated(process, &mark.name);
    let rows = match named.iter().map(|phase| of_phase(phase, process)) {
        _ if process.marks.len() <= ROWS => process.marks.iter().map(|mark| of_mark(mark, is_repeated(mark))).collect(),
        by_name if by_name.len() <= ROWS => by_name.collect(),
        by_name => by_series(by_name.collect()),
    };
    start.iter().filter(|start| !start.peaks.is_empty()).map(|start| of_phase(start, process)).chain(rows).collect()
}

/// Empty if the process has no marks.
pub fn of(process: &Process) -> String {
    let mut rows = rows(process);
    if rows.is_empty() {
        return String::new();
    }
    // Of too many rows, keep the first ones, the last ones, and the one with the highest peak.
    let (count, highest) = (rows.len(), (0..rows.len()).max_by_key(|&place| rows[place].bytes(false)));
    let mut places = 0..;
    rows.retain(|_| places.next().is_some_and(|it| it <= ROWS / 2 || it + ROWS / 2 >= count || Some(it) == highest));
    let left_out = (count > rows.len()).then(|| format!("  and {} more names, which --json has\n", count - rows.len()));

    let (is_grouped, has_host) = (rows.iter().any(|row| row.count > 1), processes::host_peak(process).is_some());
    let devices = processes::device_peaks(process).count();
    let device = |row: &Row| row.peak(false).map(|(peak, _)| processes::space(peak.device, false)).unwrap_or_default();
    let highest_after = |row: &Row| match row.peak(devices == 0).filter(|_| row.count > 1) {
        Some((peak, mark)) if mark.is_empty() => time(peak.time_micros),
        Some((_, mark)) => mark.clone(),
        None => String::new(),
    };
    let columns: [Column; _] = [
        (true, "MARK", &|row| row.name.clone()),
        (is_grouped, ">COUNT", &|row| if row.count > 0 { number(row.count) } else { String::new() }),
        (true, if is_grouped { ">FIRST" } else { ">TIME" }, &|row| time(row.time_micros)),
        (true, ">LIVE", &|row| row.live_bytes.map(size).unwrap_or_default()),
        (devices > 0, ">PEAK", &|row| size(row.bytes(false))),
        (devices > 1, "ON", &device),
        (has_host, ">HOST PEAK", &|row| size(row.bytes(true))),
        (is_grouped, "HIGHEST AFTER", &highest_after),
    ];
    let (headings, cells): (Vec<_>, Vec<_>) = columns.iter().filter(|it| it.0).map(|it| (it.1, it.2)).unzip();
    let table = table(&headings, rows.iter().map(|row| cells.iter().map(|cell| cell(row)).collect()), "  ");
    format!(
        "\n  At each mark, and the peak from there to the next:\n{}{}",
        headed(&table),
        left_out.unwrap_or_default()
    )
}
