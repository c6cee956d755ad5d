//! What is particular to PyTorch's tensors: its answers to a refusal, and their last uses.

use super::*;

const OUT_OF_DEVICE_MEMORY: u64 = 39;
const SEGMENTS: [u64; 2] = [1 << 40, 2 << 40];

/// A segment on each of two devices, and one refusal each to PyTorch's allocator and to other code on the first.
fn refused_twice() -> Script {
    let mut script = Script::default();
    let module = Module { id: 1, ..Module::default() };
    script.add_with(1, module, format!("/lib/{}", pytorch::ALLOCATOR_LIBRARY).as_bytes());
    let id = script.new_id();
    script.add_with(1, Stack { id }, &Captured::Native { module: 1, offset: 8 }.to_word().to_le_bytes());
    let origin = Origin { location: 0, stack: id as u32 }.into();
    for (device, segment) in (1..).zip(SEGMENTS) {
        script.add(1, Alloc { origin, device, ..alloc(segment, 20 * MIB) });
    }
    script.add(1, Alloc { origin, result: OUT_OF_DEVICE_MEMORY, ..alloc(0, 40 * MIB) });
    script.hold_as("other:1", Alloc { result: OUT_OF_DEVICE_MEMORY, ..alloc(0, 7) });
    script
}

fn refused_bytes(script: &Script) -> Vec<u64> {
    script.report().findings.iter().filter_map(|finding| Some(finding.failure.as_ref()?.bytes)).collect()
}

#[test]
fn a_tensor_withdraws_only_pytorchs_refusals_on_its_own_device() {
    let mut script = refused_twice();
    let tensor = |segment| Alloc { pool: pytorch::POOL, ..block(segment, MIB) };
    assert_eq!(refused_bytes(script.add(1, tensor(SEGMENTS[1]))), [40 * MIB, 7]);
    assert_eq!(refused_bytes(script.add(1, tensor(SEGMENTS[0]))), [7]);
    // Later tensors have nothing to check, and the other failure keeps its holders.
    let failures = script.ledger().failures;
    assert_eq!((failures.refusals_to_pytorch.len(), failures.snapshots.len()), (0, 1));
}

#[test]
fn pytorchs_own_error_replaces_the_refusal_that_led_to_it() {
    let mut script = refused_twice();
    script.add(1, TensorRefused { origin: 0, index: 0, bytes: 30 * MIB });
    assert_eq!(refused_bytes(&script), [30 * MIB, 7]);
    assert_eq!(script.report().findings[0].failure.as_ref().unwrap().error, "UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY");
}

#[test]
fn a_tensor_is_called_unused_only_if_kernels_were_seen() {
    let is_called_unused = |launches| {
        let mut script = uses::recording();
        script.hold(&format!("{}:1 step:2", pytorch::TENSOR_FUNCTION), MIB);
        (0..launches).for_each(|_| uses::launch(&mut script, 1, Launch::default(), [&[]; 5]));
        let held = script.add(0, Ended {}).report().findings.remove(0);
        held.is_tensors && held.idleness.is_some_and(|idleness| idleness.last_use.is_none())
    };
    assert_eq!([0, 1].map(is_called_unused), [false, true]);
}
