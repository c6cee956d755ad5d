//! The commands that are one question to the Query service.

use crate::args::{SourceArgs, named};
use crate::focus::{self, FocusArgs, MemoryArgs, MomentArgs};
use crate::pid_or_id::PidOrId;
use crate::process::say;
use crate::progress::{self, Progress};
use crate::rules;
use crate::source::{self, Listing, Source, by_pid};
use crate::view::{self, jobs};
use anyhow::{Result, ensure};
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use syclscope_proto::v1::{
    AddMarkRequest, End, Focus, LocateAddressRequest, LocateAddressResponse, MemoryKind, Process, Rules,
    StreamEventsRequest,
};

#[derive(clap::Args)]
pub struct PsArgs {
    /// Only the processes of this Slurm or PBS job
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// Only this process, by PID or id
    pub pid: Option<PidOrId>,
    /// Only the processes of this Slurm or PBS job
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// A TOML file of findings to hide
    #[arg(long, value_name = "FILE")]
    pub suppress: Option<PathBuf>,
    /// Also print the findings that are hidden
    #[arg(long)]
    pub suppressed: bool,
    #[command(flatten)]
    pub focus: FocusArgs,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(clap::Args)]
pub struct EventsArgs {
    /// Only this process, by PID or id
    pub pid: Option<PidOrId>,
    /// Only these kinds, such as alloc,free
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    pub kind: Vec<String>,
    /// Only the events after this moment: peak, a time since the start (2.5s), a time of day, or a mark (step#3)
    #[arg(long, value_name = "WHEN", conflicts_with = "new")]
    pub since: Option<focus::Moment>,
    /// Only the events up to this moment
    #[arg(long, value_name = "WHEN", conflicts_with = "new")]
    pub at: Option<focus::Moment>,
    /// Only the events on this device, counted from 0
    #[arg(long, value_name = "N")]
    pub device: Option<u32>,
    /// Only the events of this kind of memory
    #[arg(long, value_name = "KIND", ignore_case = true, value_parser = named::<MemoryKind>())]
    pub memory: Option<MemoryKind>,
    /// Only the life story of the buffer or image with this id
    #[arg(long, value_name = "ID")]
    pub buffer: Option<u64>,
    /// Only the launches and Level Zero calls whose names fit, such as 'zeMem*'
    #[arg(long, value_name = "PATTERN")]
    pub function: Option<String>,
    /// Only the calls that failed
    #[arg(long)]
    pub failed: bool,
    /// Print whole stacks, not only call sites
    #[arg(long)]
    pub stacks: bool,
    /// Stay for new events from a running collector
    #[arg(long, short)]
    pub follow: bool,
    /// Leave out what has already happened
    #[arg(long, requires = "follow")]
    pub new: bool,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(clap::Args)]
pub struct WhoisArgs {
    /// In hex, with or without 0x
    #[arg(value_parser = address)]
    pub address: u64,
    /// Look in this process only, by PID or id
    #[arg(long)]
    pub pid: Option<PidOrId>,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(clap::Args)]
pub struct MarkArgs {
    pub name: String,
    /// Mark this process only, by PID or id
    #[arg(long)]
    pub pid: Option<PidOrId>,
}

fn address(text: &str) -> Result<u64, &'static str> {
    // The kernel's page-fault messages split an address with `_`.
    let digits = text.trim().to_ascii_lowercase().replace('_', "");
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).map_err(|_| "write it in hex, such as 0x7f3a2c001000")
}

pub async fn ps(PsArgs { job, source: args }: PsArgs) -> Result<()> {
    let listings = source::listings(args.data_dir.as_deref(), None, job).await?;
    let mut processes: Vec<_> = listings.iter().flat_map(|listing| &listing.processes).cloned().collect();
    processes.sort_by_key(|process| process.start_unix_micros);
    if args.json {
        return print_json(&processes);
    }
    // A listing has no findings, and the worst ranks are known by them.
    let ranks: HashSet<_> = jobs::ranks_of_latest(&processes).map(|process| &process.id).collect();
    let ranks = in_full(listings, |process| ranks.contains(&process.id), &Rules::default(), &Focus::default()).await?;
    print(&(view::processes::table(&processes) + &jobs::of(&ranks) + &jobs::left_out(&processes)))
}

pub async fn show(ShowArgs { pid, job, suppress, suppressed, focus, source: args }: ShowArgs) -> Result<()> {
    let rules = rules::read(suppress.as_deref())?;
    let listings = source::listings(args.data_dir.as_deref(), pid, job).await?;
    let focus = focus.focus(&Vec::from_iter(listings.iter().flat_map(|listing| &listing.processes).cloned()))?;
    let mut processes = in_full(listings, |_| true, &rules, &focus).await?;
    if args.json {
        return print_json(&processes);
    }
    let each = Vec::from_iter(processes.iter_mut().map(|process| {
        process.devices.retain(|device| focus.reaches(Some(device.index), false));
        match process.held.as_ref().filter(|_| focus.names_a_moment()) {
            Some(held) => view::moment::of(process, held, &focus),
            None => view::details::of(process, suppressed),
        }
    }));
    // Last, where it stays on the screen.
    let jobs = if pid.is_none() { jobs::of(&processes) } else { String::new() };
    print(&(each.join("\n") + &jobs))
}

