//! Result codes.

/// What nearly every Level Zero function returns.
pub type ze_result_t = u32;

c_constants! {
    ZE_RESULT_SUCCESS: ze_result_t = 0;
    ZE_RESULT_NOT_READY: ze_result_t = 1;
    ZE_RESULT_ERROR_DEVICE_LOST: ze_result_t = 0x7000_0001;
    ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY: ze_result_t = 0x7000_0002;
    ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY: ze_result_t = 0x7000_0003;
    ZE_RESULT_ERROR_MODULE_BUILD_FAILURE: ze_result_t = 0x7000_0004;
    ZE_RESULT_ERROR_MODULE_LINK_FAILURE: ze_result_t = 0x7000_0005;
    ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET: ze_result_t = 0x7000_0006;
    ZE_RESULT_ERROR_DEVICE_IN_LOW_POWER_STATE: ze_result_t = 0x7000_0007;
    ZE_RESULT_EXP_ERROR_DEVICE_IS_NOT_VERTEX: ze_result_t = 0x7ff0_0001;
    ZE_RESULT_EXP_ERROR_VERTEX_IS_NOT_DEVICE: ze_result_t = 0x7ff0_0002;
    ZE_RESULT_EXP_ERROR_REMOTE_DEVICE: ze_result_t = 0x7ff0_0003;
    ZE_RESULT_EXP_ERROR_OPERANDS_INCOMPATIBLE: ze_result_t = 0x7ff0_0004, since 12;
    ZE_RESULT_EXP_RTAS_BUILD_RETRY: ze_result_t = 0x7ff0_0005, since 12;
    ZE_RESULT_EXP_RTAS_BUILD_DEFERRED: ze_result_t = 0x7ff0_0006, since 12;
    ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS: ze_result_t = 0x7001_0000;
    ZE_RESULT_ERROR_NOT_AVAILABLE: ze_result_t = 0x7001_0001;
    ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE: ze_result_t = 0x7002_0000;
    ZE_RESULT_WARNING_DROPPED_DATA: ze_result_t = 0x7002_0001;
    ZE_RESULT_ERROR_UNINITIALIZED: ze_result_t = 0x7800_0001;
    ZE_RESULT_ERROR_UNSUPPORTED_VERSION: ze_result_t = 0x7800_0002;
    ZE_RESULT_ERROR_UNSUPPORTED_FEATURE: ze_result_t = 0x7800_0003;
    ZE_RESULT_ERROR_INVALID_ARGUMENT: ze_result_t = 0x7800_0004;
    ZE_RESULT_ERROR_INVALID_NULL_HANDLE: ze_result_t = 0x7800_0005;
    ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE: ze_result_t = 0x7800_0006;
    ZE_RESULT_ERROR_INVALID_NULL_POINTER: ze_result_t = 0x7800_0007;
    ZE_RESULT_ERROR_INVALID_SIZE: ze_result_t = 0x7800_0008;
    ZE_RESULT_ERROR_UNSUPPORTED_SIZE: ze_result_t = 0x7800_0009;
    ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT: ze_result_t = 0x7800_000a;
    ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT: ze_result_t = 0x7800_000b;
    ZE_RESULT_ERROR_INVALID_ENUMERATION: ze_result_t = 0x7800_000c;
    ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION: ze_result_t = 0x7800_000d;
    ZE_RESULT_ERROR_UNSUPPORTED_IMAGE_FORMAT: ze_result_t = 0x7800_000e;
    ZE_RESULT_ERROR_INVALID_NATIVE_BINARY: ze_result_t = 0x7800_000f;
    ZE_RESULT_ERROR_INVALID_GLOBAL_NAME: ze_result_t = 0x7800_0010;
    ZE_RESULT_ERROR_INVALID_KERNEL_NAME: ze_result_t = 0x7800_0011;
    ZE_RESULT_ERROR_INVALID_FUNCTION_NAME: ze_result_t = 0x7800_0012;
    ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION: ze_result_t = 0x7800_0013;
    ZE_RESULT_ERROR_INVALID_GLOBAL_WIDTH_DIMENSION: ze_result_t = 0x7800_0014;
    ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX: ze_result_t = 0x7800_0015;
    ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE: ze_result_t = 0x7800_0016;
    ZE_RESULT_ERROR_INVALID_KERNEL_ATTRIBUTE_VALUE: ze_result_t = 0x7800_0017;
    ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED: ze_result_t = 0x7800_0018;
    ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE: ze_result_t = 0x7800_0019;
    ZE_RESULT_ERROR_OVERLAPPING_REGIONS: ze_result_t = 0x7800_001a;
    ZE_RESULT_WARNING_ACTION_REQUIRED: ze_result_t = 0x7800_001b;
    ZE_RESULT_ERROR_INVALID_KERNEL_HANDLE: ze_result_t = 0x7800_001c, since 12;
    ZE_RESULT_EXT_RTAS_BUILD_RETRY: ze_result_t = 0x7800_001d, since 17;
    ZE_RESULT_EXT_RTAS_BUILD_DEFERRED: ze_result_t = 0x7800_001e, since 17;
    ZE_RESULT_EXT_ERROR_OPERANDS_INCOMPATIBLE: ze_result_t = 0x7800_001f, since 17;
    ZE_RESULT_ERROR_SURVIVABILITY_MODE_DETECTED: ze_result_t = 0x7800_0020, since 17;
    ZE_RESULT_ERROR_ADDRESS_NOT_FOUND: ze_result_t = 0x7800_0021, since 17;
    ZE_RESULT_QUERY_TRUE: ze_result_t = 0x7800_0022, since 17;
    ZE_RESULT_QUERY_FALSE: ze_result_t = 0x7800_0023, since 17;
    ZE_RESULT_ERROR_INVALID_GRAPH: ze_result_t = 0x7800_0024, since 17;
    ZE_RESULT_ERROR_GRAPH_CAPTURE_UNSUPPORTED: ze_result_t = 0x7800_0025, since 17;
    ZE_RESULT_ERROR_GRAPH_CAPTURE_INVALIDATED: ze_result_t = 0x7800_0026, since 17;
    ZE_RESULT_ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT: ze_result_t = 0x7800_0027, since 17;
    ZE_RESULT_ERROR_COMMAND_LIST_NOT_CAPTURING: ze_result_t = 0x7800_0028, since 17;
    ZE_RESULT_ERROR_GRAPH_UNJOINED_FORKS: ze_result_t = 0x7800_0029, since 17;
    ZE_RESULT_ERROR_GRAPH_INTERNAL_EVENT: ze_result_t = 0x7800_002a, since 17;
    ZE_RESULT_ERROR_UNKNOWN: ze_result_t = 0x7fff_fffe;
}

/// What Intel's driver returns in place of `ZE_RESULT_QUERY_TRUE` and `ZE_RESULT_QUERY_FALSE`. Only the driver's own
/// `zex_graph.h` declares these codes.
pub const ZE_RESULT_QUERY_TRUE_EXP: ze_result_t = 0x7fff_0000;
pub const ZE_RESULT_QUERY_FALSE_EXP: ze_result_t = 0x7fff_0001;

/// The name of `code` as the headers spell it, such as `ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY`.
pub fn result_name(code: ze_result_t) -> Option<&'static str> {
    CONSTANTS.iter().find(|constant| constant.value == u64::from(code)).map(|constant| constant.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_known_codes_only() {
        assert_eq!(result_name(1), Some("ZE_RESULT_NOT_READY"));
        assert_eq!(result_name(2), None);
    }
}
