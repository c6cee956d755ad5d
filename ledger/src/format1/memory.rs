//! Builds the address map, the accounts and the holdings from the separate tables of version 1.

use super::stored;
use crate::Moment;
use crate::memory::accounts::Accounts;
use crate::memory::address_map::{BLOCKS, DRIVER, PROGRAM, Range, Segment};
use crate::memory::freed::FreedKind;
use crate::memory::habits::{Habits, Reuse};
use crate::memory::mappings::Mappings;
use crate::memory::peaks::Gauge;
use crate::memory::reserved::{HeldSlab, Reserved};
use crate::memory::sharing::Sharing;
use crate::memory::{Account, Allocation, Amount, Freed, Memory, Space};
use crate::stacks::Site;
use itertools::Itertools;
use syclscope_proto::v1::{Slab, Totals};

/// The number that the stored peaks get.
const PEAK: u64 = 1;

/// Also returns each site's main account, which gets the site's peak and history.
pub(super) fn upgrade(
    old: stored::Memory,
    slabs: stored::Slabs,
    mappings: &Mappings,
    sharing: &Sharing,
) -> (Memory, Vec<Account>) {
    let held = |(slab, since): (Slab, u64)| HeldSlab { slab, since };
    let reserved = Reserved {
        peak_by_device: Default::default(),
        bytes: slabs.bytes,
        peak_bytes: slabs.peak_bytes,
        by_device: slabs.by_device,
        by_handle: slabs.by_handle.into_iter().map(|(handle, slab)| (handle, held(slab))).collect(),
        released: slabs.released.into_iter().map(held).collect(),
    };
    let mut memory = Memory { accounts: accounts(old.accounts), reserved, pools: old.pools, ..Memory::default() };

    let slabs_by_address = slabs.by_address.into_iter().map(|(base, slab)| (base, Range::Slab(held(slab).into())));
    let imports = sharing.imports.iter().map(|(&base, import)| (base, Range::Import { bytes: import.bytes }));
    slabs_by_address.chain(imports).for_each(|(base, range)| _ = memory.map.insert(DRIVER, base, range));
    for (base, stored::Segment { bytes, class, counted }) in slabs.segments {
        // Version 1 did not store where a segment was made.
        let allocation = memory.new_allocation(Moment { time: 0, thread: 0 }, Site::UNKNOWN, class, bytes);
        memory.has_had_segments = true;
        memory.map.insert(
            PROGRAM,
            base,
            Range::Segment(
                Segment { allocation, is_counted: counted, is_provisional: false, is_pytorchs: false }.into(),
            ),
        );
    }
    let is_block = |memory: &Memory, address| {
        memory.map.containing(PROGRAM, address).is_some_and(|outer| matches!(outer.range, Range::Segment(_)))
    };
    for (base, allocation) in old.pointers {
        memory.map.insert(if is_block(&memory, base) { BLOCKS } else { PROGRAM }, base, Range::Allocation(allocation));
    }
    for (&base, map) in &mappings.by_address {
        if memory.map.get(PROGRAM, base).is_none() {
            memory.map.insert(PROGRAM, base, Range::Alias { bytes: map.bytes });
        }
    }
    for (handle, mut storage) in old.storage {
        let pointer = std::mem::take(&mut storage.native_pointer);
        memory.storage.insert(handle, storage);
        memory.set_native_pointer(handle, pointer);
    }

    let mut latest = Vec::new();
    memory.freed.has_forgotten = old.freed.has_forgotten;
    for stored::Freed { address, storage, allocation, moment, site } in old.freed.in_order {
        let freed =
            Freed { address, what: FreedKind::Pointer, is_segment: false, allocation, moment, site, last_use: None };
        match storage {
            Some((handle, buffer_id)) => {
                memory.freed.push(Freed { what: FreedKind::Storage { handle, buffer_id }, ..freed })
            }
            None if is_block(&memory, address) => {
                memory.returned_blocks.push(Freed { what: FreedKind::Block { with_segment: false }, ..freed })
            }
            None => memory.freed.push(freed),
        }
        latest.push(allocation);
    }
    let main_accounts = holdings(&mut memory, old.holders, latest);
    (memory, main_accounts)
}

