//! Kernels and other work, and when memory was last used.

use crate::frames::{self, Paths};
use crate::{counted, number, spaced};
use syclscope_proto::v1::{Frame, InFlight, WorkKind};

/// A kernel's demangled name without SYCL's wrappers, and then as short as a function's.
pub fn kernel_name(whole: &str) -> String {
    let inner = |wrapper: &str| whole.strip_prefix("sycl::_V1::detail::")?.strip_prefix(wrapper)?.strip_suffix('>');
    // The arguments of a rounded kernel are its item, its number of dimensions, and the kernel.
    let rounded = || Some(inner("RoundedRangeKernel")?.split_once(">, ")?.1.split_once(", ")?.1);
    syclscope_symbols::shorten(inner("__pf_kernel_wrapper<").or_else(rounded).unwrap_or(whole).trim_end())
}

/// `kernel Blur`, `a copy`. `kernel` is the whole name.
pub fn name(kind: WorkKind, kernel: &str) -> String {
    match (kind, kernel) {
        (WorkKind::Kernel, "") => "a kernel".into(),
        (WorkKind::Kernel, _) => format!("kernel {}", kernel_name(kernel)),
        (WorkKind::Replay, "") => "a replay".into(),
        (WorkKind::Replay, _) => format!("a replay of kernel {}", kernel_name(kernel)),
        (WorkKind::Advise, _) => "memory advice".into(),
        (WorkKind::HostAccess, _) => "a host accessor".into(),
        (WorkKind::Unspecified, _) => "a command".into(),
        (WorkKind::Fill | WorkKind::Copy | WorkKind::Prefetch | WorkKind::NativeCommand, _) => {
            format!("a {}", spaced(kind))
        }
    }
}

/// ` at blur.cpp:41`, to follow a name. Empty if the place is not known.
pub fn at(call_site: Option<&Frame>) -> String {
    call_site.map(|site| format!(" at {}", frames::place(site, Paths::FileName))).unwrap_or_default()
}

/// `3 commands were in flight at the end`
pub fn in_flight(all: &InFlight) -> String {
    let when = if all.at_device_loss { "when the device was lost" } else { "at the end" };
    match (all.count, all.has_more) {
        (0, false) => format!("no work was in flight {when}"),
        (1, false) => format!("1 command was in flight {when}"),
        (count, false) => format!("{} were in flight {when}", counted(count, "command")),
        (count, true) => format!("more than {} commands were in flight {when}", number(count)),
    }
}

#[test]
fn a_kernel_goes_by_the_name_that_its_author_gave_it() {
    for (whole, short) in [
        ("Blur<float, 3>", "Blur"),
        ("sycl::_V1::detail::__pf_kernel_wrapper<solver::Step>", "solver::Step"),
        ("sycl::_V1::detail::RoundedRangeKernel<sycl::_V1::item<2, true>, 2, Blur<int> >", "Blur"),
        (
            "main::{lambda(sycl::_V1::handler&)#1}::operator()(sycl::_V1::handler&) const::{lambda()#2}",
            "main::{lambda}::{lambda}",
        ),
        ("gemm_kernel", "gemm_kernel"),
    ] {
        assert_eq!(kernel_name(whole), short);
    }
}
