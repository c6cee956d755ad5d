//! Why a request was refused though memory was idle in the pools' segments.

use crate::findings::was_full;
use crate::{counted, holders, size};
use syclscope_proto::v1::{Failure, Finding, Fragmentation, Holder};

/// Idle memory is mentioned only if it is at least a 20th of what the process had on the device, and a quarter of the
/// request.
const SHARE_OF_THE_DEVICE: u64 = 20;
const SHARE_OF_THE_REQUEST: u64 = 4;
/// A holder is named only if it pins at least a 100th of the idle memory.
const SHARE_OF_THE_IDLE: u64 = 100;

/// The failure and its idle memory, if the device was full and some memory was idle.
fn parts(finding: &Finding) -> Option<(&Failure, &Fragmentation)> {
    let failure = finding.failure.as_ref().filter(|failure| was_full(failure))?;
    Some((failure, failure.fragmentation.as_ref().filter(|it| it.idle_bytes > 0)?))
}

fn matters(failure: &Failure, idle: &Fragmentation) -> bool {
    idle.idle_bytes >= failure.live_bytes.saturating_add(idle.idle_bytes) / SHARE_OF_THE_DEVICE
        && idle.idle_bytes >= failure.bytes / SHARE_OF_THE_REQUEST
}

/// `20 GiB was idle in 1,024 pieces, of which the largest had 19.9 MiB`
pub fn pieces(idle: &Fragmentation) -> String {
    let (all, largest) = (size(idle.idle_bytes), size(idle.largest_idle_bytes));
    let pieces = match idle.idle_pieces {
        0 => return "nothing was idle".into(),
        1 => format!("{all} was idle in one piece"),
        count => format!("{all} was idle in {}, of which the largest had {largest}", counted(count, "piece")),
    };
    match idle.releasable_bytes {
        0 => pieces,
        bytes => {
            let unit = if idle.has_mapped_pages { "pages or segments" } else { "segments" };
            format!("{pieces}; {} of it was whole {unit} with no block", size(bytes))
        }
    }
}

/// For a headline, where enough was idle and no piece was large enough.
pub fn in_short(finding: &Finding) -> Option<String> {
    let (failure, idle) = parts(finding).filter(|(failure, idle)| matters(failure, idle))?;
    (idle.largest_idle_bytes < failure.bytes && failure.bytes <= idle.idle_bytes)
        .then(|| format!("{} was idle in pieces of up to {}", size(idle.idle_bytes), size(idle.largest_idle_bytes)))
}

/// The holders whose blocks pinned much of the idle memory. Empty if fragmentation was not the trouble.
pub fn pinned_by(finding: &Finding) -> &[Holder] {
    let Some((_, idle)) = parts(finding).filter(|(failure, idle)| matters(failure, idle)) else { return &[] };
    let is_real = |holder: &&Holder| holder.pinned_idle_bytes() >= idle.idle_bytes / SHARE_OF_THE_IDLE;
    &idle.holders[..idle.holders.iter().take_while(is_real).count()]
}

/// Adds to a failure's evidence, and replaces its advice if the idle memory would have been enough.
pub(crate) fn explain(finding: &mut Finding) {
    let all = finding.failure.iter_mut().flat_map(|failure| &mut failure.fragmentation);
    all.for_each(|idle| holders::give_names(&mut idle.holders));
    let Some((failure, idle)) = parts(finding) else { return };
    let (matters, was_enough) = (matters(failure, idle), (1..=idle.idle_bytes).contains(&failure.bytes));
    if !matters && !was_enough {
        return;
    }
    let verdict = match was_enough {
        true if idle.largest_idle_bytes < failure.bytes => "No idle piece was large enough: in",
        true => "A pool had room, which this request did not use: in",
        false => "In",
    };
    let evidence = format!(". {verdict} {}, {}", counted(idle.segments, "segment"), pieces(idle));
    let advice = (matters && was_enough).then(|| advice(failure, idle));
    finding.evidence += &evidence;
    advice.into_iter().for_each(|advice| finding.advice = advice.into());
}

fn advice(failure: &Failure, idle: &Fragmentation) -> &'static str {
    let is_pytorchs = failure.tensors.is_some();
    if idle.releasable_bytes >= failure.bytes && !is_pytorchs {
        "Have the pools give back what has no block in it, and try again."
    } else if idle.largest_idle_bytes >= failure.bytes {
        "That room is another pool's or queue's. Take the memory from there, or free the blocks that pin it."
    } else if is_pytorchs && !idle.has_mapped_pages {
        "Free the tensors that pin the idle memory, or set PYTORCH_ALLOC_CONF=expandable_segments:True."
    } else {
        "Free the blocks that pin the idle memory, or allocate them first, or from a pool of their own."
    }
}
