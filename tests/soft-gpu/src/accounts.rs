//! What a kernel driver would know of device memory: the tile that it lies on, and the process that holds it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, io, process};

use crate::config::CONFIG;
use crate::device::Device;
use crate::usage::USED_BYTES;

/// This process's bytes, by card and tile.
static HELD: Mutex<BTreeMap<(usize, usize), usize>> = Mutex::new(BTreeMap::new());

/// Bytes that stay in the accounts until this is dropped.
pub struct Entry {
    device: &'static Device,
    size: usize,
    /// A forked child drops its parent's entries when it exits.
    owner: u32,
}

impl Entry {
    pub fn new(device: &'static Device, size: usize) -> Self {
        count(device, size as isize);
        Self { device, size, owner: process::id() }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if self.owner == process::id() {
            count(self.device, -(self.size as isize));
        }
    }
}

/// By all processes that share the counts.
pub fn used_on_tile(card: usize, tile: usize) -> &'static AtomicUsize {
    &USED_BYTES[CONFIG.devices + card * CONFIG.tiles + tile]
}

/// What is allocated on a card is spread evenly over its tiles.
fn count(device: &Device, change: isize) {
    let tiles = device.tile.map_or(0..CONFIG.tiles.max(1), |tile| tile as usize..tile as usize + 1);
    let change = (change / tiles.len() as isize) as usize;
    for tile in tiles {
        if CONFIG.tiles > 0 {
            used_on_tile(device.index, tile).fetch_add(change, Relaxed);
        }
        write_fdinfo(device.index, tile, change).expect("SOFT_GPU_PROC must be writable");
    }
}

/// Writes what xe would, with a link to the real `maps`, by which a collector knows the process.
fn write_fdinfo(card: usize, tile: usize, change: usize) -> io::Result<()> {
    let Some(proc) = &CONFIG.proc else { return Ok(()) };
    let mut held = HELD.lock().unwrap();
    let bytes = held.entry((card, tile)).or_default();
    *bytes = bytes.wrapping_add(change);

    let directory = proc.join(process::id().to_string());
    if !directory.exists() {
        fs::create_dir_all(directory.join("fdinfo"))?;
        std::os::unix::fs::symlink(format!("/proc/{}/maps", process::id()), directory.join("maps"))?;
    }
    let mut text = format!("drm-driver:\txe\ndrm-client-id:\t1\ndrm-pdev:\t0000:{:02x}:00.0\n", card + 3);
    for ((_, tile), bytes) in held.range((card, 0)..(card + 1, 0)) {
        text += &format!("drm-total-vram{tile}:\t{}\n", bytes * CONFIG.charged_percent / 100);
    }
    fs::write(directory.join("draft"), text + "drm-total-gtt:\t0\n")?;
    fs::rename(directory.join("draft"), directory.join(format!("fdinfo/{card}")))
}
