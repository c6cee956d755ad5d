//! Judges each layer's figures against what the child has allocated.

use super::child::{FIRST_BYTES, HOST_BYTES, Plan, PlannedGpu, SHARED_BYTES};
use super::level_zero::name_of;
use super::machine;
use super::recorded::Readings;
use crate::doctor::{Check, Subject};
use itertools::Itertools;
use std::cell::LazyCell;
use syclscope_host_probes::{Sysman, Unreadable};
use syclscope_proto::v1::{Device, End, MemoryKind, Process};
use syclscope_wording::{number, size};

const GPU: Subject = Subject("GPU");
const LIVE: Subject = Subject("live");
const RESERVED: Subject = Subject("reserved");
const DRIVER: Subject = Subject("driver");
const DEVICE_USED: Subject = Subject("device used");
const HOST: Subject = Subject("host");
const FREED: Subject = Subject("freed");

const REPORT: &str = "report this as a bug";
/// The kernel's figures may be off by this part of an allocation: drivers round, pool, and allocate for themselves.
const TOLERANCE_DIVISOR: u64 = 4;

/// One device in the two readings before the allocation, and the two after it.
struct DeviceReadings<'a> {
    before: [&'a Device; 2],
    after: [&'a Device; 2],
}

pub fn nothing_recorded() -> Check {
    LIVE.fault(
        "the test program allocated memory, and nothing was recorded",
        "see whether `syclscope doctor` finds a fault in the library or the variables",
    )
}

pub fn layers(plan: &Plan, before: &Readings, after: &Readings) -> Vec<Check> {
    let sysman = LazyCell::new(Sysman::open);
    let mut checks = Vec::new();
    for gpu in &plan.gpus {
        let Some(seen) = DeviceReadings::of(gpu, before, after) else {
            checks.push(GPU.fault(format!("{} is missing from the recording", gpu.name), REPORT));
            continue;
        };
        let (device, held) = (seen.after[1], FIRST_BYTES + gpu.device_bytes + SHARED_BYTES);
        checks.push(GPU.ok(description(device)));
        checks.push(exact(LIVE, device.totals.unwrap_or_default().live_bytes, held));
        checks.push(exact(RESERVED, device.reserved_bytes(), held));
        checks.extend(driver(plan, &seen, &after[1]));
        checks.push(device_used(gpu, &seen, || match &*sysman {
            Ok(sysman) => sysman.memory(&device.pci_address, device.tile, gpu.uuid).err(),
            Err(unreadable) => Some(*unreadable),
        }));
    }
    let host = after[1].memory.iter().filter(|memory| memory.kind() == MemoryKind::Host);
    checks.push(exact(HOST, host.map(|memory| memory.totals.unwrap_or_default().live_bytes).sum(), HOST_BYTES));
    checks
}

pub fn end(plan: &Plan, process: Option<&Process>) -> Check {
    let Some(process) = process.filter(|process| process.end() == End::Exited && !process.incomplete) else {
        return FREED.fault("the test program has exited, but its recording is not complete", REPORT);
    };
    let (totals, all) = (process.totals.unwrap_or_default(), plan.allocations_in_all());
    if [totals.allocations, totals.frees, totals.live_bytes, process.reserved_bytes] == [all, all, 0, 0] {
        return FREED.ok(format!("all {all} allocations, and nothing is left"));
    }
    let (live, reserved) = (size(totals.live_bytes), size(process.reserved_bytes));
    let counts = format!("{} allocations and {} frees", totals.allocations, totals.frees);
    FREED.fault(
        format!("all {all} were freed, but {counts} were seen, with {live} live and {reserved} reserved"),
        REPORT,
    )
}

impl<'a> DeviceReadings<'a> {
    fn of(gpu: &PlannedGpu, before: &'a Readings, after: &'a Readings) -> Option<Self> {
        let both = |[first, second]: &'a Readings| Some([find(first, gpu)?, find(second, gpu)?]);
        Some(Self { before: both(before)?, after: both(after)? })
    }

    /// The figure in each of the four readings, if all have it.
    fn series(&self, figure: impl Fn(&Device) -> Option<u64>) -> Option<[u64; 4]> {
        Some([figure(self.before[0])?, figure(self.before[1])?, figure(self.after[0])?, figure(self.after[1])?])
    }
}

fn find<'a>(process: &'a Process, gpu: &PlannedGpu) -> Option<&'a Device> {
    let digits = format!("{:032x}", u128::from_be_bytes(gpu.uuid));
    process.devices.iter().find(|device| device.uuid.replace('-', "") == digits)
}

