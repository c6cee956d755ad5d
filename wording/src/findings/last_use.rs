//! When the memory of a leak or of growth was last used.

use crate::{size, time, work};
use syclscope_proto::v1::{End, Finding, Idleness, MemoryKind, Process};

const MOMENT_MICROS: u64 = 100_000;

/// `45 MiB untouched for 36m; last used 0.20 s ago, at solver.cpp:41`
pub fn last_use(finding: &Finding, process: &Process) -> Option<String> {
    finding.idleness.as_ref().map(|idleness| words(idleness, finding, process))
}

fn words(idleness: &Idleness, finding: &Finding, process: &Process) -> String {
    let (Some(last), Some(unused)) = (&idleness.last_use, idleness.unused_micros) else {
        return "never given to a kernel, a copy or a fill".into();
    };
    let when = match (process.end() == End::Running, unused < MOMENT_MICROS) {
        (true, true) => "just now".into(),
        (true, false) => format!("{} ago", time(unused)),
        (false, true) => "just before the end".into(),
        (false, false) => format!("{} before the end", time(unused)),
    };
    let used = format!("last used {when}{}", work::at(last.call_site.as_ref()).replacen(' ', ", ", 1));
    // Mention the untouched bytes only if they are a large part, and have been unused for much longer than the rest.
    let Idleness { untouched_bytes: bytes, untouched_micros: micros, .. } = *idleness;
    if bytes == 0 || bytes < finding.bytes / 10 || micros / 2 < unused && !idleness.until_freed {
        return used;
    }
    let by = if matches!(finding.memory_kind(), MemoryKind::Shared | MemoryKind::Host) { " by the device" } else { "" };
    let until = if idleness.until_freed { " before it was freed" } else { "" };
    format!("{} untouched{by} for {}{until}; {used}", size(bytes), time(micros))
}
