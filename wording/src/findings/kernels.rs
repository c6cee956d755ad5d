//! The words for work that is given the wrong memory, or loses it too early.

use crate::{size, work};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Finding, Misuse, Process, WorkKind};

fn culprit(misuse: &Misuse) -> String {
    work::name(WorkKind::parse(&misuse.call).unwrap_or_default(), &misuse.kernel)
}

/// `allocation of 4 KiB`
fn memory(misuse: &Misuse) -> String {
    let what = if misuse.segment { "pool's segment" } else { "allocation" };
    format!("{what} of {}", size(misuse.allocation_bytes.unwrap_or(misuse.bytes)))
}

fn by_value(misuse: &Misuse) -> &'static str {
    if misuse.by_value { ", inside a by-value argument" } else { "" }
}

pub(super) fn of_early_free(finding: &Finding, _: &Process) -> String {
    let Some(misuse) = &finding.misuse else { return String::new() };
    let (culprit, place) = (culprit(misuse), work::at(finding.launch_site.as_ref()));
    format!("{culprit}{place} was given this {}{}, and nothing waited for it", memory(misuse), by_value(misuse))
}

pub(super) fn of_freed_argument(finding: &Finding) -> String {
    let Some(misuse) = &finding.misuse else { return String::new() };
    format!("{} was given a freed {}{}", culprit(misuse), memory(misuse), by_value(misuse))
}

pub(super) fn of_invalid_pointer(finding: &Finding, _: &Process) -> String {
    let Some(misuse) = &finding.misuse else { return String::new() };
    let what = match misuse.allocation_bytes {
        Some(_) => format!("in another context's {}", memory(misuse)),
        None => "in no allocation, and the device cannot reach ordinary host memory".into(),
    };
    format!("{} was given {:#x}, which is {what}", culprit(misuse), misuse.address)
}

pub(super) fn for_invalid_pointer(finding: &Finding, _: &Process) -> &'static str {
    match finding.misuse.as_ref().and_then(|misuse| misuse.allocation_bytes) {
        Some(_) => "Allocate this memory in the context of the kernel's queue, or give both the same context.",
        None => "Give the kernel memory from malloc_device, malloc_shared or malloc_host, and copy the data into that.",
    }
}
