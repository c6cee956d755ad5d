//! The command line.

use crate::args::ModeArgs;
use crate::daemon::CollectorArgs;
use crate::query::{EventsArgs, MarkArgs, PsArgs, ShowArgs, WhoisArgs};
use crate::run::RunArgs;
use clap::error::ErrorKind;
use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Find out who holds a SYCL program's device memory, why it failed, and how much less would do
#[derive(Parser)]
#[command(
    name = "syclscope",
    version,
    after_help = "\
Examples:
  syclscope run -- ./app        Record one run, and print its peak and its findings
  syclscope show                See who held the memory in that run
  syclscope advise              See which changes would lower its peak
  syclscope report              Write it all to an HTML page
  syclscope collector           Start a daemon for this node, and then in another shell:
  eval \"$(syclscope env)\"       Record every program that this shell starts"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a program and its children, and print a summary
    #[command(after_help = "\
The exit status is the program's own, or 128+N after signal N.

Examples:
  syclscope run -- ./app --size 100
  syclscope run --fail-on leak --json report.json -- python3 train.py
  syclscope run --max-peak 8GiB --max-host-peak 512MiB -- ./tests")]
    Run(RunArgs),
    /// Print the shell exports that send programs' events to a collector
    #[command(after_help = "Example:\n  eval \"$(syclscope env)\"")]
    Env(ModeArgs),
    /// Run the daemon that stores this node's recordings, and serves queries and metrics
    #[command(after_help = "\
Examples:
  syclscope collector
  syclscope collector --config /etc/syclscope.toml --metrics 0.0.0.0:9469 --data-dir /var/lib/syclscope")]
    Collector(CollectorArgs),
    /// List the recorded processes
    #[command(after_help = "Examples:\n  syclscope ps\n  syclscope ps --json --data-dir ./recording")]
    Ps(PsArgs),
    /// Show the memory, buffers and findings of one process, or of all
    #[command(after_help = "\
Examples:
  syclscope show
  syclscope show 4242 --json
  syclscope show --at 3s --device 1 --kind device
  syclscope show --since 'step#2' --at 'step#3'")]
    Show(ShowArgs),
    Advise(crate::advise::Args),
    /// Print events in the order that they happened
    #[command(after_help = "\
Examples:
  syclscope events 4242 --kind alloc,free
  syclscope events --buffer 3
  syclscope events --since 2s --at 2.1s --memory host
  syclscope events --follow --new --json")]
    Events(EventsArgs),
    /// Say which allocation an address is in, or was in, and who made and freed it
    #[command(after_help = "Example:\n  syclscope whois 0xff00000000212040 --pid 4242")]
    Whois(WhoisArgs),
    Diff(crate::diff::DiffArgs),
    /// Name this moment in the processes that are being recorded
    #[command(after_help = "Example:\n  syclscope mark 'before the load test' --pid 4242")]
    Mark(MarkArgs),
    Top(crate::top::Args),
    Report(crate::report::Args),
    Export(crate::export::Args),
    Fleet(crate::fleet::Args),
    Doctor(crate::doctor::Args),
    Completions(crate::manual::CompletionsArgs),
    Man(crate::manual::ManArgs),
}

/// When there is no command to run, prints the help or a one-line error, and gives the exit status.
pub fn parse() -> Result<Command, ExitCode> {
    Cli::try_parse().map(|cli| cli.command).map_err(|error| {
        if error.use_stderr() && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
            let text = error.to_string();
            let lines = text
                .lines()
                .map(str::trim)
                .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
            let fault: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("tip: to pass")).collect();
            crate::process::say(&format!(
                "{}; see --help",
                fault.join(" ").trim_start_matches("error: ").replace(" tip:", ";")
            ));
        } else {
            let _ = error.print();
        }
        ExitCode::from(error.exit_code() as u8)
    })
}
