//! Each device's own peak, and who held it.

use super::findings;
use crate::budget::Share;
use crate::gather::Subject;
use crate::text::{capitalised, tame};
use maud::{Markup, html};
use syclscope_proto::v1::{Peak, Process};
use syclscope_wording::{processes, size, tensors, time};

const PEAKS: usize = 256;
const HOLDERS: usize = 1024;

pub fn section(subjects: &[Subject], share: Share) -> Markup {
    html! {
        section #peaks {
            h2 { "Who held each peak" }
            @for Subject { process, .. } in subjects.iter().filter(|subject| subject.detail.is_some()) {
                div data-facts=(tame(&process.id)) {
                    @if subjects.len() > 1 { p { b { (crate::text::process_label(process)) } } }
                    @if process.peaks.is_empty() { p { "Nothing was allocated." } }
                    @for peak in share.cut(&process.peaks, PEAKS).0 { (one(process, peak, share)) }
                    @if process.peaks.len() > 1 { p.note { "The timeline, the flame graph and the tables below are of all of these together." } }
                }
            }
        }
    }
}

fn one(process: &Process, peak: &Peak, share: Share) -> Markup {
    let device = peak.device.and_then(|index| process.devices.get(index as usize));
    html! {
        h3 {
            (capitalised(&tame(&processes::space_in_full(process, peak.device, peak.host)))) ": " b { (size(peak.bytes)) }
            @if let Some(total) = device.and_then(|device| device.device_total_bytes) { " of " (size(total)) }
            " at " (time(peak.time_micros))
            @if !peak.after_mark.is_empty() { ", after the mark “" (tame(&peak.after_mark)) "”" }
        }
        @if !peak.purposes.is_empty() { p { (capitalised(&tame(&tensors::purposes(&peak.purposes)))) "." } }
        (findings::holders(">Held at the peak", share.cut(&peak.holders, HOLDERS).0))
    }
}
