//! Records the sizes of modules and kernels, which the driver charges to the process though no call allocates them.

use super::ask::driver;
use crate::recorder::Recorder;
use level_zero_sys::*;
use syclscope_proto::event::{KernelScratch, MAX_BYTES, ModuleSize};

/// For a module that has just been made on `device`.
pub fn record_module(recorder: &Recorder, module: u64, device: u64) {
    let mut bytes = 0;
    let mut it = ze_device_properties_t { stype: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..Default::default() };
    // SAFETY: those are the functions' types, the handles have just been accepted, and the outputs are ours.
    unsafe {
        driver::<ModuleGetNativeBinaryFn>(Function::zeModuleGetNativeBinary)
            .map(|ask| ask(module as _, &mut bytes, std::ptr::null_mut()));
        driver::<DeviceGetPropertiesFn>(Function::zeDeviceGetProperties).map(|ask| ask(device as _, &mut it));
    }
    let factors = [it.numSlices, it.numSubslicesPerSlice, it.numEUsPerSubslice, it.numThreadsPerEU];
    let threads = factors.map(u64::from).into_iter().fold(1, u64::saturating_mul);
    recorder.record(ModuleSize { module, bytes: bytes as u64, threads });
}

/// For a kernel that has just been made. Most need no scratch space, and get no record.
pub fn record_kernel(recorder: &Recorder, kernel: u64, module: u64, name: &[u8]) {
    let mut it = ze_kernel_properties_t { stype: ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES, ..Default::default() };
    // SAFETY: as above.
    unsafe {
        driver::<KernelGetPropertiesFn>(Function::zeKernelGetProperties).map(|ask| ask(kernel as _, &mut it));
    }
    let (spill_bytes, private_bytes) = (it.spillMemSize.into(), it.privateMemSize.into());
    if spill_bytes > 0 || private_bytes > 0 {
        let name = &name[..name.len().min(MAX_BYTES)];
        recorder.record_with(KernelScratch { kernel, module, spill_bytes, private_bytes }, name);
    }
}
