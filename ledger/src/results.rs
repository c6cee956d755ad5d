//! The names of result codes. UR's errors are small numbers, and Level Zero's are large ones.

/// Those of `ur_result_t` that memory calls give.
const UR_RESULTS: [(u32, &str); 20] = [
    (1, "INVALID_OPERATION"),
    (4, "INVALID_VALUE"),
    (5, "INVALID_CONTEXT"),
    (10, "INVALID_BUFFER_SIZE"),
    (11, "INVALID_MEM_OBJECT"),
    (19, "INVALID_DEVICE"),
    (20, "DEVICE_LOST"),
    (33, "INVALID_IMAGE_SIZE"),
    (35, "MEM_OBJECT_ALLOCATION_FAILURE"),
    (38, "OUT_OF_HOST_MEMORY"),
    (39, "OUT_OF_DEVICE_MEMORY"),
    (40, "OUT_OF_RESOURCES"),
    (44, "UNSUPPORTED_FEATURE"),
    (45, "INVALID_ARGUMENT"),
    (48, "INVALID_NULL_POINTER"),
    (49, "INVALID_SIZE"),
    (50, "UNSUPPORTED_SIZE"),
    (51, "UNSUPPORTED_ALIGNMENT"),
    (64, "INVALID_USM_SIZE"),
    (66, "ADAPTER_SPECIFIC"),
];

/// For a code from either UR or Level Zero.
pub fn result_name(code: u32) -> String {
    let ur = UR_RESULTS.iter().find(|&&(known, _)| known == code).map(|(_, name)| format!("UR_RESULT_ERROR_{name}"));
    ur.unwrap_or_else(|| level_zero_result_name(code))
}

/// For a code that is known to come from Level Zero. Its `NOT_READY` has the number of UR's `INVALID_OPERATION`.
pub(crate) fn level_zero_result_name(code: u32) -> String {
    level_zero_sys::result_name(code).map_or_else(|| format!("result {code:#x}"), Into::into)
}

pub(crate) fn is_device_lost(code: u64) -> bool {
    result_name(code as u32).ends_with("_DEVICE_LOST")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_names_match_the_installed_headers() {
        let conditions = super::UR_RESULTS.map(|(code, _)| format!("{} == {code}", super::result_name(code)));
        syclscope_tests::Runtime::installed().iter().for_each(|runtime| runtime.check_against_headers(&conditions));
    }
}
