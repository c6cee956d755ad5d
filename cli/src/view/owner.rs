//! What `whois` prints: the chain from an address, through its allocation, segment and slab, to its device.

use super::text::{line, stack};
use itertools::Itertools;
use syclscope_proto::names::Named;
use syclscope_proto::v1::locate_address_response::{Nearest, Owner};
use syclscope_wording::{counted, printable, size, time, work};

pub fn of(address: u64, owner: &Owner) -> String {
    let what = match &owner.allocation {
        Some(allocation) => format!("at offset {} of {}", address.wrapping_sub(allocation.address), memory(owner)),
        None if owner.imported => "in another process's memory, opened through IPC".into(),
        None if owner.segment.is_some() => "in a pool's segment, but in no block".into(),
        None => "in a pool's slab, but in no allocation".into(),
    };
    chain(address, &what, owner)
}

pub fn nearest(address: u64, Nearest { owner, distance_bytes, is_before }: &Nearest) -> String {
    let Some(owner) = owner else { return String::new() };
    let distance = if *distance_bytes < 1 << 20 { counted(*distance_bytes, "byte") } else { size(*distance_bytes) };
    let side = if *is_before { "before the start" } else { "past the end" };
    chain(address, &format!("{distance} {side} of {}", memory(owner)), owner)
}

/// `a live device allocation of 4 KiB`
fn memory(owner: &Owner) -> String {
    let state = if owner.freed_micros.is_some() { "freed" } else { "live" };
    match (&owner.allocation, &owner.segment) {
        (Some(it), _) => format!("a {state} {} allocation of {}", it.kind().name(), size(it.bytes)),
        (None, Some(segment)) => format!("a pool's segment of {}", size(segment.bytes)),
        (None, None) => "mapped memory".into(),
    }
}

fn chain(address: u64, what: &str, owner: &Owner) -> String {
    let mut text = format!("{address:#x} is {what}, in {} (pid {})\n", printable(&owner.executable), owner.pid);
    if let Some(allocation) = &owner.allocation {
        text += &line(
            "made",
            &format!(
                "at {} by thread {}, as {:#x}",
                time(allocation.since_micros),
                allocation.thread,
                allocation.address
            ),
        );
        text += &stack(&allocation.stack);
        if let Some(last) = &owner.last_use {
            let by = work::name(last.kind(), &last.kernel);
            text += &line("used", &format!("last at {} by {by}", time(last.time_micros)));
            text += &stack(&last.stack);
        } else if owner.never_used {
            text += &line("used", "by no kernel, copy or fill");
        }
        if let Some(micros) = owner.freed_micros {
            text += &line("freed", &format!("at {} by thread {}", time(micros), owner.freed_thread));
            text += &stack(&owner.freed_at);
        }
        if allocation.handle != 0 {
            let buffer = allocation.buffer_id.map(|id| format!("buffer {id}, "));
            text += &line("storage", &format!("{}handle {:#x}", buffer.unwrap_or_default(), allocation.handle));
        }
        let pool = if allocation.pool == 0 { String::new() } else { format!(", pool {:#x}", allocation.pool) };
        text += &line("context", &format!("{:#x}{pool}", allocation.context));
    }
    if let Some(segment) = &owner.segment {
        let (bytes, made) = (size(segment.bytes), time(segment.since_micros));
        text += &line("segment", &format!("{bytes} at {:#x}, made at {made}", segment.address));
        text += &stack(&segment.stack);
    }
    if let Some(slab) = owner.slab {
        let (kind, released) = (slab.kind().name(), if slab.released { ", released" } else { "" });
        text += &line(
            "slab",
            &format!(
                "Level Zero {kind} allocation {} at {:#x}, {}, pages of {}{released}",
                slab.id,
                slab.base,
                size(slab.bytes),
                size(slab.page_bytes)
            ),
        );
    }
    if let Some(device) = &owner.device {
        let tile = device.tile.map(|tile| format!("tile {tile}"));
        let parts = [
            format!("{} {}", device.index, device.name),
            tile.unwrap_or_default(),
            device.pci_address.clone(),
            device.uuid.clone(),
        ];
        text += &line("device", &parts.into_iter().filter(|part| !part.is_empty()).join(", "));
    }
    text
}
