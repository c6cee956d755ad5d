//! A question's choice of moments and of memory.

use crate::v1::when::Is;
use crate::v1::{Focus, Landmark, MemoryKind, MemoryTotals, Phase, Process, Totals, When};

impl When {
    pub const PEAK: Self = Self { is: Some(Is::Landmark(Landmark::Peak as i32)) };
    pub const END: Self = Self { is: Some(Is::Landmark(Landmark::End as i32)) };

    pub fn mark(name: &str) -> Self {
        Self { is: Some(Is::Mark(name.into())) }
    }

    pub fn micros(micros: u64) -> Self {
        Self { is: Some(Is::Micros(micros)) }
    }
}

impl Phase {
    /// Replaces each number in `name` with `#`, so that `step 12` becomes `step #`.
    pub fn pattern(name: &str) -> String {
        let mut characters = Vec::from_iter(name.chars().map(|it| if it.is_ascii_digit() { '#' } else { it }));
        characters.dedup_by(|later, earlier| (*earlier, *later) == ('#', '#'));
        characters.into_iter().collect()
    }
}

impl Focus {
    pub fn names_a_moment(&self) -> bool {
        self.at.is_some() || self.since.is_some()
    }

    pub fn chooses_memory(&self) -> bool {
        self.device.is_some() || self.kind != 0
    }

    /// This focus as the value of a request's field: `None` if it chooses nothing.
    pub fn if_any(&self) -> Option<Self> {
        (self.names_a_moment() || self.chooses_memory()).then(|| self.clone())
    }

    pub fn has(&self, device: Option<u32>, kind: MemoryKind) -> bool {
        (self.device.is_none() || self.device == device) && (self.kind == 0 || self.kind() == kind)
    }

    /// Whether some of the chosen memory can be on this device, or else on the host.
    pub fn reaches(&self, device: Option<u32>, is_host: bool) -> bool {
        (self.device.is_none() || self.device == device)
            && (self.kind == 0 || is_host == (self.kind() == MemoryKind::Host))
    }

    /// Leaves the other devices and kinds of memory out of a summary's totals, peaks and findings.
    /// Devices fill up one at a time, so the peak of the totals is then that of the fullest.
    pub fn narrow(&self, process: &mut Process) {
        if !self.chooses_memory() {
            return;
        }
        process.memory.retain(|row| self.has(row.device, row.kind()));
        let rows = &process.memory;
        process.peaks.retain_mut(|peak| {
            let is_there = |row: &&MemoryTotals| {
                row.device == peak.device && peak.host == (row.device.is_none() && row.kind() == MemoryKind::Host)
            };
            let Some(totals) = rows.iter().find(is_there).and_then(|row| row.totals) else { return false };
            if self.kind != 0 {
                (peak.bytes, peak.live_bytes) = (totals.peak_bytes, totals.live_bytes);
            }
            true
        });
        let sum = |of: fn(&Totals) -> u64| rows.iter().flat_map(|row| &row.totals).map(of).fold(0, u64::saturating_add);
        process.totals = Some(Totals {
            allocations: sum(|totals| totals.allocations),
            frees: sum(|totals| totals.frees),
            failed_allocations: sum(|totals| totals.failed_allocations),
            failed_frees: sum(|totals| totals.failed_frees),
            live_bytes: sum(|totals| totals.live_bytes),
            peak_bytes: process.peaks.iter().map(|peak| peak.bytes).max().unwrap_or(0),
        });
        process.scopes.retain(|scope| self.reaches(scope.device, scope.host));
        for findings in [&mut process.findings, &mut process.suppressed] {
            // Keep a finding unless it is known to be about other memory.
            findings.retain(|finding| match finding.memory_kind {
                Some(_) => self.has(finding.device, finding.memory_kind()),
                None => finding.device.is_none() || self.reaches(finding.device, false),
            });
        }
    }
}
