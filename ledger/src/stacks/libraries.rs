//! What is known of runtimes and libraries, by the names of their files and functions.

use super::definitions::Owner;
use syclscope_proto::v1::Frame;
use wildmatch::WildMatch;

const RUNTIME_MODULES: [&str; 5] = ["libsycl.so", "libsycl-preview.so", "libur_", "libumf.so", "libxptifw.so"];
const LEVEL_ZERO_MODULES: [&str; 3] = ["libze_loader.so", "libze_tracing_layer.so", "libze_validation_layer.so"];
const STANDARD_MODULES: [&str; 4] = ["libc.so", "libpthread.so", "libstdc++.so", "ld-linux"];
/// The first two are PyTorch's.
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

/// What kind of code a frame is in.
#[derive(Clone, Copy)]
pub struct Traits {
    /// SYCL, Level Zero or syclscope, with their headers.
    pub is_runtime: bool,
    pub is_standard: bool,
    /// It allocates for its caller.
    pub is_wrapper: bool,
    pub is_cache: bool,
    pub is_pytorchs_cache: bool,
    pub is_installed: bool,
    pub is_python: bool,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn owner_by_name(path: &str) -> Owner {
    let owners = [
        (&RUNTIME_MODULES[..], Owner::Runtime),
        (&LEVEL_ZERO_MODULES, Owner::LevelZero),
        (&STANDARD_MODULES, Owner::Standard),
    ];
    let found = owners.into_iter().find(|(names, _)| names.iter().any(|name| file_name(path).starts_with(name)));
    found.map_or(Owner::Program, |(_, owner)| owner)
}

impl Traits {
    /// `wrappers` are the user's own.
    pub(crate) fn of(frame: &Frame, owner: Owner, wrappers: &[WildMatch]) -> Self {
        let Frame { function, file, module, .. } = frame;
        let begins = |prefixes: &[&str]| prefixes.iter().any(|prefix| function.starts_with(prefix));
        let has = |names: &[&str]| names.iter().any(|name| function.contains(name));
        let is_runtime = owner.is_runtime()
            || begins(&["sycl::", "syclscope::"])
            || file.contains("/include/sycl/")
            || file_name(file) == "syclscope.h"
            || function == "syclscope_send";
        let is_standard =
            owner == Owner::Standard || begins(&["std::", "__gnu_cxx::"]) || file.contains("/include/c++/");
        let is_cache = has(&CACHING_ALLOCATORS);
        Self {
            is_runtime,
            is_standard,
            is_wrapper: is_runtime
                || is_standard
                || is_cache
                || begins(&WRAPPERS)
                || wrappers.iter().any(|pattern| pattern.matches(function)),
            is_cache,
            is_pytorchs_cache: has(&CACHING_ALLOCATORS[..2]) || file_name(module) == "libc10_xpu.so",
            is_installed: INSTALLED.iter().any(|place| file.contains(place) || module.contains(place)),
            is_python: module.is_empty() && (file.ends_with(".py") || file_name(file).starts_with('<')),
        }
    }

    /// Whether it says nothing about the program.
    pub fn is_plumbing(self) -> bool {
        self.is_runtime || self.is_standard
    }
}
