//! What kind of code a frame is in. The runtime and the standard libraries are known here, and the rest from rules.

use super::definitions::CodeOwner;
use super::patterns::Patterns;
use super::tensors::Step;
use syclscope_proto::event::pytorch;
use syclscope_proto::v1::Frame;

const RUNTIME_MODULES: [&str; 5] = ["libsycl.so", "libsycl-preview.so", "libur_", "libumf.so", "libxptifw.so"];
const LEVEL_ZERO_MODULES: [&str; 3] = ["libze_loader.so", "libze_tracing_layer.so", "libze_validation_layer.so"];
const STANDARD_MODULES: [&str; 4] = ["libc.so", "libpthread.so", "libstdc++.so", "ld-linux"];
#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// It is a name or a scope, and no code.
    pub is_name: bool,
    /// SYCL, Level Zero or syclscope, with their headers.
    pub is_runtime: bool,
    pub is_standard: bool,
    /// It allocates for its caller.
    pub is_wrapper: bool,
    pub is_cache: bool,
    pub is_installed: bool,
    pub is_python: bool,
    pub label: Option<u32>,
    /// A stack whose innermost frame is this one is that of a PyTorch tensor.
    pub is_tensor: bool,
    pub role: Option<u32>,
    pub tensor_step: Option<Step>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn is_library(module: &str) -> bool {
    file_name(module).contains(".so")
}

pub(crate) fn owner_by_name(path: &str) -> CodeOwner {
    let owners = [
        (&RUNTIME_MODULES[..], CodeOwner::Runtime),
        (&LEVEL_ZERO_MODULES, CodeOwner::LevelZero),
        (&STANDARD_MODULES, CodeOwner::Standard),
    ];
    let found = owners.into_iter().find(|(names, _)| names.iter().any(|name| file_name(path).starts_with(name)));
    found.map_or(CodeOwner::Program, |(_, owner)| owner)
}

impl Traits {
    pub(crate) fn of(frame: &Frame, owner: CodeOwner, patterns: &Patterns) -> Self {
        if !frame.is_code() {
            return Self { is_name: true, is_wrapper: true, ..Self::default() };
        }
        let Frame { function, file, module, .. } = frame;
        let begins = |prefixes: &[&str]| prefixes.iter().any(|prefix| function.starts_with(prefix));
        let is_runtime = owner.is_runtime()
            || begins(&["sycl::", "syclscope::"])
            || file.contains("/include/sycl/")
            || file_name(file) == "syclscope.h"
            || function == "syclscope_send";
        let is_standard =
            owner == CodeOwner::Standard || begins(&["std::", "__gnu_cxx::"]) || file.contains("/include/c++/");
        let is_cache = patterns.is_cache(frame);
        // Conda, pip, Spack and module trees can be anywhere, but all put libraries with no debug information into
        // `lib`.
        let is_packaged =
            file.is_empty() && is_library(module) && matches!(module.rsplit('/').nth(1), Some("lib" | "lib64"));
        Self {
            is_name: false,
            is_runtime,
            is_standard,
            is_wrapper: is_runtime || is_standard || is_cache || patterns.is_wrapper(frame),
            is_cache,
            is_installed: is_packaged || patterns.is_installed(frame),
            label: patterns.label(frame),
            is_tensor: function == pytorch::TENSOR_FUNCTION,
            role: patterns.role(frame),
            tensor_step: Step::of(function),
            is_python: module.is_empty() && (file.ends_with(".py") || file_name(file).starts_with('<')),
        }
    }

    /// Whether the frame is the runtime's, the standard library's, or a name.
    pub fn is_outside_program(self) -> bool {
        self.is_runtime || self.is_standard || self.is_name
    }
}
