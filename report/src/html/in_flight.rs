//! The work that was in flight at a crash, a kill or a lost device.

use super::{frames, table};
use crate::text::{self, number, tame};
use maud::{Markup, html};
use syclscope_proto::v1::Process;
use syclscope_proto::v1::in_flight::Line;
use syclscope_wording::{processes, time, work};

const PROCESSES: usize = 4;

/// `processes` has the worst first.
pub fn of(processes: &[&Process]) -> Markup {
    let row = |line: &Line| {
        let newest = line.newest.as_ref()?;
        Some(vec![
            html! { (time(newest.time_micros)) },
            html! { (number(line.count)) },
            html! { (tame(&work::name(newest.kind(), &newest.kernel))) },
            html! { (processes::space(line.device, false)) },
            frames::site(newest.call_site.as_ref(), None),
        ])
    };
    let lists = processes.iter().filter_map(|process| Some((process, process.in_flight.as_ref()?)));
    html! {
        @for (process, all) in lists.filter(|(_, all)| all.count > 0).take(PROCESSES) {
            div.in-flight {
                p { "In " (text::process_name(process)) ", " (work::in_flight(all)) "." }
                (table(&[">Newest", ">Count", "Work", "On", "Submitted by"], all.lines.iter().filter_map(row)))
            }
        }
    }
}
