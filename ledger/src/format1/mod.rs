//! Brings a checkpoint of version 1 up to date.
//!
//! Totals, live allocations and stacks carry over whole. That version kept one peak and one history for each site,
//! whatever its devices. So those go to the site's main device, and a device's own peak has holders only if it was the
//! process's peak too.

mod memory;
mod stored;

pub use stored::Ledger as Stored;

use crate::Ledger;
use crate::losses::Losses;
use crate::marks::Marks;
use crate::memory::address_map::{PROGRAM, Placed, Range};
use crate::memory::failures::{Failed, Failures, PostMortem, Streak};
use crate::memory::freeing::{Pending, PendingFree};
use crate::memory::misuses::{MisuseKey, Occurrences};
use crate::memory::reserved::HeldSlab;
use crate::memory::{Account, Memory, Space};
use crate::stacks::Places;
use crate::stacks::definitions::CodeOwner;
use syclscope_proto::v1::{MemoryKind, Peak, Process};

impl From<Stored> for Ledger {
    fn from(old: Stored) -> Self {
        let (mut memory, main_accounts) = memory::upgrade(old.memory, old.slabs, &old.mappings, &old.sharing);
        // Which marks came before a peak is not known, so it counts as before them all.
        memory.accounts.marks = old.marks.len() as u64;
        let mut ledger = Self {
            entries: old.entries,
            next_sequence: old.next_sequence,
            events: old.events,
            now: old.now,
            losses: Losses::from_counts(old.dropped, old.dropping, old.lost),
            torn_down: old.torn_down,
            ended: old.ended,
            silent: old.silent,
            signal: old.signal,
            exit_code: old.exit_code,
            caveats: old.caveats,
            definition_bytes: old.definition_bytes,
            places: places(old.places),
            hook: old.hook,
            devices: old.devices,
            failures: failures(&old.incidents, &memory, &main_accounts),
            memory,
            mappings: old.mappings,
            sharing: old.sharing,
            buffers: old.buffers,
            objects: old.objects,
            marks: Marks::from_latest(old.marks),
            graphs: old.graphs,
            transfers: old.transfers,
            pending: pending(old.pending),
            ..Self::default()
        };
        ledger.begin_stretch();
        ledger.graphs.executables.values_mut().for_each(|graph| graph.sound_at = None);
        // It is not known whether a misuse came before a gap or after it.
        let after_losses = ledger.losses_before(u64::MAX);
        for (key, stored::Occurrences { count, bytes, since, first }) in old.incidents.misuses {
            let all = Occurrences { count, bytes, since, first: None, evidence: first };
            ledger.misuses.insert(MisuseKey { after_losses, ..key }, all);
        }
        ledger
    }
}

/// Gives the summary at the head of such a checkpoint its peaks, without their times.
pub fn upgrade_summary(process: &mut Process) {
    let devices = process.devices.iter().map(|device| (Some(device.index), false, device.totals));
    let others = process
        .memory
        .iter()
        .filter(|row| row.device.is_none())
        .map(|row| (None, row.kind() == MemoryKind::Host, row.totals));
    let peaks = devices.chain(others).filter_map(|(device, host, totals)| {
        let totals = totals.filter(|totals| totals.allocations + totals.failed_allocations > 0)?;
        Some(Peak { device, host, bytes: totals.peak_bytes, live_bytes: totals.live_bytes, ..Peak::default() })
    });
    process.peaks = peaks.collect();
}

fn places(old: stored::Places) -> Places {
    let mut places = Places::default();
    places.define(|all| {
        (all.texts, all.locations, all.python_frames) = (old.texts, old.locations, old.python_frames);
        (all.modules, all.symbols) = (old.modules, old.symbols);
        all.modules.values_mut().for_each(|module| module.owner = CodeOwner::of(&module.path, 0));
        old.stacks.into_iter().for_each(|(id, words)| all.define_stack(id, &words));
    });
    old.origins.into_iter().for_each(|origin| _ = places.site(origin));
    places
}

fn failures(old: &stored::Incidents, memory: &Memory, main_accounts: &[Account]) -> Failures {
    let mut failures = Failures::default();
    let account_of = |first: &stored::PostMortem| {
        let rows = memory.accounts.rows.iter().filter(|row| row.account.device == first.device);
        rows.max_by_key(|row| row.gauge.totals().failed_allocations).map(|row| row.account).unwrap_or_default()
    };
    for (number, (&site, stored::Occurrences { count, since, first, .. })) in (0..).zip(&old.failures) {
        let stored::PostMortem { bytes, alignment, result, mut live_bytes, idle_bytes, .. } = *first;
        let account = account_of(first);
        let mut held = Vec::new();
        for &(site, amount) in &first.holders {
            let main = main_accounts.get(site.0 as usize).copied().unwrap_or_default();
            let is_there = main.space() == account.space() || account.space() == Space::UnknownDevice;
            held.extend(memory.holdings.find(site, main).filter(|_| is_there).map(|id| (id, amount)));
        }
        // With no device, that version gave the bytes of the whole process.
        if account.space() == Space::Host {
            live_bytes = held.iter().map(|(_, amount)| amount.bytes).fold(0, u64::saturating_add);
        }
        // A key that no real revision of the holdings reaches.
        let holders = (u64::MAX - number, account.space());
        failures.snapshots.insert(holders, held);
        let first = PostMortem { alignment, ..PostMortem::new(bytes, result, live_bytes, idle_bytes, holders) };
        failures.by_site.insert((site, account), Failed { sizes: [(bytes, *count)].into(), since: *since, first });
    }
    for (&thread, stored::Streak { bytes, last, sites }) in &old.streaks {
        let sites = sites
            .iter()
            .filter_map(|(site, &count)| Some(((*site, account_of(&old.failures.get(site)?.first)), count)));
        failures.streaks.insert(thread, Streak { bytes: *bytes, last: *last, sites: sites.collect() });
    }
    failures
}

fn pending(old: stored::Pending) -> Pending {
    let frees = old.frees.into_iter().map(|(thread, stored::PendingFree { time, address, allocation, judged })| {
        let removed = allocation.map(|it| Placed { depth: PROGRAM, base: address, range: Range::Allocation(it) });
        (thread, PendingFree { time, address, removed, blocks: Vec::new(), is_reported: judged })
    });
    let slabs = old.slabs.into_iter().map(|(thread, slab)| (thread, HeldSlab { slab, since: 0 }));
    Pending { frees: frees.collect(), slabs: slabs.collect(), unplaced: old.unplaced, had_unplaced: old.had_unplaced }
}