/// With their findings, in the order that they started.
async fn in_full(
    listings: Vec<Listing>,
    is_wanted: impl Fn(&Process) -> bool,
    rules: &Rules,
    focus: &Focus,
) -> Result<Vec<Process>> {
    let _progress = Progress::start("Looking for findings");
    let mut all = Vec::new();
    for Listing { mut source, processes } in listings {
        all.extend(source.ask_each(processes.into_iter().filter(&is_wanted), rules, focus).await?);
    }
    focus::those_that_have_it(all)
}

/// Those that have this process, or all.
async fn sources_of(pid: Option<PidOrId>, data_dir: Option<&Path>) -> Result<Vec<Source>> {
    let Some(pid) = pid else { return Source::all(data_dir).await };
    let listings = source::listings(data_dir, Some(pid), None).await?;
    if let Some(Listing { processes, .. }) = listings.first().filter(|listing| listing.processes.len() > 1) {
        let count = processes.len();
        say(&format!("{count} processes have had {pid}, and this is the latest; `syclscope ps` gives each one's id"));
    }
    Ok(listings.into_iter().map(|listing| listing.source).collect())
}

fn print_json(processes: &[Process]) -> Result<()> {
    Ok(io::stdout().write_all(&view::json(processes)?)?)
}

pub fn print(about_processes: &str) -> Result<()> {
    if about_processes.is_empty() {
        say("no process has been recorded here");
    }
    Ok(view::emit(io::stdout(), about_processes)?)
}

pub async fn events(args: EventsArgs) -> Result<()> {
    let mut source = sources_of(args.pid, args.source.data_dir.as_deref()).await?.swap_remove(0);
    ensure!(source.is_live || !args.follow, "--follow needs a running collector");
    let (moments, memory) =
        (MomentArgs { at: args.at, since: args.since }, MemoryArgs { device: args.device, kind: args.memory });
    let has_moment = moments.at.is_some() || moments.since.is_some();
    let listed = if has_moment { source.list(args.pid, None).await? } else { Vec::new() };
    let request = StreamEventsRequest {
        process: by_pid(args.pid),
        skip_history: args.new,
        follow: args.follow,
        kinds: args.kind,
        buffer_id: args.buffer,
        stacks: args.stacks,
        function: args.function.unwrap_or_default(),
        failed: args.failed,
        number_stacks: true,
        packed: true,
        focus: FocusArgs { moments, memory }.focus(&listed)?.if_any(),
    };
    let mut responses = source.client.stream_events(request).await?.into_inner();
    let (mut lines, mut out) = (view::events::Lines::new(args.source.json), Vec::new());
    while let Some(response) = responses.message().await? {
        out.clear();
        lines.write(&mut out, response)?;
        io::stdout().write_all(&out)?;
    }
    Ok(())
}

pub async fn whois(WhoisArgs { address, pid, source: args }: WhoisArgs) -> Result<()> {
    let mut located = LocateAddressResponse::default();
    for mut source in sources_of(pid, args.data_dir.as_deref()).await? {
        let answer = source.client.locate_address(LocateAddressRequest { process: by_pid(pid), address });
        let answer = progress::while_waiting("Looking for the address", answer).await?.into_inner();
        located.owners.extend(answer.owners);
        located.nearest = located.nearest.into_iter().chain(answer.nearest).min_by_key(|it| it.distance_bytes);
    }
    located.nearest.take_if(|_| located.owners.iter().any(|owner| owner.allocation.is_some()));
    let text = if args.json {
        view::json_of(&located)?
    } else {
        let owners = located.owners.iter().map(|owner| view::owner::of(address, owner));
        owners.chain(located.nearest.as_ref().map(|it| view::owner::nearest(address, it))).collect::<String>().into()
    };
    io::stdout().write_all(&text)?;
    ensure!(!located.owners.is_empty(), "{address:#x} was never in any recorded allocation");
    Ok(())
}

pub async fn mark(MarkArgs { name, pid }: MarkArgs) -> Result<()> {
    let mut marked = 0;
    for mut source in source::answering(Source::live().await?).await {
        if let Some(pid) = pid {
            let listed = source.list(Some(pid), None).await?;
            let running = listed.iter().filter(|process| process.end() == End::Running).count();
            ensure!(
                running <= 1,
                "{running} running processes have {pid}; name one by the id that `syclscope ps` gives"
            );
        }
        match source.client.add_mark(AddMarkRequest { process: by_pid(pid), name: name.clone() }).await {
            Err(status) if status.code() == tonic::Code::NotFound => {}
            answer => marked += answer?.into_inner().pids.len(),
        }
    }
    ensure!(marked > 0, "nothing was marked: no such process is running under a collector or `syclscope run`");
    Ok(())
}
