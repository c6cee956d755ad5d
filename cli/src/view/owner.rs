//! The chain from an address to its device.

use super::text::{line, stack};
use syclscope_proto::names::Named;
use syclscope_proto::v1::locate_address_response::Owner;
use syclscope_wording::printable;
use syclscope_wording::{size, time};

pub fn of(address: u64, owner: &Owner) -> String {
    let what = match (&owner.allocation, owner.freed_micros) {
        (Some(allocation), freed) => {
            let (state, offset) =
                (if freed.is_some() { "freed" } else { "live" }, address.wrapping_sub(allocation.address));
            format!(
                "at offset {offset} of a {state} {} allocation of {}",
                allocation.kind().name(),
                size(allocation.bytes)
            )
        }
        (None, _) if owner.imported => "in another process's memory, opened through IPC".into(),
        (None, _) if owner.segment.is_some() => "in a pool's segment, but in no block".into(),
        (None, _) => "in a pool's slab, but in no allocation".into(),
    };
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
        text += &line("device", &parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", "));
    }
    text
}
