//! The kinds of finding: each one's rank, severity and words, and the lost events that would invalidate it.

mod advice;
mod evidence;
mod full_device;
mod kernels;
mod last_use;
mod library;

pub(crate) use evidence::was_full;
pub use last_use::last_use;

use crate::{counted, fragmentation, holders, processes, size, spaced};
use syclscope_proto::v1::{Finding, FindingKind, Holder, Layer, LossClass, MemoryKind, Process};

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    /// The program did something wrong, or was refused.
    Grave,
    Serious,
    Mild,
    /// It costs time only.
    Slight,
}

/// All that is fixed about one kind of finding.
pub struct Kind {
    /// Findings are listed by rank, from 0.
    pub rank: u8,
    pub severity: Severity,
    pub invalidated_by: &'static [LossClass],
    /// Whether the `bytes` of several can be added up.
    pub adds_up: bool,
    /// `3 MiB in 3 allocations`, to follow the kind's name.
    amount: fn(&Finding) -> String,
    /// `3 MiB leaked in 3 allocations`, to stand alone.
    claim: fn(&Finding) -> String,
    evidence: fn(&Finding, &Process) -> String,
    advice: fn(&Finding, &Process) -> &'static str,
}

const MISUSE: Kind = Kind {
    rank: 0,
    severity: Severity::Grave,
    invalidated_by: &[LossClass::Lifetimes],
    adds_up: true,
    amount: calls,
    claim: calls,
    evidence: evidence::of_misuse,
    advice: |_, _| "",
};
const HELD: Kind =
    Kind { severity: Severity::Serious, amount: |it| in_allocations(it, ""), evidence: |_, _| String::new(), ..MISUSE };

/// The table of the kinds.
pub fn kind(kind: FindingKind) -> Kind {
    match kind {
        FindingKind::FailedAllocation => Kind {
            rank: 0,
            invalidated_by: &[],
            adds_up: false,
            amount: |it| if is_of_calls(it) { format!("out of memory in {}", calls(it)) } else { requests(it) },
            claim: |it| match is_of_calls(it) {
                true => format!("Out of memory in {}", calls(it)),
                false => format!("{} failed", requests(it)),
            },
            evidence: evidence::of_failure,
            advice: advice::for_failure,
            ..MISUSE
        },
        FindingKind::UseAfterFree => Kind {
            rank: 1,
            claim: |it| format!("Freed memory used in {}", calls(it)),
            advice: |_, _| "Free this memory only after its last use, and after the last replay of any graph that refers to it.",
            ..MISUSE
        },
        FindingKind::FreedInFlight => Kind {
            rank: 2,
            // The wait may be among the lost uses.
            invalidated_by: &[LossClass::Lifetimes, LossClass::Uses],
            amount: |it| counted(it.count, "free"),
            claim: |it| format!("Memory freed while still in use in {}", calls(it)),
            evidence: kernels::of_early_free,
            advice: |_, _| "Wait for that work, on its event or its queue, before the free.",
            ..MISUSE
        },
        FindingKind::InvalidPointer => Kind {
            rank: 3,
            claim: |it| format!("A kernel given a pointer that it cannot use in {}", calls(it)),
            evidence: kernels::of_invalid_pointer,
            advice: kernels::for_invalid_pointer,
            ..MISUSE
        },
        FindingKind::DoubleFree => Kind {
            rank: 4,
            claim: |it| format!("Memory freed again in {}", calls(it)),
            advice: |_, _| "Free this memory once: give it one owner, or clear the pointer at the first free.",
            ..MISUSE
        },
        FindingKind::OutOfBounds => Kind {
            rank: 5,
            claim: |it| format!("An allocation overrun in {}", calls(it)),
            advice: |_, _| "Make the size fit the allocation. A count of elements may have been taken for a count of bytes.",
            ..MISUSE
        },
        FindingKind::InvalidFree => Kind {
            rank: 6,
            claim: |it| format!("A wrong pointer freed in {}", calls(it)),
            advice: |_, _| "Free the pointer that the allocation returned, in the context that it was made in.",
            ..MISUSE
        },
        // After the misuses, any of which may be its cause.
        FindingKind::DeviceLost => Kind {
            rank: 7,
            invalidated_by: &[],
            amount: |_| "first noticed in this call".into(),
            claim: |_| "The device was lost".into(),
            evidence: full_device::of_loss,
            advice: |_, _| {
                "The cause is usually earlier work: a kernel that used a wrong pointer, or ran for too long. Look in \
                 `dmesg`, and give the address of a page fault to `syclscope whois`."
            },
            ..MISUSE
        },
        FindingKind::OverCapacity => Kind {
            rank: 8,
            // The ledger itself stops looking for it after a gap.
            invalidated_by: &[],
            adds_up: false,
            amount: full_device::excess_amount,
            claim: full_device::excess_amount,
            evidence: full_device::of_excess,
            advice: full_device::for_excess,
            ..HELD
        },
        FindingKind::Growth => Kind {
            rank: 9,
            amount: |it| if it.object_kind.is_some() { objects(it) } else { format!("{} gained", size(it.bytes)) },
            claim: grew,
            evidence: evidence::of_growth,
            advice: advice::for_growth,
            ..HELD
        },
        FindingKind::Leak => Kind {
            rank: 10,
            claim: |it| in_allocations(it, " leaked"),
            advice: |it, _| {
                advice::unless_cached(it, "Free this memory, or destroy its buffer, before the program ends.")
            },
            ..HELD
        },
        FindingKind::HeldAtDeath => {
            Kind { rank: 11, claim: |it| in_allocations(it, " held at death"), advice: advice::for_death, ..HELD }
        }
        FindingKind::HandleLeak => Kind {
            rank: 12,
            severity: Severity::Mild,
            amount: objects,
            claim: |it| format!("{} never destroyed", objects(it)),
            advice: advice::for_handles,
            ..HELD
        },
        FindingKind::Churn => Kind {
            rank: 13,
            severity: Severity::Slight,
            claim: |it| in_allocations(it, " freed and allocated again"),
            evidence: evidence::of_churn,
            advice: |_, _| "Allocate once, outside the loop, and use the memory again.",
            ..HELD
        },
        // From a newer collector, which has given it its evidence and advice.
        FindingKind::Unspecified => Kind { rank: u8::MAX, claim: |it| in_allocations(it, ""), ..HELD },
    }
}

