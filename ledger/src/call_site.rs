//! The one frame of a stack that a user should look at first.

use crate::is_standard_library;
use syclscope_proto::v1::Frame;
use syclscope_wording::file_name;
use wildmatch::WildMatch;

const CACHING_ALLOCATORS: [&str; 4] =
    ["XPUCachingAllocator", "CachingHostAllocator", "ggml_sycl_pool", "umpire::strategy::"];
/// Functions that only allocate for their callers begin with one of these.
const WRAPPERS: [&str; 11] = [
    "dpct::",
    "syclcompat::",
    "c10::",
    "at::detail::empty",
    "at::native::empty",
    "DPCTL",
    "Kokkos::",
    "umpire::",
    "amrex::Arena",
    "ggml_sycl_malloc",
    "omp_target_alloc",
];
/// Code under these is installed, not the user's own.
const INSTALLED: [&str; 9] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "<frozen ",
    "/usr/lib",
    "/usr/include/",
    "/opt/intel/",
    "/libmkl_",
    "/libDPCTL",
];

pub fn is_in_caching_allocator(stack: &[Frame]) -> bool {
    stack.iter().any(|frame| CACHING_ALLOCATORS.iter().any(|name| frame.function.contains(name)))
}

/// The first frame that is no allocator wrapper, and the user's own where the stack has one.
pub fn call_site(stack: &[Frame], wrappers: &[String]) -> Option<Frame> {
    let is_wrapper = |frame: &Frame| {
        is_standard_library(frame)
            || super::frames::is_runtime(frame)
            || is_in_caching_allocator(std::slice::from_ref(frame))
            || WRAPPERS.iter().any(|name| frame.function.starts_with(name))
            || wrappers.iter().any(|pattern| WildMatch::new(pattern).matches(&frame.function))
    };
    let is_installed =
        |frame: &Frame| INSTALLED.iter().any(|place| frame.file.contains(place) || frame.module.contains(place));
    let is_python = |frame: &&Frame| {
        frame.module.is_empty() && (frame.file.ends_with(".py") || file_name(&frame.file).starts_with('<'))
    };
    let mut candidates = stack.iter().filter(|frame| !is_wrapper(frame));
    let mut own = candidates.clone().filter(|frame| !is_installed(frame));
    // In a Python program, what XPTI places in C++ is the inside of some package.
    let has_python = stack.iter().any(|frame| is_python(&frame));
    own.find(|frame| !has_python || is_python(frame) || !frame.module.is_empty())
        .or_else(|| candidates.next())
        .or(stack.first())
        .cloned()
}
