//! Which findings are hidden: by the user's rules, or because a library keeps the thing on purpose.

use syclscope_proto::v1::{Finding, FindingKind, Frame, Layer, Suppression};
use syclscope_wording::file_name;
use wildmatch::WildMatch;

pub fn hides(rules: &[Suppression], finding: &Finding) -> bool {
    is_kept_on_purpose(finding) || rules.iter().any(|rule| fits(rule, finding))
}

fn fits(rule: &Suppression, finding: &Finding) -> bool {
    let [function, file, module] = [&rule.function, &rule.file, &rule.module]
        .map(|pattern| (!pattern.is_empty()).then(|| WildMatch::new(pattern)));
    // A path fits if any tail of it does, so that a rule need not know where the sources were built.
    let path_fits = |pattern: &WildMatch, path: &str| {
        pattern.matches(path) || path.match_indices('/').any(|(slash, _)| pattern.matches(&path[slash + 1..]))
    };
    let frame_fits = |frame: &Frame| {
        function.as_ref().is_none_or(|pattern| pattern.matches(&frame.function))
            && file.as_ref().is_none_or(|pattern| path_fits(pattern, &frame.file))
            && module.as_ref().is_none_or(|pattern| path_fits(pattern, &frame.module))
    };
    let names_no_frame = function.is_none() && file.is_none() && module.is_none();
    (rule.kind == 0 || rule.kind == finding.kind) && (names_no_frame || finding.stack.iter().any(frame_fits))
}

/// The built-in list. It hides only what is left at a clean exit.
fn is_kept_on_purpose(finding: &Finding) -> bool {
    let maker = finding.stack.iter().find(|frame| !frame.module.is_empty() && !crate::is_standard_library(frame));
    let made_by = |names: &[&str]| maker.is_some_and(|frame| names.iter().any(|name| frame.module.contains(name)));
    let in_pytorchs_cache = || {
        finding.stack.iter().any(|frame| {
            frame.function.contains("XPUCachingAllocator")
                || frame.function.contains("CachingHostAllocator")
                || file_name(&frame.module) == "libc10_xpu.so"
        })
    };
    match finding.kind() {
        // With no SYCL object left, only the runtime could have destroyed it.
        FindingKind::HandleLeak if finding.layer() == Layer::Adapter => true,
        // Their default queues, contexts and kernels.
        FindingKind::HandleLeak => {
            made_by(&["/libmkl_", "/libDPCTL", "-packages/dpctl/", "-packages/dpnp/", "/libc10_xpu", "/libtorch_xpu"])
        }
        FindingKind::Leak => made_by(&["/libmkl_"]) || in_pytorchs_cache() || is_dpctls_placeholder(finding),
        _ => false,
    }
}

/// Each extension module that uses dpctl's C++ interface keeps one byte as its default memory object.
/// It makes that itself, whereas a user's array is made by `usm_ndarray`.
fn is_dpctls_placeholder(finding: &Finding) -> bool {
    let mut outwards = finding.stack.iter().skip_while(|frame| !frame.function.ends_with("MemoryUSMHost")).skip(1);
    let is_from_an_extension = outwards
        .next()
        .is_some_and(|caller| caller.module.contains(".cpython-") && !caller.module.contains("/_usmarray."));
    finding.bytes == finding.count && is_from_an_extension
}
