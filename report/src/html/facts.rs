//! A process's devices, handles and transfers.

use super::{cells, frames, table};
use crate::budget::Share;
use crate::gather::Subject;
use crate::text::{self, counted, number, spaced, tame};
use maud::{Markup, html};
use syclscope_proto::v1::{Device, Process, TransferSite};
use syclscope_wording::{devices, size, transfers};

const ROWS: usize = 1024;

pub fn section(subjects: &[Subject], share: Share) -> Markup {
    html! {
        section #facts {
            h2 { "Devices, handles and transfers" }
            @for subject in subjects.iter().filter(|subject| subject.detail.is_some()) { (of(subject.process, share)) }
        }
    }
}

fn transfer_site(site: &TransferSite) -> Vec<Markup> {
    let mut row = cells([size(site.bytes), number(site.count), transfers::direction(site.direction()).into()]);
    row.push(match site.others {
        Some(_) => html! { span.place { (site.name) } },
        None => frames::site(site.call_site.as_ref(), site.part.as_ref()),
    });
    row
}

fn layer_figures(device: &Device) -> [Option<u64>; 4] {
    [device.reserved_bytes, device.driver_device_bytes, device.device_used_bytes, device.device_total_bytes]
}

fn of(process: &Process, share: Share) -> Markup {
    let started = jiff::Timestamp::from_second((process.start_unix_micros / 1_000_000) as i64).unwrap_or_default();
    let moved = process.transfers.unwrap_or_default();
    let (memory, left_out) = share.cut(&process.memory, ROWS);
    let memory = memory.iter().map(|memory| {
        let totals = memory.totals.unwrap_or_default();
        let device = memory.device.and_then(|index| process.devices.get(index as usize));
        let device = device.map_or_else(|| "host".into(), |device| text::device(device.index, &device.name));
        cells([
            device,
            spaced(memory.kind()),
            size(totals.peak_bytes),
            size(totals.live_bytes),
            number(totals.allocations),
        ])
    });
    // Only Level Zero tells what is reserved.
    let gpus = share.cut(&process.devices, ROWS).0.iter().filter(|device| device.reserved_bytes.is_some());
    let has_unread = gpus.clone().any(|device| layer_figures(device).contains(&None));
    let layers = gpus.map(|device| {
        let [reserved, driver, used, total] = layer_figures(device).map(|bytes| bytes.map_or_else(|| "?".into(), size));
        let name = if device.pci_address.is_empty() { &device.name } else { &device.pci_address };
        cells([text::device(device.index, name), reserved, driver, used, total])
    });
    let handles = share.cut(&process.handles, ROWS).0.iter().map(|counts| {
        cells([spaced(counts.object_kind()), spaced(counts.layer()), number(counts.created), number(counts.destroyed)])
    });
    let transfers = [
        ("filled", moved.fill_bytes),
        ("copied in all", moved.copy_bytes),
        ("copied to devices", moved.host_to_device_bytes),
        ("copied from devices", moved.device_to_host_bytes),
        ("copied on devices", moved.device_to_device_bytes),
    ];
    let transfers =
        transfers.into_iter().filter(|&(_, bytes)| bytes > 0).map(|(what, bytes)| cells([what.into(), size(bytes)]));
    html! {
        div data-only-for=(tame(&process.id)) {
            p {
                b { (text::process_label(process)) } " started at " (started) " on " (tame(&process.host))
                @if !process.runtime.is_empty() { ", with DPC++ " (tame(&process.runtime)) }
                ". It has " (counted(process.events, "event")) "."
            }
            div.halves {
                div {
                    (table(&["Device", "Kind", ">Peak", ">Live", ">Allocations"], memory))
                    @if left_out > 0 { p.note { "Left out: " (counted(left_out as u64, "row")) "." } }
                    (table(&["Device, as last seen", ">Reserved", ">Driver's count", ">Used by all", ">Size"], layers))
                    @if has_unread { p.note { "? could not be read. " code { "syclscope doctor --self-test" } " tells why." } }
                    @let causes = share.cut(&process.devices, ROWS).0.iter().filter_map(devices::unexplained);
                    @for remark in devices::mirrored(process).into_iter().chain(causes) { p.note { (text::tame_prose(&remark)) } }
                }
                div {
                    (table(&["Handle", "Layer", ">Created", ">Destroyed"], handles))
                    (table(&["Transfers", ">Bytes"], transfers))
                }
            }
            @let sites = share.cut(&process.transfer_sites, ROWS).0.iter().map(transfer_site);
            div.named-last { (table(&[">Moved", ">Transfers", "Direction", "By"], sites)) }
        }
    }
}
