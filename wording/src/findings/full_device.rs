//! The words for a device that was over its size, that refused a call other than an allocation, or that was lost.

use crate::{processes, size};
use syclscope_proto::v1::{Excess, Failure, Finding, MemoryKind, Process};

fn place(finding: &Finding, process: &Process) -> String {
    processes::space_in_full(process, finding.device, finding.memory_kind() == MemoryKind::Host)
}

fn place_and_size(finding: &Finding, process: &Process, total: Option<u64>) -> String {
    place(finding, process) + &total.map(|total| format!(" of {}", size(total))).unwrap_or_default()
}

fn error_from(error: &str, call: &str) -> String {
    if call.is_empty() { error.into() } else { format!("{error} from {call}") }
}

fn is_overgranted(excess: &Excess) -> bool {
    excess.granted_bytes > excess.device_total_bytes
}

pub(super) fn was_lost(failure: &Failure) -> bool {
    failure.error.ends_with("_DEVICE_LOST")
}

pub(super) fn of_failed_call(finding: &Finding, failure: &Failure, process: &Process) -> String {
    let what = error_from(&failure.error, failure.call());
    let place = place_and_size(finding, process, failure.device_total_bytes);
    let state = if was_lost(failure) { "it was nearly full, with " } else { "it had " };
    let own = failure.live_bytes.saturating_add(failure.idle_bytes);
    let used = failure.device_used_bytes.filter(|&used| used > own);
    let used = used.map(|used| format!("; all processes together used {}", size(used))).unwrap_or_default();
    let [live, idle] = [failure.live_bytes, failure.idle_bytes].map(size);
    format!("{what}, in {place}; {state}{live} live and {idle} idle in pools{used}")
}

/// `1.5 GiB too much`
pub(super) fn excess_amount(finding: &Finding) -> String {
    let is_overgranted = finding.excess.as_ref().is_none_or(is_overgranted);
    format!("{} {}", size(finding.bytes), if is_overgranted { "too much" } else { "spilled to the system" })
}

pub(super) fn of_excess(finding: &Finding, process: &Process) -> String {
    let Some(excess) = &finding.excess else { return String::new() };
    let place = place(finding, process);
    let [total, granted, spilled, live, idle] =
        [excess.device_total_bytes, excess.granted_bytes, excess.spilled_bytes, excess.live_bytes, excess.idle_bytes]
            .map(size);
    let moved = format!("the kernel driver moved {spilled} of it to the system's memory");
    let what = format!("the driver granted up to {granted} on {place}, which has {total}");
    if excess.spilled_first {
        return format!("{what}; the device had no room, and {moved}; this was the largest holder");
    }
    let moved = if excess.spilled_bytes > 0 { format!(", and {moved}") } else { String::new() };
    format!("{what}{moved}; this call crossed the limit, with {live} live and {idle} idle in pools")
}

pub(super) fn for_excess(finding: &Finding, _: &Process) -> &'static str {
    if finding.excess.as_ref().is_none_or(is_overgranted) {
        "Free or shrink what the largest holders keep. What does not fit is slow to reach, or fails at its first use."
    } else {
        "Free or shrink what the largest holders keep, or move other processes off this device. Spilled memory is slow."
    }
}

pub(super) fn of_loss(finding: &Finding, process: &Process) -> String {
    let Some(loss) = &finding.device_loss else { return String::new() };
    let (what, place) =
        (error_from(&loss.error, &loss.call), place_and_size(finding, process, loss.device_total_bytes));
    format!("{what}, in {place}; it had {} live", size(loss.live_bytes))
}
