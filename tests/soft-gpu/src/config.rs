//! The variables that set it up.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

const GIB: usize = 1 << 30;

/// When device memory begins to count against the device.
#[derive(Clone, Copy, PartialEq)]
pub enum BackedAt {
    Allocation,
    /// When it is made resident, or at its first use if that is earlier.
    Residency,
    Use,
}

pub struct Config {
    pub devices: usize,
    pub tiles: usize,
    /// Whether tiles are listed as devices of their own, in place of their cards.
    pub flat: bool,
    pub integrated: bool,
    pub memory: usize,
    pub max_alloc: usize,
    pub backed_at: BackedAt,
    pub lost_when_full: bool,
    pub fatal_fill: usize,
    pub pool: bool,
    pub spill: usize,
    pub counter_events: bool,
    pub stable_graphs: bool,
    pub shared_state: Option<PathBuf>,
    pub log: Option<PathBuf>,
    pub serial: u8,
    pub used_percent: usize,
    pub proc: Option<PathBuf>,
    pub charged_percent: usize,
}

pub static CONFIG: LazyLock<Config> = LazyLock::new(|| Config {
    devices: number("SOFT_GPU_DEVICES", 1),
    tiles: number("SOFT_GPU_TILES", 0),
    flat: match env::var("ZE_FLAT_DEVICE_HIERARCHY").as_deref() {
        Err(_) | Ok("FLAT") => true,
        Ok("COMPOSITE") => false,
        Ok(other) => panic!("ZE_FLAT_DEVICE_HIERARCHY must be FLAT or COMPOSITE, not {other:?}"),
    },
    integrated: number("SOFT_GPU_INTEGRATED", 0) != 0,
    memory: number("SOFT_GPU_MEMORY", 16 * GIB),
    max_alloc: number("SOFT_GPU_MAX_ALLOC", 4 * GIB),
    backed_at: match env::var("SOFT_GPU_BACKED_AT").as_deref() {
        Err(_) | Ok("allocation") => BackedAt::Allocation,
        Ok("residency") => BackedAt::Residency,
        Ok("use") => BackedAt::Use,
        Ok(other) => panic!("SOFT_GPU_BACKED_AT must be allocation, residency or use, not {other:?}"),
    },
    lost_when_full: number("SOFT_GPU_LOST_WHEN_FULL", 0) != 0,
    fatal_fill: number("SOFT_GPU_FATAL_FILL", 0),
    pool: number("SOFT_GPU_POOL", 0) != 0,
    spill: number("SOFT_GPU_SPILL", 0),
    counter_events: number("SOFT_GPU_COUNTER_EVENTS", 1) != 0,
    stable_graphs: number("SOFT_GPU_STABLE_GRAPHS", 0) != 0,
    shared_state: env::var_os("SOFT_GPU_SHARED_STATE").map(PathBuf::from),
    log: env::var_os("SOFT_GPU_LOG").map(PathBuf::from),
    serial: number("SOFT_GPU_SERIAL", 0) as u8,
    used_percent: number("SOFT_GPU_USED_PERCENT", 100),
    proc: env::var_os("SOFT_GPU_PROC").map(PathBuf::from),
    charged_percent: number("SOFT_GPU_CHARGED_PERCENT", 100),
});

/// A mistyped value stops the program: a test must not pass on a default that it did not ask for.
fn number(variable: &str, default: usize) -> usize {
    match env::var(variable) {
        Ok(text) => text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, not {text:?}")),
        Err(_) => default,
    }
}
