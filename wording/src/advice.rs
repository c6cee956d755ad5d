//! Advice in words: what to change, what that gains, and how sure it is.

use crate::frames::{self, Paths};
use crate::{counted, holders, number, processes, size, time};
use syclscope_proto::v1::{
    Advice, AdviceKind, AdviceObstacle, Certainty, DeviceAdvice, Doubt, Frame, MemoryKind, ProcessAdvice, UsePlace,
};

const NAMED_PLACES: usize = 3;

pub const CHECK: &str = "This holds for this run's input. Make the changes, and run it again to check.";

/// Advice of one sort, under the sentence that sums it up.
pub struct Section<'a> {
    pub lead: String,
    pub pieces: Vec<&'a Advice>,
}

/// Fills in the words of an answer.
pub fn explain(process: &mut ProcessAdvice) {
    for device in &mut process.devices {
        for advice in device.advice.iter_mut().chain(&mut device.conditional_advice) {
            advice.name = holders::name(advice.call_site.as_ref(), advice.part.as_ref());
            advice.change = change(advice);
        }
    }
    process.notes = notes(process);
}

/// The sections of one device's advice. The first is always present. `place` names the device.
pub fn sections<'a>(process: &ProcessAdvice, device: &'a DeviceAdvice, place: &str) -> Vec<Section<'a>> {
    let (idle, plain): (Vec<_>, Vec<_>) = device.advice.iter().partition(|advice| advice.kind() == AdviceKind::Idle);
    let verdict = match plain.len() {
        0 if process.obstacle() != AdviceObstacle::Unspecified => String::new(),
        0 if !device.unjudged.is_empty() || !device.conditional_advice.is_empty() => {
            " Nothing is known to be allocated too early or freed too late for it.".into()
        }
        0 => " Allocating later or freeing earlier would not lower it.".into(),
        count => format!(" With {}, {} would do.", counted(count as u64, "change"), size(device.possible_peak_bytes)),
    };
    let further = |what: &str, bytes, pieces: Vec<&'a Advice>| {
        let too = if plain.is_empty() { "" } else { " too" };
        (!pieces.is_empty()).then(|| Section { lead: format!("{what}{too}, {} would do.", size(bytes)), pieces })
    };
    let further = [
        further("With idle memory moved to the host", device.offloaded_peak_bytes, idle),
        further(
            "If you know that these changes are safe, and make them",
            device.conditional_peak_bytes,
            device.conditional_advice.iter().collect(),
        ),
    ];
    let first =
        Section { lead: format!("The peak of {place} is {}.{verdict}", size(device.peak_bytes)), pieces: plain };
    [first].into_iter().chain(further.into_iter().flatten()).collect()
}

/// `40 MiB`, `8 MiB at a time, in 99 of 100 allocations`
pub fn amount(advice: &Advice) -> String {
    let (bytes, Advice { count, allocations, .. }) = (size(advice.bytes), advice);
    match advice.kind() {
        AdviceKind::Idle if *count > 1 => format!("up to {bytes}, {} times", number(*count)),
        AdviceKind::Idle => bytes,
        _ if count < allocations => {
            format!("{bytes}, in {} of {}", number(*count), counted(*allocations, "allocation"))
        }
        _ if *count > 1 => format!("{bytes} at a time, in {}", counted(*count, "allocation")),
        _ => bytes,
    }
}

/// `The peak falls from 120 MiB to 80 MiB.`
pub fn gain(advice: &Advice) -> String {
    let [before, after] = [advice.peak_before_bytes, advice.peak_after_bytes].map(size);
    match advice.peak_before_bytes.saturating_sub(advice.peak_after_bytes) {
        0 => format!("The peak stays at {before}, but the changes below need this one."),
        gained if before == after => format!("The peak falls by {}, to {after}.", size(gained)),
        _ => format!("The peak falls from {before} to {after}."),
    }
}

fn change(advice: &Advice) -> String {
    let is_buffer = advice.memory_kind() == MemoryKind::Buffer;
    let (after, before) = (places(&advice.after, "after"), places(&advice.before, "before"));
    let free = if is_buffer { "Destroy" } else { "Free" };
    // A buffer waits by itself, and a pool hands a block out again only to later work.
    let wait = if is_buffer || advice.in_pool { "" } else { " Wait for that work to end first." };
    let repeats = |places: &[UsePlace], when| match places.iter().any(|place| place.repeats) {
        true => format!(" That line runs repeatedly, so do this only {when}."),
        false => String::new(),
    };
    let (last, first) =
        (repeats(&advice.after, "after the last time"), repeats(&advice.before, "before the first time"));
    match advice.kind() {
        AdviceKind::NeverUsed if advice.count < advice.allocations => {
            "No kernel, copy or fill uses these. Allocate it only when it will be used.".into()
        }
        AdviceKind::NeverUsed => "No kernel, copy or fill uses it. Do not allocate it.".into(),
        // dpnp holds a line's temporaries until their work has ended.
        AdviceKind::FreedLate if advice.is_temporary => {
            "Its last use is in the line that makes it. Wait there for that work to end, and free it if you still \
             hold it."
                .into()
        }
        AdviceKind::FreedLate => format!("{free} it after its last use, {after}.{last}{wait}"),
        AdviceKind::AllocatedEarly if advice.before.is_empty() => {
            "No use of it was seen so far. Allocate it only when it is needed.".into()
        }
        AdviceKind::AllocatedEarly if advice.with_fill => {
            format!("Allocate and fill it just before it is needed, {before}.{first}")
        }
        AdviceKind::AllocatedEarly => format!("Allocate it just before its first use, {before}.{first}"),
        AdviceKind::Idle | AdviceKind::Unspecified => {
            format!("Move it to the host after its use {after}. Bring it back before its use {before}.")
        }
    }
}

