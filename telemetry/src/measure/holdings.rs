//! The series that a process's summary gives it, and its devices.

use super::{device_label, handle_labels, memory_labels, transferred_bytes};
use crate::catalogue::Metric::*;
use crate::samples::{Labels, Samples};
use syclscope_proto::v1::{End, Process};

/// `has_connected` says whether the collector was in touch with it, and so could have learnt how it ended.
pub fn holdings(process: &Process, has_connected: bool) -> Samples {
    let (mut samples, totals) = (Samples::default(), process.totals.unwrap_or_default());
    let is_running = process.end() == End::Running;
    for memory in &process.memory {
        // The driver takes back what an ended process held.
        let bytes = if is_running { memory.totals.unwrap_or_default().live_bytes } else { 0 };
        samples.add(Live, &memory_labels(memory), bytes);
    }
    for pin in &process.pinned {
        samples.add(Pinned, &Labels::of("by_pid", pin.by_pid), pin.bytes);
    }
    if let Some(signal) = killer(process, has_connected) {
        samples.add(Killed, &Labels::of("signal", signal), totals.live_bytes);
    }
    for peak in &process.peaks {
        match peak.host {
            true => samples.add(HostPeak, Labels::NONE, peak.bytes),
            false => samples.add(Peak, &device_label(peak.device), peak.bytes),
        }
    }
    for device in &process.devices {
        device.tensors.inspect(|cache| samples.add(TensorPeak, &device_label(Some(device.index)), cache.peak_bytes));
    }
    samples.add(ProcessAllocations, Labels::NONE, totals.allocations);
    samples.add(ProcessFailures, Labels::NONE, totals.failed_allocations);
    samples.add(ProcessDropped, Labels::NONE, process.dropped_events);
    for (direction, bytes) in transferred_bytes(process) {
        samples.add(ProcessTransferred, &direction, bytes);
    }
    if is_running {
        add_objects(&mut samples, process);
        add_devices(&mut samples, process);
    }
    samples
}

fn killer(process: &Process, has_connected: bool) -> Option<String> {
    let name = |number: u32| syclscope_wording::signal_name(number).map_or_else(|| number.to_string(), String::from);
    match process.end() {
        End::Killed => process.signal.map(name),
        End::Abrupt if has_connected && process.exit_code.is_none() => Some("unknown".into()),
        _ => None,
    }
}

fn add_objects(samples: &mut Samples, process: &Process) {
    let buffers = process.buffers.unwrap_or_default();
    samples.add(Buffers, Labels::NONE, buffers.created.saturating_sub(buffers.destroyed));
    for handles in &process.handles {
        samples.add(Handles, &handle_labels(handles), handles.created.saturating_sub(handles.destroyed));
    }
}

fn add_devices(samples: &mut Samples, process: &Process) {
    let mut on_host = process.reserved_bytes;
    for device in &process.devices {
        let index = device_label(Some(device.index));
        let tile = device.tile.map(|tile| tile.to_string()).unwrap_or_default();
        let card = Labels::of("pci_address", &device.pci_address).and("tile", tile).and("uuid", &device.uuid);
        on_host = on_host.saturating_sub(device.reserved_bytes());
        for (metric, labels, reading) in [
            (DeviceOfProcess, &index.joined(&card).and("name", &device.name), Some(1)),
            (Reserved, &index, device.reserved_bytes),
            (Unexplained, &index, device.unexplained_bytes),
            (Mirrored, &index, (device.peak_mirrored_bytes > 0).then_some(device.mirrored_bytes)),
            (Tensors, &index, device.tensors.map(|cache| cache.live_bytes)),
            (IdleCache, &index, device.tensors.map(|cache| cache.idle_bytes())),
            (Driver, &index.clone().and("region", "device"), device.driver_device_bytes),
            (Driver, &index.clone().and("region", "system"), device.driver_system_bytes),
            (DeviceUsed, &card, device.device_used_bytes),
            (DeviceSize, &card, device.device_total_bytes),
            (DeviceUnexplained, &card, device.device_unexplained_bytes),
        ] {
            reading.inspect(|&reading| samples.add(metric, labels, reading));
        }
    }
    if on_host > 0 {
        samples.add(Reserved, &device_label(None), on_host);
    }
}