fn accounts(old: stored::Accounts) -> Accounts {
    let mut accounts = Accounts::default();
    old.classes.iter().for_each(|&(class, _)| _ = accounts.class_id(class));
    // Only the time of the process's own peak was kept.
    let gauge = |totals: Totals| {
        Gauge::from_totals(totals, if totals.peak_bytes == old.total.peak_bytes { old.peak_time } else { 0 }, PEAK)
    };
    for (&(device, kind, totals), histograms) in
        old.by_kind.iter().zip(old.histograms.into_iter().chain(std::iter::repeat_with(Default::default)))
    {
        if let Some(row) = accounts.rows.iter_mut().find(|row| row.account == Account { device, kind }) {
            (row.gauge, row.histograms) = (gauge(totals), histograms);
        }
    }
    for (space, of_space) in &mut accounts.spaces {
        let rows = old.by_kind.iter().filter(|&&(device, kind, _)| Account { device, kind }.space() == *space);
        let sum = rows.fold(Totals::default(), |sum, (_, _, row)| Totals {
            allocations: sum.allocations + row.allocations,
            frees: sum.frees + row.frees,
            failed_allocations: sum.failed_allocations + row.failed_allocations,
            live_bytes: sum.live_bytes.wrapping_add(row.live_bytes),
            peak_bytes: sum.peak_bytes.max(row.peak_bytes),
            failed_frees: 0,
        });
        *of_space = gauge(space.device().and_then(|index| old.by_device.get(index as usize).copied()).unwrap_or(sum));
    }
    accounts.total = gauge(old.total);
    accounts.tracks.restore(old.timeline, |selection| {
        let rows = accounts.rows.iter().filter(|row| selection.has(row.account));
        rows.map(|row| row.gauge.live_bytes()).fold(0, u64::wrapping_add)
    });
    accounts
}

fn holdings(memory: &mut Memory, old: stored::Holders, freed: Vec<Allocation>) -> Vec<Account> {
    let live = Vec::from_iter(memory.live(None).map(|(_, &live)| live));
    let mut known = vec![None; old.by_site.len()];
    for allocation in freed.iter().chain(&live) {
        known
            .get_mut(allocation.site.0 as usize)
            .into_iter()
            .for_each(|main| *main = Some(memory.class(allocation).account()));
    }
    let guess = |device| {
        let rows = memory.accounts.rows.iter().filter(|row| row.account.device == device);
        rows.max_by_key(|row| row.gauge.totals().peak_bytes).map(|row| row.account).unwrap_or_default()
    };
    let main_accounts = known
        .iter()
        .zip(&old.by_site)
        .map(|(known, stored)| known.unwrap_or_else(|| guess(stored.device)))
        .collect_vec();
    let at_peak = |stored: &stored::Holding| if stored.peak == old.peak { stored.at_peak } else { stored.now };
    let then =
        main_accounts.iter().zip(&old.by_site).map(|(main, stored)| (main.space(), u128::from(at_peak(stored).bytes)));
    let then = then.into_grouping_map().sum();
    let peaked_then = |space: Space| {
        memory.accounts.of_space(space).is_some_and(|gauge| then.get(&space) == Some(&gauge.totals().peak_bytes.into()))
    };
    let peaked_then = main_accounts.iter().map(|main| peaked_then(main.space())).collect_vec();

    for (site, stored) in
        (0..).map(Site).zip(old.by_site).filter(|(_, stored)| stored.habits.allocations + stored.now.count > 0)
    {
        let (main, at_peak) = (main_accounts[site.0 as usize], at_peak(&stored));
        let is_only_kind = memory.accounts.rows.iter().filter(|row| row.account.space() == main.space()).count() == 1;
        let (holding, peaked_then) = (memory.holdings.of(site, main), peaked_then[site.0 as usize]);
        let are_known = [true, peaked_then, peaked_then && is_only_kind];
        holding.at_peaks = are_known.map(|is_known| (PEAK, if is_known { at_peak } else { Amount::default() }));
        holding.most = Amount { bytes: at_peak.bytes.max(stored.now.bytes), count: stored.most_count };
        (holding.history, holding.habits) = (stored.history, habits(stored.habits));
    }
    for allocation in live {
        let holding = memory.holdings.of(allocation.site, memory.accounts.class(allocation.class).account());
        holding.now = holding.now.plus(Amount { bytes: allocation.bytes, count: 1 });
        holding.at_peaks = holding.at_peaks.map(|(_, then)| (PEAK, then));
    }
    main_accounts
}

fn habits(old: stored::Habits) -> Habits {
    let stored::Habits { freed_sizes, frees, allocation_cost, free_cost, .. } = old;
    let repeats = Amount { bytes: old.repeated_bytes, count: old.repeats };
    Habits {
        first_time: old.first_time,
        allocated: Amount { bytes: old.allocated_bytes, count: old.allocations },
        reuse: (frees > 0).then(|| Reuse { repeats, freed_sizes, frees, allocation_cost, free_cost }.into()),
    }
}
