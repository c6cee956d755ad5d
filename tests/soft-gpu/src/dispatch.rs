//! The library's exports: one function per dispatch table.

use std::ffi::c_void;

use level_zero_sys::*;

use crate::ffi::EntryPoints;

const IMPLEMENTED: &[EntryPoints] = &[
    crate::command_list::ENTRY_POINTS,
    crate::device::ENTRY_POINTS,
    crate::device_properties::ENTRY_POINTS,
    crate::driver::ENTRY_POINTS,
    crate::event::ENTRY_POINTS,
    crate::graph::ENTRY_POINTS,
    crate::image::ENTRY_POINTS,
    crate::ipc::ENTRY_POINTS,
    crate::kernel::ENTRY_POINTS,
    crate::memory::ENTRY_POINTS,
    crate::queue::ENTRY_POINTS,
    crate::sysman::ENTRY_POINTS,
    crate::virtual_memory::ENTRY_POINTS,
];

pub fn find(lists: &[EntryPoints], name: &str) -> Option<*const c_void> {
    let mut entries = lists.iter().copied().flatten();
    entries.find(|entry| entry.0 == name).map(|entry| entry.1)
}

pub extern "C" fn unsupported() -> ze_result_t {
    ZE_RESULT_ERROR_UNSUPPORTED_FEATURE
}

/// # Safety
/// `out` is null or the table that `export` fills, as of `version`.
unsafe fn fill(export: &str, version: ze_api_version_t, out: *mut *const c_void) -> ze_result_t {
    if out.is_null() {
        return ZE_RESULT_ERROR_INVALID_NULL_POINTER;
    }
    let tables = CORE_TABLES.iter().chain(SYSMAN_TABLES);
    for table in tables.filter(|table| table.export == export) {
        for (index, slot) in table.slots_in(version).iter().enumerate() {
            let function = find(IMPLEMENTED, slot.name).unwrap_or(unsupported as *const c_void);
            // SAFETY: the caller's table has every slot of the version that it asked for.
            unsafe { out.add(index).write(function) };
        }
    }
    ZE_RESULT_SUCCESS
}

macro_rules! export {
    ($($export:ident $({ $($slots:tt)* })?)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $export(
            version: ze_api_version_t,
            table: *mut *const c_void,
        ) -> ze_result_t {
            // SAFETY: the loader passes the table that this export is named for.
            unsafe { fill(stringify!($export), version, table) }
        }
    )*};
}

with_core_tables!(export);
with_sysman_tables!(export);

// The loader wants these from every driver. They stay empty, which it reports as unsupported.
export! {
    zesGetOverclockProcAddrTable zesGetSchedulerProcAddrTable zesGetPerformanceFactorProcAddrTable
    zesGetPowerProcAddrTable zesGetFrequencyProcAddrTable zesGetEngineProcAddrTable
    zesGetStandbyProcAddrTable zesGetFirmwareProcAddrTable zesGetFabricPortProcAddrTable
    zesGetTemperatureProcAddrTable zesGetPsuProcAddrTable zesGetFanProcAddrTable
    zesGetLedProcAddrTable zesGetRasProcAddrTable zesGetDiagnosticsProcAddrTable
    zetGetDeviceProcAddrTable zetGetContextProcAddrTable zetGetCommandListProcAddrTable
    zetGetModuleProcAddrTable zetGetKernelProcAddrTable zetGetMetricProcAddrTable
    zetGetMetricGroupProcAddrTable zetGetMetricStreamerProcAddrTable
    zetGetMetricQueryPoolProcAddrTable zetGetMetricQueryProcAddrTable zetGetDebugProcAddrTable
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_point_has_a_slot() {
        for (name, _) in IMPLEMENTED.iter().copied().flatten() {
            let tables = CORE_TABLES.iter().chain(SYSMAN_TABLES);
            let mut slots = tables.flat_map(|table| table.slots);
            assert!(slots.any(|slot| slot.name == *name), "{name}");
        }
    }
}