pub fn is_invalidated_by(finding: FindingKind, loss: LossClass) -> bool {
    kind(finding).invalidated_by.contains(&loss)
}

/// Gives a finding its name, its evidence and its advice.
pub fn explain(finding: &mut Finding, process: &Process) {
    let kind = kind(finding.kind());
    finding.name = holders::name(finding.call_site.as_ref(), finding.part.as_ref());
    finding.failure.iter_mut().for_each(|failure| holders::give_names(&mut failure.holders));
    finding.excess.iter_mut().for_each(|excess| holders::give_names(&mut excess.holders));
    (finding.evidence, finding.advice) = ((kind.evidence)(finding, process), (kind.advice)(finding, process).into());
    library::explain(finding);
    fragmentation::explain(finding);
}

/// Who held the device's memory when it ran out. Empty where that is beside the point.
pub fn held_then(finding: &Finding) -> &[Holder] {
    let of_failure = finding.failure.as_ref().filter(|failure| !failure.over_limit).map(|failure| &failure.holders);
    of_failure.or(finding.excess.as_ref().map(|excess| &excess.holders)).map_or(&[], Vec::as_slice)
}

/// `3 MiB in 3 allocations on device 1`
pub fn amount(finding: &Finding, process: &Process) -> String {
    (kind(finding.kind()).amount)(finding) + &whereabouts(finding, process)
}

/// `3 MiB leaked in 3 allocations on device 1`
pub fn claim(finding: &Finding, process: &Process) -> String {
    (kind(finding.kind()).claim)(finding) + &whereabouts(finding, process)
}

/// ` on device 1`. It is empty where the process uses only that device, unless the device refused memory or was
/// overfilled.
fn whereabouts(finding: &Finding, process: &Process) -> String {
    let is_one_of_several =
        finding.failure.is_some() || finding.excess.is_some() || processes::device_peaks(process).count() > 1;
    match finding.device {
        Some(_) if is_one_of_several => format!(" on {}", processes::space(finding.device, false)),
        None if finding.memory_kind() == MemoryKind::Host => " on the host".into(),
        _ => String::new(),
    }
}

/// How many findings a process has, with those that its answer had no room for.
pub fn count(process: &Process, suppressed: bool) -> u64 {
    let omitted = process.omitted_findings.iter().filter(|omitted| omitted.suppressed == suppressed);
    let given = if suppressed { &process.suppressed } else { &process.findings };
    given.len() as u64 + omitted.map(|omitted| omitted.findings).sum::<u64>()
}

/// Whether what failed was no allocation.
fn is_of_calls(finding: &Finding) -> bool {
    finding.failure.as_ref().is_some_and(|failure| failure.call.is_some())
}

fn calls(finding: &Finding) -> String {
    counted(finding.count, "call")
}

fn in_allocations(finding: &Finding, verb: &str) -> String {
    format!("{}{verb} in {}", size(finding.bytes), counted(finding.count, "allocation"))
}

/// `2 Level Zero command lists`
fn objects(finding: &Finding) -> String {
    let layer = if finding.layer() == Layer::Runtime { "" } else { "Level Zero " };
    counted(finding.count, &format!("{layer}{}", spaced(finding.object_kind())))
}

/// `5 requests for 40 MiB each`
fn requests(finding: &Finding) -> String {
    let smallest = finding.failure.as_ref().map_or(finding.bytes, |failure| failure.smallest_bytes);
    let [smallest, largest] = [smallest, finding.bytes].map(size);
    let sizes = if smallest == largest { largest } else { format!("{smallest} to {largest}") };
    format!("{} for {sizes}{}", counted(finding.count, "request"), if finding.count > 1 { " each" } else { "" })
}

fn grew(finding: &Finding) -> String {
    let what = match finding.growth.as_ref().map(|growth| growth.of.as_str()) {
        Some("handles") => return format!("{} piled up", objects(finding)),
        Some("reserved_bytes") => "Reserved memory",
        Some("pinned_bytes") => "Freed memory that other processes keep open",
        Some("unexplained_bytes") => "Unexplained memory",
        _ => "Memory",
    };
    format!("{what} grew by {}", size(finding.bytes))
}
