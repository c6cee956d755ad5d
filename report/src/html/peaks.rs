//! Each device's own peak, and who held it.

use super::{findings, only_for};
use crate::budget::Share;
use crate::gather::Subject;
use crate::text::{capitalised, tame};
use maud::{Markup, html};
use syclscope_proto::v1::{Peak, Process};
use syclscope_wording::{holders, number, processes, size, tensors, time};

const PEAKS: usize = 256;
const HOLDERS: usize = 1024;
const SCOPES: usize = 1024;

pub fn section(subjects: &[Subject], share: Share) -> Markup {
    html! {
        section #peaks {
            h2 { "Who held each peak" }
            @for Subject { process, .. } in subjects.iter().filter(|subject| subject.detail.is_some()) {
                (only_for(process, subjects, of_process(process, share)))
            }
        }
    }
}

fn of_process(process: &Process, share: Share) -> Markup {
    html! {
        @if process.peaks.is_empty() { p { "Nothing was allocated." } }
        @for peak in share.cut(&process.peaks, PEAKS).0 { (one(process, peak, share)) }
        (scopes(process, share))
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

/// A series of scopes, such as `step 1`, `step 2` and so on, has one row.
fn scopes(process: &Process, share: Share) -> Markup {
    let scopes = Vec::from_iter(process.scopes.iter().filter(|scope| !scope.in_series));
    let rows = share.cut(&scopes, SCOPES).0.iter().map(|scope| {
        let [peak, own, live] = [scope.peak_bytes, scope.own_peak_bytes, scope.live_bytes].map(size);
        let (path, place) = (tame(&holders::scope(&scope.path)), processes::space(scope.device, scope.host));
        super::cells([path, place, peak, own, live, number(scope.allocations)])
    });
    html! {
        @if !scopes.is_empty() {
            h3 { "The peak in each scope" }
            (super::table(&["Scope", "On", ">Peak", ">Own peak", ">Live", ">Allocations"], rows))
            p.note { "The peak is the device's, whoever held it. The other columns count what was allocated in the scope." }
        }
    }
}
