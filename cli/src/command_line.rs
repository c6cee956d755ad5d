//! The command line.

use crate::args::ModeArgs;
use crate::daemon::CollectorArgs;
use crate::query::{EventsArgs, MarkArgs, PsArgs, ShowArgs, WhoisArgs};
use crate::run::RunArgs;
use clap::error::ErrorKind;
use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Who holds the device memory of a SYCL program, since when, and from which line.
#[derive(Parser)]
#[command(
    name = "syclscope",
    version,
    after_help = "\
Examples:
  syclscope run -- ./app        Record one run and print what it leaked
  syclscope show                Look at that run again
  syclscope collector           Keep a daemon for this node, and then:
  eval \"$(syclscope env)\"       record every program that this shell starts"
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
    /// Store events from this node's programs, and answer queries and scrapes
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
    /// Say whose an address is or was, from its allocation down to its device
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

/// Prints help, or the fault in one line, when there is no command to run.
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
