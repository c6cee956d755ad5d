//! What to do about a finding, where that depends on its facts.

use super::evidence::was_full;
use crate::signal_name;
use syclscope_proto::v1::{Failure, Finding, Layer, Process, TensorFailure};

pub(super) fn unless_cached(finding: &Finding, advice: &'static str) -> &'static str {
    if finding.in_cache {
        "The stack is only where this cache had to grow. What fills it may be elsewhere."
    } else {
        advice
    }
}

pub(super) fn for_failure(finding: &Finding, _: &Process) -> &'static str {
    match &finding.failure {
        Some(failure) if failure.over_limit => {
            "Split the request: no allocation can be this large, however much is free."
        }
        Some(Failure { tensors: Some(TensorFailure { over_fraction: true, .. }), .. }) => {
            "Free or shrink the largest holders' tensors, or raise the limit of set_per_process_memory_fraction."
        }
        Some(Failure { tensors: Some(_), .. }) => {
            "Free or shrink the largest holders' tensors. PyTorch has emptied its cache as far as it can."
        }
        Some(failure) if was_full(failure) => {
            "Free or shrink what the largest holders keep. If much is idle in pools, trim the pools."
        }
        _ => "Check the size, the alignment and the kind of memory against what the device supports.",
    }
}

pub(super) fn for_growth(finding: &Finding, _: &Process) -> &'static str {
    match finding.growth.as_ref().map_or("", |growth| &growth.of) {
        "handles" => "Release these objects when their work is done. Each holds memory in the driver.",
        "reserved_bytes" => {
            "Pools keep more and more, though no stack holds more. Use fewer distinct sizes, or trim the pools."
        }
        "unexplained_bytes" => {
            "The driver charges more and more for things other than allocations, such as kernels and command lists."
        }
        "pinned_bytes" => "Other processes keep this process's freed memory open. Have them close their IPC handles.",
        _ if finding.is_tensors => {
            "This line made the tensors; a list, a hook or a graph keeps them. syclscope.kept_by() in the script names it."
        }
        _ => unless_cached(
            finding,
            "Find what keeps these allocations, such as a list, a cache or a pool, and have it let go of them.",
        ),
    }
}

/// Only a refusal, or the signal of an out-of-memory killer, is a reason to look at the sizes.
pub(super) fn for_death(finding: &Finding, process: &Process) -> &'static str {
    let was_refused = process.findings.iter().filter_map(|finding| finding.failure.as_ref()).any(was_full);
    let advice = match (process.signal.and_then(signal_name), process.exit_code) {
        _ if was_refused => "The program ended after it was refused memory. Start with the failed allocation.",
        (Some("SIGKILL"), _) => {
            "The program was killed before it could clean up. If it ran out of memory, start with the largest holder."
        }
        (Some("SIGSEGV" | "SIGBUS" | "SIGILL" | "SIGFPE" | "SIGABRT" | "SIGTRAP" | "SIGSYS"), _) => {
            return "The program crashed before it could clean up, so this is no leak. Look for the cause of the crash.";
        }
        (None, Some(1..)) => {
            "The program failed before it could clean up, so this need not be a leak. Mend that failure first."
        }
        _ => "The program ended before it could clean up, so this need not be a leak.",
    };
    unless_cached(finding, advice)
}

pub(super) fn for_handles(finding: &Finding, _: &Process) -> &'static str {
    if finding.layer() == Layer::Adapter {
        "The runtime made this for the call shown and never destroyed it, though no SYCL object is left."
    } else {
        "Destroy or release this object before the program ends. It also keeps its context, and the context's pools, alive."
    }
}
