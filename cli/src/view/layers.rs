//! The table of `show` that compares each GPU's memory as the program, Level Zero, the kernel and the device count it.

use super::style::headed;
use super::text::table;
use itertools::Itertools;
use syclscope_proto::v1::{Device, End, Process};
use syclscope_wording::size;

const HEADINGS: [&str; 9] =
    ["DEVICE", ">LIVE", ">RESERVED", ">DRIVER", ">IN SYSTEM", ">UNEXPLAINED", ">DEVICE USED", ">BY OTHERS", ">TOTAL"];

/// In the order of the headings.
type Figures = [Option<u64>; 8];

/// Empty if the process has no Level Zero device.
pub fn of(process: &Process) -> String {
    let devices = Vec::from_iter(process.devices.iter().filter(|device| device.reserved_bytes.is_some()));
    if devices.is_empty() {
        return String::new();
    }
    // At exit the runtime gives its pools back with the leaks still in them, so the last figures would not add up.
    let has_exited = process.end() == End::Exited;
    let figures = Vec::from_iter(devices.iter().copied().map(if has_exited { highest } else { latest }));
    let rows = devices.iter().zip(&figures).map(|(device, figures)| {
        [name(device)].into_iter().chain(figures.map(|bytes| bytes.map_or_else(|| "?".into(), size))).collect()
    });
    let caption = if has_exited { "  The most that each layer held while the program ran:\n" } else { "" };

    let is_hidden = devices.iter().any(|device| device.device_used_hidden);
    let shares_a_card = |charged: &Device| {
        devices.iter().any(|other| other.index != charged.index && other.pci_address == charged.pci_address)
    };
    let notes = [
        (
            devices.iter().any(|device| device.driver_device_bytes.is_some() && shares_a_card(device)),
            "DRIVER, IN SYSTEM and UNEXPLAINED are a whole card's, and stand in its first row.",
        ),
        (
            has_exited
                && devices.iter().any(|device| device.driver_device_bytes.or(device.device_used_bytes).is_some()),
            "From DRIVER on, figures are read once a second, and can miss a shorter peak.",
        ),
        (is_hidden, "The kernel tells DEVICE USED only to a collector that has CAP_PERFMON, as root does."),
        (
            !is_hidden && figures.iter().flatten().any(Option::is_none),
            "? was not read. `syclscope doctor --self-test` tells which layers can be read here.",
        ),
    ];
    let notes = notes.into_iter().filter(|&(applies, _)| applies).map(|(_, note)| format!("  {note}\n"));
    format!("\n{caption}{}{}", headed(&table(&HEADINGS, rows, "  ")), String::from_iter(notes))
}

fn name(device: &Device) -> String {
    let address = Some(device.pci_address.clone()).filter(|address| !address.is_empty());
    let parts = [Some(device.index.to_string()), address, device.tile.map(|tile| format!("tile {tile}"))];
    parts.into_iter().flatten().join(" ")
}

fn latest(device: &Device) -> Figures {
    [
        device.totals.map(|totals| totals.live_bytes),
        device.reserved_bytes,
        device.driver_device_bytes,
        device.driver_system_bytes,
        device.unexplained_bytes,
        device.device_used_bytes,
        device.device_unexplained_bytes,
        device.device_total_bytes,
    ]
}

fn highest(device: &Device) -> Figures {
    let peaks = device.layer_peaks.unwrap_or_default();
    [
        device.totals.map(|totals| totals.peak_bytes),
        peaks.reserved_bytes,
        peaks.driver_device_bytes,
        peaks.driver_system_bytes,
        peaks.unexplained_bytes,
        peaks.device_used_bytes,
        peaks.device_unexplained_bytes,
        device.device_total_bytes,
    ]
}
