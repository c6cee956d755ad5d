//! Memory that is backed at its first use, and the loss of the device.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use level_zero_sys::*;

use crate::command::Command;
use crate::config::{BackedAt, CONFIG};
use crate::device::Charge;
use crate::ffi::lock;
use crate::memory::{ALLOCATIONS, Allocation};

static LOST: AtomicBool = AtomicBool::new(false);

fn lose() -> Result<(), ze_result_t> {
    LOST.store(true, Relaxed);
    Err(ZE_RESULT_ERROR_DEVICE_LOST)
}

fn unless_lost() -> Result<(), ze_result_t> {
    if LOST.load(Relaxed) { Err(ZE_RESULT_ERROR_DEVICE_LOST) } else { Ok(()) }
}

pub fn back(charge: &Charge) -> Result<(), ze_result_t> {
    charge.pay().or_else(|full| if CONFIG.lost_when_full { lose() } else { Err(full) })
}

/// Backs what a command touches, when it is appended.
pub fn prepare(command: &Command) -> Result<(), ze_result_t> {
    let addresses = match *command {
        Command::Fill { size, .. } if size == CONFIG.fatal_fill && size > 0 => return lose(),
        Command::Fill { to, .. } => [to, to],
        Command::Copy { to, from, .. } => [to, from],
        Command::CopyBox { to, from, .. } => [to.address, from.address],
        _ => return Ok(()),
    };
    unless_lost()?;
    addresses.into_iter().filter(|_| CONFIG.backed_at != BackedAt::Allocation).try_for_each(|address| {
        lock(&ALLOCATIONS).containing(address).and_then(|(_, found)| found.charge()).map_or(Ok(()), back)
    })
}

/// A kernel may follow any pointer, so it needs every allocation.
pub fn prepare_launch() -> Result<(), ze_result_t> {
    unless_lost()?;
    if CONFIG.backed_at == BackedAt::Allocation {
        return Ok(());
    }
    lock(&ALLOCATIONS).all().filter_map(Allocation::charge).try_for_each(back)
}
