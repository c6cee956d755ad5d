//! The table that compares the processes, such as the ranks of a job, on one scale.

use super::curve::Scale;
use super::{frames, table, width};
use crate::budget::Share;
use crate::colours;
use crate::gather::{DETAILED_PROCESSES, DRAWN_PROCESSES, Subject};
use crate::text::{self, counted, tame};
use maud::{Markup, html};
use syclscope_proto::v1::Holder;
use syclscope_wording::findings;
use syclscope_wording::processes::{live_bytes, peak_bytes as peak};
use syclscope_wording::{ranks, size};

/// A peak that is this much above the median is pointed out.
const OUTLIER_PERCENT: f64 = 10.;
const JOBS: usize = 4;
/// How many rows the height of `.scrolling` has room for.
const ROWS_IN_SIGHT: usize = 11;

pub fn section(subjects: &[Subject], share: Share) -> Markup {
    let (kept, left_out) = share.cut(subjects, DRAWN_PROCESSES);
    let mut peaks: Vec<_> = subjects.iter().map(|subject| peak(subject.process)).collect();
    peaks.sort();
    let (lowest, median, highest) = (peaks[0], peaks[(peaks.len() - 1) / 2], peaks[peaks.len() - 1]);
    let micros = subjects.iter().map(|subject| subject.process.duration_micros).max().unwrap_or(0);
    let (scale, coloured) = (Scale { columns: 60, micros, bytes: highest }, colours::holders(subjects));
    let headings =
        ["Process", "Host", "Job", "Live bytes over time", ">Peak", "Who held it", ">Live", ">Findings", "End"];
    let launches = ranks::launches(subjects.iter().map(|subject| subject.process));
    html! {
        section #processes {
            h2 { "Processes" }
            p {
                "The peaks of their fullest devices range from " (size(lowest)) " to " (size(highest))
                ", with a median of " (size(median)) "."
            }
            @for imbalance in launches.iter().take(JOBS).filter_map(|launch| launch.imbalance()) {
                p {
                    (imbalance.headline())
                    @for (place, holder) in imbalance.holders.iter().enumerate() {
                        (if place == 0 { ": " } else { "; " }) (holder.amount()) " by " (tame(&holder.name))
                    }
                    "."
                }
            }
            ul.legend {
                @for (colour, &holder) in coloured.iter().enumerate() {
                    li { i.swatch.{ "c" (colour) } {} (frames::holder(holder)) }
                }
                li { i.swatch {} "others" }
            }
            div.scrolling tabindex="0" role="group" aria-label="Processes" {
                (table(&headings, kept.iter().map(|subject| row(subject, scale, [median, highest], &coloured))))
            }
            p.note {
                "The table has " (counted(kept.len() as u64, "process")) ", the worst first"
                @if kept.len() > ROWS_IN_SIGHT { "; scroll it for the rest" } ". "
                span.scripted { "Click one to see it in the sections below. " }
                @if subjects.len() > DETAILED_PROCESSES {
                    "Charts and tables are here for the " (DETAILED_PROCESSES) " processes with the gravest findings and "
                    "the highest peaks. For another, run " code { "syclscope report PID" } "."
                    @if left_out > 0 { " Left out of this list: " (counted(left_out as u64, "process")) "." }
                }
            }
        }
    }
}

fn row(
    Subject { process, curve, detail }: &Subject,
    scale: Scale,
    [median, highest]: [u64; 2],
    coloured: &[&Holder],
) -> Vec<Markup> {
    let excess = (peak(process) as f64 / median as f64 - 1.) * 100.;
    let name = text::process_name(process);
    vec![
        html! {
            @if detail.is_some() { a href="#timeline" data-process=(tame(&process.id)) { (name) } } @else { (name) }
            " " span.place { "pid " (process.pid) }
        },
        html! { (tame(&process.host)) },
        html! { (tame(process.job.as_ref().map_or("", |job| &job.id))) },
        scale.draw(curve, process.duration_micros, None),
        html! {
            @if median > 0 && excess >= OUTLIER_PERCENT {
                span.worse title="above the median" { (format!("+{excess:.0}%")) } " "
            }
            data value=(peak(process)) { (size(peak(process))) }
        },
        html! {
            div.bar style=(width(peak(process), highest)) {
                @for (colour, holder) in coloured.iter().enumerate() {
                    @let bytes = colours::held_by(holder, process);
                    @if bytes > 0 { i.{ "c" (colour) } style=(width(bytes, peak(process))) title=(size(bytes)) {} }
                }
            }
        },
        html! { data value=(live_bytes(process)) { (size(live_bytes(process))) } },
        html! { (findings::count(process, false)) },
        html! { (text::ending(process)) @if process.incomplete { ", " span.worse { "incomplete" } } },
    ]
}
