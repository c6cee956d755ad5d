//! `syclscope advise`.

use crate::args::SourceArgs;
use crate::pid_or_id::PidOrId;
use crate::progress::Progress;
use crate::source::{self, Listing};
use crate::{rules, view};
use anyhow::{Result, ensure};
use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::PathBuf;
use syclscope_endpoint::QueryClient;
use syclscope_proto::v1::{Process, ProcessAdvice, Rules};
use syclscope_report::advice_for;
use syclscope_wording::processes::peak_bytes;

/// The ledger applies millions of events a second, so nobody notices a replay of so many.
const QUICK_EVENTS: u64 = 300_000;
/// Call paths and live allocations cost far more than events, in time and in memory.
const QUICK_BYTES: u64 = 48 << 20;

/// Say how much less device memory would do, and which lines must change for that
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  syclscope advise\n  syclscope advise 4242 --device 1 --json")]
pub struct Args {
    /// Only this process, by PID or id
    pid: Option<PidOrId>,
    /// Only the device with this number
    #[arg(long, value_name = "N")]
    device: Option<u32>,
    /// A TOML file of rules, for its wrappers, caches and labels
    #[arg(long, value_name = "FILE")]
    suppress: Option<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(serde::Serialize)]
struct Answer<'a> {
    processes: Vec<&'a ProcessAdvice>,
}

pub async fn run(args: Args) -> Result<()> {
    let rules = rules::read(args.suppress.as_deref())?;
    let mut listings = source::listings(args.source.data_dir.as_deref(), args.pid, None).await?;
    if let Some(index) = args.device {
        let has_it = |process: &Process| process.devices.iter().any(|device| device.index == index);
        listings.iter_mut().for_each(|listing| listing.processes.retain(has_it));
        let is_known = listings.iter().any(|listing| !listing.processes.is_empty());
        ensure!(is_known, "no recorded process has a device {index}; `syclscope show` lists the devices");
    }

    let mut all = gather(listings, &rules).await?;
    all.sort_by_key(|(process, _)| process.start_unix_micros);
    for (_, advice) in &mut all {
        advice.devices.retain(|device| args.device.is_none_or(|index| index == device.index));
    }
    if args.source.json {
        let processes = Vec::from_iter(all.iter().map(|(_, advice)| advice));
        return Ok(io::stdout().write_all(&view::json_of(&Answer { processes })?)?);
    }
    crate::query::print(&view::advice::of(&all))
}

async fn gather(listings: Vec<Listing>, rules: &Rules) -> Result<Vec<(Process, ProcessAdvice)>> {
    let progress = Progress::start("Replaying the recording");
    let events: f64 = listings.iter().flat_map(|listing| &listing.processes).map(|one| one.events as f64).sum();
    let (mut all, mut done) = (Vec::new(), 0.);
    for Listing { source, processes } in listings {
        for process in processes {
            let share = process.events as f64 / events.max(1.);
            let advance = |part: f64| progress.set(done + part * share);
            let advice = advice_for(source.client.clone(), &process, rules, None, &advance).await?;
            all.push((process, advice));
            done += share;
        }
    }
    Ok(all)
}

/// For the process with the highest peak, unless that would keep the user waiting. Trouble is left for `advise` to tell.
pub async fn if_quick(client: &QueryClient, processes: &[Process], rules: &Rules) -> Option<ProcessAdvice> {
    let fullest = processes.iter().min_by_key(|process| Reverse(peak_bytes(process)))?;
    if fullest.events > QUICK_EVENTS {
        return None;
    }
    advice_for(client.clone(), fullest, rules, Some(QUICK_BYTES), &|_| {}).await.ok()
}
