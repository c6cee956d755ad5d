//! What needs a reading of the device, a clock or a gap to go with a full device.

use super::*;
use level_zero_sys::{ZE_RESULT_ERROR_DEVICE_LOST, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY};
use syclscope_wording::devices::unexplained;

/// A discrete device of 1,000 MiB.
fn on_a_gpu() -> Script {
    let mut script = Script::default();
    script.add_with(1, GpuDevice { device: 1, pci: 1, memory_bytes: 1000 * MIB, ..GpuDevice::default() }, &[0; 16]);
    script
}

/// Allocates in a slab of its own.
fn grant(script: &mut Script, bytes: u64) -> u64 {
    let (origin, address, kind) = (script.origin("main:1"), script.new_id() << 32, MemoryKind::Device as u64);
    script.add(1, SlabCreate { address, bytes, kind, device: 1, ..SlabCreate::default() });
    script.add(1, Alloc { origin, ..alloc(address, bytes) });
    address
}

fn failing(result: u32) -> CallFailed {
    CallFailed { result: result.into(), ..CallFailed::default() }
}

#[test]
fn a_device_that_others_have_filled_is_nearly_full_too() {
    for (used, kind) in [(950, FindingKind::FailedAllocation), (850, FindingKind::DeviceLost)] {
        let mut script = on_a_gpu();
        grant(&mut script, 100 * MIB);
        script.add(0, DeviceSample { used_bytes: used * MIB, total_bytes: 1000 * MIB, ..DeviceSample::default() });
        let process = script.add(1, failing(ZE_RESULT_ERROR_DEVICE_LOST)).report();
        assert_eq!(found(&process), [(kind, 1, 0)]);
        assert_eq!(process.findings[0].evidence.contains("all processes together used 950 MiB"), used == 950);
    }
}

#[test]
fn out_of_host_memory_is_the_hosts_unless_the_device_is_nearly_full() {
    for (held, device) in [(950, Some(0)), (100, None)] {
        let mut script = on_a_gpu();
        grant(&mut script, held * MIB);
        let process = script.add(1, failing(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)).report();
        assert_eq!(process.findings[0].device, device);
    }
}

#[test]
fn a_gap_keeps_what_was_over_before_it_and_proves_nothing_after() {
    let gap = Dropped { total: 1, ..Dropped::default() };
    let (mut before, mut after) = (on_a_gpu(), on_a_gpu());
    grant(&mut before, 1001 * MIB);
    assert_eq!(found(&before.add(1, gap).report()), [(FindingKind::OverCapacity, 1, MIB)]);
    grant(after.add(1, gap), 1001 * MIB);
    assert_eq!(found(&after.report()), []);
}

#[test]
fn the_drivers_cache_explains_only_what_was_just_freed() {
    let mut script = on_a_gpu();
    let address = grant(&mut script, 500 * MIB);
    script.add(1, free(address)).add(1, SlabDestroy { address, ..SlabDestroy::default() });
    let sample = DriverSample { device_bytes: 200 * MIB, ..DriverSample::default() };
    let soon = unexplained(&script.add(0, sample).report().devices[0]).unwrap();
    assert!(soon.contains("up to 80 MiB that was just freed"), "{soon}");
    script.time += 12_000_000;
    assert_eq!(unexplained(&script.add(0, sample).report().devices[0]), None);
}

#[test]
fn a_reading_that_overtakes_an_allocation_leaves_no_unexplained_bytes() {
    let mut script = on_a_gpu();
    grant(&mut script, 100 * MIB);
    script.add(0, DriverSample { device_bytes: 610 * MIB, ..DriverSample::default() });
    grant(&mut script, 500 * MIB);
    let device = script.report().devices.remove(0);
    assert_eq!([device.unexplained_bytes, device.layer_peaks.unwrap().unexplained_bytes], [Some(10 * MIB); 2]);
    // What two readings agree on is not explained by a slab that comes later.
    script.add(0, DriverSample { device_bytes: 610 * MIB, ..DriverSample::default() });
    script.add(0, DriverSample { device_bytes: 610 * MIB, ..DriverSample::default() });
    grant(&mut script, 50 * MIB);
    assert_eq!(script.report().devices[0].layer_peaks.unwrap().unexplained_bytes, Some(10 * MIB));
}

#[test]
fn a_pools_probe_is_no_peak_of_an_unused_device() {
    let mut script = on_a_gpu();
    script.add(
        1,
        SlabCreate { address: 8, bytes: 1, kind: MemoryKind::Device as u64, device: 1, ..SlabCreate::default() },
    );
    let device = script.report().devices.remove(0);
    assert_eq!(device.layer_peaks.unwrap().reserved_bytes, Some(0));
}