fn description(device: &Device) -> String {
    let parts = [
        Some(format!("{}: {}", device.index, device.name)),
        Some(device.pci_address.clone()).filter(|address| !address.is_empty()),
        device.tile.map(|tile| format!("tile {tile}")),
        device.integrated.then(|| "integrated".into()),
        device.device_total_bytes.map(size),
        machine::kernel_driver(&device.pci_address).map(|driver| format!("under {driver}")),
    ];
    parts.into_iter().flatten().join(", ")
}

fn exact(subject: Subject, seen: u64, allocated: u64) -> Check {
    if seen == allocated {
        subject.ok(format!("{}, as allocated", size(seen)))
    } else {
        subject.fault(format!("{} bytes, but {} were allocated", number(seen), number(allocated)), REPORT)
    }
}

fn growth(subject: Subject, before: u64, after: u64, allocated: u64, remedy: &str) -> Check {
    let detail =
        format!("went from {} to {} with {} more of device memory", size(before), size(after), size(allocated));
    let is_near = after.abs_diff(before.saturating_add(allocated)) <= allocated / TOLERANCE_DIVISOR;
    if is_near { subject.ok(detail) } else { subject.fault(detail, remedy) }
}

/// The kernel driver's figure is for a whole card, so it is checked once, at the card's first tile.
fn driver(plan: &Plan, seen: &DeviceReadings, process: &Process) -> Option<Check> {
    let device = seen.after[1];
    if device.pci_address.is_empty() {
        return Some(DRIVER.warning(
            "not read: Level Zero gives no PCI address, by which the kernel driver's figures are found",
            "none; DRIVER and UNEXPLAINED show as `?` here",
        ));
    }
    let is_on_the_card = |other: &&Device| other.pci_address == device.pci_address;
    process.devices.iter().find(is_on_the_card).filter(|first| first.index == device.index)?;
    let on_the_card = plan.gpus.iter().filter(|gpu| find(process, gpu).filter(is_on_the_card).is_some());
    let allocated = on_the_card.map(|gpu| gpu.device_bytes).sum();
    // An integrated GPU has only the system's memory.
    let charged = |device: &Device| {
        Some(device.driver_device_bytes? + if device.integrated { device.driver_system_bytes() } else { 0 })
    };
    Some(match seen.series(charged) {
        Some([_, before, _, after]) => growth(DRIVER, before, after, allocated, REPORT),
        None => DRIVER.warning(
            "not read: the kernel driver gives no memory figures for the process, in /proc/PID/fdinfo or in sysfs",
            "use a newer kernel if you need DRIVER and UNEXPLAINED; WSL2 has no such figures",
        ),
    })
}

fn device_used(gpu: &PlannedGpu, seen: &DeviceReadings, why_unread: impl FnOnce() -> Option<Unreadable>) -> Check {
    let Some([earlier, before, after, later]) = seen.series(|device| device.device_used_bytes) else {
        let (why, remedy) = match seen.after[1] {
            device if device.device_used_hidden => (
                "the kernel reports all memory as free, as it does to a process without CAP_PERFMON".into(),
                "run the collector, and this test, as root or with CAP_PERFMON",
            ),
            device if device.integrated => explain(Some(Unreadable::NoMemoryOfItsOwn)),
            _ => explain(why_unread()),
        };
        return DEVICE_USED.warning(format!("not read: {why}"), remedy);
    };
    let check =
        growth(DEVICE_USED, before, after, gpu.device_bytes, "if no other program uses this GPU, report this as a bug");
    let noise = earlier.abs_diff(before).max(after.abs_diff(later));
    if check.remedy.is_some() && noise > 0 {
        let detail = format!("not checked: it changed by {} while the test program stood still", size(noise));
        return DEVICE_USED.warning(detail, "run the test again when no other program uses this GPU");
    }
    check
}

fn explain(unreadable: Option<Unreadable>) -> (String, &'static str) {
    let (newer, none) = ("install a newer Level Zero loader and GPU driver", "none; DEVICE USED shows as `?` here");
    match unreadable {
        Some(Unreadable::NoLoader) => ("libze_loader.so.1 cannot be loaded".into(), "put it on LD_LIBRARY_PATH"),
        Some(Unreadable::OldLoader) => ("the Level Zero loader is too old to start sysman".into(), newer),
        Some(Unreadable::NoDriver) => {
            ("the GPU driver does not start sysman, which tells how full a device is".into(), newer)
        }
        Some(Unreadable::UnknownDevice) => ("sysman does not list this device".into(), newer),
        Some(Unreadable::NoMemoryOfItsOwn) => ("the device has no memory of its own".into(), none),
        Some(Unreadable::Refused(result)) => (format!("sysman gave {}", name_of(result)), "try again as root"),
        None => ("sysman answered only some of the time".into(), "run the test again"),
    }
}
