//! The facts behind a finding, in words.

use super::{full_device, kernels};
use crate::{devices, processes, size, tensors, time};
use syclscope_proto::v1::{Failure, Finding, FindingKind, MemoryKind, Misuse, Process};

pub(crate) fn was_full(failure: &Failure) -> bool {
    let is_refusal =
        failure.error.contains("OUT_OF_") || failure.error.ends_with("_FAILURE") || failure.tensors.is_some();
    !failure.over_limit && (is_refusal || full_device::was_lost(failure))
}

pub(super) fn of_failure(finding: &Finding, process: &Process) -> String {
    let Some(failure) = &finding.failure else { return String::new() };
    if let Some(cache) = &failure.tensors {
        return tensors::of_failure(failure, cache, process);
    }
    if failure.call.is_some() {
        return full_device::of_failed_call(finding, failure, process);
    }
    let place = processes::space_in_full(process, failure.device, finding.memory_kind() == MemoryKind::Host);
    let cause = match failure {
        Failure { over_limit: true, .. } => format!("too much for one allocation in {place}"),
        _ if was_full(failure) => format!("when {place} was full"),
        _ => format!("in {place}"),
    };
    let [bytes, live, idle] = [failure.bytes, failure.live_bytes, failure.idle_bytes].map(size);
    format!("{} for {bytes}, {cause}; {live} was live there and {idle} idle in pools", failure.error)
}

pub(super) fn of_misuse(finding: &Finding, _: &Process) -> String {
    // A checkpoint of version 1 has the words and not the facts.
    let Some(Misuse { call, bytes, start, allocation_bytes, segment, error, graph, kernel, .. }) = &finding.misuse
    else {
        return finding.evidence.clone();
    };
    let (an, what) = if *segment { ("a", "pool's segment") } else { ("an", "allocation") };
    let whole = allocation_bytes.unwrap_or(0);
    match (finding.kind(), call.as_str()) {
        (_, name) if name == "kernel" || name == "replay" && (*graph == 0 || !kernel.is_empty()) => {
            kernels::of_freed_argument(finding)
        }
        (_, "replay") => format!("a replay of graph {graph}, which uses a freed {what} of {bytes} bytes"),
        (FindingKind::UseAfterFree, _) => format!("a {call} of {bytes} bytes in a freed {what} of {whole}"),
        (FindingKind::OutOfBounds, _) => {
            format!("a {call} of {bytes} bytes at offset {start} of {an} {what} of {whole}")
        }
        (FindingKind::DoubleFree, _) => format!("a second free of {an} {what} of {whole} bytes"),
        _ if error.is_empty() => format!("a free at offset {start} of {an} {what} of {whole} bytes"),
        _ if allocation_bytes.is_some() => format!("{error} for a free of a live {what}, perhaps of another context"),
        _ => format!("{error} for a free of an address that is no allocation"),
    }
}

pub(super) fn of_growth(finding: &Finding, process: &Process) -> String {
    let Some(growth) = &finding.growth else { return String::new() };
    let duration = time(growth.duration_micros);
    if finding.object_kind.is_some() {
        return format!("{} more in {duration}", finding.count);
    }
    let full = growth
        .seconds_until_full
        .map(|seconds| format!("; the device is full in about {}", time(seconds.saturating_mul(1_000_000))));
    let device = process.devices.iter().find(|it| Some(it.index) == finding.device && growth.of == "unexplained_bytes");
    let causes = device.and_then(devices::unexplained).map(|causes| format!(". {causes}")).unwrap_or_default();
    format!(
        "{} rose by {} a second for {duration}{}{causes}",
        finding.cache.clone().filter(|_| growth.of == "live_bytes").unwrap_or_else(|| growth.of.replace('_', " ")),
        size(growth.per_second),
        full.unwrap_or_default()
    )
}

pub(super) fn of_churn(finding: &Finding, _: &Process) -> String {
    let cost = finding.cost_micros.map(|micros| format!(", which took about {:.1} ms", micros as f64 / 1e3));
    format!("each had a size that this line had just freed{}", cost.unwrap_or_default())
}
