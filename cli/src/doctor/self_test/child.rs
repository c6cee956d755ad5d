//! The recorded process. It replies with a line of JSON after each step, and then waits for a line to go on.

use super::level_zero::{Context, LevelZero};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::process::ExitCode;

/// As the only argument, it makes `syclscope` this process.
pub const ARGUMENT: &str = "--self-test-child";

const MIB: u64 = 1 << 20;
/// Allocated and filled before the first reading, so that the memory which a driver takes for its first work is not
/// mistaken for ours.
pub const FIRST_BYTES: u64 = 4 * MIB;
/// Large beside a driver's rounding and pools. Each further device gets a little more, so that a mix-up shows.
const DEVICE_BYTES: u64 = 128 * MIB;
pub const SHARED_BYTES: u64 = 3 * MIB;
pub const HOST_BYTES: u64 = 5 * MIB;

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Ready(Plan),
    Done,
    Failed(String),
}

/// What the child has found, and what it is going to allocate.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub loader: String,
    pub driver_versions: Vec<u32>,
    pub gpus: Vec<PlannedGpu>,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedGpu {
    pub name: String,
    pub uuid: [u8; 16],
    pub device_bytes: u64,
}

impl Plan {
    pub fn allocations_at_first(&self) -> u64 {
        self.gpus.len() as u64
    }

    /// The first one, device memory and shared memory on each GPU, and one of host memory.
    pub fn allocations_in_all(&self) -> u64 {
        3 * self.gpus.len() as u64 + 1
    }
}

pub fn is_asked_for() -> bool {
    std::env::args_os().skip(1).eq([ARGUMENT])
}

pub fn run() -> ExitCode {
    let last = allocate().map_or_else(|error| Reply::Failed(error.to_string()), |()| Reply::Done);
    let is_done = matches!(last, Reply::Done);
    if send(&last).is_ok() && is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn allocate() -> Result<()> {
    let level_zero = LevelZero::open()?;
    let mut contexts = level_zero.contexts()?;
    contexts.retain(|context| !context.gpus.is_empty());
    ensure!(!contexts.is_empty(), "Level Zero lists no GPU; check that you may open /dev/dri/renderD*");

    let gpus = Vec::from_iter(contexts.iter().flat_map(|context| context.gpus.iter().map(move |gpu| (context, gpu))));
    let size_for = |position: usize| DEVICE_BYTES + 2 * MIB * position as u64;
    for (context, gpu) in &gpus {
        context.fill_device_memory(gpu, FIRST_BYTES)?;
    }
    let planned = gpus.iter().enumerate().map(|(position, (_, gpu))| PlannedGpu {
        name: gpu.name.clone(),
        uuid: gpu.uuid,
        device_bytes: size_for(position),
    });
    pause_after(&Reply::Ready(Plan {
        loader: super::machine::loaded_loader(),
        driver_versions: contexts.iter().map(|context| context.driver_version).collect(),
        gpus: planned.collect(),
    }))?;

    for (position, (context, gpu)) in gpus.iter().enumerate() {
        context.fill_device_memory(gpu, size_for(position))?;
        context.allocate_shared(gpu, SHARED_BYTES)?;
    }
    contexts[0].allocate_host(HOST_BYTES)?;
    pause_after(&Reply::Done)?;

    contexts.into_iter().try_for_each(Context::destroy)
}

fn pause_after(reply: &Reply) -> Result<()> {
    send(reply)?;
    ensure!(io::stdin().read_line(&mut String::new())? > 0, "the self-test has gone");
    Ok(())
}

/// On a line of its own, whatever a driver has printed.
fn send(reply: &Reply) -> Result<()> {
    Ok(writeln!(io::stdout(), "\n{}", serde_json::to_string(reply)?)?)
}