/// `in relax at solver.cpp:30, or after the call in main at solver.cpp:52`
fn places(all: &[UsePlace], side: &str) -> String {
    let located = |frame: &Frame| frames::located(frame, Paths::FileName);
    let is_alone = all.len() == 1;
    let one = |place: &UsePlace| {
        let at = place
            .call_site
            .as_ref()
            .map_or_else(|| "at a line that is not known".into(), |at| format!("in {}", located(at)));
        let from = |call: Option<&Frame>| call.map(|call| format!(" from {}", located(call))).unwrap_or_default();
        let caller = from(place.caller.as_ref());
        match &place.outer_call {
            Some(call) if is_alone => format!("{at}, or {side} the call in {}{caller}", located(call)),
            call => format!("{at}{}{caller}", from(call.as_ref())),
        }
    };
    let rest = (all.len() > NAMED_PLACES).then(|| "at other lines".into());
    Vec::from_iter(all.iter().take(NAMED_PLACES).map(one).chain(rest)).join(" or ")
}

/// `Likely: safe unless code outside SYCL uses it.`
pub fn certainty(advice: &Advice) -> String {
    let unless = |doubt| match doubt {
        Doubt::HostTable => "a kernel reads its address from shared or host memory",
        Doubt::OtherBackend | Doubt::Unspecified => "code outside SYCL uses it",
        Doubt::Shared => "the host uses it, as it may with shared memory",
        Doubt::Unfinished => "the rest of the run needs it",
        Doubt::OpaqueWork => "hidden work uses it (a native command, or oneMKL on a CPU)",
    };
    let mut doubts = Vec::from_iter(advice.doubts().map(unless));
    // Put the gravest doubt first. It has the highest number.
    doubts.reverse();
    let lead = match advice.certainty() {
        Certainty::Sure => return "Sure: no other use of it was seen, or is suspected.".into(),
        Certainty::Likely => "Likely",
        Certainty::Conditional | Certainty::Unspecified => "Conditional",
    };
    format!("{lead}: safe unless {}.", doubts.join(", or "))
}

fn obstacle(obstacle: AdviceObstacle) -> &'static str {
    match obstacle {
        AdviceObstacle::UsesUnrecorded => {
            "this recording does not have its kernels' launches. Record it again; `syclscope doctor` checks the runtime"
        }
        AdviceObstacle::KernelsUnseen => "no launch of a kernel was seen, so it is not known when its memory is used",
        AdviceObstacle::LifetimesLost => "events were lost, so its peak is not known. `syclscope run` loses none",
        AdviceObstacle::UsesLost => "uses of memory were lost. `syclscope run` loses none",
        AdviceObstacle::Cache => "a cache holds it, and does not say which parts it has handed out",
        AdviceObstacle::Library => "an installed library allocated it for itself",
        AdviceObstacle::Exported => "other processes may use it",
        AdviceObstacle::Graph => "a graph has its address",
        AdviceObstacle::Untraceable | AdviceObstacle::Unspecified => {
            "kernels can reach images and mapped memory without being given them"
        }
    }
}

fn notes(process: &ProcessAdvice) -> Vec<String> {
    let mut notes = Vec::new();
    match process.obstacle() {
        AdviceObstacle::Unspecified => {}
        lost @ AdviceObstacle::UsesLost => {
            notes.push(format!("There is advice only about the first part of the run: {}.", obstacle(lost)))
        }
        other => notes.push(format!("There is no advice: {}.", obstacle(other))),
    }
    if process.history_from_micros > 0 {
        notes.push(format!(
            "Retention has removed the events before {}. The peaks are those since then, and older memory gets advice \
             only from its next use on.",
            time(process.history_from_micros)
        ));
    }
    for device in &process.devices {
        let place = processes::space(Some(device.index), false);
        notes.extend(device.unjudged.iter().map(|unjudged| {
            format!(
                "There is no advice about {} of the peak of {place}: {}.",
                size(unjudged.bytes),
                obstacle(unjudged.obstacle())
            )
        }));
        notes.extend(device.is_estimate.then(|| {
            format!(
                "The run is too varied to keep whole, so the figures for {place} are from the fullest moments of each \
                 line, and may be too low."
            )
        }));
    }
    notes
}
